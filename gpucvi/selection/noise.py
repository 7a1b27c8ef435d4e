"""The figures by which a fitted network tells the rows that belong to no cluster."""

import numpy as np
import pandas as pd

from gpucvi.selection.measures import Geometry, view_geometry
from gpucvi.selection.pool import Pool

_OUTLYING = 4  # radii
NEAREST = 3  # neighbours, which even a row of a very small cluster has close by


def describe_rows(
    pool: Pool,
    view: int,
    labels: np.ndarray,
    rows: np.ndarray | None = None,
    reach: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Describe each sampled row's place in its cluster, in the winner's view and in the first.

    With `rows` and `reach`, describe other rows instead: each is like that sampled row, but lies
    at the log distance `reach` from its nearest neighbours.
    """
    own, first = (view_geometry(pool.datasets[number]) for number in (view, 0))
    excess = np.zeros(len(labels))
    if rows is not None:
        excess = reach - own.distances[rows, :NEAREST].mean(axis=1)
    rows = np.arange(len(labels)) if rows is None else rows
    in_own = _describe_in_view(own, labels, rows, excess)
    in_first = in_own if first is own else _describe_in_view(first, labels, rows, excess)
    return {
        **in_own,
        **{f"first_{name}": values for name, values in in_first.items()},
        "cluster_size": np.log(np.minimum(np.bincount(labels, own.weights), 3000))[labels[rows]],
        "clusters": np.full(len(rows), np.log(min(labels.max() + 1, 200))),
    }


def outlier_distances(view: Geometry, labels: np.ndarray, unit: float) -> np.ndarray:
    """Return, for each row, the log distance from its neighbours that makes it an outlier.

    That is a few times its cluster's median radius, or its usual spacing if that is more. `unit`
    is that of the squared distances between neighbours.
    """
    offsets = view.points - pd.DataFrame(view.points).groupby(labels).transform("median").to_numpy()
    radii = np.log(np.einsum("ij,ij->i", offsets, offsets) / unit + view.floor) / 2
    scales = pd.DataFrame({"radius": radii, "spacing": view.distances[:, :NEAREST].mean(axis=1)})
    widths = scales.groupby(labels).transform("median").to_numpy().max(axis=1)
    # A cluster that is mostly copies of one row has no width, and its other rows are no outliers.
    return np.where(widths > np.log(2 * view.floor) / 2, widths + np.log(_OUTLYING), np.inf)


def _describe_in_view(
    view: Geometry, labels: np.ndarray, rows: np.ndarray, excess: np.ndarray
) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    near = view.near[:, :10]
    for name, radii in (
        ("radius", view.radii),
        ("nearest", view.distances[:, :NEAREST].mean(axis=1)),
    ):
        low, middle = (
            pd.Series(radii).groupby(labels).quantile(q).to_numpy()[labels] for q in (0.15, 0.5)
        )
        spread, own = np.median(middle - low) + 0.01, radii[rows] + excess
        columns |= {
            f"{name}_against_cluster": own - middle[rows],
            f"{name}_in_spreads": np.arcsinh((own - middle[rows]) / spread),
            f"{name}_against_core": np.arcsinh((own - low[rows]) * view.dimension),
            f"{name}_against_all": np.arcsinh((own - np.median(radii)) / spread),
            f"{name}_against_neighbors": np.arcsinh(
                (own - radii[near].mean(axis=1)[rows]) / spread
            ),
            f"{name}_of_cluster": middle[rows] - np.quantile(radii, 0.25),
            # Data with a background has many rows far beyond their cluster's core.
            **{
                f"{name}_tail_{share}": np.full(
                    len(rows), np.arcsinh(np.quantile(radii - low, share) * view.dimension)
                )
                for share in (0.9, 0.98)
            },
            f"{name}_spread": np.full(len(rows), np.log(spread)),
        }
    columns |= {
        "purity": (labels[near] == labels[:, None]).mean(axis=1)[rows],
        "mutual_share": view.mutual.mean(axis=1)[rows]
        * np.exp(-np.maximum(excess, 0) * view.dimension),
        "dimension": np.full(len(rows), np.log(view.dimension)),
    }
    return columns
