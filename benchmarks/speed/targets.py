"""The work that has a floor and a goal on two CPU cores."""

import numpy as np

from benchmarks.speed import case as work
from benchmarks.speed import rivals
from benchmarks.speed.case import Case, Side, external, fit, score
from benchmarks.speed.inputs import Data

METHODS = "eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme", "dce_ivi"
MILLION, LABELS = Data(1_000_000), Data(10_000_000, 0)
EPS = np.geomspace(0.02, 0.2, 20).tolist()
T = rivals.KD_TREE._replace(name="T", differs="other work")
WHOLE_2, WHOLE_4, EXTRA_1 = ("whole", 2), ("whole", 4), ("extra", 1)


def _sweep_eps(gpucvi, d):
    return list(gpucvi.sweep(d.X, gpucvi.DBSCAN(), eps=EPS).values())


def _segment(name):
    return lambda gpucvi, _: gpucvi.segment(work.ct_slice(name)).n_classes


# fmt: off
_GEOMETRY = [
    Case("boundary_points", MILLION, lambda g, d: g.boundary_points(d.X), (T,), "cost", 0.5, 0.15),
    Case("cvibi", MILLION._replace(members=20, most=21), work.cvibi, (T,), "cost", 5, 1),
    Case("DCEIVI, given members", MILLION._replace(members=5, most=14), work.dce_ivi_of_members,
         (T,), "cost", 5, 1),
    Case("DCEIVI", MILLION, fit("DCEIVI"), (T,), "cost", 15, 4),
    Case("select", MILLION, work.select, (T,), "cost", 10, 2),
    Case("spanning tree", MILLION, work.spanning_tree, rivals.SPANNING_TREE, "speed", 0.5, 2),
    Case("spanning tree", Data(100_000, 8), work.spanning_tree, rivals.SPANNING_TREE, "speed",
         0.5, 2),
    Case("sweep of DBSCAN, 20 eps", Data(200_000), _sweep_eps, rivals.eps_loop(EPS), "speed",
         10, 40),
]

_INDICES = [
    Case("silhouette_score", Data(50_000), score("silhouette_score"), rivals.SILHOUETTE[::-1],
         "speed", 3, 10),
    Case("silhouette_score", Data(30_000, 64), score("silhouette_score"), rivals.SILHOUETTE[:1],
         "speed", 2, 5),
    Case("silhouette_score", Data(66_000, 32), score("silhouette_score"), (), "seconds"),
    Case("evaluate, silhouettes", Data(30_000, 16, members=20, most=21), work.silhouettes,
         rivals.silhouette_loop(20), "speed", 10, 40),
    Case("calinski_harabasz_score", Data(2_000_000, 16), score("calinski_harabasz_score"),
         rivals.CALINSKI_HARABASZ, "speed", 2, 8),
    Case("davies_bouldin_score", Data(2_000_000, 16), score("davies_bouldin_score"),
         rivals.DAVIES_BOULDIN, "speed", 2, 8),
    Case("dbcv_score", Data(20_000), score("dbcv_score"), rivals.DBCV, "speed", 4, 15),
    Case("adjusted_rand_score", LABELS, external("adjusted_rand_score"), rivals.ARI, "speed", 1, 2),
    Case("adjusted_mutual_info_score", LABELS, external("adjusted_mutual_info_score"), rivals.AMI,
         "speed", 5, 30),
    Case("disco_score", MILLION, score("disco_score"), (), "seconds", 10, 3),
]

CASES = [
    *(each._replace(memory=WHOLE_2) for each in _GEOMETRY),
    *(
        Case(f"{each.name}, ten times the rows", each.data, each.call,
             (Side("a tenth of the rows", "gpucvi", each.call, differs="other rows", shrink=10),),
             "cost", 15)
        for each in _GEOMETRY if each.data.columns == 2
    ),
    *(each._replace(memory=EXTRA_1) for each in _INDICES),
    Case("select", Data(5_000), work.select, (), "seconds", 2, 0.5),
    Case("select", Data(100_000, 128), work.select, (), "seconds", 60, 15),
    Case("consensus, eac", Data(10_000, members=10), work.consensus("eac"), rivals.DENSE_EAC,
         "speed", 20, 100),
    *(
        Case(f"consensus, {method}", data, work.consensus(method), (), "seconds", floor, 5, memory)
        for data, floor, memory in [
            (Data(40_000, 16, members=100), 120, WHOLE_2),
            (MILLION._replace(members=10), 60, WHOLE_4),
        ]
        for method in METHODS
    ),
    *(
        Case(f"segment, {name}", None, _segment(name), (), "seconds", 3)
        for name in ("693_UNCR.dcm", "explicit_VR-UN.dcm")
    ),
    Case("read_features, CSV", Data(1_000_000, 10, csv=True),
         lambda g, d: g.read_features(d.csv).shape,
         (Side("pyarrow", "pyarrow.csv", lambda csv, d: csv.read_csv(d.csv).shape),), "cost", 1.5),
]
# fmt: on
