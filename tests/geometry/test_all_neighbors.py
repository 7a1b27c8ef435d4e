"""The neighbours of all rows: exact ones, approximate ones, and those that workers find."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.data import rows as rows_module
from gpucvi.data.rows import read_rows
from gpucvi.geometry import all_neighbors, ivf_graph
from gpucvi.geometry.all_neighbors import find_all_neighbors
from gpucvi.neighbors import engines
from gpucvi.parallel.runner import Runner
from tests.workers import local_cluster

K = 6


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(engines, "_FEW_ROWS", 50)
    monkeypatch.setattr(ivf_graph, "_CHEAP_SCAN", 0)
    monkeypatch.setattr(rows_module, "_BLOCK_VALUES", {"cpu": 9000, "cuda": 9000})


def make(kind, n=900, d=21):
    random = np.random.default_rng(0)
    noise, centres = random.normal(size=(n, d)), random.normal(size=(12, d))[np.arange(n) % 12]
    X = noise + 2 * centres
    if kind == "outliers":
        X[[5, 700]] *= 1e9
    return {
        "gaussian": noise,
        "tight": noise + 1e6 * centres,
        "repeated": X[np.arange(n) % 40],
        "equal": np.ones((n, d)),
        "shifted": X + 1e9,
        "huge": X * 1e100,
        "tiny": X * 1e-100,
        "bytes": (10 * noise + 20 * centres).astype(np.int8),
    }.get(kind, X)


def find(X, neighbors="approximate", backend="cpu", k=K, **options):
    rows = read_rows(X, backend=backend)
    found = find_all_neighbors(rows, k, neighbors, **options)
    host = rows.backend.arrays.to_host
    return found._replace(near=host(found.near), costs=host(found.costs))


def squared(X):
    return cdist(X, X, "sqeuclidean") + np.diag(np.full(len(X), np.inf))


def assert_same(one, other):
    np.testing.assert_array_equal(one.near, other.near, strict=True)
    np.testing.assert_array_equal(one.costs, other.costs, strict=True)
    assert one.recall == other.recall


KINDS = ["blobs", "gaussian", "tight", "outliers", "repeated", "equal", "shifted", "huge", "tiny"]


@pytest.mark.parametrize("kind", ["bytes", "repeated", "huge"])
def test_exact_lists_match_the_definition(backend, kind):
    X = make(kind, 200)
    found, costs = find(X, "exact", backend), squared(X)
    np.testing.assert_array_equal(found.near, np.argsort(costs, kind="stable")[:, :K])
    np.testing.assert_allclose(found.costs, np.sort(costs)[:, :K] / found.unit, rtol=1e-6)
    assert (found.near.dtype, found.costs.dtype, found.recall) == (np.int32, np.float32, None)
    assert len(found.data.known_neighbors.costs) == K


@pytest.mark.parametrize("k", [1, K, 70])
@pytest.mark.parametrize("kind", KINDS)
def test_approximate_lists_are_whole_well_priced_and_as_good_as_they_say(kind, k):
    X = make(kind)
    found, costs = find(X, k=k), squared(X)
    true = np.take_along_axis(costs, found.near, axis=1) / found.unit
    assert (found.engine, found.near.shape) == ("ivf", (900, k))
    assert (np.diff(np.sort(found.near)) > 0).all()
    assert (np.diff(found.costs) >= 0).all()
    assert (abs(found.costs - true) <= 0.01 * true[:, -1:]).all()  # which also rules out the row
    recall = (true <= np.sort(costs)[:, k - 1 : k] / found.unit).mean()
    assert recall > (0.9 if k == 1 else 0.93)  # the search is tuned on 192 k pairs
    assert found.recall == pytest.approx(recall, abs=0.05)  # it rests on 192 rows


@pytest.mark.parametrize("kind", ["bytes", "tight", "outliers", "repeated"])
def test_backends_agree(cuda, kind):
    assert_same(find(make(kind, 750), backend=cuda), find(make(kind, 750)))


@pytest.mark.parametrize("kind", ["blobs", "outliers", "tight"])
def test_neighbours_of_neighbours_make_up_for_few_probes(monkeypatch, backend, kind):
    monkeypatch.setattr(ivf_graph, "_LEAST_BUDGET", 0)
    monkeypatch.setattr(all_neighbors, "_EFFORTS", (0.3, 0.3))
    X = make(kind, d=37)
    found, costs = find(X, backend=backend), squared(X)
    true = np.take_along_axis(costs, found.near, axis=1)
    assert (np.diff(np.sort(found.near)) > 0).all()
    assert (abs(found.costs - true) <= 0.01 * true[:, -1:]).all()
    assert (true <= np.sort(costs)[:, K - 1 : K]).mean() > 0.93
    assert_same(spread_over(ThreadPoolExecutor(2), X, "approximate"), found)
    monkeypatch.setattr(ivf_graph, "_ROUNDS", 0)
    assert kind == "tight" or find(X).recall < found.recall - 0.1


def test_lists_longer_than_a_tile(backend):
    X = make("blobs", 2600)
    X[200:] = X[0]
    found = find(X, backend=backend)
    assert (found.near[300:] == [0, 200, 201, 202, 203, 204]).all()
    assert not found.costs[200:].any()


def test_threads_and_the_size_of_tasks_change_nothing(monkeypatch):
    X = make("outliers")
    with gpucvi.limits(n_jobs=1):
        expected = find(X)
    monkeypatch.setattr(all_neighbors, "_PARTS", 3)
    with gpucvi.limits(n_jobs=3):
        assert_same(find(X), expected)


def test_auto_goes_by_the_data(monkeypatch):
    assert find(make("blobs"), "auto").recall is None
    monkeypatch.setattr(all_neighbors, "_NOTICEABLE", 0)
    assert find(make("blobs"), "auto").engine == "ivf"
    assert find(make("gaussian"), "auto").recall is None
    monkeypatch.setattr(all_neighbors, "_LONG", 0)
    assert find(make("gaussian"), "auto").engine == "ivf"
    assert find(make("gaussian"), "exact").recall is None
    assert find(make("blobs", d=3), "auto").recall is None


def test_progress_counts_the_parts():
    lines = []
    find(make("blobs"), report=lines.append)
    assert "Dividing the rows among lists: part 16 of 16" in lines
    assert lines[-1].startswith("Finding neighbours: part")


def test_bad_options_are_named():
    with pytest.raises(ValueError, match=r"neighbors must be one of 'auto'.*'fast'"):
        find(make("blobs"), "fast")
    with pytest.raises(ValueError, match="k must be an integer from 1 to 899"):
        find(make("blobs"), k=900)


def spread_over(executor, X, neighbors, checkpoint=None):
    with Runner(get_backend("cpu"), executor, checkpoint) as runner:
        return find(X, neighbors, spread=runner.run)


@pytest.mark.parametrize("neighbors", ["exact", "approximate"])
def test_a_thread_pool_and_a_checkpoint_change_nothing(tmp_path, neighbors):
    X = make("blobs")
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            assert_same(spread_over(pool, X, neighbors, tmp_path), find(X, neighbors))


def test_workers_that_lack_the_file_are_sent_the_rows(tmp_path):
    np.save(tmp_path / "rows.npy", make("bytes"))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    np.save(tmp_path / "other.npy", make("bytes")[::-1])
    (tmp_path / "other.npy").replace(tmp_path / "rows.npy")
    expected = find(X)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(spread_over(pool, X, "approximate"), expected)


def test_dask_workers_find_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(ivf_graph, "_LEAST_BUDGET", 0)
    monkeypatch.setattr(all_neighbors, "_EFFORTS", (0.3, 1))  # so that every stage runs
    np.save(tmp_path / "rows.npy", make("bytes"))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    expected = {neighbors: find(X, neighbors) for neighbors in ("exact", "approximate")}
    with local_cluster() as cluster, cluster.get_client() as client:
        for neighbors, lists in expected.items():
            assert_same(spread_over(client, X, neighbors), lists)
