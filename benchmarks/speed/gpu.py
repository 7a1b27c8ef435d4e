"""The work that has a goal on an H100. The input is on the device before the clock starts."""

from benchmarks.speed import case as work
from benchmarks.speed.case import Case, Side, score
from benchmarks.speed.inputs import Data

_TILE_CELLS = 1 << 28


def _kd_tree(spatial, d):
    return spatial.KDTree(d.X).query(d.X, 13)[0][:, -1].mean()


def _tiled_silhouette(cupy, d):
    X, y, total = d.X - d.X.mean(axis=0), d.y, 0.0
    belongs = (y[:, None] == cupy.arange(d.k)).astype(X.dtype)
    sizes, squares, step = belongs.sum(axis=0), (X * X).sum(axis=1), max(_TILE_CELLS // len(X), 1)
    for start in range(0, len(X), step):
        rows = slice(start, start + step)
        tile = (-2 * X[rows]) @ X.T
        tile += squares
        tile += squares[rows, None]
        sums = cupy.sqrt(cupy.maximum(tile, 0, out=tile), out=tile) @ belongs
        own = (sums * belongs[rows]).sum(axis=1) / (sizes[y[rows]] - 1)
        other = cupy.where(belongs[rows] > 0, cupy.inf, sums / sizes).min(axis=1)
        total += float(((other - own) / cupy.maximum(own, other)).sum())
    return total / len(X)


def _goal(name, data, call, seconds, *peers):
    return Case(name, data, call, peers, "seconds", goal=seconds)


# fmt: off
CASES = [
    _goal("12 neighbours", Data(10_000_000), work.neighbors, 0.3,
          Side("CuPy's KDTree", "cupyx.scipy.spatial", _kd_tree)),
    _goal("spanning tree", Data(10_000_000, 3), work.spanning_tree, 1),
    _goal("cvibi", Data(1_000_000, members=20, most=21), work.cvibi, 1),
    _goal("DCEIVI, given members", Data(1_000_000, members=5, most=14), work.dce_ivi_of_members, 3),
    _goal("select", Data(1_000_000), work.select, 5),
    _goal("silhouette_score", Data(1_000_000, 16, dtype="float32"), score("silhouette_score"), 2,
          Side("plain CuPy", "cupy", _tiled_silhouette)),
]
# fmt: on
