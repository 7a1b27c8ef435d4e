"""The one list of indices, which `evaluate`, `select`, scorers, the command line and docs read."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from gpucvi.geometry.inputs import check_choice
from gpucvi.indices import (
    boundary,
    c_index,
    cvibi,
    cvnn,
    dbcv,
    dce_ivi,
    dcsi,
    disco,
    dunn,
    elbows,
    gap,
    rivals,
    s_dbw,
    scatter,
    separation,
    silhouette,
    xie_beni,
)
from gpucvi.indices.base import InternalIndex, option_names
from gpucvi.indices.external import EXTERNAL_INDICES, Table

_FAMILIES = (
    silhouette,
    scatter,
    separation,
    xie_beni,
    rivals,
    s_dbw,
    dunn,
    c_index,
    cvnn,
    elbows,
    gap,
    dbcv,
    disco,
    dcsi,
    cvibi,
    boundary,
    dce_ivi,
)
INTERNAL = {index.name: index for family in _FAMILIES for index in family.INDICES}


class ExternalIndex(NamedTuple):
    """An index of the table that counts reference classes against clusters."""

    name: str
    range: str
    misleads: str
    better: Literal["higher", "lower"] = "higher"

    @property
    def compute(self) -> Callable[[Table], float]:
        """The index as a function of that table."""
        return EXTERNAL_INDICES[self.name]


_UNCORRECTED = "Not corrected for chance: grows with the number of clusters."
EXTERNAL = {
    index.name: index
    for index in [
        ExternalIndex(
            "adjusted_rand", "-0.5 to 1", "Large clusters dominate; small ones hardly count."
        ),
        ExternalIndex("rand", "0 to 1", "Near 1 for unrelated partitions with many clusters."),
        ExternalIndex(
            "fowlkes_mallows", "0 to 1", "High for unrelated partitions with few clusters."
        ),
        ExternalIndex("mutual_info", "0 to ∞", _UNCORRECTED),
        ExternalIndex("normalized_mutual_info", "0 to 1", _UNCORRECTED),
        ExternalIndex(
            "adjusted_mutual_info", "up to 1", "Lenient when a class is split into pure parts."
        ),
        ExternalIndex("homogeneity", "0 to 1", "One cluster a row scores 1."),
        ExternalIndex("completeness", "0 to 1", "A single cluster scores 1."),
        ExternalIndex("v_measure", "0 to 1", _UNCORRECTED),
        ExternalIndex(
            "variation_of_information",
            "0 to ln n",
            "Its scale grows with the number of clusters.",
            "lower",
        ),
        ExternalIndex("purity", "0 to 1", "One cluster a row scores 1."),
        ExternalIndex(
            "pair_sets", "0 to 1", "A tiny extra cluster costs as much as a large missed one."
        ),
        ExternalIndex(
            "normalized_clustering_accuracy",
            "up to 1",
            "Every class counts alike, however small; not symmetric.",
        ),
    ]
}


def find_index(name: str) -> InternalIndex | ExternalIndex:
    """Return the entry for an index's name, or for that of its function."""
    name = name.removesuffix("_score") if isinstance(name, str) else name
    check_choice("An index's name", name, [*INTERNAL, *EXTERNAL])
    return INTERNAL.get(name) or EXTERNAL[name]


def check_options(index: InternalIndex | ExternalIndex, given: Iterable[str]) -> None:
    """Require that an index has options of these names."""
    known = option_names(index.compute)
    for name in given:
        if name not in known:
            has = f"only {', '.join(map(repr, known))}" if known else "none of its own"
            raise ValueError(f"The {index.name} index has no option {name!r}; it has {has}.")
