"""Values and arrays that come back exactly as they were saved, without pickle."""

import io
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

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
