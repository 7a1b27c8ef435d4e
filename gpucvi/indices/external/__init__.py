"""External indices: how well two labelings of the same rows agree.

Each is a function of one contingency table, in which -1 is a label like any other. To get several,
call `count_table` once and pass its result to the `compute` of each of `entries`.
"""

from gpucvi.indices.external.contingency import contingency_matrix, count_table
from gpucvi.indices.external.information import (
    adjusted_mutual_info_score,
    completeness_score,
    homogeneity_completeness_v_measure,
    homogeneity_score,
    mutual_info_score,
    normalized_mutual_info_score,
    v_measure_score,
    variation_of_information_score,
)
from gpucvi.indices.external.matching import (
    normalized_clustering_accuracy_score,
    pair_sets_score,
    purity_score,
)
from gpucvi.indices.external.pairs import (
    adjusted_rand_score,
    fowlkes_mallows_score,
    pair_confusion_matrix,
    rand_score,
)
from gpucvi.indices.external.pairwise import adjusted_rand_matrix, pairwise_scores

__all__ = [
    "adjusted_mutual_info_score",
    "adjusted_rand_matrix",
    "adjusted_rand_score",
    "completeness_score",
    "contingency_matrix",
    "count_table",
    "fowlkes_mallows_score",
    "homogeneity_completeness_v_measure",
    "homogeneity_score",
    "mutual_info_score",
    "normalized_clustering_accuracy_score",
    "normalized_mutual_info_score",
    "pair_confusion_matrix",
    "pair_sets_score",
    "pairwise_scores",
    "purity_score",
    "rand_score",
    "v_measure_score",
    "variation_of_information_score",
]
