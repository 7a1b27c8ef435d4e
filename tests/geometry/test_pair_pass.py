"""How the work on pairs is split and shared."""

import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpucvi.backend import get_backend
from gpucvi.backend.pair_types import LEAST, SUM
from gpucvi.data import effort
from gpucvi.data.dataset import ALL_METRICS, read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.data.pair_sources import sparse_donors
from gpucvi.geometry import pair_pass
from gpucvi.geometry.pair_pass import PairPass
from gpucvi.indices.base import Batch, as_numbers
from gpucvi.indices.internal import c_index, cvnn, dunn, silhouette
from tests.reference import dense_pairwise as dense

INDICES = [*silhouette.INDICES, *dunn.INDICES, *c_index.INDICES, *cvnn.INDICES]


def make(n, backend, form="dense", clusters=(2, 5, 40)):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3))
    given = {"dense": X, "single": X.astype(np.float32), "sparse": csr_array(X)}.get(form)
    if given is None:
        data = read_dataset(dense.distances(X, "euclidean"), form, backend, ALL_METRICS)
    else:
        data = read_dataset(given, "euclidean", backend, sparse=True)
    labels = [random.permutation(n) % k for k in clusters]
    return X, labels, Batch(data, [read_labels(data.backend, each) for each in labels])


@pytest.mark.parametrize("clusters", [(3,), (2, 5, 40)])
@pytest.mark.parametrize("form", ["dense", "single", "sparse", "precomputed"])
def test_blocks_of_rows_join_to_the_last_bit(form, clusters, backend):
    _, _, batch = make(700, backend, form, clusters)
    work = PairPass(batch.data, batch.partitions, True, [[SUM, LEAST]] * len(clusters))
    whole = work.join([work.survey(0, 700)])
    parts = work.join([work.survey(*cut) for cut in [(0, 1), (1, 130), (130, 448), (448, 700)]])
    host = batch.data.backend.arrays.to_host
    for one, other in zip(whole, parts, strict=True):
        np.testing.assert_array_equal(host(one.rows), host(other.rows))
        np.testing.assert_array_equal(host(one.links[LEAST]), host(other.links[LEAST]))
        np.testing.assert_allclose(host(one.links[SUM]), host(other.links[SUM]), rtol=1e-13)


@pytest.mark.parametrize("width", [128, 4160])
def test_threads_and_table_size_change_nothing(width, monkeypatch):
    def scores():
        batch = make(9000, "cpu")[2]
        return [index.compute(batch) for index in INDICES]

    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    expected = scores()
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    monkeypatch.setattr(get_backend("cpu").pairs, "table_width", lambda n, height: width)
    assert scores() == expected


def test_a_batch_equals_the_definitions(backend):
    X, labels, batch = make(130, backend, clusters=(1, 2, 130, 7, 3, 50))
    D = dense.distances(X, "euclidean")
    for index, define in [
        (silhouette.SILHOUETTE, lambda each: dense.silhouettes(D, each).mean()),
        (dunn.DUNN, lambda each: dense.dunn(D, each)),
        (dunn.GENERALIZED_DUNN, lambda each: dense.dunn(D, each, 3, 2)),
        (c_index.C_INDEX, lambda each: dense.c_index(D, each)),
    ]:
        expected = [define(each) if 0 < each.max() < 129 else np.nan for each in labels]
        np.testing.assert_allclose(as_numbers(index.compute(batch)), expected, rtol=1e-9)


def test_anticipated_indices_share_one_pass(monkeypatch):
    passes, open_source = [], pair_pass.open_source
    monkeypatch.setattr(pair_pass, "open_source", lambda *a: passes.append(a) or open_source(*a))
    batch = make(200, "cpu")[2]
    for index in dunn.INDICES:
        index.anticipate(batch)
    for index in INDICES:
        index.compute(batch)
    assert len(passes) == 1


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_sparse_noise_finds_the_nearest_clustered_row(metric, backend):
    random = np.random.default_rng(0)
    X, is_noise = random.integers(3, size=(300, 4)), random.random(300) < 0.4
    data = read_dataset(csr_array(X), metric, backend, ALL_METRICS, sparse=True)
    found = data.export(sparse_donors(data, data.backend.arrays.asarray(is_noise)))
    nearest = np.where(is_noise, np.inf, dense.distances(X, metric)).argmin(axis=1)
    np.testing.assert_array_equal(found, np.where(is_noise, nearest, np.arange(300)))


def test_long_work_is_announced(monkeypatch):
    X, labels, _ = make(100, "cpu")
    with warnings.catch_warnings(action="error"):
        silhouette.silhouette_score(X, labels[0])
    monkeypatch.setattr(effort, "_CORE_RATE", 1e-3)
    with pytest.warns(UserWarning, match="all pairs of 100 rows, which may take .* hours"):
        silhouette.silhouette_score(X, labels[0], backend="cpu")
