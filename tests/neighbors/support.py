"""Hard rows, and the dense definition of a search that every engine is compared with."""

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.types import Rule
from gpucvi.neighbors.search_index import SearchIndex
from tests.reference.dense import make_rows

KINDS = ["random", "tied", "repeated", "equal", "offset", "tight", "outliers", "tiny", "float32"]


def hard_rows(kind, n=203, d=37, seed=0):
    rng = np.random.default_rng(seed)
    X = make_rows(kind, n, d, seed)
    if kind == "tied":
        return rng.integers(2, size=(n, d)).astype(float)
    if kind == "tight":
        return 1e-6 * X + 1e5 * rng.normal(size=(3, d))[np.arange(n) % 3]
    if kind == "outliers":
        X[::17] *= 10.0 ** rng.integers(3, 130, size=(len(X[::17]), 1))
    if kind == "tiny":  # most squared differences are below float64's normal range
        X[1:] *= 1e-161
    if kind == "float32":
        return X.astype(np.float32)
    return {"equal": np.full((n, d), 0.1), "offset": X + 1e9}.get(kind, X)


def dense_search(costs, k):
    """Each row's k cheapest columns by (cost, column), laid out as `Neighbors` is."""
    costs = np.hstack([costs, np.full((len(costs), k), np.inf)])
    order = np.argsort(costs, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(costs, order, axis=1)
    return np.where(best < np.inf, order, -1).T, best.T


def dense_costs(distances, groups=None, components=None, ranks=None, weights=None, additive=False):
    rows = np.arange(len(distances))
    costs, admitted = distances.astype(float), rows[:, None] != rows
    if groups is not None:
        admitted &= groups[:, None] == groups
    if components is not None:
        admitted &= components[:, None] != components
    if ranks is not None:
        admitted &= (ranks < ranks[:, None]) | ((ranks == ranks[:, None]) & (rows < rows[:, None]))
    if weights is not None and additive:
        costs = costs + (weights[:, None] + weights)
    elif weights is not None:
        costs = np.maximum(costs, np.maximum(weights[:, None], weights))
    return np.where(admitted, costs, np.inf)


def make_index(backend, X, norm="euclidean", engine="tiles"):
    chosen = get_backend(backend)
    return SearchIndex(chosen, chosen.arrays.asarray(X), norm, engine=engine)


def search_rows(index, k, queries=None, bounds=None, source=None, additive=False, **rule):
    """Search with a rule given by row; return the queries' rows, their matches' rows and costs."""
    to_host, to_device = index.backend.arrays.to_host, index.backend.arrays.asarray
    rows, asked = to_host(index.tree.rows), to_host((source or index).tree.rows)
    arrays = {name: to_device(values[rows]) for name, values in rule.items()}
    if queries is not None:
        asked, queries = asked[queries], to_device(queries.astype(np.int32))
    found = index.search(k, Rule(**arrays, additive=additive), queries, bounds, source)
    positions, costs = map(to_host, found)
    return asked, np.where(positions < 0, -1, rows[positions]), costs


def check_search(index, costs, k, **options):
    asked, rows, found = search_rows(index, k, **options)
    expected_rows, expected = dense_search(costs[asked], k)
    np.testing.assert_array_equal(rows, expected_rows)
    np.testing.assert_array_equal(found, expected)


def random_rule(rng, distances):
    n = len(distances)
    near = np.sort(distances, axis=1)[np.arange(n), rng.integers(min(n, 9), size=n)].astype(float)
    parts = {
        "groups": (np.arange(n) % rng.integers(1, 4)).astype(np.int32),
        "components": (np.arange(n) % rng.integers(1, 7)).astype(np.int32),
        "ranks": rng.integers(rng.integers(1, 9), size=n).astype(float),
        "weights": np.where(rng.random(n) < 0.1, np.inf, near),
    }
    rule = {name: values for name, values in parts.items() if rng.random() < 0.5}
    return rule | {"additive": bool(rng.integers(2))}
