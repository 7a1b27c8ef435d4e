"""The caller's limits on threads and memory, and tiles that are cut to fit.

What does not fit is a MemoryError and no ValueError, which sweeps take for a setting that has no
answer: a shortage of memory must not change which candidates there are.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

SMALL = 1 << 24  # bytes that take less time to fill than to ask about


class Budget(NamedTuple):
    """What `gpucvi.limits` has set. The pool's threads work under their caller's."""

    n_threads: int | None = None
    n_bytes: float = math.inf


current: ContextVar[Budget] = ContextVar("gpucvi_budget", default=Budget())  # noqa: B039


def spell_bytes(n_bytes: float) -> str:
    """Write a size as `memory_limit` would take it, rounded up."""
    unit, size = ("GB", 1e9) if n_bytes >= 1e9 else ("MB", 1e6)
    return f"{math.ceil(100 * n_bytes / size) / 100:.2f} {unit}"


def require_allowed(n_bytes: int, what: str) -> None:
    """Refuse what is larger than `memory_limit`. `what` opens the error."""
    if n_bytes > (limit := current.get().n_bytes):
        raise MemoryError(
            f"{what} needs {spell_bytes(n_bytes)}, but memory_limit is {spell_bytes(limit)}. "
            "Raise memory_limit."
        )


def fit_tile(free_bytes: Callable[[], float], least: int, most: int, each: int, what: str) -> int:
    """Return how many lines of `each` bytes a tile may have, from `least` to `most`.

    It takes at most `memory_limit`, and leaves half of the free memory to everything else.
    """
    most, what = max(most, least), f"The smallest {what}"
    require_allowed(least * each, what)
    free = free_bytes() if most * each > SMALL else math.inf
    if least * each > free:
        raise MemoryError(
            f"{what} needs {spell_bytes(least * each)}, but {spell_bytes(max(free, 0))} of the "
            "device's memory is free. Free some, or use a larger device."
        )
    return max(int(min(most * each, current.get().n_bytes, free / 2)) // each, least)
