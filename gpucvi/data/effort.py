"""Saying so before work that would take hours."""

import warnings

from gpucvi._runtime.threads import thread_count
from gpucvi.backend import Backend

# Rough rates, which only decide whether to warn. An operation is one column of one distance.
_CORE_RATE = 1e10
_GPU_RATE = 3e12
_LONG = 600  # seconds


def announce_work(
    what: str, operations: float, advice: str, backend: Backend | None = None
) -> None:
    """Warn if `operations` may take more than ten minutes; each is one column of one distance.

    `what` is a clause such as "The silhouette of 9,000,000 rows compares all pairs", and `advice`
    a sentence. The work uses all of `backend`, or without one a single core of the host.
    """
    if backend is None:
        rate = _CORE_RATE
    else:
        rate = _GPU_RATE if backend.name == "cuda" else _CORE_RATE * thread_count()
    seconds = operations / rate
    if seconds > _LONG:
        warnings.warn(f"{what}, which may take {seconds / 3600:.1f} hours. {advice}", stacklevel=2)
