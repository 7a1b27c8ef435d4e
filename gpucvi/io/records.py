"""The parts of a result folder that the library and the commands write alike."""

from collections.abc import Mapping
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np
import pyarrow as pa

import gpucvi
from gpucvi.io.output import encode_csv, encode_json
from gpucvi.io.table import unique_names

LABELS, CANDIDATES = "labels.csv", "candidates.csv"


def encode_rows(
    columns: Mapping[str, np.ndarray], complete: np.ndarray, ids: Mapping[str, Any] | None = None
) -> bytes:
    """Write one line a row: its number, `columns` and `ids`.

    `columns` cover only the rows that `complete` marks. Other cells, and negative ones, are empty.
    """
    cells: list[Any] = [np.arange(len(complete))]
    for values in columns.values():
        spread = np.full(len(complete), -1, float if values.dtype.kind == "f" else np.int32)
        spread[complete] = values
        cells.append(pa.array(spread, mask=spread < 0))
    ids = ids or {}
    names = unique_names(["row", *columns, *ids])
    return encode_csv(dict(zip(names, [*cells, *ids.values()], strict=True)))


def encode_frame(frame: Any) -> bytes:
    """Write a DataFrame, with its dicts as JSON."""
    return encode_csv(
        {
            name: [encode_json(cell, None) if isinstance(cell, dict) else cell for cell in column]
            for name, column in frame.items()
        }
    )


def count_labels(labels: np.ndarray, noise: np.ndarray) -> dict[str, Any]:
    """Return the counts with which result.json begins."""
    sizes = np.bincount(labels[labels >= 0])
    return {"n_clusters": len(sizes), "cluster_sizes": sizes.tolist(), "n_noise": int(noise.sum())}


def versions() -> dict[str, str]:
    """Return the versions that a result records."""
    libraries = {name: version(name) for name in ("numpy", "numba", "scipy", "scikit-learn")}
    return {"gpucvi": gpucvi.__version__, "python": python_version(), **libraries}
