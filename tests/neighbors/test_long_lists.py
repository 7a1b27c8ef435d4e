"""Long lists, k-th distances and kept bounds against the dense definition, bit for bit."""

import numpy as np
import pytest

from gpucvi.backend import get_backend
from gpucvi.neighbors import pair_bounds
from gpucvi.neighbors.pivot_blocks import PivotBlocks
from tests.neighbors.support import (
    KINDS,
    check_search,
    dense_costs,
    hard_rows,
    make_index,
    random_rule,
)
from tests.reference.dense import squared


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(get_backend("cpu").tiles, "span", lambda: 128)


@pytest.mark.parametrize("engine", ["tree", "tiles"])
@pytest.mark.parametrize("kind", KINDS)
def test_lists_that_are_pooled(kind, engine):
    X = hard_rows(kind, 330, 5)
    index, distances = make_index("cpu", X, engine=engine), squared(X)
    for k in 48, 49, 130, 400:
        check_search(index, dense_costs(distances), k)
    rule = random_rule(np.random.default_rng(len(kind)), distances)
    check_search(index, dense_costs(distances, **rule), 60, **rule)


@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_kth_costs_from_the_bounds_of_all_pairs(kind, keeps, monkeypatch):
    monkeypatch.setattr(pair_bounds, "_FEWEST_COLUMNS", 0 if keeps else 1000)
    X = hard_rows(kind, 410, 100)
    index, ordered = make_index("cpu", X), np.sort(squared(X))
    blocks = PivotBlocks(index.backend, index.tree, may_keep=True)
    assert blocks.bounds.keeps == keeps
    for k in 1, 70, 409:
        np.testing.assert_array_equal(blocks.kth_costs(k), ordered[index.tree.rows, k])


@pytest.mark.parametrize("kind", KINDS)
def test_kept_bounds_serve_later_searches(kind):
    X = hard_rows(kind, 420, 260)
    index, distances = make_index("cpu", X, engine="shortlists"), squared(X)
    index.kth_costs(100)
    assert index._searcher(PivotBlocks).bounds.is_kept.all()
    for seed in range(4):
        rule = random_rule(np.random.default_rng(seed), distances)
        check_search(index, dense_costs(distances, **rule), 1 + seed % 2, **rule)
    check_search(index, dense_costs(distances), 14)
