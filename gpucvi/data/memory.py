"""Refusing an array that cannot fit, before any work is done on it."""

from gpucvi._runtime.budget import SMALL, require_allowed
from gpucvi._runtime.errors import TooLargeError
from gpucvi.backend import Backend


def check_memory(backend: Backend, n_bytes: int, what: str, fix: str) -> None:
    """Require `n_bytes` to be free on `backend`. `what` opens the error, and `fix` closes it."""
    require_allowed(n_bytes, what)
    if n_bytes > SMALL and n_bytes > (free := backend.memory.free_bytes()):
        place = "GPU" if backend.name == "cuda" else "host"
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:,.2f} GB, but {free / 1e9:,.2f} GB of {place} memory "
            f"is free. {fix}"
        )
