"""Every public function, estimator and command, beside its peers, on inputs of many kinds."""

import os
import tempfile

import numpy as np

from benchmarks.speed import case as work
from benchmarks.speed import rivals
from benchmarks.speed.case import Case, Side, command, external, fit, python, score
from benchmarks.speed.inputs import Data
from benchmarks.speed.rivals import genie_external, genie_index, sklearn

F32 = "float32"
HDBSCAN = fit("HDBSCAN", min_cluster_size=50, min_samples=10)
EPS = np.geomspace(0.02, 0.1, 8).tolist()
TABLE, MEMBERS = Data(1_000, 8, members=5, most=12, csv=True), Data(5_000, 8, members=10, most=20)
CURVES, TALL = Data(200_000, 2, "curves"), Data(500_000, 8, "uneven", 100, F32)
LABELS, FINE_LABELS = Data(1_000_000, 0, clusters=100), Data(300_000, 0, clusters=10_000)
MATRIX = Data(6_000, 8, matrix=True)
_BY_COSINE = fit("DBSCAN", eps=0.03, metric="cosine")
_OF_MATRIX = fit("DBSCAN", eps=2.5, metric="precomputed")
_SILHOUETTE_OF_MATRIX = score("silhouette_score", metric="precomputed")


def _each(name, call, peers, *inputs):
    return [Case(name, data, call, peers) for data in inputs]


def _index(name, data, *peers):
    return Case(name, data, score(name), peers)


def _external(name, data, *others):
    """An external index that scikit-learn has under the same name."""
    return Case(name, data, external(name), (*others, sklearn("metrics", external(name))))


def _dbscan(data, eps):
    peer = sklearn("cluster", fit("DBSCAN", eps=eps, n_jobs=-1))
    return Case("DBSCAN", data, fit("DBSCAN", eps=eps), (peer,))


def _weighted(module, d):
    options = {} if module.__name__ == "gpucvi" else {"n_jobs": -1}
    return module.DBSCAN(7.5, **options).fit_predict(d.X, sample_weight=1 + d.y % 2)


def _pairwise_ari(genie, d):
    return np.array([[genie.adjusted_rand_score(a, b) for a in d.members] for b in d.members])


def _predict_saved(gpucvi, d):
    with tempfile.TemporaryDirectory() as folder:
        gpucvi.select(d.X[:1_000]).save(f"{folder}/saved")
        return gpucvi.load(f"{folder}/saved").predict(d.X)


def _plots(gpucvi, d):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    members = list(d.members)
    for plot in gpucvi.plot_clusters, gpucvi.plot_boundary, gpucvi.plot_chains:
        plot(d.X, d.y)
    gpucvi.plot_silhouettes(d.X, d.y)
    gpucvi.plot_index(d.X, members)
    gpucvi.plot_agreement(members)
    gpucvi.plot_coassociation(members)
    gpucvi.plot_cvibi(gpucvi.cvibi(d.X, members))
    gpucvi.plot_decision_graph(gpucvi.DensityPeaks(d.k).fit(d.X))
    gpucvi.plot_reachability(gpucvi.OPTICS().fit(d.X))
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def _first_select(_, d):
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "CUPY_CACHE_DIR": empty}
        return command("select", d.csv, "--ignore", "run*", env=os.environ | caches)


# fmt: off
_CLUSTERERS = [
    *_each("12 neighbours", work.neighbors, rivals.TREE_NEIGHBORS,
           Data(1_000_000, 2, "sorted", dtype=F32), Data(50_000, 8, "uniform"),
           Data(200_000, 2, "repeated")),
    *_each("12 neighbours", work.neighbors, rivals.DENSE_NEIGHBORS,
           Data(20_000, 50, "uniform", dtype=F32), Data(8_000, 768, dtype=F32),
           Data(6_000, 768, "uniform", dtype=F32), Data(10_000, 50, "binary", dtype=F32)),
    *_each("spanning tree", work.spanning_tree, rivals.SPANNING_TREE,
           Data(500_000, 2, "uneven"), Data(100_000, 8, "curves", dtype=F32), Data(10_000, 50),
           Data(50_000, 16, "one-hot")),
    *_each(f"KMeans, {rivals.ITERATIONS} iterations", rivals.lloyd, rivals.LLOYD,
           Data(1_000_000, 2, "uniform"), Data(100_000, 50, clusters=100, dtype=F32),
           Data(20_000, 768, "curves", 20, F32), Data(50_000, 8, clusters=10_000, dtype=F32),
           Data(20_000, 128, "uniform", 500, F32)),
    *_each("KMeans", rivals.kmeans, rivals.KMEANS, Data(300, clusters=3), TALL),
    Case("KMeans.predict", Data(100_000, 768, clusters=100, dtype=F32), rivals.predict,
         rivals.PREDICT),
    _dbscan(CURVES, 0.03),
    _dbscan(Data(50_000, 8, "repeated"), 1.0),
    _dbscan(Data(20_000, 50, dtype=F32), 7.5),
    Case("DBSCAN, weighted", Data(20_000, 50), _weighted, (sklearn("cluster", _weighted),)),
    Case("DBSCAN, cosine", Data(4_000, 768, dtype=F32), _BY_COSINE,
         (sklearn("cluster", _BY_COSINE),)),
    Case("DBSCAN, precomputed", MATRIX, _OF_MATRIX, (sklearn("cluster", _OF_MATRIX),)),
    Case("sweep of DBSCAN, 8 eps", Data(50_000, 2, "uniform"),
         lambda g, d: list(g.sweep(d.X, g.DBSCAN(), eps=EPS).values()), rivals.eps_loop(EPS)),
    *_each("HDBSCAN", HDBSCAN, rivals.hdbscans(),
           Data(200_000, 2, "uneven", dtype=F32), Data(30_000, 8, "sorted")),
    Case("HDBSCAN, min_samples=500", Data(50_000, 2), fit("HDBSCAN", min_cluster_size=500),
         rivals.hdbscans(500, 500)),
    # In this many columns fast_hdbscan turns to pynndescent's approximate neighbours.
    Case("HDBSCAN", Data(5_000, 50), HDBSCAN, rivals.hdbscans()[1:]),
    Case("OPTICS", Data(3_000, 2, "uneven"), fit("OPTICS"), (sklearn("cluster", fit("OPTICS")),)),
    Case("DensityPeaks", Data(200_000), fit("DensityPeaks", n_clusters=10)),
    Case("GraphLinkage", Data(50_000, 8), fit("GraphLinkage", n_clusters=10)),
    Case("Leiden", Data(50_000, 8), fit("Leiden"), rivals.LEIDEN),
    Case("Ward", Data(10_000, 8), fit("Ward", n_clusters=10),
         (sklearn("cluster", fit("AgglomerativeClustering", n_clusters=10)),)),
    Case("GaussianMixture", Data(100_000, 8), fit("GaussianMixture", n_clusters=10),
         (sklearn("mixture", fit("GaussianMixture", n_components=10, random_state=0),
                  differs="other starting centres"),)),
    Case("TreeCut", CURVES, fit("TreeCut", n_clusters=10),
         (Side("genieclust", "genieclust", fit("Genie", n_clusters=10), differs="another cut"),)),
    Case("assign_noise", Data(1_000_000, 2, "uniform"),
         lambda g, d: g.assign_noise(d.X, rivals.with_noise(d.y)), rivals.NEAREST_LABEL),
]

_INTERNAL = [
    *_each("silhouette_score", score("silhouette_score"), rivals.SILHOUETTE,
           Data(300, clusters=3), Data(15_000, 2, "repeated", 2), Data(8_000, 768, dtype=F32),
           Data(12_000, 8, "sorted", 1_000)),
    Case("silhouette_score, precomputed", MATRIX, _SILHOUETTE_OF_MATRIX,
         (sklearn("metrics", _SILHOUETTE_OF_MATRIX),)),
    _index("silhouette_samples", Data(10_000, 50), sklearn("metrics", score("silhouette_samples"))),
    Case("make_scorer, silhouette", Data(10_000, 8),
         lambda g, d: g.make_scorer("silhouette")(g.KMeans(d.k).fit(d.X), d.X)),
    Case("evaluate, silhouettes", MEMBERS, work.silhouettes, rivals.silhouette_loop(10)),
    *_each("calinski_harabasz_score", score("calinski_harabasz_score"), rivals.CALINSKI_HARABASZ,
           Data(10_000_000, 2, clusters=2, dtype=F32), Data(50_000, 768, clusters=100, dtype=F32)),
    *_each("davies_bouldin_score", score("davies_bouldin_score"), rivals.DAVIES_BOULDIN,
           TALL, Data(100_000, 8, clusters=10_000)),
    _index("ball_hall_score", TALL,
           genie_index(lambda m, d: -m.negated_ball_hall_index(d.X, d.y) / d.k)),
    _index("dunn_score", Data(15_000, 2, "curves"),
           genie_index(score("generalised_dunn_index", lowercase_d=1, uppercase_d=1))),
    _index("generalized_dunn_score", Data(10_000, 8),
           genie_index(lambda m, d: m.generalised_dunn_index(d.X, d.y, 3, 2) / 2)),
    *_each("dbcv_score", score("dbcv_score"), rivals.DBCV,
           Data(10_000, 2, "curves"), Data(5_000, 50, clusters=50)),
    *(_index(f"{name}_score", TALL) for name in (
        "simplified_silhouette", "dual_center", "wemmert_gancarski", "s_dbw", "bic", "pbm",
        "ray_turi", "xie_beni")),
    *(_index(f"{name}_score", CURVES) for name in (
        "boundary_matching", "chain_connectivity", "dce_ivi", "dcsi", "disco")),
    _index("disco_samples", Data(50_000, 8, "uneven")),
    _index("c_index_score", Data(10_000, 8)),
    _index("gap_score", Data(10_000, 8)),
    Case("gap_statistic", Data(3_000), lambda g, d: g.gap_statistic(d.X).labels),
    Case("hartigan_score", TALL, lambda g, d: g.hartigan_score(d.X, np.maximum(d.y, 1), d.y)),
    Case("krzanowski_lai_score", TALL,
         lambda g, d: g.krzanowski_lai_score(d.X, np.maximum(d.y, 1), np.maximum(d.y, 2), d.y)),
    Case("cvnn", MEMBERS, lambda g, d: len(g.cvnn(d.X, list(d.members)))),
    Case("boundary_points", Data(200_000, 2, "repeated"), lambda g, d: g.boundary_points(d.X)),
    Case("cvibi", MEMBERS, work.cvibi),
]

_EXTERNAL = [
    *_each("adjusted_rand_score", external("adjusted_rand_score"), rivals.ARI,
           Data(10_000_000, 0, clusters=2), FINE_LABELS),
    Case("adjusted_mutual_info_score", Data(100_000, 0, clusters=100),
         external("adjusted_mutual_info_score"), rivals.AMI),
    _external("rand_score", LABELS, genie_external("rand_score")),
    _external("fowlkes_mallows_score", LABELS, genie_external("fm_score")),
    _external("mutual_info_score", LABELS, genie_external("mi_score")),
    _external("normalized_mutual_info_score", FINE_LABELS, genie_external("normalized_mi_score")),
    *(_external(name, LABELS) for name in (
        "homogeneity_score", "completeness_score", "v_measure_score",
        "homogeneity_completeness_v_measure", "pair_confusion_matrix")),
    Case("contingency_matrix", LABELS, external("contingency_matrix"),
         (genie_external("confusion_matrix"),
          sklearn("metrics.cluster", external("contingency_matrix")))),
    Case("pair_sets_score", Data(1_000_000, 0, clusters=1_000), external("pair_sets_score"),
         (genie_external("pair_sets_index"),)),
    Case("normalized_clustering_accuracy_score", LABELS,
         external("normalized_clustering_accuracy_score"),
         (genie_external("normalized_clustering_accuracy"),)),
    Case("purity_score", LABELS, external("purity_score")),
    Case("variation_of_information_score", LABELS, external("variation_of_information_score")),
    Case("pairwise_scores", Data(100_000, members=30),
         lambda g, d: np.asarray(g.pairwise_scores(list(d.members))),
         (Side("genieclust", "genieclust.compare_partitions", _pairwise_ari),)),
]

_CHOOSING = [
    Case("coassociation", MEMBERS, lambda g, d: g.coassociation(list(d.members))[::50],
         (Side("NumPy", "numpy", lambda _, d: rivals.dense_coassociation(d.members)[::50]),)),
    Case("consensus, eac", MEMBERS, lambda g, d: g.consensus(list(d.members), n_clusters=d.k),
         rivals.DENSE_EAC),
    Case("fit_consensus, wct", MEMBERS, work.consensus("wct")),
    Case("make_members", Data(10_000, 8), lambda g, d: len(g.make_members(d.X, n_members=20))),
    Case("resampled_consensus", Data(1_000, 50, clusters=4),
         lambda g, d: g.resampled_consensus(d.X, n_clusters=(2, 6)).labels),
    Case("DCEIVI", Data(20_000, 2, "curves"), fit("DCEIVI")),
    *_each("select", work.select, (), Data(300, clusters=3), Data(3_000, 768, dtype=F32)),
    Case("AutoCluster", Data(100_000, 8, "repeated"), fit("AutoCluster")),
    Case("select of 1,000 rows, save, load, predict", Data(200_000), _predict_saved),
    Case("stability", Data(5_000, 8), lambda g, d: g.stability(d.X, g.KMeans(d.k)).labels),
    Case("segment", None, lambda g, _: g.segment(work.ct_slice("693_UNCR.dcm")).n_classes),
    Case("read_features", Data(100_000, 50, csv=True), lambda g, d: g.read_features(d.csv).shape,
         (Side("pandas", "pandas", lambda p, d: p.read_csv(d.csv, engine="pyarrow").shape),)),
    Case("load_example", None, lambda g, _: g.load_example("customers").shape),
    Case("plot_*, all ten", TABLE, _plots),
]

_COMMANDS = [
    Case("import gpucvi", None, lambda *_: python("-c", "import gpucvi"), (), "seconds", 0.3),
    Case("gpucvi --help", None, lambda *_: python("-m", "gpucvi", "--help"), (), "seconds", 0.3),
    Case("gpucvi select", TABLE, lambda _, d: command("select", d.csv, "--ignore", "run*"), (),
         "seconds", 3, 1.5),
    Case("gpucvi select, first run", TABLE, _first_select, (), "seconds", 30, 15, cold=True),
    Case("gpucvi score", TABLE, lambda _, d: command("score", d.csv, "--labels", "run*")),
    Case("gpucvi ensemble", TABLE, lambda _, d: command("ensemble", d.csv, "--ignore", "run*")),
    Case("gpucvi segment", None, lambda *_: command("segment", work.ct_slice("693_UNCR.dcm"))),
    Case("gpucvi doctor", None, lambda *_: python("-m", "gpucvi", "doctor")),
]
# fmt: on

CASES = [*_CLUSTERERS, *_INTERNAL, *_EXTERNAL, *_CHOOSING, *_COMMANDS]
