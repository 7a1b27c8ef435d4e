"""A map of rows in two dimensions that keeps neighbours together.

The method is the stochastic layout of a neighbour graph of LargeVis (Tang et al., 2016) and UMAP
(McInnes et al., 2018). Only nearness has a meaning on such a map; areas and long distances do not.
"""

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.data.dataset import Dataset
from gpucvi.data.principal_axes import find_axes
from gpucvi.explain._forces import settle

N_NEIGHBORS = 15
_EPOCHS, _PUSHES = 300, 5
_REPULSION = 0.2, 3.0  # weak at first, so that groups can pass through each other
_RATE = 0.5
_SIDE = 20.0  # of the square in which the points start
_FITTED_ROWS = 1000


def lay_out(points: np.ndarray, near: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """Return positions of shape (n, 2). `near` lists each row's nearest others, nearest first."""
    if len(points) < 2:
        return np.zeros((len(points), 2))
    random = np.random.default_rng(seed)
    if near is None:
        near = list_neighbors(points, N_NEIGHBORS)
    positions = _start(points, random)
    rates = np.linspace(_RATE, 0, _EPOCHS, endpoint=False)
    repulsions = np.minimum(np.linspace(_REPULSION[0], 2 * _REPULSION[1], _EPOCHS), _REPULSION[1])
    state = random.integers(2**63, dtype=np.uint64)
    settle(positions, *_weigh_edges(near), rates, repulsions, _PUSHES, state)
    return positions - np.median(positions, axis=0)


def list_neighbors(points: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` nearest other rows of each row, nearest first."""
    return neighbor_lists(Dataset(get_backend("cpu"), np.ascontiguousarray(points)), count)


def neighbor_lists(data: Dataset, count: int = N_NEIGHBORS) -> np.ndarray:
    """Do as `list_neighbors` for a dataset, which reuses the search that it has already made."""
    if data.n_rows < 2:
        return np.empty((data.n_rows, 0), np.int32)
    found = data.neighbors(min(count, data.n_rows - 1))
    lists = data.by_row(data.xp.ascontiguousarray(data.rows[found.positions].T))
    return data.backend.arrays.to_host(lists)


def _weigh_edges(near: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each edge in both directions, with a weight that falls with the neighbour's rank."""
    from scipy.sparse import csr_array

    n, k = near.shape
    weights = np.tile(1 / (1 + np.arange(k) / 2), n)
    graph = csr_array((weights, near.ravel(), np.arange(n + 1) * k), (n, n))
    edges = ((graph + graph.T) / 2).tocoo()
    return edges.row.astype(np.int32), edges.col.astype(np.int32), edges.data


def _start(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Spread the rows over a square, by their ranks along two principal axes.

    The axes are those of the rows' directions from the median, on which an outlier has no hold.
    """
    some = points[:: -(-len(points) // _FITTED_ROWS)].astype(np.float64)
    middle = np.median(some, axis=0)
    some -= middle
    lengths = np.linalg.norm(some, axis=1, keepdims=True)
    axes = find_axes(some / np.where(lengths > 0, lengths, 1), 2)[1]
    positions = random.random((len(points), 2))
    along = np.einsum("ij,kj->ik", points - middle, np.ascontiguousarray(axes.T))
    ranks = along.argsort(axis=0, kind="stable").argsort(axis=0)
    positions[:, : ranks.shape[1]] = ranks / len(points)
    return positions * _SIDE


def measure_spacing(positions: np.ndarray) -> np.ndarray:
    """Return the radius around each point of the map within which other rows may be placed."""
    from scipy.spatial import KDTree

    if len(positions) < 2:
        return np.ones(len(positions))
    reach = KDTree(positions).query(positions, [min(4, len(positions))])[0][:, 0]
    return np.minimum(reach, 3 * np.median(reach))  # a lone point keeps its rows close


def scatter_around(rows: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return offsets that fill discs evenly, and that depend on each row's number alone."""
    # Multiples of these two numbers cover the unit square evenly (the R2 sequence).
    angles = 2 * np.pi * ((rows + 1) * 0.7548776662466927 % 1)
    lengths = radii * np.sqrt((rows + 1) * 0.5698402909980532 % 1)
    return np.c_[lengths * np.cos(angles), lengths * np.sin(angles)]
