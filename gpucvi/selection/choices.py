"""The names that the options of `select` take. `gpucvi --help` reads them, so import nothing."""

ALGORITHMS = "KMeans", "GraphLinkage", "HDBSCAN", "TreeCut", "DensityPeaks", "DBSCAN"

# Each value of `scale`, with the words that complete "the columns ...".
SCALE_WORDS = {"raw": "as given", "standard": "standardised", "pca": "projected on principal axes"}
SCALES = tuple(SCALE_WORDS)
