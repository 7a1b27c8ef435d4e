# The public names. One line here exports a name, to users and to type checkers alike.

from . import metrics as metrics
from ._runtime.errors import TooLargeError as TooLargeError
from ._runtime.errors import UndefinedScoreError as UndefinedScoreError
from ._runtime.limits import limits as limits
from .cluster.dbscan import DBSCAN as DBSCAN
from .cluster.density_peaks import DensityPeaks as DensityPeaks
from .cluster.hdbscan import HDBSCAN as HDBSCAN
from .cluster.kmeans import KMeans as KMeans
from .cluster.leiden import Leiden as Leiden
from .cluster.mixture import GaussianMixture as GaussianMixture
from .cluster.optics import OPTICS as OPTICS
from .cluster.ward import Ward as Ward
from .data.noise import assign_noise as assign_noise
from .ensemble.coassociation import coassociation as coassociation
from .ensemble.dce_ivi import DCEIVI as DCEIVI
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.scorer import make_scorer as make_scorer
from .evaluation.sweep import sweep as sweep
from .indices.external import adjusted_mutual_info_score as adjusted_mutual_info_score
from .indices.external import adjusted_rand_score as adjusted_rand_score
from .indices.external import completeness_score as completeness_score
from .indices.external import contingency_matrix as contingency_matrix
from .indices.external import fowlkes_mallows_score as fowlkes_mallows_score
from .indices.external import (
    homogeneity_completeness_v_measure as homogeneity_completeness_v_measure,
)
from .indices.external import homogeneity_score as homogeneity_score
from .indices.external import mutual_info_score as mutual_info_score
from .indices.external import (
    normalized_clustering_accuracy_score as normalized_clustering_accuracy_score,
)
from .indices.external import normalized_mutual_info_score as normalized_mutual_info_score
from .indices.external import pair_confusion_matrix as pair_confusion_matrix
from .indices.external import pair_sets_score as pair_sets_score
from .indices.external import pairwise_scores as pairwise_scores
from .indices.external import purity_score as purity_score
from .indices.external import rand_score as rand_score
from .indices.external import v_measure_score as v_measure_score
from .indices.external import variation_of_information_score as variation_of_information_score
from .indices.internal.boundary import boundary_matching_score as boundary_matching_score
from .indices.internal.boundary import boundary_points as boundary_points
from .indices.internal.boundary import chain_connectivity_score as chain_connectivity_score
from .indices.internal.c_index import c_index_score as c_index_score
from .indices.internal.cvibi import CVIBIResult as CVIBIResult
from .indices.internal.cvibi import cvibi as cvibi
from .indices.internal.cvnn import cvnn as cvnn
from .indices.internal.dbcv import dbcv_score as dbcv_score
from .indices.internal.dce_ivi import dce_ivi_score as dce_ivi_score
from .indices.internal.dcsi import dcsi_score as dcsi_score
from .indices.internal.disco import disco_samples as disco_samples
from .indices.internal.disco import disco_score as disco_score
from .indices.internal.dunn import dunn_score as dunn_score
from .indices.internal.dunn import generalized_dunn_score as generalized_dunn_score
from .indices.internal.elbows import ball_hall_score as ball_hall_score
from .indices.internal.elbows import hartigan_score as hartigan_score
from .indices.internal.elbows import krzanowski_lai_score as krzanowski_lai_score
from .indices.internal.gap import GapResult as GapResult
from .indices.internal.gap import gap_score as gap_score
from .indices.internal.gap import gap_statistic as gap_statistic
from .indices.internal.nearest_centroid import dual_center_score as dual_center_score
from .indices.internal.nearest_centroid import (
    simplified_silhouette_score as simplified_silhouette_score,
)
from .indices.internal.nearest_centroid import wemmert_gancarski_score as wemmert_gancarski_score
from .indices.internal.s_dbw import s_dbw_score as s_dbw_score
from .indices.internal.scatter import bic_score as bic_score
from .indices.internal.scatter import calinski_harabasz_score as calinski_harabasz_score
from .indices.internal.separation import davies_bouldin_score as davies_bouldin_score
from .indices.internal.separation import pbm_score as pbm_score
from .indices.internal.separation import ray_turi_score as ray_turi_score
from .indices.internal.silhouette import silhouette_samples as silhouette_samples
from .indices.internal.silhouette import silhouette_score as silhouette_score
from .indices.internal.xie_beni import xie_beni_score as xie_beni_score
from .io.saving import load as load
from .selection.auto import AutoCluster as AutoCluster
from .selection.result import Selection as Selection
from .selection.select import select as select
from .selection.stability import Stability as Stability
from .selection.stability import stability as stability

__version__: str
from .cluster.graph_linkage import GraphLinkage as GraphLinkage
from .cluster.tree_cut import TreeCut as TreeCut
from .ensemble.consensus import consensus as consensus
from .ensemble.consensus import fit_consensus as fit_consensus
from .ensemble.generation import make_members as make_members
from .ensemble.resampling import ResampledConsensus as ResampledConsensus
from .ensemble.resampling import resampled_consensus as resampled_consensus
from .ensemble.result import ApproximationWarning as ApproximationWarning
from .ensemble.result import Consensus as Consensus
from .imaging.segment import segment as segment
from .imaging.segmentation import Segmentation as Segmentation
from .io.features import load_example as load_example
from .io.features import read_features as read_features
from .report.plots import plot_agreement as plot_agreement
from .report.plots import plot_boundary as plot_boundary
from .report.plots import plot_chains as plot_chains
from .report.plots import plot_clusters as plot_clusters
from .report.plots import plot_coassociation as plot_coassociation
from .report.plots import plot_cvibi as plot_cvibi
from .report.plots import plot_decision_graph as plot_decision_graph
from .report.plots import plot_index as plot_index
from .report.plots import plot_reachability as plot_reachability
from .report.plots import plot_silhouettes as plot_silhouettes
from .selection.result import Alternative as Alternative
