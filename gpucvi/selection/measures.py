"""Figures that one partition has on its own: its sizes, cuts, valleys, gaps and separation."""

from typing import NamedTuple

import numpy as np

from gpucvi.data.dataset import Dataset
from gpucvi.data.principal_axes import centre_rows, principal_axes
from gpucvi.geometry.hierarchy import sorted_edges
from gpucvi.geometry.spanning import spanning_tree
from gpucvi.selection import _measures
from gpucvi.selection.settings import core_rank, graph_neighbors

_MOST_AXES = 48
_WHITENED_AXES = 12
_KEY = "geometry of the view"

# What each kernel writes, in its order. A cluster's conductance is that of its worst border: the
# mutual neighbours that it parts, as a share of those of the lighter side.
_CUTS = "conductance", "worst_conductance", "modularity", "cut_share", "short_cut_share"
_VALLEYS = "valley", "least_valley", "border_sparsity", "density_range", "density_spread"
_GAPS = "gap", "gap_by_size", "least_gap", "overall_gap", "fragments", "inner_gap"
_SEPARATION = (
    *("davies_bouldin", "explained", "separation", "least_separation"),
    *("dip", "least_dip", "uneven_spreads", "widest"),
)
_COLUMNS = "column_explained", "first_column", "second_column", "column_gain"
_SIZES = "entropy", "pair_share", "largest_share", "smallest"
IN_VIEW = (*_CUTS, *_VALLEYS, *_GAPS, *_SEPARATION)
OVERALL = (*_COLUMNS, "wilks_gain", *_SIZES, "mean_cut_in_views", "worst_cut_in_views")


class Geometry(NamedTuple):
    """A view's neighbours, tree and coordinates, on the host and by row."""

    near: np.ndarray  # (n, k) int32: each row's neighbours, nearest first
    mutual: np.ndarray  # (n, k) bool: whether that neighbour lists the row too
    distances: np.ndarray  # (n, k): the log of the distance to each
    radii: np.ndarray  # (n,): the mean of the third to the twelfth of those
    ends: np.ndarray  # (2, n - 1): the rows that the edges of the spanning tree join
    lengths: np.ndarray  # (n - 1,): their log lengths, ascending
    sides: np.ndarray  # (n - 1,): the rows of the smaller group that each joins
    points: np.ndarray  # (n, axes), centred
    squares: np.ndarray  # (n,): their squared lengths
    weights: np.ndarray  # (n,) int64: the rows that each stands for
    dimension: float  # the intrinsic one, estimated from the growth of the distances
    floor: float  # was added to each squared distance before its logarithm


class Columns(NamedTuple):
    """The rows in coordinates that all views share, so that their candidates compare."""

    centred: np.ndarray
    sources: np.ndarray  # the user's column that each comes from; a category takes several
    weights: np.ndarray  # one over the sum of squares of that source
    whitened: np.ndarray


def view_geometry(data: Dataset) -> Geometry:
    """Gather what `measure_in_view` needs of a view, unless it has been kept."""

    def gather() -> Geometry:
        to_host, xp = data.backend.arrays.to_host, data.xp
        positions, costs = data.neighbors(graph_neighbors(data))
        near, costs = (
            to_host(data.by_row(xp.ascontiguousarray(each.T)))
            for each in (data.rows[positions], costs)
        )
        # Lists are ordered by cost and then by row, so their last entry tells what they hold.
        reach, own = costs[:, -1][near], np.arange(data.n_rows)[:, None]
        mutual = (costs < reach) | ((costs == reach) & (own <= near[:, -1][near]))
        tails, heads, lengths = map(
            to_host, sorted_edges(data, spanning_tree(data, core_rank(data)))
        )
        ends = np.stack([to_host(data.rows)[each] for each in (tails, heads)]).astype(np.int64)
        return make_geometry(
            data, near, costs, mutual, ends, lengths, np.ones(data.n_rows, np.int64)
        )

    return data.shared(_KEY, gather)


def keep_geometry(data: Dataset, geometry: Geometry) -> Geometry:
    """Make `view_geometry(data)` return a geometry that did not come from searching `data`."""
    return data.shared(_KEY, lambda: geometry)


def make_geometry(
    data: Dataset,
    near: np.ndarray,
    costs: np.ndarray,
    mutual: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    weights: np.ndarray,
) -> Geometry:
    """Put lists and a sorted tree, both with squared distances, in the form that kernels take."""
    floor = 1e-3 * np.median(lengths[lengths > 0]) if lengths.any() else 1.0  # for copies
    distances = np.log(costs + floor) / 2
    growth = float((distances[:, -1:] - distances).mean())
    is_wide = data.n_features > _MOST_AXES
    points = principal_axes(data, _MOST_AXES).rows if is_wide else centre_rows(data)[1]
    return Geometry(
        np.ascontiguousarray(near, np.int32),
        np.ascontiguousarray(mutual),
        distances,
        distances[:, 2:12].mean(axis=1) if near.shape[1] > 2 else distances[:, -1].copy(),
        ends,
        np.log(lengths + floor) / 2,
        _measures.smaller_sides(ends, weights),
        points,
        np.einsum("ij,ij->i", points, points),
        weights,
        1 / min(max(growth, 0.01), 2.0),
        floor,
    )


def shared_columns(data: Dataset, sources: np.ndarray) -> Columns:
    """Gather what `measure_overall` needs. Very many columns are replaced by principal axes."""
    if data.n_features > 3 * _MOST_AXES:
        centred = principal_axes(data, _MOST_AXES).rows
        sources = np.arange(centred.shape[1])
    else:
        centred = centre_rows(data)[1]
    varies = (squares := np.einsum("ij,ij->j", centred, centred)) > 0
    varies[0] |= not varies.any()
    sources = np.unique(sources[varies], return_inverse=True)[1].astype(np.int64)
    weights = 1 / np.maximum(np.bincount(sources, squares[varies]), 1e-300)[sources]
    axes = principal_axes(data, min(_WHITENED_AXES, max(data.n_rows // 10, 1)))
    whitened = axes.rows / np.maximum(axes.spreads, 1e-150)
    return Columns(np.ascontiguousarray(centred[:, varies]), sources, weights, whitened)


def measure_in_view(view: Geometry, labels: np.ndarray) -> np.ndarray:
    """Return the figures that `IN_VIEW` names, for int32 labels without noise."""
    sizes, out = np.bincount(labels), np.empty(len(IN_VIEW))
    cuts, valleys, gaps, separation = (
        out[IN_VIEW.index(names[0]) :] for names in (_CUTS, _VALLEYS, _GAPS, _SEPARATION)
    )
    order, starts = _measures.sort_by_cluster(labels, sizes)
    n_rows = np.bincount(labels, view.weights).astype(np.int64)
    _measures.measure_cuts(labels, order, starts, view.near, view.mutual, cuts)
    _measures.measure_valleys(labels, sizes, view.near, view.radii, valleys)
    _measures.measure_gaps(labels, n_rows, view.ends, view.lengths, view.sides, gaps)
    centroids = _measures.find_centroids(labels, sizes, view.points)
    _measures.measure_separation(
        labels, order, starts, view.points, view.squares, centroids, separation
    )
    return out


def measure_overall(columns: Columns, views: list[Geometry], labels: np.ndarray) -> np.ndarray:
    """Return the figures that `OVERALL` names."""
    sizes, out = np.bincount(labels), np.empty(len(OVERALL))
    centroids = _measures.find_centroids(labels, sizes, columns.centred)
    _measures.measure_explained(sizes, centroids, columns.sources, columns.weights, out)
    gain = _measures.wilks_gain(sizes, _measures.find_centroids(labels, sizes, columns.whitened))
    sizes = np.bincount(labels, views[0].weights)
    shares = sizes / (n := sizes.sum())
    pairs = (sizes @ sizes - n) / (n * (n - 1))
    cuts = [_measures.short_cut_share(labels, view.near) for view in views]
    out[len(_COLUMNS) : -2] = gain, -shares @ np.log(shares), pairs, shares.max(), sizes.min()
    out[-2:] = sum(cuts) / len(cuts), max(cuts)
    return out
