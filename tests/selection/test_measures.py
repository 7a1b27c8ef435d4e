"""The figures of one partition, against their dense definitions."""

import numpy as np
import pytest
from sklearn.metrics import davies_bouldin_score

from gpucvi.data.dataset import read_dataset
from gpucvi.selection import measures
from gpucvi.selection.settings import graph_neighbors
from tests.reference import dense
from tests.selection.support import blobs


@pytest.mark.parametrize("kind", ["tied", "plain"])
def test_cuts_match_their_definitions(kind, backend):
    X = dense.make_rows("tied", 130) if kind == "tied" else blobs(130, gap=2)[0]
    labels = np.r_[np.digitize(X[:-4, 0], np.quantile(X[:, 0], [0.3, 0.6])), [3] * 4]
    labels = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    data = read_dataset(X, backend=backend)
    k, distances = graph_neighbors(data), dense.squared(X, X) + np.diag(np.full(130, np.inf))
    listed = np.zeros((130, 130), bool)
    np.put_along_axis(listed, distances.argsort(axis=1, kind="stable")[:, :k], True, axis=1)
    members = labels[:, None] == np.unique(labels)
    flows = members.T @ (listed & listed.T).astype(float) @ members
    volumes, total = flows.sum(axis=1), flows.sum()
    borders = (flows - np.diag(flows.diagonal())) / np.minimum.outer(volumes, volumes)

    values = measures.measure_in_view(measures.view_geometry(data), labels)
    found = dict(zip(measures.IN_VIEW, values, strict=True))
    assert found["conductance"] == pytest.approx(np.sqrt(np.mean(borders.max(axis=1) ** 2)))
    assert found["modularity"] == pytest.approx(
        flows.trace() / total - volumes @ volumes / total**2
    )
    assert found["cut_share"] == pytest.approx((labels[:, None] != labels)[listed].mean())


def test_centroid_figures_match_their_definitions():
    X, labels = blobs(200, 4, 5, gap=3)
    data, labels = read_dataset(X + 1e6), labels.astype(np.int32)
    geometry = measures.view_geometry(data)
    values = np.r_[
        measures.measure_in_view(geometry, labels),
        measures.measure_overall(measures.shared_columns(data, np.arange(5)), [geometry], labels),
    ]
    found = dict(zip(measures.IN_VIEW + measures.OVERALL, values, strict=True))
    residuals = X - np.array([X[labels == label].mean(axis=0) for label in range(4)])[labels]
    left = residuals.var(axis=0) / X.var(axis=0)
    wilks = np.linalg.slogdet(np.cov(X.T))[1] - np.linalg.slogdet(np.cov(residuals.T))[1]
    assert found["explained"] == pytest.approx(
        1 - residuals.var(axis=0).sum() / X.var(axis=0).sum()
    )
    assert found["first_column"] == pytest.approx(1 - left.min() * 199 / 196)
    # Ours takes the root mean square radius, and allows for the centroids' degrees of freedom.
    assert found["davies_bouldin"] == pytest.approx(davies_bouldin_score(X, labels), rel=0.08)
    assert found["wilks_gain"] == pytest.approx(wilks / 2, abs=5 * np.log(199 / 196) / 2)


def test_gaps_and_valleys_tell_clusters_from_slices():
    X, truth = blobs(600, 2)
    geometry = measures.view_geometry(read_dataset(X))
    true, sliced = (
        dict(zip(measures.IN_VIEW, measures.measure_in_view(geometry, labels), strict=True))
        for labels in (truth.astype(np.int32), (X[:, 1] > 0).astype(np.int32))
    )
    for name in "gap", "valley", "dip":
        assert true[name] > 0.8 > 0.3 > sliced[name]
