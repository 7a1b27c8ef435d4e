"""What a reader of a selection should know, in plain words."""

from collections.abc import Iterator, Sequence

from gpucvi.selection.finish import Answer
from gpucvi.selection.view_choice import RankedPool


def note_view(ranked: RankedPool, columns: list[str] | None) -> Iterator[str]:
    """Say what was done to the columns."""

    def name(numbers: Sequence[int]) -> str:
        return ", ".join(columns[at] if columns else f"column {at}" for at in numbers)

    view = ranked.pool.view
    if view.ignored:
        yield (
            "The measured columns have clusters of their own, so those of only a few values were "
            f"left out: {name(view.ignored)}. Set scale to keep them."
        )
    if ranked.decisive_columns:
        yield (
            "The measured columns show no clusters, so these may only repeat the few values of: "
            f"{name(ranked.decisive_columns)}."
        )
    if view.standardises:
        yield "The columns were standardised."
    if view.components is not None:
        yield "The rows were projected on their main principal axes."
    if ranked.pool.jittered is not ranked.pool.points:
        yield "Rounded values were spread over their intervals for the vote."


def note_answer(
    ranked: RankedPool, answer: Answer, supported: bool, min_cluster_size: int | None
) -> Iterator[str]:
    """Say what qualifies the answer."""
    if not ranked.has_structure:
        sizes = f" into clusters of {min_cluster_size:,} rows or more" if min_cluster_size else ""
        yield f"No split{sizes} is clearer than those that uniform or Gaussian data allows."
    if not supported and answer.record.algorithm == "none":
        yield "The data has clusters, but the options rule them out."
    elif not supported and ranked.has_structure:
        yield "The winner has no support: no other algorithm finds anything like it."
    if answer.n_small:
        yield f"Small, well-separated groups were made clusters: {answer.n_small}."
    if ranked.pool.skipped:
        yield f"Settings skipped for lack of time: {len(ranked.pool.skipped)}."
