"""Results on threads, processes and a Dask cluster equal those of one process."""

import multiprocessing
import os
import pickle
import platform
import subprocess
import sys
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import DBSCAN, AgglomerativeClustering

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.evaluation import parallel_scores
from gpucvi.indices.registry import INTERNAL
from gpucvi.parallel import worker
from gpucvi.parallel.batches import make_batches
from gpucvi.parallel.runner import Runner
from tests.workers import Counted, Stripes, local_cluster, meet, where

GROUPS = np.arange(300) % 3
X = np.random.default_rng(0).normal(size=(300, 3)) + 5 * GROUPS[:, None]
X[10:20] = X[0]
GIVEN = {
    "groups": GROUPS,
    "two": GROUPS // 2,
    "four": np.where(X[:, 0] > 10, 3, GROUPS),
    "noisy": np.where(X[:, 1] < 0, -1, GROUPS),
    "one": 0 * GROUPS,
}
CPU, METRICS = get_backend("cpu"), ["euclidean", "manhattan"]


class Elsewhere(Executor):
    """Runs each call at once on pickled copies. Unless `near`, it cannot see the caller's files."""

    _max_workers = 3

    def __init__(self, near=True):
        self.near, self.calls = near, []

    def submit(self, function, *arguments):
        self.calls.append(arguments)
        arguments, future = pickle.loads(pickle.dumps(arguments)), Future()
        if not self.near:
            arguments = [a.with_name("absent") if hasattr(a, "with_name") else a for a in arguments]
        future.set_result(function(*arguments))
        return future


@pytest.fixture(scope="module")
def client():
    with local_cluster() as cluster, cluster.get_client() as client:
        yield client


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


OTHER_PROCESSES = [pytest.param(name, marks=pytest.mark.slow) for name in ("processes", "client")]


@pytest.fixture(params=["threads", *OTHER_PROCESSES])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def short_ranges(monkeypatch):
    monkeypatch.setattr(parallel_scores, "_TASK_PAIRS", 1)


def assert_same_candidates(actual, expected):
    pd.testing.assert_frame_equal(actual.table, expected.table, check_exact=True)
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], strict=True)


def assert_same_table(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert actual.attrs == expected.attrs


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (gpucvi.DBSCAN(), {"eps": [0.01, 0.9, 2], "min_samples": [3, 8], "metric": METRICS}),
        (gpucvi.KMeans(), {"n_clusters": [2, 3, 200, 301]}),
        (AgglomerativeClustering(), {"n_clusters": [2, 5, 400]}),
    ],
)
def test_sweep(executor, estimator, grid):
    found = gpucvi.sweep(X, estimator, executor=executor, **grid)
    assert_same_candidates(found, gpucvi.sweep(X, estimator, **grid))


def test_select(executor):
    best, expected = gpucvi.select(X, executor=executor), gpucvi.select(X)
    assert_same_table(best.table, expected.table)
    np.testing.assert_array_equal(best.labels, expected.labels)
    np.testing.assert_array_equal(best.certainty, expected.certainty)


def test_evaluate(executor):
    options = {"indices": ["silhouette", "dunn", "c_index", "bic", "cvibi", "adjusted_rand"]}
    table = gpucvi.evaluate(X, GIVEN, truth=GROUPS, executor=executor, **options)
    assert_same_table(table, gpucvi.evaluate(X, GIVEN, truth=GROUPS, **options))


def test_stability(executor):
    model = gpucvi.KMeans(4)
    found = gpucvi.stability(X, model, n_resamples=9, executor=executor)
    assert_same_table(found.jaccard, gpucvi.stability(X, model, n_resamples=9).jaccard)


@pytest.mark.parametrize("noise", ["assign", "exclude"])
def test_every_index_is_equal_to_the_last_bit(noise):
    indices = {name: {} for name in INTERNAL} | {"gap": {"n_references": 2}}
    options = {"indices": indices, "noise": noise}
    table = gpucvi.evaluate(X, GIVEN, executor=Elsewhere(), **options)
    assert_same_table(table, gpucvi.evaluate(X, GIVEN, **options))


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        (X.astype(np.float32), "euclidean"),
        (X, "cosine"),
        (sparse.csr_array(X), "manhattan"),
        (np.linalg.norm(X[:, None] - X, axis=2), "precomputed"),
    ],
)
def test_rows_are_split_for_each_kind_of_input(data, metric, backend):
    options = {"indices": ["silhouette", "dunn", "c_index"], "metric": metric, "backend": backend}
    executor = Elsewhere()
    table = gpucvi.evaluate(data, GIVEN, executor=executor, **options)
    assert_same_table(table, gpucvi.evaluate(data, GIVEN, **options))
    tasks = [task for call in executor.calls for task in pickle.loads(call[2]).tasks]
    assert {(0, 64), (256, 300)} <= {task for task in tasks if isinstance(task[0], int)}


def test_the_c_index_ranks_its_distances_on_the_workers(monkeypatch):
    monkeypatch.setattr("gpucvi.backend.cpu.pairs.shape", lambda: (64, 128))
    monkeypatch.setattr("gpucvi.geometry.pair_ranks._TASK_PAIRS", 1)
    monkeypatch.setattr("gpucvi.geometry.pair_ranks._RUN", 2)
    executor = Elsewhere()
    table = gpucvi.evaluate(X, GIVEN, indices="c_index", executor=executor)
    assert_same_table(table, gpucvi.evaluate(X, GIVEN, indices="c_index"))
    assert (
        sum(pickle.loads(call[2]).work is parallel_scores._tally_run for call in executor.calls)
        >= 3
    )


def test_a_generator_gives_the_same_draws():
    def score(**options):
        indices = {"gap": {"n_references": 2}}
        random = np.random.default_rng(1)
        return gpucvi.evaluate(X, GIVEN, indices=indices, random_state=random, **options)

    assert_same_table(score(executor=Elsewhere()), score())


def test_device_input_gives_device_labels(cuda):
    import cupy

    found = gpucvi.sweep(cupy.asarray(X), gpucvi.KMeans(), n_clusters=[3], executor=Elsewhere())
    np.testing.assert_array_equal(found[0].get(), gpucvi.KMeans(3).fit_predict(X))


def test_a_time_budget_still_skips_settings(threads):
    best = gpucvi.select(X, time_budget=1e-9, executor=threads)
    assert best.skipped == gpucvi.select(X, time_budget=1e-9).skipped != []


@pytest.mark.parametrize("kind", OTHER_PROCESSES)
def test_data_reaches_each_worker_once(kind, request, tmp_path):
    shared = Counted(tmp_path / "arrivals")
    with Runner(CPU, request.getfixturevalue(kind)) as runner:
        ids = [*runner.run(where, [shared], range(40)), *runner.run(where, [shared], range(40))]
    assert sorted(map(int, shared.file.read_text().split())) == sorted(set(ids))
    assert os.getpid() not in ids


def test_a_group_runs_on_one_worker(client):
    with Runner(CPU, client) as runner:
        ids = runner.run(where, [], range(40), group=lambda task: task % 4)
    assert ids == ids[:4] * 10


def test_both_workers_are_used_though_one_holds_the_data(client, tmp_path):
    with Runner(CPU, client) as runner:
        ids = runner.run(meet, [np.zeros(1 << 20)], [tmp_path] * 2)
    assert len(set(ids)) == 2


def test_a_group_is_one_batch_unless_it_would_leave_a_worker_idle():
    trees = {number: number % 3 for number in range(9)}
    assert make_batches(trees, 2) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
    assert make_batches(dict.fromkeys(range(5), "tree"), 2) == [[0, 1, 2], [3, 4]]


@pytest.mark.parametrize("seed", range(10))
def test_each_task_is_in_one_batch_with_its_own_kind(seed):
    random = np.random.default_rng(seed)
    groups = dict(enumerate(random.choice([None, None, "a", "b"], random.integers(1, 300))))
    batches = make_batches(groups, int(random.integers(1, 9)))
    assert sorted(number for batch in batches for number in batch) == list(groups)
    assert all(len({groups[number] for number in batch}) == 1 for batch in batches)


def test_a_task_is_admitted_only_when_a_worker_is_free():
    done = []
    with ThreadPoolExecutor(1) as pool, Runner(CPU, pool) as runner:
        runner.run(done.append, [], range(4), admit=lambda _: len(done) < 2)
    assert done == [0, 1]


@pytest.mark.filterwarnings("error:Sending large graph")
def test_large_tasks_reach_a_cluster_without_a_warning(client):
    with Runner(CPU, client) as runner:
        assert runner.run(len, [], [np.zeros(1 << 21)]) == [1 << 21]


def test_a_sweep_takes_sparse_rows_to_the_workers():
    model, rows = DBSCAN(), sparse.csr_array(X)
    found = gpucvi.sweep(rows, model, eps=[0.5, 1], executor=Elsewhere())
    assert_same_candidates(found, gpucvi.sweep(rows, model, eps=[0.5, 1]))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's")
def test_dasks_trimming_is_lifted_only_while_a_run_is_held():
    script = """
import resource, numpy as np, gpucvi
from gpucvi.parallel import worker

def count_faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(200):
        np.ones(1 << 18)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

batch = worker.pack(worker.TaskBatch(abs, [], "cpu", False))
worker.run_pickled_batch(gpucvi.__version__, "run", batch, [])
count_faults()
worker.forget("run")
count_faults()
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    env["MALLOC_TRIM_THRESHOLD_"] = "65536"
    output = subprocess.check_output([sys.executable, "-c", script], env=env)
    during, after = map(int, output.split())
    assert 5 * during < after


def test_workers_hold_nothing_afterwards(client):
    def held():
        return client.run(lambda: set(worker._held))

    before = held()
    gpucvi.sweep(X, Stripes(), k=[2, 3, 4], executor=client)
    assert held() == before


def test_workers_without_the_callers_files_are_sent_the_data():
    executor = Elsewhere(near=False)
    found = gpucvi.sweep(X, Stripes(), k=range(2, 30), executor=executor)
    assert_same_candidates(found, gpucvi.sweep(X, Stripes(), k=range(2, 30)))
    assert sum(isinstance(call[-1], bytes) for call in executor.calls) == 3  # one a worker


def test_errors_come_back_as_they_are(executor):
    with pytest.raises(ValueError, match="n_clusters=400 needs at least"):
        gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=[400, 500], executor=executor)
    with pytest.raises(ZeroDivisionError):
        gpucvi.stability(
            X, lambda rows: GROUPS[: len(rows) // (len(rows) == 300)], executor=executor
        )


def test_what_is_not_an_executor_is_refused():
    with pytest.raises(TypeError, match=r"executor must be .* not 4"):
        gpucvi.sweep(X, gpucvi.KMeans(), executor=4)


def test_a_worker_of_another_version_refuses():
    with pytest.raises(RuntimeError, match=r"caller has 0\.0\.0"):
        worker.run_pickled_batch("0.0.0", "run", b"", [])


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    model = Stripes(fatal=20, folder=str(tmp_path))
    found = gpucvi.sweep(X, model, k=range(2, 40), executor=client)
    assert (tmp_path / "killed").exists()
    assert_same_candidates(found, gpucvi.sweep(X, Stripes(), k=range(2, 40)))


def test_data_is_sent_again_if_its_only_holder_dies(tmp_path):
    with local_cluster(1) as cluster, cluster.get_client() as client:
        model = Stripes(fatal=2, folder=str(tmp_path))
        found = gpucvi.sweep(X, model, k=[2, 3], executor=client)
    assert (tmp_path / "killed").exists()
    assert_same_candidates(found, gpucvi.sweep(X, Stripes(), k=[2, 3]))


def test_the_scheduler_option_gives_the_same_files(client, tmp_path, monkeypatch):
    from gpucvi.cli import main

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(a=GROUPS).to_csv("data.csv", index=False)
    for command in ["select", "--ignore", "a"], ["score", "--labels", "a"]:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        more = ["--scheduler", client.scheduler.address, "--resume"]
        assert main([*command, "data.csv", "--out", f"{command[0]}1"]) == 0
        assert main([*command, "data.csv", "--out", f"{command[0]}2", *more]) == 0
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
        here, there = (
            {file.name: file.read_bytes() for file in (tmp_path / f"{command[0]}{n}").iterdir()}
            for n in (1, 2)
        )
        assert here == there
