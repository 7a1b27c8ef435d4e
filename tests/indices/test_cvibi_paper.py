"""The benchmark that reruns the CVIBI paper."""

import numpy as np
import pandas as pd

import gpucvi
from benchmarks.cvibi_judges import FORMS, ask_baselines, ask_form, candidates
from benchmarks.cvibi_sets import table_2


def test_sets_have_the_shapes_of_table_2():
    sets = table_2(0)
    assert [each.n_clusters for each in sets] == [3, 4, 5] * 5
    sizes = [600, 450, 930, 420, 900, 1860, 1018, 404, 494, 360, 800, 1000, 600, 400, 1000]
    assert [each.X.shape for each in sets] == [(size, 2) for size in sizes]


def test_equation_13_as_printed():
    curve = pd.DataFrame({"bou": [1, 1, 0.5], "chain_sum": [1, 0.5, 0.25]})  # con is 1, 2, 4
    expected = 0.5**2 / 1.25**1.5 * 3**2 / 10**1.5
    np.testing.assert_allclose(FORMS["as printed"](curve), [expected])


def test_every_judge_finds_three_clear_clusters():
    X = table_2(0)[0].X
    sweep = candidates(X)["k-means"]
    picks = ask_baselines(X, {"k-means": sweep})["k-means"]
    assert [labels.max() + 1 for labels in picks.values()] == [3, 3, 3]
    assert ask_form(gpucvi.cvibi(X, sweep).table, "gpucvi, in any units") == 3
