"""The CUDA trees, lists and forests give the CPU's answers, bit for bit and row for row."""

import itertools

import numpy as np
import pytest

from gpucvi.backend import get_backend
from gpucvi.backend.types import LEAF_SIZE, NO_ROW, Neighbors, Rule
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry.spanning import spanning_tree

KINDS = ["random", "tied", "repeated"]
RULES = [
    (*parts, cost)
    for parts in itertools.product(["", "groups"], ["", "components"], ["", "ranks"])
    for cost in ["", "weights", "additive"]
]


def make_rows(kind, n=333, d=2, dtype=np.float64, seed=0):
    random = np.random.default_rng(seed)
    X = random.integers(5, size=(n, d)) if kind == "tied" else random.normal(size=(n, d))
    return (X[random.integers(min(n, 7), size=n)] if kind == "repeated" else X).astype(dtype)


def make_rule(parts, n):
    """Return a rule whose arrays go by row, with ties in each and some infinite weights."""
    random = np.random.default_rng(1)
    weights = random.choice([0.01, 0.05, 0.3, 1.0, 2.0, np.inf], n)
    return Rule(
        random.integers(-1, 3, n, np.int32) if "groups" in parts else None,
        np.minimum(random.integers(9, size=n, dtype=np.int32), 4)
        if "components" in parts
        else None,
        random.integers(9, size=n).astype(float) if "ranks" in parts else None,
        weights if "weights" in parts or "additive" in parts else None,
        "additive" in parts,
    )


class Side:
    """One backend's tree, asked and answering by row."""

    def __init__(self, name, X, norm="euclidean", groups=None):
        self.backend = get_backend(name)
        self.send, self.fetch = self.backend.arrays.asarray, self.backend.arrays.to_host
        groups = None if groups is None else self.send(groups)
        self.tree = self.backend.trees.build(self.send(X), norm, groups)
        self.rows = self.fetch(self.tree.rows)
        self.positions = np.argsort(self.rows).astype(np.int32)

    def place(self, rule):
        arrays = (None if part is None else self.send(part[self.rows]) for part in rule[:4])
        return Rule(*arrays, rule.additive)

    def name(self, found, order):
        positions, costs = (self.fetch(part)[..., order] for part in found)
        return np.where(positions < 0, -1, self.rows[positions]), costs

    def lists(self, k, rule):
        queries = self.send(np.arange(len(self.rows), dtype=np.int32))
        return self.backend.trees.search(self.tree, k, self.place(rule), queries)

    def search(self, k, rule, rows=slice(None), bounds=None, source=None):
        wanted = (source or self).positions[rows]
        queries = np.sort(wanted)
        found = self.backend.trees.search(
            self.tree, k, self.place(rule), self.send(queries), bounds, source and source.tree
        )
        return self.name(found, np.searchsorted(queries, wanted))


def assert_same(compute, X, *options):
    actual, expected = (compute(Side(name, X, *options)) for name in ("cuda", "cpu"))
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("n", [1, 16, 17, 333, 4200])  # the last needs two launches for its boxes
def test_nodes_hold_tight_boxes_and_first_rows(cuda, n):
    X = make_rows("random", n, 3, np.float32)
    side = Side(cuda, X)
    points, rows, lower, upper, first_rows = map(side.fetch, side.tree[:5])
    np.testing.assert_array_equal(np.sort(rows), np.arange(n))
    np.testing.assert_array_equal(points, X[rows])
    n_leaves = len(first_rows) // 2
    for node in range(1, 2 * n_leaves):
        span = n_leaves >> (node.bit_length() - 1)
        held = rows[(node * span - n_leaves) * LEAF_SIZE :][: span * LEAF_SIZE]
        assert first_rows[node] == held.min(initial=NO_ROW)
        assert (lower[node] == X[held].min(axis=0, initial=np.inf)).all()
        assert (upper[node] == X[held].max(axis=0, initial=-np.inf)).all()


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_leaves_do_not_overlap_despite_an_offset_and_an_outlier(cuda, scale):
    X = (np.random.default_rng(0).random((2048, 2)) + 1e9) * scale
    X[0] = 0
    side = Side(cuda, X)
    lower, upper = side.fetch(side.tree.lower)[129:], side.fetch(side.tree.upper)[129:]
    assert np.sort(((upper - lower) / scale).prod(axis=1))[:-1].sum() < 1


def test_groups_stay_together_and_equal_points_in_row_order(cuda):
    groups = make_rule(["groups"], 500).groups
    side = Side(cuda, np.ones((500, 2)), groups=groups)
    np.testing.assert_array_equal(side.rows, np.argsort(groups, kind="stable"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("d", "dtype", "norm"),
    [
        (1, np.float64, "euclidean"),
        (3, np.float32, "euclidean"),
        (7, np.float32, "manhattan"),
        (19, np.float64, "euclidean"),
    ],
)
def test_neighbours_and_sums(cuda, kind, d, dtype, norm):
    X = make_rows(kind, 333, d, dtype)
    for k in (1, 5, 12, 16, 17, 40):
        assert_same(lambda side, k=k: side.search(k, Rule()), X, norm)
    ours, theirs = Side(cuda, X, norm), Side("cpu", X, norm)
    tied_radius = float(theirs.search(40, Rule())[1][-1, 0])
    for radius, width in itertools.product([0, tied_radius, np.inf], [None, 0.7]):
        actual, expected = (
            side.fetch(side.backend.trees.sum_within(side.tree, radius, width))[side.positions]
            for side in (ours, theirs)
        )
        # Counts are exact. Weights differ by the rounding of exp and the order of the sum.
        tolerance = 1e-12 if width else 0
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=1e-300)


@pytest.mark.parametrize("n", [1, 2, 16, 17])
@pytest.mark.parametrize("k", [1, 8, 20])
def test_matches_run_out(cuda, n, k):
    assert_same(lambda side: side.search(k, Rule()), make_rows("tied", n))


@pytest.mark.parametrize("kind", KINDS)
def test_every_rule(cuda, kind):
    X = make_rows(kind)
    for parts in RULES:
        rule = make_rule(parts, len(X))
        for k, rows in [(1, slice(None)), (4, slice(0, None, 3)), (20, slice(50)), (2, slice(0))]:
            ask = lambda side: side.search(k, rule, rows)  # noqa: B023, E731
            assert_same(ask, X, "euclidean", rule.groups)


@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("f4", "f8"), ("f8", "f4")])
def test_queries_from_another_tree(cuda, dtypes):
    X, queries = make_rows("tied", dtype=dtypes[0]), make_rows("tied", 50, 2, dtypes[1], 1) / 3
    assert_same(lambda side: side.search(3, Rule(), source=Side(side.backend.name, queries)), X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cost", ["", "weights", "additive"])
def test_bounds_drop_only_matches_above_them(cuda, kind, cost):
    X = make_rows(kind)
    rule = make_rule(["components", cost], len(X))
    matches, costs = (part[0] for part in Side("cpu", X).search(1, rule))
    cheapest = np.array([costs[rule.components == c].min() for c in range(5)])
    start = np.array([np.inf, -1, cheapest[2], np.nextafter(cheapest[3], -1), np.inf])
    side = Side(cuda, X)
    bounds = side.send(start)
    found, found_costs = (part[0] for part in side.search(1, rule, bounds=bounds))
    np.testing.assert_array_equal(side.fetch(bounds), np.minimum(start, cheapest))
    kept = (found >= 0) | (costs <= side.fetch(bounds)[rule.components])
    np.testing.assert_array_equal(found[kept], matches[kept])
    np.testing.assert_array_equal(found_costs, np.where(kept, costs, np.inf))


@pytest.mark.parametrize("kind", KINDS)
def test_scans_and_exits(cuda, kind):
    X = make_rows(kind)
    n = len(X)

    def scan_twice(side, rule):
        lists = side.lists(6, Rule(groups=rule.groups))
        known = np.where(side.rows % 11, 0.0, np.inf)
        best = Neighbors(side.send(np.full(n, -1, np.int32)), side.send(known))
        for merged in (1, 2):  # the second scan starts from the first, with fewer components
            bounds = None
            if rule.components is not None:
                rule = rule._replace(components=rule.components // merged)
                bounds = side.send(np.array([np.inf, -1, 0.5, np.inf, np.inf]))
            placed = side.place(rule)
            left = side.fetch(side.backend.lists.scan(lists, side.tree.rows, placed, best, bounds))
            assert left.dtype == np.int32
            assert (np.diff(left) > 0).all()
            yield np.sort(side.rows[left])
            yield from side.name(best, side.positions)
            if bounds is not None:
                yield side.fetch(bounds).copy()
                forests = side.backend.forests
                exits = side.fetch(forests.cheapest_exits(best, side.tree.rows, placed[1], 6))
                yield np.where(exits < 0, exits, side.rows[exits])

    for parts in RULES:
        assert_same(lambda side, parts=parts: scan_twice(side, make_rule(parts, n)), X)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("greater", [False, True])
def test_counts(cuda, dtype, greater):
    random = np.random.default_rng(0)
    positions = random.integers(-1, 40, (7, 150), np.int32)
    values, own = (random.integers(4, size=n).astype(dtype) for n in (40, 150))
    device = get_backend(cuda)
    counts = device.lists.count(*map(device.xp.asarray, (positions, values, own)), greater=greater)
    expected = get_backend("cpu").lists.count(positions, values, own, greater=greater)
    np.testing.assert_array_equal(counts.get(), expected, strict=True)


@pytest.mark.parametrize("n", [0, 1, 2, 17, 18, 258, 5000])
@pytest.mark.parametrize("shape", ["chain", "bushes"])
def test_roots_and_longest_steps(cuda, n, shape):
    random = np.random.default_rng(0)
    order, parents = random.permutation(n), np.empty(n, np.int32)
    drops = 1 if shape == "chain" else random.integers(40, size=n)
    parents[order] = order[np.maximum(np.arange(n) - drops, 0)]
    steps = random.random(n)
    device, host = get_backend(cuda), get_backend("cpu")
    sent = device.xp.asarray(parents), device.xp.asarray(steps)
    roots, longest = device.forests.find_roots(sent[0]), device.forests.longest_steps(*sent)
    np.testing.assert_array_equal(roots.get(), host.forests.find_roots(parents), strict=True)
    np.testing.assert_array_equal(longest.get(), host.forests.longest_steps(parents, steps))


def test_many_equal_rows_do_not_take_quadratic_time(cuda):
    n = 60_000
    side = Side(cuda, np.zeros((n, 2)))
    matches, costs = side.search(1, Rule(components=np.arange(n, dtype=np.int32)))
    np.testing.assert_array_equal(matches[0], np.arange(n) == 0)
    assert not costs.any()
    assert (side.fetch(side.backend.trees.sum_within(side.tree, 1.0, 2.0)) == n - 1).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples", [1, 5])
def test_spanning_trees(cuda, kind, min_samples, request):
    # A real device gets enough rows for its threads to race over the components' bounds.
    X = make_rows(kind, 1_000_000 if request.node.get_closest_marker("gpu") else 3000, 3)

    def list_edges(backend):
        data = read_dataset(X, backend=backend)
        tails, heads, costs, _ = map(data.backend.arrays.to_host, spanning_tree(data, min_samples))
        ends = np.sort(data.backend.arrays.to_host(data.rows)[[tails, heads]], axis=0)
        return np.vstack([ends, costs])[:, np.lexsort(ends)]

    np.testing.assert_array_equal(list_edges(cuda), list_edges("cpu"))
