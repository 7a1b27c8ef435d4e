"""A task's result as bytes, without pickle: the form in which it travels and is kept."""

from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.archive import decode_arrays, decode_values, encode_arrays, encode_values
from gpucvi._runtime.errors import TooLargeError, UndefinedScoreError
from gpucvi.backend import get_backend, on_device

_ERRORS = TooLargeError, UndefinedScoreError, ValueError


class Encoded(NamedTuple):
    """A result's bytes. It is not `lasting` if memory ran out, which a later run may have."""

    content: bytes
    lasting: bool


def encode_result(result: Any) -> Encoded:
    """Write None, numbers, text, arrays, a ValueError, or sequences of those."""
    arrays: dict[str, np.ndarray] = {}
    errors: list[BaseException | None] = []

    def convert(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic | list | tuple):
            return value
        if isinstance(value, ValueError):
            errors.extend((value, value.__cause__))
            return {
                "error": [isinstance(value, k) for k in _ERRORS].index(True),
                "text": str(value),
            }
        name, backend = str(len(arrays)), "cuda" if on_device(value) else "cpu"
        arrays[name] = _narrow(get_backend(backend).arrays.to_host(value))
        return {"array": name, "dtype": value.dtype.name, "backend": backend}

    layout = np.frombuffer(encode_values(result, convert), np.uint8)
    lasting = not any(isinstance(error, MemoryError) for error in errors)
    return Encoded(encode_arrays({**arrays, "layout": layout}), lasting)


def decode_result(content: bytes) -> Any:
    """Undo `encode_result`. Named tuples come back as plain ones, and arrays on their backend."""
    arrays = decode_arrays(content)

    def restore(entry: dict[str, Any]) -> Any:
        if "error" in entry:
            return _ERRORS[entry["error"]](entry["text"])
        array = arrays[entry["array"]].astype(entry["dtype"], copy=False)
        return get_backend(entry["backend"]).arrays.asarray(array)

    return decode_values(arrays["layout"].tobytes(), restore)


def _narrow(array: np.ndarray) -> np.ndarray:
    """Labels seldom need more than a byte each."""
    if array.dtype.kind != "i" or array.size == 0:
        return array
    return array.astype(np.min_scalar_type(min(int(array.min()), -int(array.max()) - 1)))
