"""Arrays in the forms that kernels take."""

from typing import Any

import numpy as np

from gpucvi.backend.types import Array, Rule


def present(values: Array | None, dtype: Any) -> Array:
    """Stand an empty array in for an absent one, so that one compiled kernel serves both."""
    return np.empty(0, dtype) if values is None else values


def rule_arrays(rule: Rule) -> list[Array]:
    """Return a rule's groups, components, ranks and weights."""
    return list(map(present, rule, (np.int32, np.int32, np.float64, np.float64)))
