"""What a reader of a selection should know, in plain words."""

from collections.abc import Iterator, Sequence

from gpucvi._runtime.wording import count
from gpucvi.data.preprocessing import Encoder
from gpucvi.explain.columns import list_ignored
from gpucvi.neighbors.engines import gains_by_approximation
from gpucvi.selection.finish import Answer, is_users
from gpucvi.selection.options import Options
from gpucvi.selection.pool import Pool
from gpucvi.selection.winner import Choice

_MOST_NAMED = 8


def note_view(pool: Pool, answer: Answer, encoder: Encoder) -> Iterator[str]:
    """Say what was done to the columns."""

    def name(numbers: Sequence[int]) -> str:
        names = (
            list_ignored(encoder, numbers) if encoder.names else [f"column {at}" for at in numbers]
        )
        more = len(names) - _MOST_NAMED
        return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)

    view = answer.view
    if view.ignored:
        yield (
            "The measured columns have clearer clusters on their own, so the categorical ones were "
            f"left out: {name(view.ignored)}. Set scale to keep them."
        )
    if view.logged:
        yield f"Skewed columns were put on a logarithmic scale: {name(view.logged)}."
    if view.standardises:
        yield f"The columns were standardised{' and decorrelated' * (view.name == 'whitened')}."
    if view.components is not None and view.name != "whitened":
        yield f"The rows were projected on their {view.components.shape[1]} main principal axes."
    if view.unit_before or view.unit_after:
        yield "The rows were compared by their directions, as cosine distance does."
    if pool.sample.steps.any():
        yield "Rounded values were spread over their intervals for the vote."
    if pool.graph and (recall := pool.graph.lists.recall) is not None:
        yield (
            f"Neighbours were approximate: on a sample of rows, {recall:.1%} of the true ones were "
            "found. Set neighbors to 'exact' to find them all."
        )


def note_answer(pool: Pool, answer: Answer, options: Options, choice: Choice) -> Iterator[str]:
    """Say what qualifies the answer."""
    has_groups, supported, free_count = choice.has_groups, choice.supported, choice.free_count
    if not has_groups:
        least = options.min_cluster_size
        sizes = f" into clusters of {least:,} rows or more" if least else ""
        yield f"No split{sizes} is clearer than those that data without groups allows."
    if free_count is not None:
        yield (
            "The number of clusters was imposed by n_clusters, and is not a finding. "
            f"Left free, the answer would be {count(free_count, 'cluster')}."
        )
    if not supported and answer.record.algorithm == "none":
        yield "The data has clusters, but the options rule them out."
    elif not supported and has_groups:
        yield "The winner has no support: the likely clusterings of this data are unlike it."
    n_scored = (
        answer.seen.n_rows if pool.entries and is_users(pool.entries[0]) else len(pool.sample.rows)
    )
    by_index = options.criterion != "agreement" and options.neighbors == "approximate"
    if by_index and gains_by_approximation(n_scored, answer.seen.n_features):
        yield "The index was computed from approximate neighbours."
    if pool.skipped:
        yield f"Settings skipped for lack of time: {len(pool.skipped)}."
    if pool.n_views_skipped:
        yield f"Views of the columns skipped for lack of time: {pool.n_views_skipped}."
