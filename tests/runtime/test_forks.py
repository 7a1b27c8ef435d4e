"""gpucvi in forked workers gives the caller's results, or is refused at once with the remedy."""

import multiprocessing
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import gpucvi
from gpucvi._runtime.forks import process_lock
from gpucvi.backend import get_backend
from gpucvi.neighbors import engines, faiss_search

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]
X = np.random.default_rng(0).normal(size=(1500, 12)) + 20 * (np.arange(1500) % 3)[:, None]
PATIENCE = 300  # seconds, after which a worker counts as hung; it may have to compile
LOCK = process_lock()


@contextmanager
def forked_pool():
    """Yield a pool whose worker is killed if it hangs, so that the test fails instead."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        timer = threading.Timer(PATIENCE, lambda: [p.kill() for p in pool._processes.values()])
        timer.start()
        try:
            yield pool
        finally:
            timer.cancel()


@pytest.fixture
def openmp_has_run(monkeypatch):
    """Give this thread a team of OpenMP threads, which a forked child would wait for."""
    faiss = pytest.importorskip("faiss")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(engines, "_FEW_ROWS", 50)
    with threadpool_limits(2, "openmp"):
        faiss.Kmeans(12, 8, niter=1).train(X.astype(np.float32))
        KMeans(3, n_init=1).fit(X)
        yield


def approximate_labels(executor=None):
    options = {"neighbors": "approximate", "backend": "cpu", "executor": executor}
    found = gpucvi.sweep(X, gpucvi.HDBSCAN(), min_cluster_size=[20, 40], **options)
    return list(found.values())


def flat_search():
    return faiss_search._host_search(X.astype(np.float32), X.astype(np.float32), 3)[1]


@pytest.mark.usefixtures("openmp_has_run")
def test_faiss_works_after_a_fork():
    expected = approximate_labels()
    with forked_pool() as pool:
        np.testing.assert_array_equal(approximate_labels(pool), expected)
        np.testing.assert_array_equal(pool.submit(approximate_labels).result(), expected)
        np.testing.assert_array_equal(pool.submit(flat_search).result(), flat_search())


@pytest.mark.usefixtures("openmp_has_run")
def test_an_estimator_with_openmp_works_on_a_forked_executor():
    with forked_pool() as pool:
        found = gpucvi.sweep(X, KMeans(random_state=0), n_clusters=[3], executor=pool)
    np.testing.assert_array_equal(list(found.values()), [np.arange(1500) % 3])


def compile_under_lock():
    with LOCK:
        return numba.njit(lambda x: x + 1)(1)


def test_locks_that_another_thread_holds_do_not_hang_the_child():
    import gpucvi._runtime.jit  # noqa: F401

    holding, done = threading.Event(), threading.Event()

    def hold():
        with LOCK:
            with global_compiler_lock:
                holding.set()
                done.wait(0.3)  # as a compilation, for which the fork waits
            done.wait()

    threading.Thread(target=hold, daemon=True).start()
    holding.wait()
    try:
        with forked_pool() as pool:
            assert pool.submit(compile_under_lock).result() == 2
    finally:
        done.set()


def backend_name(name):
    return get_backend(name).name


def test_cuda_is_refused_after_a_fork(cuda):
    remedy = r'get_context\("spawn"\)'
    with forked_pool() as pool:
        with pytest.raises(ValueError, match=f"executor forks its workers.*{remedy}"):
            gpucvi.sweep(X[:30], gpucvi.KMeans(), n_clusters=[2], executor=pool, backend=cuda)
        with pytest.raises(RuntimeError, match=remedy):
            pool.submit(backend_name, cuda).result()
        with pytest.raises(RuntimeError, match=remedy):  # now the pool has its worker
            gpucvi.sweep(X[:30], gpucvi.KMeans(), n_clusters=[2], executor=pool, backend=cuda)
        found = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=[3], executor=pool, backend="cpu")
    np.testing.assert_array_equal(list(found.values()), [np.arange(1500) % 3])
