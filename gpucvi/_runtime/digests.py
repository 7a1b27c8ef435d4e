"""SHA-256 digests of bytes and arrays. Saved results hold some, so their values must not change."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def digest_bytes(content: bytes) -> str:
    """Return the digest of some bytes, in hexadecimal."""
    return digest_pieces([content])


def digest_pieces(pieces: Iterable[Any]) -> str:
    """Return the digest of several buffers, one after another, without joining them."""
    total = hashlib.sha256()
    for piece in pieces:
        total.update(piece)
    return total.hexdigest()


def array_pieces(array: np.ndarray) -> tuple[bytes, Any]:
    """Return an array's type and shape, and its values in row order, as buffers to digest."""
    values = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.dtype}{array.shape}".encode(), values
