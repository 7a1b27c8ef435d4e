"""The one list of indices, which `evaluate`, `select`, scorers, the command line and docs read."""

from collections.abc import Iterable

from gpucvi.data.validation import check_choice
from gpucvi.indices.base import InternalIndex, option_names
from gpucvi.indices.external.entries import EXTERNAL, ExternalIndex
from gpucvi.indices.internal import (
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
    nearest_centroid,
    s_dbw,
    scatter,
    separation,
    silhouette,
    xie_beni,
)

_FAMILIES = (
    silhouette,
    scatter,
    separation,
    xie_beni,
    nearest_centroid,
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
