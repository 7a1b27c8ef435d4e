"""An `Encoder` as plain values and numeric arrays.

The fields of its dataclasses are the format, so a field that joins them needs a default.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from gpucvi.data.preprocessing.cells import Cells, Loadings
from gpucvi.data.preprocessing.encoder import Encoder
from gpucvi.data.preprocessing.gaps import Imputer
from gpucvi.data.preprocessing.parts import Part
from gpucvi.data.preprocessing.reduction import Reduction

# Each class, by the name of the field that holds it.
_CLASSES: dict[str, Any] = {
    "encoder": Encoder,
    "parts": Part,
    "imputer": Imputer,
    "reduction": Reduction,
    "cells": Cells,
    "loadings": Loadings,
}
ENCODER_ARRAYS = {f"{key}_{part.name}" for key, kind in _CLASSES.items() for part in fields(kind)}


def pack_encoder(encoder: Encoder) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the values, and the arrays under names such as "imputer_donors"."""
    arrays = {}

    def pack(key: str, value: Any) -> Any:
        if key not in _CLASSES or value is None:
            return value
        if isinstance(value, list):
            return [pack(key, item) for item in value]
        values = {}
        for part in fields(value):
            if isinstance(held := getattr(value, part.name), np.ndarray):
                arrays[f"{key}_{part.name}"] = held
            else:
                values[part.name] = pack(part.name, held)
        return values

    return pack("encoder", encoder), arrays


def unpack_encoder(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> Encoder:
    """Undo `pack_encoder`."""

    def unpack(key: str, value: Any) -> Any:
        if key not in _CLASSES or value is None:
            return value
        if isinstance(value, list):
            return [unpack(key, item) for item in value]
        stored = {part.name: f"{key}_{part.name}" for part in fields(_CLASSES[key])}
        held = {name: arrays[stored[name]] for name in stored if stored[name] in arrays}
        return _CLASSES[key](**{name: unpack(name, item) for name, item in value.items()}, **held)

    return unpack("encoder", values)
