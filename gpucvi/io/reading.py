"""What the readers of the formats share: their errors, and the choice among a file's parts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from gpucvi.io.table import OptionNeededError, list_names


@contextmanager
def reading(
    path: Path, kind: str, errors: tuple[type[Exception], ...] = (Exception,)
) -> Iterator[None]:
    """Name the file in a library's complaint; each library has exceptions of its own."""
    try:
        yield
    except MemoryError:
        raise
    except errors as error:
        raise ValueError(f"{path.name} cannot be read as {kind}: {error}") from None


def require(module: str, extra: str, path: Path) -> Any:
    """Import an optional reader, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f"Reading {path.name} needs {module}. Install gpucvi with its {extra} extra: "
            f"pip install 'gpucvi[{extra}]'."
        ) from None


def choose_part(path: Path, parts: Sequence[str], wanted: str | None, kind: str) -> str:
    """Return the sheet, array or embedding that is wanted, or else the only one."""
    if wanted is None and len(parts) == 1:
        return parts[0]
    if wanted is not None and wanted in parts:
        return wanted
    if not parts:
        raise ValueError(f"{path.name} has no {kind} with data.")
    problem = f"several {kind}s" if wanted is None else f"no {kind} {wanted!r}"
    raise OptionNeededError(
        f"{path.name} has {problem}.", f"Choose with --{kind} from {list_names(parts)}."
    )
