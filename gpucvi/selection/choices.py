"""The names that the options of `select` take. `gpucvi --help` reads them, so import nothing."""

ALGORITHMS = (
    *("KMeans", "GraphLinkage", "Leiden", "HDBSCAN", "Ward"),
    *("GaussianMixture", "TreeCut", "DensityPeaks", "DBSCAN"),
)

# Each value of `scale`, with the words that complete "the columns ...".
SCALE_WORDS = {
    "raw": "as given",
    "standard": "standardised",
    "log": "standardised, after logarithms of the skewed ones",
    "whitened": "standardised and decorrelated",
    "pca": "projected on principal axes",
    "unit": "as given, with each row scaled to length 1",
    "angles": "projected on principal axes, with each row scaled to length 1",
}
SCALES = tuple(SCALE_WORDS)
