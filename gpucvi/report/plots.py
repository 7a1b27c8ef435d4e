"""Plots of data, results and fitted estimators.

Each draws on `ax`, or on a new pyplot figure, and returns the Matplotlib axes.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucvi.backend import get_backend, on_device
from gpucvi.backend.types import BackendName
from gpucvi.data.dataset import Dataset, read_dataset
from gpucvi.data.frames import column_names, on_host, read_frame, to_host
from gpucvi.data.labels import label_values, read_labels
from gpucvi.data.partitions import Candidate, Candidates, name_setting, read_partitions
from gpucvi.data.validation import check_choice, check_integer, is_sparse, read_points
from gpucvi.ensemble.coassociation import coassociation
from gpucvi.evaluation.evaluate import evaluate
from gpucvi.geometry.peaks import as_parents, nearest_denser
from gpucvi.indices.external import pairwise_scores
from gpucvi.indices.internal.boundary import boundary_points
from gpucvi.indices.internal.cvibi import CVIBIResult
from gpucvi.indices.internal.densities import shared_densities
from gpucvi.indices.internal.silhouette import silhouette_samples
from gpucvi.indices.registry import INTERNAL
from gpucvi.report import charts, scatter
from gpucvi.report.axes import new_axes
from gpucvi.report.scatter import PLOTTED_ROWS
from gpucvi.report.scene import Plane, Scene, choose_rows, describe_share, make_scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MATRIX_ROWS = 1000
_FARTHEST = 1000  # rows of a decision graph that are never sampled away


def plot_clusters(
    X: Any, labels: Any, *, max_rows: int = PLOTTED_ROWS, ax: "Axes | None" = None
) -> "Axes":
    """Plot the rows, coloured by cluster, with noise in grey.

    More than two columns are projected on their two main principal axes. Above `max_rows`, a
    sample of about that size is drawn, in which small clusters are kept.
    """
    check_integer("max_rows", max_rows)
    return scatter.draw_clusters(_read_scene(X, labels, max_rows)[0], ax)


def plot_boundary(
    X: Any,
    labels: Any = None,
    *,
    n_neighbors: int | None = None,
    metric: str = "euclidean",
    backend: BackendName = "auto",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the whole data's `boundary_points` hollow, and the other rows by cluster."""
    scene, rows, _ = _read_scene(X, labels)
    boundary = boundary_points(X, n_neighbors=n_neighbors, metric=metric, backend=backend)
    return scatter.draw_boundary(scene, on_host(boundary, rows), ax)


def plot_chains(
    X: Any,
    labels: Any = None,
    *,
    n_neighbors: int | None = None,
    metric: str = "euclidean",
    backend: BackendName = "auto",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot CVIBI's chains: each row's step to the nearest denser row of its cluster.

    Each cluster's longest step is black; one across a gap shows that the cluster is really two.
    Noise has no chain. Options are as for `boundary_points`.
    """
    scene, rows, codes = _read_scene(X, labels)
    data = read_dataset(X, metric, backend)
    parents, longest = np.arange(len(codes)), []
    order = np.argsort(codes, kind="stable")
    for own in np.split(order, np.bincount(codes + 1).cumsum()[:-1])[1:]:
        if len(own) > 1:
            up, costs = _steps(data.subset(data.backend.arrays.asarray(own)), n_neighbors)
            parents[own] = own[up]
            longest += [own[costs.argmax()], own[up[costs.argmax()]]]
    # One placing for all, so that a row has one height even where heights are random.
    used, at = np.unique(np.r_[rows, parents[rows], np.array(longest, int)], return_inverse=True)
    places = scene.plane.place(_host_points(X, used).astype(np.float64))[at]
    points, targets, ends = np.split(places, [len(rows), 2 * len(rows)])
    return scatter.draw_chains(replace(scene, points=points), targets, ends.reshape(-1, 2, 2), ax)


def plot_index(
    X: Any,
    candidates: Any,
    index: str = "silhouette",
    *,
    across: str | None = None,
    metric: str | None = None,
    backend: BackendName = "auto",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot an internal index over candidates, as `evaluate` scores them, and ring its choice.

    `across` is a parameter of the sweep, or "n_clusters" for the number found. By default it is
    the parameter with the most values. Each setting of the other parameters gets its own curve.
    """
    check_choice("index", index, INTERNAL)
    records = read_partitions(candidates, "candidates")
    swept = _numeric_parameters(records)
    across = across or next(iter(swept), "n_clusters")
    check_choice("across", across, dict.fromkeys([*swept, "n_clusters"]))
    table = evaluate(X, Candidates(records), indices=[index], metric=metric, backend=backend)
    places, curves = {}, dict[str, list[tuple[float, float]]]()
    for record, (n_clusters, score) in zip(
        records, table[["n_clusters", index]].values, strict=True
    ):
        places[record.name] = record.params[across] if across in swept else n_clusters, score
        others = {key: value for key, value in record.params.items() if key != across}
        name = name_setting(record.algorithm, others) if across in swept and others else None
        curves.setdefault(name or record.algorithm, []).append(places[record.name])
    better = INTERNAL[index].better
    title = f"{index} ({better} is better)" if better in ("higher", "lower") else index
    return charts.draw_curves(
        {name: tuple(np.array(points, float).T) for name, points in curves.items()},
        [places[name] for name in table.attrs["best"].get(index, ())],
        ("number of clusters" if across == "n_clusters" else across, title),
        ax,
    )


def plot_cvibi(result: CVIBIResult, *, ax: Any = None) -> Any:
    """Plot the three curves of a `cvibi` result: bou, the chain sum and F.

    `ax` is three axes, and three are returned.
    """
    if not isinstance(result, CVIBIResult):
        raise TypeError(
            f"Expected the result of cvibi(X, partitions), not {type(result).__name__}."
        )
    if ax is not None and np.size(ax) != 3:
        raise ValueError(f"ax must be three axes, as pyplot.subplots(3)[1] is, not {np.size(ax)}.")
    axes, table = new_axes(3, (6.4, 6.4)) if ax is None else np.ravel(ax), result.table
    titles = {"bou": "boundary match (bou)", "chain_sum": "chain sum", "score": "F"}
    for number, (column, title) in enumerate(titles.items()):
        curves = {
            str(name): (own.n_clusters.to_numpy(float), own[column].to_numpy(float))
            for name, own in table.groupby("algorithm", sort=False)
        }
        chosen = [(result.n_clusters, y) for y in table[column][table.index == result.name][:1]]
        below = "number of clusters" if ax is not None or number == 2 else ""
        charts.draw_curves(curves, chosen, (below, title), axes[number], legend=number == 0)
    return axes


def plot_silhouettes(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    max_rows: int = 20_000,
    backend: BackendName = "auto",
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each row's silhouette, cluster by cluster. Noise is left out.

    The cost is quadratic, so above `max_rows` it is computed within a sample of about that size.
    """
    check_integer("max_rows", max_rows)
    n_rows = X.shape[0] if is_sparse(X) or read_frame(X) is not None else len(X)
    codes, names = _read_clusters(labels, n_rows)
    rows = choose_rows(codes, max_rows)
    if len(rows) < len(codes):
        X = X.tocsr()[rows] if is_sparse(X) else _host_points(X, rows)
        X = X[:, rows] if metric == "precomputed" else X
    widths = on_host(silhouette_samples(X, codes[rows], metric=metric, backend=backend))
    bands = [widths[codes[rows] == cluster] for cluster in range(len(names))]
    share, sizes = describe_share(len(rows), len(codes)), np.bincount(codes[codes >= 0])
    return charts.draw_silhouettes(bands, sizes, names, share and f"Among {share}", ax)


def plot_decision_graph(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot a fitted `DensityPeaks`: each row's density, and its distance to a denser row."""
    wanted = "density_", "distance_", "labels_", "center_indices_"
    density, distance, labels, centres = _fitted(model, "DensityPeaks", wanted)
    farthest = np.argpartition(-distance, min(_FARTHEST, len(labels) - 1))[:_FARTHEST]
    rows = np.unique(np.r_[choose_rows(labels, PLOTTED_ROWS), farthest, centres])
    plane = Plane(("density", "distance to the nearest denser row"))
    scene = Scene(plane, np.c_[density[rows], distance[rows]], labels[rows], len(labels))
    return scatter.draw_decision_graph(scene, np.searchsorted(rows, centres), ax)


def plot_reachability(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot a fitted `OPTICS`, gpucvi's or scikit-learn's: clusters are the valleys."""
    order, reaches, labels = _fitted(model, "OPTICS", ("ordering_", "reachability_", "labels_"))
    return charts.draw_reachability(reaches[order], labels[order], ax)


def plot_coassociation(
    members: Any, labels: Any = None, *, backend: BackendName = "auto", ax: "Axes | None" = None
) -> "Axes":
    """Plot the `coassociation` of up to about 1,000 rows, ordered so that clusters are blocks.

    With `labels`, such as a consensus, the rows go cluster by cluster.
    """
    records = [each for each in read_partitions(members, "members") if each.labels is not None]
    lengths = sorted({len(each.labels) for each in records if each.labels is not None})
    if len(lengths) != 1:
        raise ValueError(f"The members must label the same rows, but their lengths are {lengths}.")
    codes = _read_clusters(labels, lengths[0])[0]
    rows = choose_rows(codes, _MATRIX_ROWS)
    sample = Candidates(
        replace(each, labels=on_host(label_values(each.labels), rows)) for each in records
    )
    return charts.draw_matrix(
        on_host(coassociation(sample, backend=backend)),
        "share of members that join two rows",
        ax,
        labels=None if labels is None else codes[rows],
        across=describe_share(len(rows), len(codes)) or "rows",
    )


def plot_agreement(
    candidates: Any, *, backend: BackendName = "auto", ax: "Axes | None" = None
) -> "Axes":
    """Plot the adjusted Rand index of each two candidates, with like candidates side by side.

    A dark block is an answer that many settings find. Noise counts as a label.
    """
    table = pairwise_scores(candidates, backend=backend).dropna(how="all").dropna(axis=1, how="all")
    names, across = [str(name) for name in table.index], f"{len(table):,} candidates"
    return charts.draw_matrix(table.values, "adjusted Rand index", ax, names=names, across=across)


def _read_scene(
    X: Any, labels: Any, most: int = PLOTTED_ROWS
) -> tuple[Scene, np.ndarray, np.ndarray]:
    """Return the scene, its rows, and the clusters of all rows."""
    points = read_points(get_backend("cuda" if on_device(X) else "cpu"), X)
    codes, names = _read_clusters(labels, len(points))
    rows = choose_rows(codes, most)
    scene = make_scene(on_host(points, rows), codes[rows], len(codes), column_names(X), names)
    return scene, rows, codes


def _host_points(X: Any, rows: np.ndarray) -> np.ndarray:
    return read_points(get_backend("cpu"), to_host(X, rows))


def _read_clusters(labels: Any, n_rows: int) -> tuple[np.ndarray, list[str]]:
    """Number the clusters in the order of their names, and return those too."""
    if labels is None:
        return np.zeros(n_rows, np.int32), [""]
    codes = read_labels(get_backend("cpu"), labels, n_rows).labels
    # Clusters come numbered by first row, so each first appears where the running maximum rises.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    names = np.asarray(on_host(label_values(labels), firsts)).ravel().tolist()
    names = [int(name) if isinstance(name, float) else name for name in names]
    # Digits in text count as numbers, so that "10" follows "9" and has the colour of 10.
    keys = [int(name) if isinstance(name, str) and name.isdecimal() else name for name in names]
    order = sorted(range(len(names)), key=lambda at: (isinstance(keys[at], str), keys[at]))
    return np.r_[np.argsort(order), -1].astype(np.int32)[codes], [str(names[at]) for at in order]


def _steps(data: Dataset, n_neighbors: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest denser row, or itself, and the reduced distance to it."""
    densities = shared_densities(data, n_neighbors)
    points, distinct = densities.points, densities.distinct
    denser = nearest_denser(points, densities.density, densities.lists)
    parents = points.by_row(points.rows[as_parents(points, denser)])
    costs = points.by_row(data.xp.where(denser.positions < 0, 0.0, denser.costs))
    if distinct:
        parents, costs = distinct.first_rows[parents][distinct.point_of], costs[distinct.point_of]
    return on_host(parents), on_host(costs)


def _numeric_parameters(records: tuple[Candidate, ...]) -> list[str]:
    """Name the parameters that are a number in every candidate, that with the most values first."""
    values = {name: [each.params.get(name) for each in records] for name in records[0].params}
    numeric = [name for name, found in values.items() if np.array(found, object).ndim == 1]
    numeric = [name for name in numeric if np.array(values[name]).dtype.kind in "iuf"]
    return sorted(numeric, key=lambda name: -len(set(values[name])))


def _fitted(model: Any, kind: str, attributes: tuple[str, ...]) -> list[np.ndarray]:
    if not all(hasattr(model, name) for name in attributes):
        raise ValueError(f"Expected a fitted {kind}, such as {kind}().fit(X), not {model!r}.")
    return [on_host(getattr(model, name)) for name in attributes]
