"""The searches and spanning forests, against dense definitions."""

import numpy as np
import pytest

from gpucvi.backend.types import Rule
from gpucvi.data.dataset import ALL_METRICS, read_dataset
from gpucvi.data.nearest import no_matches, update_matches
from gpucvi.geometry.spanning import spanning_forest, spanning_tree
from tests.reference import dense

pytestmark = pytest.mark.parametrize("kind", dense.KINDS)


def host(data, array):
    return data.backend.arrays.to_host(array)


def as_rows(data, positions):
    positions = host(data, positions)
    return np.where(positions < 0, -1, host(data, data.rows)[positions])


def make_rule(data, parts, seed=0):
    """Return a random rule, and its dense costs by row, infinite where it forbids a match."""
    rng, n = np.random.default_rng(seed), data.n_rows
    costs, arrays = dense.squared(host(data, data.X)), {}
    if "weights" in parts:
        w = arrays["weights"] = rng.integers(4, size=n).astype(float)
        both = w[:, None] + w if "additive" in parts else np.maximum(w[:, None], w)
        costs = costs + both if "additive" in parts else np.maximum(costs, both)
    if "groups" in parts:
        groups = arrays["groups"] = rng.integers(n // 12, size=n, dtype=np.int32)
        costs[groups[:, None] != groups] = np.inf
    if "components" in parts:
        components = arrays["components"] = rng.integers(2, size=n, dtype=np.int32)
        costs[components[:, None] == components] = np.inf
    if "ranks" in parts:
        ranks = arrays["ranks"] = rng.integers(9, size=n).astype(float)
        place = np.argsort(np.argsort(ranks, kind="stable"))
        costs[place[:, None] <= place] = np.inf
    np.fill_diagonal(costs, np.inf)
    placed = {key: data.by_position(data.xp.asarray(value)) for key, value in arrays.items()}
    return Rule(**placed, additive="additive" in parts), costs


@pytest.mark.parametrize(("n", "d"), [(1, 2), (2, 1), (17, 2), (150, 1), (300, 3), (130, 40)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_neighbors_are_in_order_of_distance_then_row(kind, n, d, dtype, backend):
    X = dense.make_rows(kind, n, d).astype(dtype)
    data = read_dataset(X, backend=backend)
    found, rows, k = data.neighbors(20), host(data, data.rows), min(20, n - 1)
    costs = (dense.squared(X) + np.diag(np.full(n, np.inf)))[rows]

    expected = np.argsort(costs, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(as_rows(data, found.positions)[:k].T, expected)
    np.testing.assert_array_equal(host(data, found.costs)[:k].T, np.sort(costs)[:, :k])
    assert (host(data, found.positions)[k:] == -1).all()


@pytest.mark.parametrize(
    "parts",
    ["groups", "components", "ranks groups", "components weights", "groups weights additive"],
)
@pytest.mark.parametrize("k", [1, 6])
def test_nearest_admissible_point(kind, parts, k, backend):
    data = read_dataset(dense.make_rows(kind, 200), backend=backend)
    rule, costs = make_rule(data, parts)
    costs = costs[host(data, data.rows)]

    best = update_matches(data, rule, data.neighbors(k), no_matches(data))

    expected = np.where(np.isinf(costs.min(axis=1)), -1, costs.argmin(axis=1))
    np.testing.assert_array_equal(as_rows(data, best.positions), expected)
    np.testing.assert_array_equal(host(data, best.costs), costs.min(axis=1))


def edges(data, forest):
    ends = np.sort([as_rows(data, forest.tails), as_rows(data, forest.heads)], axis=0)
    return sorted(zip(host(data, forest.costs), *ends, strict=True))


@pytest.mark.parametrize("min_samples", [1, 2, 7, 70])
@pytest.mark.parametrize("d", [2, 6])
def test_spanning_tree_is_kruskals(kind, min_samples, d, backend):
    X = dense.make_rows(kind, 140, d)
    data, costs = read_dataset(X, backend=backend), dense.squared(X)
    cores = np.sort(costs)[:, min_samples - 1]
    expected = dense.kruskal(np.maximum(costs, np.maximum(cores[:, None], cores)))
    assert edges(data, spanning_tree(data, min_samples)) == expected


@pytest.mark.parametrize("parts", ["", "groups weights additive"])
@pytest.mark.parametrize("limit", [2.0, np.inf])
def test_spanning_forest_keeps_to_its_rule_and_limit(kind, parts, limit, backend):
    data = read_dataset(dense.make_rows(kind, 140), backend=backend)
    rule, costs = make_rule(data, parts)
    forest = spanning_forest(data, rule, data.neighbors(3), limit)
    assert edges(data, forest) == dense.kruskal(np.where(costs <= limit, costs, np.inf))
    assert len(np.unique(host(data, forest.components))) == 140 - len(forest.costs)
    quick = spanning_forest(data, rule, data.neighbors(3), limit, minimum=False)
    ours, theirs = (host(data, found.components) for found in (quick, forest))
    assert len(quick.costs) == len(forest.costs)
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("radius", [0.0, 4.0, 1e9])
def test_sums_within_a_radius(kind, metric, radius, backend):
    X = dense.make_rows(kind, 170)
    data = read_dataset(X, metric, backend, ALL_METRICS)
    reduced = dense.squared(X) if metric == "euclidean" else np.abs(X[:, None] - X).sum(axis=2)
    inside = (reduced <= radius) & ~np.eye(len(X), dtype=bool)
    weights = np.exp(-(reduced if metric == "euclidean" else reduced**2) / 1.5)

    counts = host(data, data.by_row(data.index.sum_within(radius)))
    sums = host(data, data.by_row(data.index.sum_within(radius, 1.5)))

    np.testing.assert_array_equal(counts, inside.sum(axis=1))
    np.testing.assert_allclose(sums, (weights * inside).sum(axis=1), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed"])
@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 70), (40, 30), (3, 299)])
def test_the_distance_to_the_kth_neighbour(kind, metric, d, k, backend):
    X = dense.make_rows(kind, 300, d)
    costs = dense.squared(X) if metric != "manhattan" else abs(X[:, None] - X).cumsum(2)[..., -1]
    data = read_dataset(costs if metric == "precomputed" else X, metric, backend, ALL_METRICS)
    found = host(data, data.by_row(data.index.kth_costs(k)))
    np.testing.assert_array_equal(found, np.sort(costs)[:, k])
