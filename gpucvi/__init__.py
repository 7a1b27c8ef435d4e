"""Which clustering of your data to trust: validity indices, selection and consensus.

Names are imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "errors": ["UndefinedScoreError"],
    "geometry.noise": ["assign_noise"],
    "cluster.kmeans": ["KMeans"],
    "cluster.dbscan": ["DBSCAN"],
    "cluster.hdbscan": ["HDBSCAN"],
    "cluster.optics": ["OPTICS"],
    "cluster.density_peaks": ["DensityPeaks"],
    "indices.boundary": ["boundary_points", "boundary_matching_score", "chain_connectivity_score"],
    "indices.cvibi": ["cvibi", "CVIBIResult"],
    "indices.dce_ivi": ["dce_ivi_score"],
    "indices.external": ["adjusted_rand_score", "normalized_mutual_info_score", "purity_score"],
    "candidates.sweep": ["sweep"],
    "ensemble.coassociation": ["coassociation"],
    "ensemble.dce_ivi": ["DCEIVI"],
    "selection.select": ["select"],
    "selection.result": ["Selection"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpucvi' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gpucvi.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
