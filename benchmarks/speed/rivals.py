"""How the peers do the work of the cases."""

import numpy as np

from benchmarks.speed.case import Side, external, fit, score

ITERATIONS = 20  # of k-means from given centres


def sklearn(module, call, **options):
    return Side("scikit-learn", f"sklearn.{module}", call, **options)


def genie_index(call):
    return Side("genieclust", "genieclust.cluster_validity", call)


def genie_external(name):
    return Side("genieclust", "genieclust.compare_partitions", external(name))


def _kd_tree(spatial, d):
    return spatial.cKDTree(d.X).query(d.X, 13, workers=-1)[0][:, -1].mean()


def _faiss_neighbors(faiss, d):
    X = d.X.astype(np.float32, copy=False)
    return np.sqrt(faiss.knn(X, X, 13)[0][:, -1]).mean()


def _sklearn_neighbors(neighbors, d):
    model = neighbors.NearestNeighbors(n_neighbors=12, n_jobs=-1)
    return model.fit(d.X).kneighbors()[0][:, -1].mean()


def _faiss_kmeans(faiss, d):
    X = d.X.astype(np.float32, copy=False)
    model = faiss.Kmeans(
        X.shape[1], d.k, niter=ITERATIONS, min_points_per_centroid=1, max_points_per_centroid=len(X)
    )
    model.train(X, init_centroids=X[: d.k])
    return model.assign(X)[1]


def lloyd(module, d):
    """K-means from the same centres and for the same iterations, in gpucvi or scikit-learn."""
    return module.KMeans(d.k, init=d.X[: d.k], max_iter=ITERATIONS, tol=0).fit_predict(d.X)


def kmeans(module, d):
    return module.KMeans(d.k, random_state=0).fit_predict(d.X)


def predict(module, d):
    centres = d.X[: d.k]
    return module.KMeans(d.k, init=centres, max_iter=1).fit(centres).predict(d.X)


def _nearest_label(spatial, d):
    labels = with_noise(d.y)
    known = labels >= 0
    labels[~known] = labels[known][spatial.cKDTree(d.X[known]).query(d.X[~known], workers=-1)[1]]
    return labels


def _igraph_leiden(igraph, d):
    from sklearn.neighbors import kneighbors_graph

    edges = np.transpose(kneighbors_graph(d.X, 15, n_jobs=-1).nonzero())
    graph = igraph.Graph(len(d.X), edges).simplify()
    return np.array(graph.community_leiden("modularity", n_iterations=2).membership)


def with_noise(labels):
    labels = labels.copy()
    labels[::5] = -1
    return labels


def dense_coassociation(members):
    counts = np.zeros((members.shape[1],) * 2, np.uint8)
    for labels in members:
        counts += labels[:, None] == labels
    return counts / np.float32(len(members))


def _dense_eac(hierarchy, d):
    from scipy.spatial.distance import squareform

    distances = squareform(1 - dense_coassociation(d.members), checks=False)
    return hierarchy.fcluster(hierarchy.linkage(distances, "average"), d.k, "maxclust")


def hdbscans(size=50, min_samples=10):
    """The two packages do not count a row among its own neighbours, as scikit-learn does."""
    options = {"min_cluster_size": size, "min_samples": min_samples - 1}
    own = fit("HDBSCAN", min_cluster_size=size, min_samples=min_samples, n_jobs=-1, copy=True)

    def fast(module, d):  # it fails on float32 that is stored by columns
        return module.HDBSCAN(**options).fit_predict(np.ascontiguousarray(d.X))

    return (
        Side("fast_hdbscan", "fast_hdbscan", fast),
        Side("hdbscan", "hdbscan", fit("HDBSCAN", **options, core_dist_n_jobs=-1)),
        sklearn("cluster", own),
    )


def brute_hdbscan(size, min_samples):
    options = {"min_cluster_size": size, "min_samples": min_samples, "algorithm": "brute"}
    return (sklearn("cluster", fit("HDBSCAN", **options, copy=True)),)


def eps_loop(values):
    def call(cluster, d, step):
        return cluster.DBSCAN(values[step], n_jobs=-1).fit_predict(d.X)

    return (sklearn("cluster", call, loop=len(values)),)


def silhouette_loop(count):
    def call(metrics, d, step):
        return metrics.silhouette_score(d.X, d.members[step])

    return (sklearn("metrics", call, loop=count),)


KD_TREE = Side("SciPy", "scipy.spatial", _kd_tree)
TREE_NEIGHBORS = (
    Side("quitefastmst", "quitefastmst", lambda q, d: q.knn_euclid(d.X, 12)[0][:, -1].mean()),
    KD_TREE,
)
DENSE_NEIGHBORS = Side("faiss", "faiss", _faiss_neighbors), sklearn("neighbors", _sklearn_neighbors)
SPANNING_TREE = (Side("quitefastmst", "quitefastmst", lambda q, d: q.mst_euclid(d.X)[0].sum()),)
LLOYD = sklearn("cluster", lloyd), Side("faiss", "faiss", _faiss_kmeans)
KMEANS = (sklearn("cluster", kmeans, differs="other starting centres"),)
PREDICT = (sklearn("cluster", predict),)
LEIDEN = (Side("igraph", "igraph", _igraph_leiden, differs="a graph without weights"),)
NEAREST_LABEL = (Side("SciPy", "scipy.spatial", _nearest_label),)
DENSE_EAC = (Side("SciPy, dense", "scipy.cluster.hierarchy", _dense_eac),)
SILHOUETTE = sklearn("metrics", score("silhouette_score")), genie_index(score("silhouette_index"))
CALINSKI_HARABASZ = (
    genie_index(score("calinski_harabasz_index")),
    sklearn("metrics", score("calinski_harabasz_score")),
)
DAVIES_BOULDIN = (
    sklearn("metrics", score("davies_bouldin_score")),
    genie_index(lambda genie, d: -genie.negated_davies_bouldin_index(d.X, d.y)),
)
DBCV = (
    Side(
        "hdbscan",
        "hdbscan.validity",
        lambda validity, d: validity.validity_index(d.X.astype(float, copy=False), d.y),
        differs="another definition",
    ),
)
ARI = genie_external("adjusted_rand_score"), sklearn("metrics", external("adjusted_rand_score"))
AMI = (
    sklearn("metrics", external("adjusted_mutual_info_score")),
    genie_external("adjusted_mi_score"),
)
