"""What a reader of a selection should know, in plain words."""

from collections.abc import Iterator, Sequence

from gpucvi.selection.answer import Answer
from gpucvi.selection.hearing import Hearing


def note_view(hearing: Hearing, columns: list[str] | None) -> Iterator[str]:
    """Say what was done to the columns."""

    def name(numbers: Sequence[int]) -> str:
        return ", ".join(columns[at] if columns else f"column {at}" for at in numbers)

    view = hearing.view
    if view.ignored:
        yield (
            "The measured columns have clusters of their own, so those of only a few values were "
            f"left out: {name(view.ignored)}. Set scale to keep them."
        )
    if hearing.decisive_codes:
        yield (
            "The measured columns show no clusters, so these may only repeat the few values of: "
            f"{name(hearing.decisive_codes)}."
        )
    if view.standardises:
        yield "The columns were standardised."
    if view.components is not None:
        yield "The rows were projected on their main principal axes."
    if hearing.arena is not hearing.sample:
        yield "Rounded values were spread over their intervals for the vote."


def note_answer(
    hearing: Hearing, answer: Answer, supported: bool, min_cluster_size: int | None
) -> Iterator[str]:
    """Say what qualifies the answer."""
    if not hearing.has_structure:
        sizes = f" into clusters of {min_cluster_size:,} rows or more" if min_cluster_size else ""
        yield f"No split{sizes} is clearer than those that uniform or Gaussian data allows."
    if not supported and answer.record.algorithm == "none":
        yield "The data has clusters, but the options rule them out."
    elif not supported and hearing.has_structure:
        yield "The winner has no support: no other algorithm finds anything like it."
    if answer.n_islands:
        yield f"Small, well-separated groups were made clusters: {answer.n_islands}."
    if hearing.skipped:
        yield f"Settings skipped for lack of time: {len(hearing.skipped)}."
