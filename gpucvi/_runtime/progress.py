"""Telling the user what a long call is doing."""

import sys
from collections.abc import Callable
from typing import TypeAlias

Report: TypeAlias = Callable[[str], None]


def reporter(progress: bool | Report) -> Report:
    """Resolve a `progress=` option: silence, lines on standard error, or the user's function."""
    if callable(progress):
        return progress
    return lambda stage: print(stage, file=sys.stderr, flush=True) if progress else None
