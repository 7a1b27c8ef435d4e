"""The one list of internal indices, which `evaluate`, `select`, the command line and docs read."""

from gpucvi.geometry.inputs import check_choice
from gpucvi.indices import boundary, cvibi, dce_ivi
from gpucvi.indices.base import InternalIndex

INTERNAL = {index.name: index for family in (cvibi, boundary, dce_ivi) for index in family.INDICES}


def find_index(name: str) -> InternalIndex:
    """Return the entry for an index's name."""
    check_choice("index", name, INTERNAL)
    return INTERNAL[name]
