"""The search of all points by shortlists against the dense definition, bit for bit."""

import numpy as np
import pytest

from gpucvi.backend import get_backend
from gpucvi.backend.runs import Runs
from gpucvi.backend.shortlists import search_all
from gpucvi.backend.suppliers import Products
from tests.dense import squared
from tests.test_tiled import KINDS, check_search, dense_costs, hard_rows, make_index


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(get_backend("cpu").tiles, "span", lambda: 128)


def listed_index(X):
    return make_index("cpu", X, engine="shortlists")


def in_doubt(X, k=5):
    index = listed_index(X)
    return search_all(Runs(index.backend, index.tree), k)[1]


@pytest.mark.parametrize("n_threads", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_match_the_definition(kind, n_threads, short_runs, monkeypatch):
    monkeypatch.setattr("gpucvi.backend.cpu.threads.default_threads", lambda: n_threads)
    X = hard_rows(kind, 611)
    index, costs = listed_index(X), dense_costs(squared(X))
    for k in 1, 12, 20:
        check_search(index, costs, k)


@pytest.mark.parametrize(("n", "d"), [(1, 3), (2, 1), (17, 16), (18, 40), (1100, 9)])
def test_any_shape_at_the_real_tile_size(n, d):
    X = hard_rows("random", n, d)
    check_search(listed_index(X), dense_costs(squared(X)), 12)


@pytest.mark.parametrize("seed", range(12))
def test_clusters_that_touch_or_not(seed, short_runs):
    rng = np.random.default_rng(seed)
    labels, d = rng.integers(7, size=600), rng.integers(1, 30)
    spreads = 10 ** rng.uniform(-3, 0, size=(7, 1))
    X = rng.normal(size=(7, d))[labels] + spreads[labels] * rng.normal(size=(600, d))
    X[:40] = X[40]
    check_search(listed_index(X), dense_costs(squared(X)), 6)


@pytest.mark.parametrize("unit", [1, 3, 1000, 2.0**70, 0.5, 0.1])
@pytest.mark.parametrize("density", [0.02, 0.5])
def test_ties_that_outrun_the_lists_go_to_the_lowest_rows(unit, density, short_runs):
    X = unit * (np.random.default_rng(0).random((700, 24)) < density)
    check_search(listed_index(X), dense_costs(squared(X)), 12)


def test_one_fraction_among_whole_numbers_is_not_rounded(short_runs, monkeypatch):
    monkeypatch.setattr("gpucvi.backend.shortlists._CHECKED", 100)
    X = hard_rows("tied", 611, 12)
    X[300, 0] = 0.75
    check_search(listed_index(X), dense_costs(squared(X)), 12)


def test_other_searches_go_by_tiles(short_runs):
    X, components = hard_rows("random"), np.arange(203, dtype=np.int32) % 3
    index, distances = listed_index(X), squared(X)
    check_search(index, dense_costs(distances), 3, queries=np.arange(5, 50))
    check_search(index, dense_costs(distances, components=components), 3, components=components)
    check_search(index, distances, 3, source=listed_index(X))


@pytest.mark.parametrize("kind", ["random", "offset", "tight", "float32", "tied", "equal"])
def test_lists_settle_every_row(kind, short_runs):
    assert not in_doubt(hard_rows(kind, 611)).any()


@pytest.mark.parametrize(("case", "share"), [("random", 0.6), ("tight", 0.3), ("equal", 0.3)])
def test_no_pair_is_multiplied_twice_or_in_vain(case, share, short_runs, monkeypatch):
    sizes, tile = [], Products.bound

    def counted(*arguments):
        made = tile(*arguments)
        sizes.append(len(made.members) * (made.stop - made.start))
        return made

    monkeypatch.setattr(Products, "bound", counted)
    in_doubt(hard_rows(case, 1500))
    assert 0 < sum(sizes) < share * 1500**2
