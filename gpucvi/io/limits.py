"""How large a table may be. Each reader checks before it expands a file."""

from pathlib import Path

from gpucvi._runtime.errors import TooLargeError
from gpucvi.backend import get_backend

MOST_COLUMNS = 100_000
MOST_LINE_CHARACTERS = 100 * MOST_COLUMNS
MOST_BYTES = 16 * 10**9
CELL_BYTES = 8  # as float64
_ORDINARY_EXPANSION = 10


def ordinary_size(path: Path) -> int:
    """Return the bytes to which ordinary data would expand; only free memory limits those."""
    return _ORDINARY_EXPANSION * path.stat().st_size


def check_columns(n_columns: int, source: str) -> None:
    """Refuse a table that is too wide."""
    if n_columns > MOST_COLUMNS:
        raise too_many_columns(source)


def too_many_columns(source: str) -> TooLargeError:
    """Return the error of `check_columns`, for readers that stop counting at the limit."""
    return TooLargeError(
        f"{source} has more columns than the limit of {MOST_COLUMNS:,}. If its columns are the "
        "items to cluster, transpose it. Otherwise save fewer columns, or principal components."
    )


def check_expansion(path: Path, n_bytes: float, advice: str, what: str | None = None) -> None:
    """Refuse a file, or `what` is read of it, that would take `n_bytes` of memory."""
    most, free = max(MOST_BYTES, ordinary_size(path)), get_backend("cpu").memory.free_bytes()
    if n_bytes > min(most, free):
        limit = f"the limit of {_gigabytes(most)}"
        if n_bytes <= most:
            limit = f"the {_gigabytes(free)} of free memory"
        raise TooLargeError(
            f"{what or path.name} would expand to about {_gigabytes(n_bytes)} or more, over "
            f"{limit}. {advice}"
        )


def _gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 10**9:,.1f}".removesuffix(".0") + " GB"
