"""DBCV: how sparse each cluster is inside, against how far its interior lies from the others.

The definition squares the metric's distances. Reduced distances are in the same order, so they
stand in for those squares until the last step.
"""

from typing import Any

import numpy as np

from gpucvi._runtime.threads import run_ranges
from gpucvi.backend import get_backend
from gpucvi.backend.types import BackendName, Norm, Rule
from gpucvi.data.dataset import ALL_METRICS, Dataset
from gpucvi.data.distinct import equal_rows
from gpucvi.data.effort import announce_work
from gpucvi.data.labels import Partition
from gpucvi.data.spheres import arcs, squared_chords
from gpucvi.data.validation import check_integer
from gpucvi.indices.base import Batch, InternalIndex, Score, contrast
from gpucvi.indices.internal._prim import prim_trees

_TILE = 1 << 17  # great-circle distances that a thread holds at a time
_CORE_BITS = 40


def dbcv_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    n_features: int | None = None,
    backend: BackendName = "auto",
) -> float:
    """Compute DBCV (Moulavi et al. 2014), from -1 to 1: higher is better.

    With s the squared distance and p the number of features, a row's core distance is the mean of
    s^-p over the rest of its cluster, to the power -1/p. An edge costs the largest of s and its two
    core distances. In a cluster's minimum spanning tree, the rows with two edges or more are
    internal. The cluster scores (b - a) / max(a, b), where a is its costliest edge between
    internal rows and b the cheapest edge from one of those to an internal row of another cluster.
    DBCV is the mean over all rows, in which noise counts as 0.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Or a symmetric matrix of distances (not squared), with `metric="precomputed"`.
    labels : array-like of shape (n_rows,)
        -1 is noise, and so is a row alone in its cluster. Fewer than two clusters score 0.
    metric : {"euclidean", "cosine", "correlation", "haversine", "manhattan", "precomputed"}
    n_features : int, optional
        The number of features behind a precomputed matrix, which needs it.
    backend : {"auto", "cpu", "cuda"}

    Notes
    -----
    Many edges cost the same, so **the score depends on the order of the rows**. As in the authors'
    code, Prim's algorithm starts at a cluster's first row and takes the lowest row on ties, and
    equal rows add nothing to each other's mean. `hdbscan.validity_index` gives other values: its
    distances are not squared, and among equally cheap edges it takes the one to the lowest row
    rather than the earliest found.

    Time is quadratic in the distinct rows of each cluster, and memory linear in the rows. The trees
    are grown on the CPU under either backend.

    Examples
    --------
    >>> X = [[0], [0], [1], [3], [7], [20], [21], [30], [30], [30], [50]]
    >>> round(dbcv_score(X, [0, 0, 0, 0, 0, 1, 1, 2, 2, 2, 3]), 6)
    0.895081
    """
    return DBCV.score(X, labels, metric, "exclude", backend, n_features=n_features)


def _compute(batch: Batch, n_features: int | None = None) -> list[Score]:
    exponent = _read_exponent(batch, n_features)
    return batch.each(lambda number: _score(batch.data, batch.partitions[number], exponent))


def _read_exponent(batch: Batch, n_features: int | None = None) -> int:
    data = batch.data
    if data.metric != "precomputed":
        if n_features is not None:
            raise ValueError("n_features is only for metric='precomputed'; leave it out.")
        n_features = data.n_given_features
    elif n_features is None:
        raise ValueError(
            "DBCV's exponent is the number of features, which a precomputed matrix does not "
            "tell. Give it, as in dbcv_score(..., n_features=2) or "
            "evaluate(..., indices={'dbcv': {'n_features': 2}})."
        )
    check_integer("n_features", n_features, most=2**31 - 1)
    return int(n_features)


DBCV = InternalIndex(
    "dbcv",
    _compute,
    better="higher",
    range="-1 to 1",
    cost="all pairs within each cluster",
    misleads=(
        "Depends on the order of the rows. One gap or one bridge decides a whole cluster, so "
        "clusters that touch score below 0 however clear they are."
    ),
    metrics=ALL_METRICS,
    own_noise=True,
    anticipate=_read_exponent,
    matrix_needs_option=True,
)
INDICES = [DBCV]


def _score(data: Dataset, partition: Partition, n_features: int) -> float:
    arrays = data.backend.arrays
    labels = arrays.to_host(partition.labels)
    counts = np.bincount(labels + 1)
    counts[0] = 0  # noise
    is_cluster = counts > 1
    if is_cluster.sum() < 2:
        return 0.0
    clustered = np.flatnonzero(is_cluster[labels + 1])
    members = np.sort(labels[clustered].astype(np.int64) << 32 | clustered).astype(np.int32)
    X = data.shared("rows on the host", lambda: arrays.to_host(data.X))
    sizes = counts[is_cluster]
    shares = sizes / data.n_rows
    members, sizes, repeats = _drop_copies(data, members, sizes)
    _announce(data, sizes)

    degree = 1 if data.metric == "euclidean" else 2  # s is a reduced distance to this power
    norm: Norm = data.index.tree.norm
    clusters = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    if data.metric == "haversine":
        cores = _great_circle_cores(X[members], sizes, repeats, degree * n_features)
    else:
        cores = _core_distances(data, norm, members, sizes, repeats, degree * n_features)
    internal, sparseness = _interiors(clusters, sizes, *prim_trees(X, norm, members, sizes, cores))
    separation = _separations(data, members[internal], clusters[internal], cores[internal])
    if data.metric == "haversine":  # chords order the edges as arcs do, but have other ratios
        separation, sparseness = arcs(np, np.sqrt([separation, sparseness]))
    contrasts = contrast(separation, sparseness)
    if degree == 2:  # 1 - x² from 1 - x, with no square to overflow
        contrasts *= 2 - np.abs(contrasts)
    return float((shares * contrasts).sum())


def _drop_copies(
    data: Dataset, members: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Keep a cluster's first two copies of each row; return them, and the rows each stands for.

    Later copies would be leaves beside the second, with the same parent and cost. So the internal
    rows and their edges are the same without them.
    """
    if (points := equal_rows(data)) is None:
        return members, sizes, None
    clusters = np.arange(len(sizes)).repeat(sizes)
    keys = clusters * points.n_clusters + data.backend.arrays.to_host(points.labels)[members]
    kinds, n_kinds = get_backend("cpu").tables.renumber(keys)  # by first member
    is_first = np.diff(np.maximum.accumulate(kinds), prepend=-1) > 0
    later, seconds = np.flatnonzero(~is_first), np.full(n_kinds, len(members))
    np.minimum.at(seconds, kinds[later], later)
    counts = np.append(is_first, False).astype(np.int32)
    counts[seconds] = np.bincount(kinds) - 1
    kept = np.flatnonzero(counts)
    return members[kept], np.bincount(clusters[kept]), counts[kept]


def _announce(data: Dataset, sizes: np.ndarray) -> None:
    """Warn by the slower of two limits: all threads on all pairs, or one on the largest tree."""
    pairs = sizes.astype(float) ** 2 * (
        4 + (0 if data.metric == "precomputed" else data.n_features)
    )
    what = f"DBCV compares all pairs within clusters of up to {sizes.max():,} rows"
    advice = "Use DISCO, which needs only one spanning tree, or score a sample."
    if pairs.sum() > 4 * pairs.max() and data.backend.name == "cpu":
        announce_work(what, pairs.sum(), advice, data.backend)
    else:
        announce_work(what, pairs.max(), advice)


def _core_distances(
    data: Dataset,
    norm: Norm,
    members: np.ndarray,
    sizes: np.ndarray,
    repeats: np.ndarray | None,
    power: int,
) -> np.ndarray:
    """Return each member's core distance, as a reduced distance."""
    arrays, stops = data.backend.arrays, sizes.cumsum(dtype=np.int32)
    runs = members, (stops - sizes).astype(np.int32).repeat(sizes), stops.repeat(sizes)
    on_backend = [arrays.asarray(part) for part in runs]
    counts = None if repeats is None else arrays.asarray(repeats)
    found = data.backend.powers.inverse_sums(data.X, norm, *on_backend, power, counts)
    nearest, sums = map(arrays.to_host, found)
    nearest, sums = np.where(sums > 0, nearest, 0.0), np.maximum(sums, 1.0)
    n_rows = sizes if repeats is None else np.add.reduceat(repeats, stops - sizes)
    factors = ((n_rows - 1).repeat(sizes) / sums) ** (1 / power)
    # On a grid, different sums can give equal cores, or a core equal to a distance. Dropping the
    # last bits keeps those ties. A factor of 1 is exact already.
    fractions, exponents = np.frexp(nearest * factors)
    rounded = np.ldexp(np.rint(fractions * 2.0**_CORE_BITS), exponents - _CORE_BITS)
    return np.where(factors == 1, nearest, rounded)


def _great_circle_cores(
    points: np.ndarray, sizes: np.ndarray, repeats: np.ndarray | None, power: int
) -> np.ndarray:
    """Do as `_core_distances` for the members' places on the sphere, on the host."""
    measure, cores = get_backend("cpu").centres.distances, np.empty(len(points))

    counts = np.ones(len(points)) if repeats is None else repeats

    def fill(start: int, stop: int, run: slice) -> None:
        cluster, found = points[run], cores[run]
        squares = measure(cluster, cluster[start:stop])
        squares[squares == 0] = np.inf  # a row's copies add nothing
        least = squares.min(axis=1)
        least[least == np.inf] = 0
        nearest = arcs(np, np.sqrt(least))
        sums = ((nearest[:, None] / arcs(np, np.sqrt(squares))) ** power * counts[run]).sum(axis=1)
        factors = ((counts[run].sum() - 1) / np.maximum(sums, 1.0)) ** (1 / power)
        found[start:stop] = np.where(factors == 1, least, squared_chords(nearest * factors))

    for stop, size in zip(sizes.cumsum().tolist(), sizes.tolist(), strict=True):
        run_ranges(fill, size, max(_TILE // size, 1), slice(stop - size, stop))
    return cores


def _interiors(
    clusters: np.ndarray, sizes: np.ndarray, parents: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of internal members, and each cluster's sparseness."""
    starts, has_edge = sizes.cumsum() - sizes, parents != np.arange(len(parents))
    degrees = np.bincount(parents[has_edge], minlength=len(parents)) + has_edge
    internal = (degrees > 1) | (sizes == 2)[clusters]
    inner = np.where(has_edge & internal & internal[parents], costs, -1.0)
    heaviest = np.maximum.reduceat(inner, starts)
    return internal, np.where(heaviest < 0, np.maximum.reduceat(costs, starts), heaviest)


def _separations(
    data: Dataset, rows: np.ndarray, clusters: np.ndarray, cores: np.ndarray
) -> np.ndarray:
    """Return each cluster's cheapest edge to another, among these rows."""
    xp, arrays, n_clusters = data.xp, data.backend.arrays, int(clusters[-1]) + 1
    positions = data.positions[arrays.asarray(rows)]
    weights, components = xp.full(data.n_rows, xp.inf), xp.zeros(data.n_rows, xp.int32)
    weights[positions], components[positions] = arrays.asarray(cores), arrays.asarray(clusters)
    # Other rows are out of reach by their weight. Each takes the cluster of the position before
    # it, so that a search can still skip whole nodes of its own cluster.
    reachable = weights < xp.inf
    queries = xp.flatnonzero(reachable).astype(xp.int32)
    own = components[queries]
    components = own[xp.maximum(reachable.cumsum() - 1, 0)]
    rule = Rule(components=components, weights=weights)
    costs = data.index.search(1, rule, queries, xp.full(n_clusters, xp.inf)).costs[0]
    cheapest = xp.full(n_clusters, xp.inf)
    arrays.lower_at(cheapest, own, costs)
    return arrays.to_host(cheapest)
