"""The checks of `gpucvi doctor`: each engine against a dense NumPy answer or the CPU's."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import gpucvi
from gpucvi._runtime.progress import Report
from gpucvi.backend import get_backend
from gpucvi.backend.types import Rule
from gpucvi.neighbors.engines import CPU_ENGINES, ENGINES
from gpucvi.neighbors.faiss_search import faiss_problem
from gpucvi.neighbors.search_index import SearchIndex

_ROWS, _NEIGHBORS = 701, 7  # the last leaf and the last tile are ragged
_INDICES = "silhouette", "davies_bouldin", "dunn", "dbcv", "dce_ivi"  # which share few kernels


class Check(NamedTuple):
    """What was checked, "ok", "failed" or "skipped", and what was found."""

    name: str
    status: str
    detail: str


def run_checks(backends: Sequence[str], report: Report) -> list[Check]:
    """Check every engine of the backends. One that fails does not stop the others."""
    checks = []
    for name, problem, module, compare in (item for b in backends for item in _plan(b)):
        if problem:
            broken = "does not load" in problem and find_spec(module) is not None
            checks.append(Check(name, "failed" if broken else "skipped", problem))
            continue
        report(f"Checking {name}")
        try:
            checks.append(Check(name, "ok", compare()))
        except Exception as error:  # drivers and GPU libraries raise types of their own
            checks.append(Check(name, "failed", str(error) or type(error).__name__))
    return checks


def _plan(name: str) -> Iterator[tuple[str, str | None, str, Callable[[], str]]]:
    """Yield each check's title, why it cannot run, the module it needs, and its function."""
    backend: Any = get_backend(name)
    for engine in CPU_ENGINES if name == "cpu" else ENGINES:
        problem = faiss_problem(backend) if engine == "faiss" else None
        yield f"{name} {engine}", problem, engine, partial(_compare_search, name, engine)
    if name == "cuda":
        yield "cuda kernels", None, "cupy", partial(_compare_clusters, "native")
        yield "cuda indices", None, "cupy", _compare_scores
        yield "cuda tensor cores", backend.tensor_cores.absence(), "cupy", _compare_tensor_cores
        yield "cuda cuml", backend.cuml.problem(), "cuml", partial(_compare_clusters, "cuml")


def _points(n_features: int) -> np.ndarray:
    """Make four groups, far from the origin, where careless distances lose their digits."""
    random = np.random.default_rng(0)
    groups = np.arange(_ROWS) % 4
    return 1000 + 12 * groups[:, None] + random.normal(size=(_ROWS, n_features))


def _compare_search(name: str, engine: str, tables: Sequence[np.ndarray] = ()) -> str:
    backend = get_backend(name)
    to_host = backend.arrays.to_host
    for X in tables or (_points(3), _points(40).astype(np.float32)):
        dense = np.zeros((_ROWS, _ROWS))
        for column in X.T.astype(np.float64):
            dense += (column[:, None] - column) ** 2
        np.fill_diagonal(dense, np.inf)
        index = SearchIndex(backend, backend.arrays.asarray(X), "euclidean", engine=engine)
        rows, found = to_host(index.tree.rows), index.search(_NEIGHBORS, Rule())
        nearest = np.argsort(dense[rows], axis=1, kind="stable")[:, :_NEIGHBORS]
        _require_equal("neighbours", rows[to_host(found.positions)].T, nearest, "NumPy's")
        _require_equal(
            "distances", to_host(found.costs).T, dense[rows[:, None], nearest], "NumPy's"
        )
    return "neighbours and distances equal NumPy's"


def _compare_clusters(engine: str) -> str:
    X = _points(3)
    # Float32 holds this table well, but a float32 matrix product of its rows has no digits
    # left for near pairs. Its groups lie far apart, so that centring does not help.
    apart = (X + 4000 * (np.arange(_ROWS) % 4)[:, None]).astype(np.float32)
    for rows in apart, X:
        for model in gpucvi.KMeans(4, init=rows[:4]), gpucvi.DBSCAN(0.7):
            expected = model.set_params(backend="cpu").fit_predict(rows)
            found = model.set_params(backend="cuda", engine=engine).fit_predict(rows)
            what = f"{type(model).__name__} labels of {rows.dtype} rows"
            _require_equal(what, found, expected, "the CPU's")
    if engine == "cuml":
        return "KMeans and DBSCAN equal the CPU's, in float32 and float64"
    calls = {
        "HDBSCAN labels": lambda on: gpucvi.HDBSCAN(backend=on).fit_predict(X),
        "DensityPeaks labels": lambda on: gpucvi.DensityPeaks(4, backend=on).fit_predict(X),
        "boundary points": lambda on: gpucvi.boundary_points(X, backend=on),
    }
    for what, call in calls.items():
        _require_equal(what, call("cuda"), call("cpu"), "the CPU's")
    return "KMeans, DBSCAN, HDBSCAN, DensityPeaks and boundary points equal the CPU's"


def _compare_scores() -> str:
    X = _points(3)
    labels = gpucvi.KMeans(6, backend="cpu").fit_predict(X)
    for name in _INDICES:
        score = getattr(gpucvi, f"{name}_score")
        found, expected = (score(X, labels, backend=on) for on in ("cuda", "cpu"))
        if not math.isclose(found, expected, rel_tol=1e-9):
            raise RuntimeError(f"{name} is {found}, but {expected} on the CPU")
    return f"{', '.join(_INDICES)} agree with the CPU's"


def _compare_tensor_cores() -> str:
    """Check both kinds of product, on groups that overlap, since tight groups take neither."""
    backend: Any = get_backend("cuda")
    backend.tensor_cores.run_trial()
    labels = np.arange(_ROWS) % 4
    X = (_points(515) - 11.8 * labels[:, None]).astype(np.float32)
    X[1] = X[0] + 1e-3  # a pair that is too near for products
    _compare_search("cuda", "tiles", [X[:, :131].copy()])
    found, expected = (gpucvi.silhouette_samples(X, labels, backend=on) for on in ("cuda", "cpu"))
    if not (gap := np.abs(found - expected).max()) <= 1e-5:
        raise RuntimeError(f"silhouettes differ from the CPU's by {gap:.2g}")
    return "neighbours from float16 equal NumPy's, and silhouettes from int8 agree with the CPU's"


def _require_equal(what: str, found: np.ndarray, expected: np.ndarray, whose: str) -> None:
    if not np.array_equal(found, expected):
        wrong = np.sum(found != expected) if found.shape == expected.shape else "some"
        raise RuntimeError(f"{wrong} of {expected.size} {what} differ from {whose}")
