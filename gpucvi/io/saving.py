"""A `Selection` as a folder, which `Selection.save` and `gpucvi select --out` both write."""

import os
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from gpucvi._runtime import archive
from gpucvi.data.frames import on_host
from gpucvi.data.preprocessing import Encoder
from gpucvi.data.preprocessing.storage import ENCODER_ARRAYS, pack_encoder, unpack_encoder
from gpucvi.io.consistency import check_selection
from gpucvi.io.encoding import encode_frame, encode_rows
from gpucvi.io.excerpts import EXCERPT_ARRAYS, pack_excerpt, unpack_excerpt
from gpucvi.io.folder import (
    CANDIDATES,
    LABELS,
    FolderError,
    ResultFolder,
    count_labels,
    fingerprint,
    make_record,
    read_files,
)
from gpucvi.selection.landmarks import Landmarks
from gpucvi.selection.result import Alternative, Selection
from gpucvi.selection.views import View

_VALUES, _ARRAYS, _CERTAINTY = "selection.json", "selection.npz", "certainty.csv"
_CLUSTERS = "clusters.csv"
SELECTION_FILES = _CLUSTERS, _CERTAINTY, _VALUES, _ARRAYS

# These lists are the format. A field that joins them needs a default for older folders.
_SHOWN = (
    "name",
    "algorithm",
    "params",
    "confidence",
    "supported",
    "criterion",
    "scale",
    "options",
    "skipped",
    "sample_size",
    "backend",
    "engine",
    "notes",
    "imposed",
    "recall",
)
_FIELDS = (*_SHOWN, "n_clusters", "from_pool", "n_small_groups")
_PER_ROW = "labels", "noise", "certainty"
_VIEW = tuple(part.name for part in fields(View))
_LANDMARKS = "rows", "points", "labels"

# What decoding raises for files that match their digests, yet that gpucvi did not write.
_MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
    *(RuntimeError, EOFError, BadZipFile, zlib.error),
)


def save(best: Selection, folder: str | os.PathLike[str], force: bool) -> None:
    """Do the work of `Selection.save`."""
    labels, noise = on_host(best.labels), on_host(best.noise)
    complete = np.ones(len(labels), bool)
    files = {
        LABELS: encode_rows({"cluster": labels, "noise": noise}, complete),
        CANDIDATES: encode_frame(list_candidates(best)),
        **encode_selection(best, complete),
    }
    answer = count_labels(labels, noise) | describe(best)
    answer |= {"n_rows": len(labels), "columns": best.columns, "seed": best.options["random_state"]}
    record = make_record("select", answer)
    run = fingerprint("save", (np.frombuffer(files[name], np.uint8) for name in (_VALUES, _ARRAYS)))
    try:
        ResultFolder(Path(folder).expanduser(), files, run, force).write(files, record)
    except FolderError as error:
        raise ValueError(error.advise("another folder", "force=True")) from None


def load(folder: str | os.PathLike[str]) -> Selection:
    """Open a folder that `Selection.save` or `gpucvi select --out` has written.

    Nothing in it is run as code, and no GPU is needed.

    Returns
    -------
    Selection
        With NumPy arrays.

    Raises
    ------
    FileNotFoundError
        If there is no such folder.
    ValueError
        If it is damaged, its parts do not fit together, it holds something else, or it is in a
        newer format.

    Examples
    --------
    >>> import tempfile, gpucvi
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([0, 9], 100)[:, None]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gpucvi.select(X).save(folder)
    ...     load(folder).predict([[9, 9]]).tolist()
    [1]
    """
    path = Path(folder).expanduser()
    values, arrays = read_files(path, "select", (_VALUES, _ARRAYS))
    try:
        best = _assemble(archive.decode_values(values), arrays)
        check_selection(best)
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"{path} does not hold a valid selection: {cause}. Save the result again, with "
            "force=True or --force."
        ) from None
    return best


def describe(best: Selection) -> dict[str, Any]:
    """Return what result.json says of a selection."""
    shown = {name: getattr(best, name) for name in (*_SHOWN, "metric", "column_uses")}
    shown["neighbors"] = best.options.get("neighbors", "exact")
    if shown["neighbors"] == "auto" or best.recall is not None:
        shown["neighbors"] = "exact" if best.recall is None else "approximate"
    return _storable({**shown, "alternatives": _list_alternatives(best)})


def list_candidates(best: Selection) -> pd.DataFrame:
    """Return the rows of candidates.csv."""
    table = best.table.rename_axis("name").reset_index()
    return table.assign(params=_storable(table.params.tolist()))


def encode_selection(best: Selection, complete: np.ndarray) -> dict[str, bytes]:
    """Return `SELECTION_FILES`. `complete` marks the input's rows that were clustered."""
    per_row = {name: on_host(getattr(best, name)) for name in _PER_ROW}
    others = {f"alternative_{n}": on_host(a.labels) for n, a in enumerate(best.alternatives, 1)}
    view = {name: getattr(best.view, name) for name in _VIEW}
    view_arrays = {name: part for name, part in view.items() if isinstance(part, np.ndarray)}
    encoder, encoder_arrays = pack_encoder(best.encoder)
    excerpt, excerpt_arrays = pack_excerpt(best.sampled, best.landmarks)
    arrays = {
        **per_row,
        **others,
        **{f"view_{name}": part for name, part in view_arrays.items()},
        **encoder_arrays,
        **excerpt_arrays,
        **{
            f"landmark_{name}": part
            for name, part in vars(best.landmarks).items()
            if part is not None
        },
    }
    values = {
        **{name: getattr(best, name) for name in _FIELDS},
        "encoder": encoder,
        "excerpt": excerpt,
        "view": {name: part for name, part in view.items() if name not in view_arrays},
        "alternatives": _list_alternatives(best),
        "candidates": best.table.index.tolist(),
        "table": {
            name: {"dtype": str(column.dtype), "values": column.tolist()}
            for name, column in best.table.items()
        },
    }
    shown = {"cluster": per_row["labels"], "certainty": per_row["certainty"].round(3), **others}
    return {
        _CLUSTERS: encode_frame(_list_clusters(best)),
        _CERTAINTY: encode_rows(shown, complete),
        _VALUES: archive.encode_values(values),
        _ARRAYS: archive.encode_arrays(arrays),
    }


def _assemble(values: dict[str, Any], packed: bytes) -> Selection:
    names = {
        *_PER_ROW,
        *(f"alternative_{number + 1}" for number in range(len(values["alternatives"]))),
        *(f"view_{name}" for name in _VIEW),
        *(f"landmark_{name}" for name in (*_LANDMARKS, "hashes")),
        *ENCODER_ARRAYS,
        *EXCERPT_ARRAYS,
    }
    arrays = archive.decode_arrays(packed, names)
    view = {"name": values["scale"], **values.get("view", {})}
    if "n_features" in values:  # format 1, in which cosine views ended at length 1
        view["unit_after"] = values["metric"] == "cosine" and "view_components" in arrays
        fewest, most = values["options"].get("n_clusters") or (0, 1)
        values |= {"imposed": fewest == most, "recall": None}
    view |= {name: arrays[f"view_{name}"] for name in _VIEW if f"view_{name}" in arrays}
    index = pd.Index(values["candidates"], name="name")
    table = {
        name: pd.Series(column["values"], index, column["dtype"])
        for name, column in values["table"].items()
    }
    per_row: dict[str, Any] = {name: arrays[name] for name in _PER_ROW}
    return Selection(
        **{name: values[name] for name in _FIELDS},
        **per_row,
        alternatives=[
            Alternative(**entry, labels=arrays[f"alternative_{number}"])
            for number, entry in enumerate(values["alternatives"], 1)
        ],
        table=pd.DataFrame(table, index),
        view=View(**view),
        encoder=_read_encoder(values, arrays),
        landmarks=Landmarks(
            **{name: arrays[f"landmark_{name}"] for name in _LANDMARKS},
            hashes=arrays.get("landmark_hashes"),
        ),
        sampled=unpack_excerpt(values.get("excerpt"), arrays),
    )


def _read_encoder(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> Encoder:
    if "n_features" not in values:
        return unpack_encoder(values["encoder"], arrays)
    # Format 1 took every column as numbers.
    width, names = values["n_features"], values["columns"]
    widths = [
        arrays[name].shape[0]
        for name in ("view_center", "view_scale", "view_components")
        if name in arrays
    ]
    if type(width) is not int or not 0 < width <= max([*widths, arrays["landmark_points"].size]):
        raise ValueError(f"n_features is {width!r}, which is not a count of its columns")
    return Encoder.for_numbers(width, names, values["metric"])


def _list_clusters(best: Selection) -> pd.DataFrame:
    """Return the rows of clusters.csv. In brackets, no spreadsheet takes a list for a date."""
    table = best.clusters.reset_index().round({"confidence": 3})
    return table.assign(typical_rows=table.typical_rows.map(str))


def _list_alternatives(best: Selection) -> list[dict[str, Any]]:
    return [
        {
            "name": each.name,
            "n_clusters": each.n_clusters,
            "support": each.support,
            "confidence": each.confidence,
        }
        for each in best.alternatives
    ]


def _storable(value: Any) -> Any:
    """Replace the objects that a sweep's parameters may hold by their text."""
    return archive.decode_values(archive.encode_values(value))
