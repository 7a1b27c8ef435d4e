"""The tasks of `IVFGraph`, each of which a worker can do with its own copy of the rows."""

from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend
from gpucvi.backend.code_types import NO_MATCH, ROW_BITS, Codes, Ragged
from gpucvi.backend.types import NO_ROW, Array
from gpucvi.data.rows import Rows
from gpucvi.neighbors.ivf import (
    Grid,
    encode_centres,
    nearest_centres,
    training_rows,
)
from gpucvi.neighbors.streamed import search_blocks

_FORWARD, _BACKWARD = 15, 8  # a row's links in refinement: its neighbours, and those it is one of
_FEW_CANDIDATES, _MANY_CANDIDATES = 2, 16  # for each neighbour
_MOST_PAIRS = 1 << 20  # of a query and a centre, ranked at a time
# Rounding adds d / 6 to a cost c, and noise of 0.8 √c: from these costs on, a few parts in 1,000.
_FINE_COST, _FINE_COST_PER_COLUMN = 100_000, 200


class Plan(NamedTuple):
    """How rows are rounded and listed, and what a search is expected to cost and to find."""

    grid: Grid
    centres: np.ndarray
    reach: float  # a row probes the centres at up to this times its least squared distance
    scanned: float  # rows that each row is compared with, on average
    recall: float


def training_codes(rows: Rows, grid: Grid) -> Codes:
    """Return the codes of the rows that k-means is trained on, which are kept."""
    return rows.shared("training", lambda: _encode(rows, grid, training_rows(rows.n_rows))[0])


def assign_range(rows: Rows, task: tuple[Grid, np.ndarray, int, int]) -> Array:
    """Return the nearest centre to each training row in a range."""
    grid, centres, start, stop = task
    codes = Codes(*(each[start:stop] for each in training_codes(rows, grid)))
    return nearest_centres(rows.backend, codes, centres)


def search_range(rows: Rows, task: tuple[np.ndarray, int, int, int]) -> tuple[Array, Array]:
    """Search a range of rows exactly for the k nearest to each of some queries."""
    (queries, k, start, stop), xp = task, rows.xp
    blocks = (
        (xp.arange(block.start, block.stop, dtype=xp.int32), rows.take(block).X)
        for block in rows.blocks(start, stop)
    )
    return search_blocks(rows.backend, rows.take(queries).X, k, blocks)


def probe_range(rows: Rows, plan: Plan, ends: tuple[int, int]) -> tuple[Array, Array, Array]:
    """Return the list of each row in a range, and the other lists that it probes."""
    codes = Codes(*(each[slice(*ends)] for each in _all_codes(rows, plan.grid)[0]))
    centres = encode_centres(rows.backend, plan.centres)
    return rows.backend.codes.near_centres(codes, centres, plan.reach)


def search_lists(
    rows: Rows, plan: Plan, lists: Ragged, probes: Ragged, task: tuple[int, float, int, int]
) -> tuple[Array, Array]:
    """Return the neighbours and costs of the rows in a range of whole lists."""
    (k, unit, start, stop), xp, n_lists = task, rows.xp, len(plan.centres)
    (codes, shortened), queries = _all_codes(rows, plan.grid), lists.entries[start:stop]
    at_home = Ragged(xp.clip(lists.starts - start, 0, stop - start), _numbers(xp, stop - start))
    askers, probed = _list_probes(rows, plan, lists, probes, queries, at_home, k)
    keys = xp.full((len(queries), k + 1), NO_MATCH, xp.int64)
    for wanted in (
        at_home,
        group_by_label(xp, probed, askers, n_lists),
    ):  # its own list rules out most
        rows.backend.codes.search_lists(codes, queries, wanted, lists, keys)
    near, costs = _unpack(xp, keys, plan.grid)

    # Where codes cannot tell a row's neighbours apart, the same lists are searched in the rows.
    if len(coarse := xp.flatnonzero(_is_coarse(rows, shortened, queries, keys))):
        by_query = group_by_label(xp, askers, probed, len(queries))
        edges = rows.backend.arrays.to_host(xp.searchsorted(coarse, at_home.starts))
        for home in np.flatnonzero(np.diff(edges)).tolist():
            own = coarse[int(edges[home]) : int(edges[home + 1])]
            wanted = xp.concatenate([xp.full(1, home, xp.int32), _expand(xp, by_query, own)[1]])
            among = xp.sort(_expand(xp, lists, xp.unique(wanted))[1])
            for some in (own[block] for block in rows.blocks(0, len(own))):
                blocks = ((among[at], rows.take(among[at]).X) for at in rows.blocks(0, len(among)))
                points = rows.take(queries[some]).X
                near[some], costs[some] = search_blocks(rows.backend, points, k + 1, blocks)
    near, costs = without_self(xp, queries, near, costs)
    return near, single_costs(xp, costs, unit)


def refine_rows(
    rows: Rows, plan: Plan, near: Array, backward: Array, task: tuple[Array, float]
) -> tuple[Array, Array, Array]:
    """Search some rows' links and the links of those, as NN-descent does (Dong et al., 2011).

    Return the rows that codes resolve, with their new neighbours and costs.
    """
    (queries, unit), xp, k = task, rows.xp, near.shape[1]
    codes, shortened = _all_codes(rows, plan.grid)
    keys = xp.empty((len(queries), k + 1), xp.int64)

    def refine(block: slice) -> None:
        own = queries[block]
        links = xp.concatenate([near[own, :_FORWARD], backward[own]], axis=1)
        further = (each.reshape(len(own), -1) for each in (near[links, :_FORWARD], backward[links]))
        candidates = xp.concatenate([own[:, None], near[own], backward[own], *further], axis=1)
        found = rows.backend.codes.pair_keys(codes, own, xp.sort(candidates, axis=1))
        keys[block] = xp.sort(xp.partition(found, k, axis=1)[:, : k + 1], axis=1)

    rows.backend.arrays.run_blocks(refine, len(queries), k + (_FORWARD + _BACKWARD) ** 2)
    fine = xp.flatnonzero(~_is_coarse(rows, shortened, queries, keys))
    found, costs = without_self(xp, queries[fine], *_unpack(xp, keys[fine], plan.grid))
    return queries[fine], found, single_costs(xp, costs, unit)


def reverse_links(xp: Any, near: Array) -> Array:
    """List the rows that rank each row highest among their neighbours; it fills any gaps itself."""
    n, heads = len(near), xp.ascontiguousarray(near[:, :_FORWARD].T).reshape(-1)
    keys = heads.astype(xp.int64) * len(heads)
    keys += xp.arange(len(heads))
    keys.sort()
    starts = xp.searchsorted(keys, xp.arange(n + 1, dtype=xp.int64) * len(heads))
    backward = xp.empty((n, _BACKWARD), xp.int32)
    for slot in range(_BACKWARD):
        tails = keys[xp.minimum(starts[:-1] + slot, len(keys) - 1)] % n
        backward[:, slot] = xp.where(starts[:-1] + slot < starts[1:], tails, _numbers(xp, n))
    return backward


def centre_costs(backend: Backend, values: Array, centres: np.ndarray) -> Array:
    """Return the cost of every centre to each of a few codes."""
    xp = backend.xp
    everyone = xp.tile(xp.arange(len(centres), dtype=xp.int64), (len(values), 1))
    points = backend.arrays.asarray(centres).astype(xp.float64)
    return backend.tiles.measure(values.astype(xp.float64), points, everyone)


def without_self(xp: Any, rows: Array, near: Array, costs: Array) -> tuple[Array, Array]:
    """Drop from each row's matches the row itself, or else the last."""
    later = xp.cumsum(near[:, :-1] == rows[:, None], axis=1, dtype=xp.int32) > 0
    return xp.where(later, near[:, 1:], near[:, :-1]), xp.where(later, costs[:, 1:], costs[:, :-1])


def single_costs(xp: Any, costs: Array, unit: float) -> Array:
    """Return costs as finite float32 multiples of `unit`."""
    return (xp.minimum(costs, float(np.finfo(np.float32).max) * unit) / unit).astype(xp.float32)


def group_by_label(xp: Any, labels: Array, entries: Array, count: int) -> Ragged:
    """Gather the entries by their labels, which are below `count`, and keep their order."""
    labels = labels.astype(xp.uint16) if count < 1 << 16 else labels  # which NumPy sorts by radix
    order = xp.argsort(labels, kind="stable")
    starts = xp.searchsorted(labels[order], xp.arange(count + 1, dtype=labels.dtype))
    return Ragged(starts.astype(xp.int64), entries[order])


def running_totals(xp: Any, counts: Array) -> Array:
    """Return the int64 sums of the first 0, 1, ..., n counts."""
    return xp.concatenate([xp.zeros(1, xp.int64), xp.cumsum(counts, dtype=xp.int64)])


def _encode(rows: Rows, grid: Grid, numbers: np.ndarray | None = None) -> tuple[Codes, Array]:
    """Return the codes of some rows, or of all, and the mask of those that were shortened."""
    xp, n, d = rows.xp, rows.n_rows if numbers is None else len(numbers), rows.n_features
    codes = Codes(xp.empty((n, d + d % 2), xp.int16), xp.empty(n, xp.int32))
    shortened = xp.empty(n, xp.bool_)

    def fill(block: slice) -> None:
        X = rows.take(block if numbers is None else numbers[block]).X
        (codes.values[block], codes.norms[block]), shortened[block] = grid.encode(rows.backend, X)

    rows.backend.arrays.run_tasks(fill, rows.blocks(0, n))
    return codes, shortened


def _all_codes(rows: Rows, grid: Grid) -> tuple[Codes, Array]:
    """Return `_encode` of all rows. Each process makes them once, which is faster than sending."""
    return rows.shared("codes", lambda: _encode(rows, grid))


def _list_probes(
    rows: Rows, plan: Plan, lists: Ragged, probes: Ragged, queries: Array, at_home: Ragged, k: int
) -> tuple[Array, Array]:
    """Return pairs of an index into `queries` and a list, not its own, that this query probes.

    A query whose lists hold few rows probes the nearest lists instead, until they hold plenty.
    """
    xp, sizes = rows.xp, rows.xp.diff(lists.starts)
    homes = _expand(xp, at_home, xp.arange(len(sizes)))[0]
    askers, probed = _expand(xp, probes, queries)
    totals = running_totals(xp, sizes[probed])[
        xp.searchsorted(askers, _numbers(xp, len(queries) + 1))
    ]
    is_short = sizes[homes] + xp.diff(totals) < _FEW_CANDIDATES * (k + 1)
    pairs, short = (
        [(askers[~is_short[askers]], probed[~is_short[askers]])],
        xp.flatnonzero(is_short),
    )
    values, step = _all_codes(rows, plan.grid)[0].values, -(-_MOST_PAIRS // len(sizes))
    for own in (short[at : at + step] for at in range(0, len(short), step)):
        costs = centre_costs(rows.backend, values[queries[own]], plan.centres)
        order = xp.argsort(costs, axis=1, kind="stable")
        is_wanted = xp.cumsum(sizes[order], axis=1) - sizes[order] < _MANY_CANDIDATES * (k + 1)
        owners, ranks = xp.nonzero(is_wanted & (order != homes[own][:, None]))
        pairs.append((own[owners].astype(xp.int32), order[owners, ranks].astype(xp.int32)))
    askers, probed = (xp.concatenate(each) for each in zip(*pairs, strict=True))
    return askers, probed


def _unpack(xp: Any, keys: Array, grid: Grid) -> tuple[Array, Array]:
    return (keys & NO_ROW).astype(xp.int32), (keys >> ROW_BITS) * grid.scale**-2


def _is_coarse(rows: Rows, shortened: Array, queries: Array, keys: Array) -> Array:
    """Mark the queries whose matches are too near, or too far out, for codes to be trusted."""
    is_near = keys[:, -1] >> ROW_BITS < max(_FINE_COST, _FINE_COST_PER_COLUMN * rows.n_features)
    return is_near | shortened[keys & NO_ROW].any(axis=1) | shortened[queries]


def _numbers(xp: Any, n: int) -> Array:
    return xp.arange(n, dtype=xp.int32)


def _expand(xp: Any, ragged: Ragged, chosen: Array) -> tuple[Array, Array]:
    """Return the entries of the chosen sequences, after the index into `chosen` of each."""
    firsts = ragged.starts[chosen]
    starts = running_totals(xp, ragged.starts[chosen + 1] - firsts)
    places = xp.arange(int(starts[-1]))
    owners = xp.searchsorted(starts, places, "right") - 1
    return owners.astype(xp.int32), ragged.entries[places + (firsts - starts[:-1])[owners]]
