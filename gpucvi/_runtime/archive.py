"""Values as JSON and arrays as .npz files, without pickle."""

import io
import json
import math
import zipfile
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

_TAG = "$type"
_NUMERIC = "biuf"  # kinds of dtype
# gpucvi does not compress arrays. An archive that another program has compressed may expand so far:
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 1 << 26  # times its size, or bytes


def encode_json(value: Any, indent: int | None = 2) -> str:
    """Write strict JSON for other programs, in which NaN and infinity become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _unchanged(value: Any) -> Any:
    return value


def encode_values(value: Any, convert: Callable[[Any], Any] = _unchanged) -> bytes:
    """Write strict JSON that keeps tuples, arrays, infinities and keys that are not text.

    Any other object becomes its `repr`, because bringing it back would mean running code.
    `convert` sees each value first, and may replace it with a dict.
    """
    return json.dumps(_tag(value, convert), allow_nan=False).encode() + b"\n"


def decode_values(content: bytes, restore: Callable[[Any], Any] = _unchanged) -> Any:
    """Undo `encode_values`. `restore` sees each dict whose keys are text, to undo `convert`."""
    return json.loads(
        content, object_hook=lambda entry: _untag(entry) if _TAG in entry else restore(entry)
    )


def _tag(value: Any, convert: Callable[[Any], Any]) -> Any:
    value = convert(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_TAG: "float", "value": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_tag(item, convert) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "value": _tag(list(value), convert)}
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC:
        return {_TAG: "array", "dtype": value.dtype.name, "value": _tag(value.tolist(), convert)}
    if not isinstance(value, Mapping):
        return repr(value)
    if all(isinstance(key, str) and key != _TAG for key in value):
        return {key: _tag(item, convert) for key, item in value.items()}
    return {_TAG: "dict", "value": [_tag(list(pair), convert) for pair in value.items()]}


def _untag(entry: dict[str, Any]) -> Any:
    if entry[_TAG] == "array":
        if np.dtype(entry["dtype"]).kind not in _NUMERIC:
            raise ValueError(f"an array has the type {entry['dtype']}, which is not numeric")
        return np.array(entry["value"], entry["dtype"])
    return {"float": float, "tuple": tuple, "dict": dict}[entry[_TAG]](entry["value"])


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    """Write numeric arrays as an uncompressed .npz file."""
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def decode_arrays(content: bytes, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
    """Undo `encode_arrays`, for all arrays or those of `names` that are there.

    Sizes and types are checked before any memory is set aside.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        wanted = {name: members[name] for name in members if names is None or name in names}
        size = sum(member.file_size for member in wanted.values())
        if size > max(_MOST_EXPANSION * len(content), _ALWAYS_ALLOWED):
            raise ValueError(
                f"{len(content):,} bytes of arrays would expand to {size:,}, and the limit is "
                f"{_MOST_EXPANSION} times their size"
            )
        return {name: _read_array(archive, member) for name, member in wanted.items()}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    npy = np.lib.format
    with archive.open(member) as file:
        is_short = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.kind not in _NUMERIC:
            raise ValueError(f"{member.filename} has the type {dtype}, which is not numeric")
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"{member.filename} does not hold the {shape} values that it states")
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
