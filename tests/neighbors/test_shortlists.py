"""The search of all points by shortlists against the dense definition, bit for bit."""

import itertools

import numpy as np
import pytest

from gpucvi.backend import get_backend
from gpucvi.backend.tile_sources import Products
from gpucvi.backend.types import Rule
from gpucvi.data.dataset import Dataset
from gpucvi.geometry.spanning import spanning_tree
from gpucvi.neighbors.pivot_blocks import PivotBlocks
from gpucvi.neighbors.shortlists import search_all
from gpucvi.neighbors.tiled import TiledSearch
from tests.neighbors.support import (
    KINDS,
    check_search,
    dense_costs,
    hard_rows,
    make_index,
    random_rule,
)
from tests.reference.dense import squared


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(get_backend("cpu").tiles, "span", lambda: 128)


def listed_index(X):
    return make_index("cpu", X, engine="shortlists")


def in_doubt(X, k=5):
    index = listed_index(X)
    return search_all(PivotBlocks(index.backend, index.tree), k)[1]


@pytest.mark.parametrize("n_threads", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_match_the_definition(kind, n_threads, small_blocks, monkeypatch):
    monkeypatch.setattr("gpucvi._runtime.threads.default_threads", lambda: n_threads)
    X = hard_rows(kind, 611)
    index, costs = listed_index(X), dense_costs(squared(X))
    for k in 1, 12, 20:
        check_search(index, costs, k)


@pytest.mark.parametrize(("n", "d"), [(1, 3), (2, 1), (17, 16), (18, 40), (1100, 9)])
def test_any_shape_at_the_real_tile_size(n, d):
    X = hard_rows("random", n, d)
    check_search(listed_index(X), dense_costs(squared(X)), 12)


@pytest.mark.parametrize("seed", range(12))
def test_clusters_that_touch_or_not(seed, small_blocks):
    rng = np.random.default_rng(seed)
    labels, d = rng.integers(7, size=600), rng.integers(1, 30)
    spreads = 10 ** rng.uniform(-3, 0, size=(7, 1))
    X = rng.normal(size=(7, d))[labels] + spreads[labels] * rng.normal(size=(600, d))
    X[:40] = X[40]
    check_search(listed_index(X), dense_costs(squared(X)), 6)


@pytest.mark.parametrize("unit", [1, 3, 1000, 2.0**70, 0.5, 0.1])
@pytest.mark.parametrize("density", [0.02, 0.5])
def test_ties_that_outrun_the_lists_go_to_the_lowest_rows(unit, density, small_blocks):
    X = unit * (np.random.default_rng(0).random((700, 24)) < density)
    check_search(listed_index(X), dense_costs(squared(X)), 12)


def test_one_fraction_among_whole_numbers_is_not_rounded(small_blocks, monkeypatch):
    monkeypatch.setattr("gpucvi.neighbors.shortlists._CHECKED", 100)
    X = hard_rows("tied", 611, 12)
    X[300, 0] = 0.75
    check_search(listed_index(X), dense_costs(squared(X)), 12)


def test_searches_before_any_lists_go_by_tiles(small_blocks):
    X, components = hard_rows("random"), np.arange(203, dtype=np.int32) % 3
    index, distances = listed_index(X), squared(X)
    check_search(index, dense_costs(distances), 3, queries=np.arange(5, 50))
    check_search(index, dense_costs(distances, components=components), 3, components=components)
    check_search(index, distances, 3, source=listed_index(X))


@pytest.mark.parametrize("kind", ["random", "offset", "tight", "float32", "tied", "equal"])
def test_lists_settle_every_row(kind, small_blocks):
    assert not in_doubt(hard_rows(kind, 611)).any()


@pytest.fixture
def sizes(monkeypatch):
    """The number of pairs in each tile that is made."""
    sizes, tile = [], Products.bound

    def counted(*arguments, **options):
        made = tile(*arguments, **options)
        sizes.append(len(made.members) * (made.stop - made.start))
        return made

    monkeypatch.setattr(Products, "bound", counted)
    return sizes


@pytest.mark.parametrize(("case", "share"), [("random", 0.6), ("tight", 0.3), ("equal", 0.3)])
def test_no_pair_is_multiplied_twice_or_in_vain(case, share, small_blocks, sizes):
    in_doubt(hard_rows(case, 1500))
    assert 0 < sum(sizes) < share * 1500**2


def searched_index(X):
    """An index whose later searches go by pivot blocks."""
    index = listed_index(X)
    index.search(3, Rule())
    return index


def wide_blobs(n=1500, count=9):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 200)) + 2 * rng.normal(size=(count, 200))[np.arange(n) % count]


@pytest.mark.parametrize("most_floors", [0, 1500, 1 << 26])
@pytest.mark.parametrize("kind", KINDS)
def test_later_searches_match_the_definition(kind, most_floors, small_blocks, monkeypatch):
    monkeypatch.setattr("gpucvi.neighbors.pivot_blocks._MOST_FLOORS", most_floors)
    X, rng = hard_rows(kind, 611), np.random.default_rng(1)
    index, distances = searched_index(X), squared(X)
    for k in 1, 1, 1, 3, 140:
        rule, queries = random_rule(rng, distances), np.flatnonzero(rng.random(len(X)) < 0.6)
        rule.pop("groups", None)
        if "components" in rule:  # these fill most of a pivot block, but not all
            rule["components"] *= rng.random(len(X)) < 0.3
        check_search(index, dense_costs(distances, **rule), k, queries=queries, **rule)
    radius, rows = np.sort(distances[1])[40], index.tree.rows
    assert (index.sum_within(radius) == (distances <= radius).sum(axis=1)[rows] - 1).all()
    assert TiledSearch not in index._searchers


@pytest.mark.parametrize("kind", [*KINDS, "blobs"])
def test_floors_and_gaps_are_below_the_distances(kind, small_blocks):
    X = wide_blobs(611) if kind == "blobs" else hard_rows(kind, 611)
    index = listed_index(X)
    blocks = PivotBlocks(index.backend, index.tree)
    nearest = np.minimum.reduceat(squared(blocks.tree.points), blocks.starts)
    unit, between = (
        blocks.tile_source.scale**-2,
        np.minimum.reduceat(nearest, blocks.starts, axis=1),
    )
    assert (blocks.gaps * unit <= between).all()
    for pair in itertools.combinations(range(len(blocks.slices)), 2):
        blocks.compare(*pair)
    assert (blocks.gaps * unit <= between).all()
    assert (blocks.floors.astype(float) * unit <= nearest).all()


@pytest.mark.parametrize("n_threads", [1, 4])
@pytest.mark.parametrize("kind", [*KINDS, "blobs"])
def test_spanning_trees_are_those_of_the_tree(kind, n_threads, small_blocks, monkeypatch):
    monkeypatch.setattr("gpucvi._runtime.threads.default_threads", lambda: n_threads)
    X, found = wide_blobs(611) if kind == "blobs" else hard_rows(kind, 611), []
    for engine in "tree", "shortlists":
        monkeypatch.setattr(
            "gpucvi.neighbors.search_index.choose_engine", lambda *_, name=engine: name
        )
        data = Dataset(get_backend("cpu"), X)
        for min_samples in 1, 4:
            tails, heads, costs, _ = spanning_tree(data, min_samples)
            ends = np.sort([data.rows[tails], data.rows[heads]], axis=0)
            found.append(sorted(zip(costs, *ends, strict=True)))
    assert found[:2] == found[2:]


def test_wide_clusters_are_joined_in_about_half_a_pass(sizes):
    data = Dataset(get_backend("cpu"), wide_blobs())
    data.neighbors(9)
    assert sum(sizes) < 0.2 * 1500**2
    spanning_tree(data)
    assert sum(sizes) < 0.7 * 1500**2


def test_wide_rows_on_many_curves_are_not_left_to_the_tree():
    random = np.random.default_rng(0)
    for n_curves, engine in (3, "tree"), (80, "shortlists"):
        speeds, phases = random.uniform(1, 6, (2, n_curves, 200))[:, np.arange(5000) % n_curves]
        X = np.sin(speeds * random.random((5000, 1)) + phases)
        assert make_index("cpu", X, engine="auto").engine == engine
