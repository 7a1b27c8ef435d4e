"""Work on a GPU, with its goal on an H100. The input is on the device before the clock starts."""

import os

from benchmarks.speed import case as work
from benchmarks.speed import gpu_rivals as plain
from benchmarks.speed import rivals
from benchmarks.speed.case import Case, external, fit, score
from benchmarks.speed.inputs import Data

F32 = "float32"
LLOYD, SILHOUETTE = f"KMeans, {rivals.ITERATIONS} iterations", score("silhouette_score")


def _select_by_auto(gpucvi, d):
    os.environ["GPUCVI_BACKEND"] = "auto"  # this process times no other case
    return gpucvi.select(d.X).labels


def _goal(name, data, call, seconds, *peers):
    return Case(name, data, call, peers, "seconds", goal=seconds)


def _race(name, data, call, *peers):
    return Case(name, data, call, peers)


# fmt: off
CASES = [
    _goal("12 neighbours", Data(10_000_000), work.neighbors, 0.3, plain.KD_TREE),
    _goal("spanning tree", Data(10_000_000, 3), work.spanning_tree, 1),
    _goal("cvibi", Data(1_000_000, members=20, most=21), work.cvibi, 1),
    _goal("DCEIVI, given members", Data(1_000_000, members=5, most=14), work.dce_ivi_of_members, 3),
    _goal("select", Data(1_000_000), work.select, 5),
    _goal('select, backend="auto"', Data(1_000_000), _select_by_auto, 5),
    _goal("silhouette_score", Data(1_000_000, 16, dtype=F32), SILHOUETTE, 2, plain.SILHOUETTE),
    _race("silhouette_score", Data(50_000, 768, dtype=F32), SILHOUETTE, plain.SILHOUETTE),
    _race("12 neighbours", Data(200_000, 128, "uniform", dtype=F32), work.neighbors,
          plain.NEIGHBORS),
    _race("spanning tree", Data(100_000, 50), work.spanning_tree, plain.SPANNING_TREE),
    _race(LLOYD, Data(5_000_000, 2, "uniform"), rivals.lloyd, plain.LLOYD),
    _race(LLOYD, Data(1_000_000, 128, "curves", 100, F32), rivals.lloyd, plain.LLOYD),
    _race("calinski_harabasz_score", Data(5_000_000, 16), score("calinski_harabasz_score"),
          plain.CALINSKI_HARABASZ),
    _race("adjusted_rand_score", Data(10_000_000, 0), external("adjusted_rand_score"), plain.ARI),
    _race("coassociation", Data(30_000, 8, members=20, most=21),
          lambda g, d: g.coassociation(list(d.members))[::500], plain.COASSOCIATION),
    _race("HDBSCAN", Data(10_000_000, 3), fit("HDBSCAN", min_cluster_size=50, min_samples=10)),
]
# fmt: on
