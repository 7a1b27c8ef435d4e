"""Saying what the clusters of any partition are, and placing the rows on a map.

    excerpt = take_excerpt(X, encoder, encoded, seen, [labels])    # copies a sample of the rows
    described = describe_clusters(excerpt, labels)                 # .clusters, .profiles, .traits
    positions = excerpt.layout(rows)                               # of some rows, or of all

Only the first call reads the data. The others work on its copy, so they can run much later, or
after the result has been saved and opened again.
"""

from gpucvi.explain.clusters import Descriptions, describe_clusters, read_clusters
from gpucvi.explain.excerpt import Excerpt
from gpucvi.explain.gathering import read_texts, take_excerpt
from gpucvi.explain.layout import neighbor_lists
from gpucvi.explain.traits import Trait

__all__ = [
    "Descriptions",
    "Excerpt",
    "Trait",
    "describe_clusters",
    "neighbor_lists",
    "read_clusters",
    "read_texts",
    "take_excerpt",
]
