"""Every engine of `SearchIndex` against dense definitions, bit for bit."""

import numpy as np
import pytest

from gpucvi.backend import get_backend
from gpucvi.backend.cpu import _products
from gpucvi.backend.tile_sources import Products, new_block
from gpucvi.backend.tile_types import SHORTEST, UNDERFLOW
from gpucvi.data.dataset import Dataset
from gpucvi.geometry.spanning import spanning_tree
from gpucvi.neighbors.search_index import SearchIndex
from gpucvi.neighbors.tiled import TiledSearch
from tests.neighbors.support import (
    KINDS,
    check_search,
    dense_costs,
    dense_search,
    hard_rows,
    make_index,
    random_rule,
    search_rows,
)
from tests.reference.dense import squared


@pytest.fixture
def small_tiles(backend, monkeypatch):
    """Tiles so small that a few hundred rows make ragged blocks and a tree of them."""
    monkeypatch.setattr(get_backend(backend).tiles, "span", lambda: 32)
    monkeypatch.setattr(get_backend(backend).tiles, "height", lambda n_queries: 75)
    return backend


@pytest.mark.parametrize("kind", KINDS)
def test_every_rule_matches_the_definition(kind, small_tiles):
    X, rng = hard_rows(kind), np.random.default_rng(1)
    index, distances = make_index(small_tiles, X), squared(X)
    check_search(index, dense_costs(distances), 5)
    for k in 1, 1, 3, 40:
        rule, queries = random_rule(rng, distances), np.flatnonzero(rng.random(len(X)) < 0.6)
        check_search(index, dense_costs(distances, **rule), k, queries=queries, **rule)


@pytest.mark.parametrize(("n", "d"), [(1, 3), (2, 1), (17, 16), (1100, 9)])
def test_any_shape_at_the_real_tile_size(n, d, backend):
    X = hard_rows("random", n, d)
    index = make_index(backend, X)
    check_search(index, dense_costs(squared(X)), 20)
    check_search(index, dense_costs(squared(X)), 2, queries=np.arange(0))


@pytest.mark.parametrize("kind", ["random", "tied", "tight", "outliers", "float32"])
def test_queries_from_another_index(kind, small_tiles):
    X = hard_rows(kind)
    Y = np.vstack([X[:30], hard_rows(kind, 60, seed=1), np.full((1, X.shape[1]), 1e30)])
    index, source = make_index(small_tiles, X), make_index(small_tiles, Y)
    check_search(index, squared(Y, X), 3, source=source)


@pytest.mark.parametrize("kind", ["random", "tied", "equal", "tight"])
@pytest.mark.parametrize("weighted", [False, True])
def test_bounds_keep_each_components_cheapest_matches(kind, weighted, small_tiles):
    X = hard_rows(kind)
    index, distances = make_index(small_tiles, X), squared(X)
    components = (np.arange(len(X)) % 6).astype(np.int32)
    rule = {"components": components}
    if weighted:
        rule["weights"] = np.sort(distances, axis=1)[:, 4]
    (best_rows,), (best,) = dense_search(dense_costs(distances, **rule), 1)
    cheapest = np.array([best[components == component].min() for component in range(6)])
    first = np.array([np.inf, np.inf, -1, cheapest[3], cheapest[4] / 2, cheapest[5] * 2])
    bounds = index.backend.arrays.asarray(first.copy())

    asked, (rows,), (costs,) = search_rows(index, 1, bounds=bounds, **rule)

    final = index.backend.arrays.to_host(bounds)
    np.testing.assert_array_equal(final, np.minimum(first, cheapest))
    empty = rows < 0
    np.testing.assert_array_equal(rows[~empty], best_rows[asked][~empty])
    np.testing.assert_array_equal(costs[~empty], best[asked][~empty])
    assert (best > final[components])[asked][empty].all()


def check_sums(index, distances, squares):
    rows = index.backend.arrays.to_host(index.tree.rows)
    others = dense_costs(distances)[rows]
    finite = np.sort(others[others < np.inf])
    for radius in 0.0, finite[len(finite) // 20], finite[len(finite) // 2], np.inf:
        inside = (others <= radius) & (others < np.inf)
        counts = index.backend.arrays.to_host(index.sum_within(radius))
        np.testing.assert_array_equal(counts, inside.sum(axis=1))
        if 1e-300 < radius < np.inf:
            sums = index.backend.arrays.to_host(index.sum_within(radius, radius))
            terms = np.exp(-np.where(inside, squares[rows], np.inf) / radius)
            # Only the order of the additions differs.
            np.testing.assert_allclose(sums, terms.sum(axis=1), rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_sums_within_a_radius(kind, small_tiles):
    X = hard_rows(kind, 120)
    check_sums(make_index(small_tiles, X), squared(X), squared(X))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_precomputed_distances(dtype, small_tiles):
    rng = np.random.default_rng(0)
    matrix = (rng.integers(30, size=(101, 101)) / 7).astype(dtype)  # tied, and not symmetric
    matrix[rng.random(matrix.shape) < 0.3] = matrix[7] = np.inf
    index = make_index(small_tiles, matrix, "precomputed", "auto")
    assert index.engine == "tiles"
    for k in 1, 1, 4, 110:
        rule = random_rule(rng, matrix)
        check_search(index, dense_costs(matrix, **rule), k, **rule)
    check_sums(index, matrix, matrix.astype(float) ** 2)
    source = make_index(small_tiles, matrix[:20] + 1, "precomputed")
    check_search(index, (matrix[:20] + 1).astype(float), 2, source=source)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [2, 300])
def test_products_bound_the_distances(kind, d, backend):
    X = hard_rows(kind, 90, d)
    index = make_index(backend, X)
    xp, to_host = index.backend.xp, index.backend.arrays.to_host
    search, queries = TiledSearch(index.backend, index.tree), xp.arange(90, dtype=xp.int32)
    block = new_block(search.xp, search.tile_source, search.tree, None, queries, 1, 0.0)
    tile = search.tile_source.tile(index.tree, queries, block, xp.arange(90, dtype=xp.int64), 0)
    lows = to_host(tile.offsets)[:, None] + to_host(tile.values)[:, :90]
    a, b, e = to_host(tile.query_lengths)[:, None], to_host(tile.lengths)[:90], tile.error
    highs = lows + 2 * e * (b + e * a) * (2 * a + b) + 8 * UNDERFLOW
    distances = squared(to_host(index.tree.points))
    assert (lows * tile.unit <= distances).all()
    assert (highs * tile.unit >= distances).all()
    if kind in ("random", "offset", "outliers"):  # and closely enough to be of use
        assert np.median((highs - lows) * tile.unit) < 3e-3 * np.median(distances)


def test_the_bounds_allow_for_tf32(emulated, monkeypatch):
    def coarse(factors):
        return (factors.view(np.int32) & -(1 << 13)).view(np.float32)

    tiles = get_backend(emulated).tiles
    multiply = tiles.multiply
    monkeypatch.setattr(tiles, "multiply", lambda a, b: multiply(coarse(a), coarse(b)))
    monkeypatch.setenv("CUPY_TF32", "1")
    X = hard_rows("random")
    check_search(make_index(emulated, X), dense_costs(squared(X)), 8)


@pytest.mark.parametrize("case", ["equal rows", "far clusters", "groups", "one component"])
def test_tiles_that_cannot_match_are_skipped(case, small_tiles, monkeypatch):
    n, rng, pairs, tile = 512, np.random.default_rng(0), [], Products.tile
    monkeypatch.setattr(Products, "tile", lambda *a: pairs.append(32 * len(a[4])) or tile(*a))
    X, labels = rng.normal(size=(n, 40)), np.arange(n, dtype=np.int32) % 8
    chosen, rule, groups = get_backend(small_tiles), {}, None
    if case == "equal rows":
        X[:] = 1
    elif case == "far clusters":
        X[:, 0] += 100 * labels
    elif case == "groups":
        rule, groups = {"groups": labels}, chosen.arrays.asarray(labels)
    else:
        rule = {"components": np.zeros(n, np.int32)}
    index = SearchIndex(chosen, chosen.arrays.asarray(X), "euclidean", groups, engine="tiles")
    check_search(index, dense_costs(squared(X), **rule), 3, **rule)
    assert sum(pairs) < n * n / 3


@pytest.mark.parametrize("kind", ["random", "tied", "repeated", "tight"])
def test_spanning_trees_do_not_depend_on_the_engine(kind, small_tiles, monkeypatch):
    X, chosen, found = hard_rows(kind), get_backend(small_tiles), []
    for engine in "tree", "tiles":
        monkeypatch.setattr(
            "gpucvi.neighbors.search_index.choose_engine", lambda *_, name=engine: name
        )
        data = Dataset(chosen, chosen.arrays.asarray(X))
        tails, heads, costs, _ = (part.tolist() for part in spanning_tree(data, 4))
        assert data.index.engine == engine
        found.append(set(zip(map(frozenset, zip(tails, heads, strict=True)), costs, strict=True)))
    assert len(found[0]) == len(X) - 1
    assert found[0] == found[1]


def test_the_engine_follows_the_data(backend):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(8000, 48))

    def engine(X, norm="euclidean"):
        return make_index(backend, X, norm, "auto").engine

    assert engine(wide) in ("tiles", "shortlists", "faiss")
    assert engine(wide[:, :3].copy()) == "tree"
    assert engine(wide[:100]) == "tree"
    assert engine(wide[:, :2] @ rng.normal(size=(2, 48))) == "tree"
    assert engine(np.ones_like(wide)) == "tree"
    assert engine(wide, "manhattan") == "tree"


def test_only_wide_float32_points_stay_float32(backend):
    X = hard_rows("float32")
    assert make_index(backend, X).tree.points.dtype == np.float32
    assert make_index(backend, X[:, :5].copy()).tree.points.dtype == np.float64


@pytest.mark.parametrize(
    ("norm", "engine", "message"),
    [
        ("euclidean", "ball", "not 'ball'"),
        ("manhattan", "tiles", "use engine='tree'"),
        ("precomputed", "tree", "use engine='tiles'"),
    ],
)
def test_an_engine_that_cannot_serve_is_refused(norm, engine, message):
    with pytest.raises(ValueError, match=message):
        make_index("cpu", np.zeros((3, 3)), norm, engine)


@pytest.mark.parametrize(("m", "n", "d"), [(1, 16, 1), (7, 48, 5), (12, 64, 66), (17, 112, 4100)])
def test_products_of_whole_numbers_are_exact(m, n, d):
    random = np.random.default_rng(0)
    queries, points = (random.integers(-9, 10, (rows, d)) for rows in (m, n))
    found = get_backend("cpu").tiles.multiply(queries.astype(np.float32), points.astype(np.float32))
    np.testing.assert_array_equal(found, queries @ points.T)


@pytest.mark.parametrize("d", [16, 97, 128, 1001])
def test_products_in_int16_keep_their_bound(d, monkeypatch):
    monkeypatch.setattr(_products, "_ROUNDED", range(16, 4097))
    random = np.random.default_rng(0)
    rows = random.normal(size=(48, d + 2))
    rows[:8] = (np.floor(32_000 / d**0.5) + 0.49) * np.sign(rows[:8])  # roundings that add up
    rows[8:12] = np.eye(d + 2)[[0, d - 1, d, d + 1]]
    rows[12] = 0
    rows[24:] *= 2.0 ** np.linspace(-130, 47, 24)[:, None]
    factors = rows.astype(np.float32)
    exact, lengths = factors.astype(float), np.linalg.norm(factors[:, :d].astype(float), axis=1)
    allowed = _products.rounding_error(d) * np.outer(lengths + SHORTEST, lengths + SHORTEST)
    allowed += 2.0**-20 * (abs(exact) @ abs(exact).T) + UNDERFLOW  # float32's own
    assert (
        abs(_products.multiply(factors, _products.condense(factors)) - exact @ exact.T) <= allowed
    ).all()


@pytest.mark.parametrize("engine", ["tiles", "shortlists"])
@pytest.mark.parametrize("kind", KINDS)
def test_products_in_int16_lose_no_neighbour(kind, engine, monkeypatch):
    monkeypatch.setattr(_products, "_ROUNDED", range(16, 4097))
    X = hard_rows(kind)
    check_search(
        SearchIndex(get_backend("cpu"), X, "euclidean", engine=engine), dense_costs(squared(X)), 8
    )


@pytest.mark.parametrize("engine", ["tree", "tiles"])
def test_kth_neighbours_by_either_engine(engine, backend):
    X, chosen = hard_rows("random", 300), get_backend(backend)
    index = SearchIndex(chosen, chosen.arrays.asarray(X), "euclidean", engine=engine)
    rows = chosen.arrays.to_host(index.tree.rows)
    for k in 3, 270:
        found = chosen.arrays.to_host(index.kth_costs(k))
        np.testing.assert_array_equal(found, np.sort(squared(X))[rows, k])


def test_a_tree_keeps_one_hot_categories_together():
    random = np.random.default_rng(0)
    categories = random.integers(12, size=5000)
    X = np.column_stack([np.eye(12)[categories], random.random(5000) / 2])
    ordered = categories[get_backend("cpu").trees.build(X, "euclidean").rows]
    assert np.count_nonzero(np.diff(ordered)) < 50  # 11 at best, and thousands at random


def test_rows_whose_distance_vanishes_are_no_copies(backend):
    X = np.array([[0], [1.5e-162], [3e-162], [4.5e-162], [1]])
    chosen = get_backend(backend)
    assert not squared(X).diagonal(1)[:3].any()
    tree = spanning_tree(Dataset(chosen, chosen.arrays.asarray(X)))
    assert sorted(tree.costs.tolist()) == [0, 0, 0, 1]
