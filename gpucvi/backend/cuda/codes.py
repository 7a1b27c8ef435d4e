"""Searches among rows that are rounded to int16; the CPU module states what each does.

Products are taken in float64, which holds them exactly, so the answers are those of the CPU.
"""

import cupy
import numpy as np

from gpucvi.backend.code_types import LONGEST, NO_MATCH, ROW_BITS, WIDEST_ENTRY, Codes, Ragged
from gpucvi.backend.cuda.arrays import run_blocks
from gpucvi.backend.types import Array

_SPAN = 8192  # the most points in a tile
_FAR = 2**31 - 1


def encode(X: Array, origin: Array, scale: float) -> tuple[Codes, Array]:
    n, d = X.shape
    codes = Codes(cupy.zeros((n, d + d % 2), np.int16), cupy.empty(n, np.int32))
    shortened = cupy.empty(n, np.bool_)

    def fill(block: slice) -> None:
        scaled = (X[block].astype(np.float64) - origin) * scale
        whole = cupy.rint(cupy.clip(scaled, -WIDEST_ENTRY, WIDEST_ENTRY)).astype(np.int64)
        norms = (whole * whole).sum(axis=1).astype(np.float64)
        shortened[block] = norms > LONGEST**2
        factors = LONGEST / cupy.sqrt(cupy.maximum(norms, LONGEST**2))
        whole = (whole * factors[:, None]).astype(np.int32)
        codes.values[block, :d], codes.norms[block] = whole, (whole * whole).sum(axis=1)

    run_blocks(fill, n, d)
    return codes, shortened


def near_centres(codes: Codes, centres: Codes, reach: float) -> tuple[Array, Array, Array]:
    points = centres.values.astype(np.float64)

    def choose(block: slice) -> tuple[Array, Array, Array]:
        costs = _costs(codes, block, points, centres.norms)
        homes, own = costs.argmin(axis=1), cupy.arange(len(costs))
        near = costs < cupy.floor(cupy.minimum(costs[own, homes] * reach, _FAR))[:, None]
        near[own, homes] = False
        return homes, near.sum(axis=1), cupy.nonzero(near)[1]

    parts = run_blocks(choose, len(codes.norms), sum(points.shape))
    homes, counts, others = (
        cupy.concatenate(each).astype(np.int32) for each in zip(*parts, strict=True)
    )
    return homes, counts, others


def search_lists(codes: Codes, queries: Array, askers: Ragged, lists: Ragged, keys: Array) -> None:
    asker_starts, starts = askers.starts.get(), lists.starts.get().tolist()
    for number in np.flatnonzero(np.diff(asker_starts)).tolist():
        owners = askers.entries[int(asker_starts[number]) : int(asker_starts[number + 1])]
        for first in range(starts[number], starts[number + 1], _SPAN):
            members = lists.entries[first : min(first + _SPAN, starts[number + 1])]
            if first > starts[number]:  # spare the queries that have k lower rows at cost 0
                owners = owners[keys[owners, -1] > members[0]]
            _search_members(codes, queries, owners, members, keys)


def pair_keys(codes: Codes, queries: Array, candidates: Array) -> Array:
    keys = cupy.empty(candidates.shape, np.int64)

    def fill(block: slice) -> None:
        rows, own = candidates[block], queries[block][:, None]
        products = (codes.values[rows] * codes.values[own].astype(np.int32)).sum(axis=2)
        keys[block] = (codes.norms[rows] + codes.norms[own] - 2 * products) << ROW_BITS | rows

    run_blocks(fill, len(queries), candidates.shape[1] * codes.values.shape[1])
    keys[:, 1:] = cupy.where(candidates[:, 1:] == candidates[:, :-1], NO_MATCH, keys[:, 1:])
    return keys


def _search_members(
    codes: Codes, queries: Array, owners: Array, members: Array, keys: Array
) -> None:
    points, norms = codes.values[members].astype(np.float64), codes.norms[members]

    def merge(block: slice) -> None:
        own = owners[block]
        keys[own] = _merged(keys[own], _costs(codes, queries[own], points, norms), members)

    run_blocks(merge, len(owners), sum(points.shape))


def _costs(codes: Codes, rows: Array | slice, points: Array, norms: Array) -> Array:
    costs = (codes.values[rows].astype(np.float64) * -2).dot(points.T)
    costs += norms
    costs += codes.norms[rows][:, None]
    return costs


def _merged(keys: Array, costs: Array, members: Array) -> Array:
    """Return the least of each query's keys and a tile's. Only those that can enter are sorted."""
    (m, k), limits = keys.shape, keys[:, -1] >> ROW_BITS
    if share := costs.shape[1] // k:  # the minima of k groups of columns are k matches
        minima = costs[:, : share * k].reshape(m, k, share).min(axis=2)
        limits = cupy.minimum(limits, minima.max(axis=1))
    owners, columns = cupy.nonzero(costs <= limits[:, None])
    entering = costs[owners, columns].astype(np.int64) << ROW_BITS | members[columns]
    owners = cupy.concatenate([cupy.arange(m * k) // k, owners])
    entries = cupy.concatenate([keys.reshape(-1), entering])
    order = cupy.lexsort(cupy.stack([entries, owners]))
    firsts = cupy.searchsorted(owners[order], cupy.arange(m))
    return entries[order[firsts[:, None] + cupy.arange(k)]]
