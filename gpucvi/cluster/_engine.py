"""Choosing between our own kernels and cuML's."""

from collections.abc import Callable
from typing import Any

from gpucvi.data.dataset import Dataset

ENGINES = ("auto", "native", "cuml")


def find_cuml(
    data: Dataset, engine: str, obstacle: Callable[[Any], str | None] = lambda adapter: None
) -> Any:
    """Return the cuML adapter if `engine` allows it and it can serve, else None.

    `obstacle(adapter)` says why it cannot serve this request. Under "cuml" that is an error.
    """
    if engine == "native":
        return None
    if data.backend.name == "cuda":
        adapter = data.backend.cuml
        problem = adapter.problem() or obstacle(adapter)
    else:
        adapter, problem = None, "it needs backend='cuda'"
    if problem and engine == "cuml":
        raise ValueError(f"engine='cuml' cannot be used: {problem}. Or use engine='native'.")
    return None if problem else adapter
