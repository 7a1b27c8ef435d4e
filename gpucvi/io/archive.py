"""Values and arrays that come back exactly as they were saved, without pickle."""

import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpucvi.io.output import FORMAT_VERSION, RESULT, digest_bytes

_TAG = "$type"


def encode_values(value: Any) -> bytes:
    """Write strict JSON that keeps tuples, arrays, infinities and keys that are not text.

    Any other object becomes its `repr`, because bringing it back would mean running code.
    """
    return json.dumps(_tag(value), allow_nan=False).encode() + b"\n"


def decode_values(content: bytes) -> Any:
    """Undo `encode_values`."""
    return json.loads(content, object_hook=_untag)


def _tag(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_TAG: "float", "value": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_tag(item) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "value": _tag(list(value))}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {_TAG: "array", "dtype": value.dtype.name, "value": _tag(value.tolist())}
    if not isinstance(value, Mapping):
        return repr(value)
    if all(isinstance(key, str) and key != _TAG for key in value):
        return {key: _tag(item) for key, item in value.items()}
    return {_TAG: "dict", "value": [_tag(list(pair)) for pair in value.items()]}


def _untag(entry: dict[str, Any]) -> Any:
    if _TAG not in entry:
        return entry
    if entry[_TAG] == "array":
        return np.array(entry["value"], entry["dtype"])
    return {"float": float, "tuple": tuple, "dict": dict}[entry[_TAG]](entry["value"])


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Write numeric arrays as an uncompressed .npz file."""
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def decode_arrays(content: bytes) -> dict[str, np.ndarray]:
    """Undo `encode_arrays`; an array of objects is an error."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


def read_files(folder: Path, command: str, names: tuple[str, ...]) -> list[bytes]:
    """Return some files of a result of `command`, each checked against result.json's digest."""
    if not folder.exists():
        raise FileNotFoundError(f"{folder} does not exist.")
    if not (folder / RESULT).is_file():
        problem = f"has no {RESULT}" if folder.is_dir() else "is not a folder"
        raise ValueError(f"{folder} {problem}. Give a folder that save() or --out has written.")
    try:
        record = json.loads((folder / RESULT).read_bytes())
        version = record["format_version"]
        if version <= FORMAT_VERSION:  # a newer format need not have the other keys
            writer, digests = record["command"], dict(record["files"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError(f"{folder / RESULT} is damaged, or was not written by gpucvi.") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{folder} is in format {version}, and this gpucvi reads formats up to "
            f"{FORMAT_VERSION}. Upgrade gpucvi to open it."
        )
    if writer != command:
        raise ValueError(
            f"{folder} holds a result of `gpucvi {writer}`, and only those of {command} can be "
            "loaded. Read its files directly."
        )
    return [_read_checked(folder / name, digests.get(name)) for name in names]


def _read_checked(file: Path, digest: Any) -> bytes:
    fix = "Copy the whole folder again, or save the result anew."
    if not file.is_file():
        raise ValueError(f"{file} is missing. {fix}")
    content = file.read_bytes()
    if digest_bytes(content) != digest:
        raise ValueError(f"{file} is damaged, or is not the one that {RESULT} lists. {fix}")
    return content
