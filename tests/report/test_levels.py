"""What splits, merges or moves between two levels, against counts made row by row."""

import numpy as np
import pandas as pd
import pytest

from gpucvi.report.flow import draw_flow
from gpucvi.report.levels import Level, Overlap, colour_levels


def level(labels):
    labels = np.array(labels)
    return Level(labels, pd.DataFrame({"size": np.bincount(labels[labels >= 0])}))


def test_a_split_a_merge_and_a_move():
    before = level([0] * 10 + [1] * 5 + [2] * 4 + [-1])
    after = level([0] * 6 + [1] * 3 + [2] * 10 + [-1])
    shared = Overlap(before, after)
    assert shared.describe().endswith(
        "Cluster 0 splits into 0 and 1. Clusters 1 and 2 merge into 2. "
        "Rows that move otherwise: 5%."
    )
    assert shared.origins()[2] == "cluster 1 (50%), cluster 2 (40%) and cluster 0 (10%)"
    old, new = colour_levels([before, after], 0)
    assert (new[0], new[2]) == (old[0], old[1])
    assert new[1] not in old


@pytest.mark.parametrize("seed", range(5))
def test_overlaps_and_the_diagram_match_the_counts(seed):
    random = np.random.default_rng(seed)
    levels = [level(random.integers(k, size=400)) for k in (3, 7)]
    counts = pd.crosstab(levels[0].labels, levels[1].labels).to_numpy()
    shared = Overlap(*levels)
    np.testing.assert_array_equal(shared.counts, counts[shared.old, shared.new])
    assert shared.counts.sum() == 400
    matches = shared.matches()
    kept = np.flatnonzero(matches >= 0)
    assert len(set(matches[kept])) == len(kept) > 0
    np.testing.assert_array_equal(counts[matches[kept], kept], counts.max(axis=0)[kept])

    flow = draw_flow(levels, colour_levels(levels, 0))
    heights = np.array([bar[2] for bar in flow["bars"]])
    sizes = np.r_[counts.sum(axis=1), counts.sum(axis=0)]
    np.testing.assert_allclose(heights, sizes * heights.sum() / 800, atol=0.1)  # they are rounded
    assert len(flow["ribbons"]) == np.count_nonzero(counts)
