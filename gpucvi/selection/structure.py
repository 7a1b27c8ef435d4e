"""Whether data has clusters at all."""

import math

import numpy as np

from gpucvi.cluster.graph_linkage import GraphLinkage
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.data.sampling import draw_sample
from gpucvi.geometry.spanning import spanning_tree
from gpucvi.selection.conductance import measure_cuts
from gpucvi.selection.rank import chance_merit
from gpucvi.selection.settings import graph_neighbors
from gpucvi.selection.views import principal_spreads

_COUNTS = 2, 3, 4, 6, 9, 14, 20
_TEST_ROWS = 3000
_HANDFUL = 30  # fewer rows allow too few settings for much merit, however clear their gaps


def weigh_evidence(
    data: Dataset, best: Partition, merit: float, random: np.random.Generator
) -> float:
    """Return a figure that uniform and Gaussian data keep under 1, given the pool's best partition.

    It has up to three signs, each as a share of what chance seldom exceeds at this number of rows.
    Their fourth powers are added, so that any one suffices, and so do two if they nearly do.
    """
    chance = chance_merit(data.n_rows)
    evidence = (merit / chance) ** 4
    if data.n_rows < _HANDFUL:
        evidence += (_separation(data, best) / (2.5 + 8 / max(data.n_rows - 2, 1))) ** 4
    if not 0.4 < merit / chance <= 1:  # settled, for under this the valleys are noise
        return evidence
    if data.n_rows > _TEST_ROWS:
        data = data.subset(draw_sample(data, random, _TEST_ROWS))
    return evidence + (_valley_depth(data, random) / (0.25 + 4.5 / math.sqrt(data.n_rows))) ** 4


def _separation(data: Dataset, partition: Partition) -> float:
    """Return the spanning tree's shortest edge between clusters, over its longest within one."""
    tree, groups = spanning_tree(data), data.by_position(partition.labels)
    crosses = data.backend.arrays.to_host(groups[tree.tails] != groups[tree.heads])
    costs = data.backend.arrays.to_host(tree.costs)
    within = costs[~crosses].max(initial=0)
    return math.sqrt(min(costs[crosses].min(), 1e6 * within) / within) if within else 0.0


def _valley_depth(data: Dataset, random: np.random.Generator) -> float:
    """Return the log of how much cleaner a cut is here than in uniform and Gaussian data."""
    counts = [k for k in _COUNTS if k <= max(data.n_rows / 15, 2)]

    def log_conductances(rows: Dataset) -> np.ndarray:
        rows.neighbors(graph_neighbors(rows))  # one search serves the cuts and their measure
        partitions = [GraphLinkage(k, n_neighbors=10).partition(rows) for k in counts]
        conductances, _, smallest = measure_cuts(rows, partitions)
        # Cutting off a few rows, or nothing at all, says nothing about valleys in the rest.
        is_idle = (10 * smallest * counts < rows.n_rows) | (smallest == rows.n_rows)
        return np.log(np.where(is_idle, np.nan, conductances + 0.015))

    def reference(noise: np.ndarray) -> np.ndarray:
        return log_conductances(Dataset(data.backend, data.backend.arrays.asarray(noise * spreads)))

    spreads, repeats = principal_spreads(data), min(max(_TEST_ROWS // data.n_rows, 2), 8)
    shape = repeats, data.n_rows, len(spreads)
    expected = [
        np.ma.masked_invalid(data.run_tasks(reference, draws)).mean(axis=0)
        for draws in (random.normal(size=shape), random.uniform(size=shape))
    ]
    depths = np.ma.min(np.ma.stack(expected), axis=0).filled(np.nan) - log_conductances(data)
    return float(np.nanmax([0, *depths]))
