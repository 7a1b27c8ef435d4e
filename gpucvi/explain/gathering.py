"""Copying from the user's data what descriptions and the map will need."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gpucvi.data import sampling
from gpucvi.data.frames import as_table, on_host, read_frame, read_series, to_host
from gpucvi.data.preprocessing import Encoded, Encoder
from gpucvi.data.preprocessing.cells import is_anndata
from gpucvi.data.preprocessing.encoder import join
from gpucvi.data.preprocessing.parts import NUMBER, PLACE, some_columns
from gpucvi.data.rows import Rows
from gpucvi.data.validation import is_sparse
from gpucvi.explain.columns import has_columns, name_columns, name_part, to_degrees
from gpucvi.explain.excerpt import Excerpt, Measurements
from gpucvi.explain.genes import MOST_GENES, read_genes
from gpucvi.explain.layout import N_NEIGHBORS
from gpucvi.explain.sampling import cover_clusters, find_anchors

UMAP, UMAP_AXES = "X_umap", ["UMAP 1", "UMAP 2"]
_MOST_VALUES = 3_000_000  # rows times columns that are copied, apart from those of small clusters
_FEWEST_MEASURED = 200  # rows
_LONGEST_TEXT = 1000  # characters


def take_excerpt(
    X: Any,
    encoder: Encoder,
    encoded: Encoded,
    seen: Rows,
    levels: Sequence[Any],
    *,
    sample: Any = None,
    near: Any = None,
    links: Any = None,
    ignored: Collection[int] = (),
    texts: Any = None,
    seed: int = 0,
) -> Excerpt:
    """Copy a sample of the rows that covers every cluster.

    Parameters
    ----------
    X : array-like, dataframe, sparse matrix or AnnData
        The data as the user gave it.
    encoder, encoded
        What `fit_encoder` made of `X`. The arrays below cover only its usable rows.
    seen : Rows
        Those rows as they were clustered.
    levels : sequence of label arrays
        The partitions that will be described, the main one first.
    sample : array, optional
        Ascending rows that the excerpt should include. By default they are drawn at random.
    near : array of shape (len(sample), n_neighbors), optional
        The positions in `sample` of each of its rows' nearest others, which spare a search.
    links : array of shape (n_usable, any), optional
        Rows that are near each row, which spare another search. One column is enough if it names
        rows of `sample`.
    ignored : collection of int
        The encoded columns that played no part.
    texts : optional
        The result of `read_texts`.
    seed : int

    Returns
    -------
    Excerpt
        It numbers the rows as `X` does.
    """
    levels = [on_host(labels) for labels in levels]
    sample, near, links = (None if a is None else on_host(a) for a in (sample, near, links))
    rows = cover_clusters(levels, sampling.SAMPLE_SIZE, seed, sample)
    numbers = np.arange(seen.n_rows) if encoded.usable is None else np.flatnonzero(encoded.usable)
    has_lists = near is not None and len(near) == len(rows) > 1
    plane, axes = _find_plane(X, encoder, encoded, numbers, seed)
    sampled_levels = [labels[rows] for labels in levels]
    return Excerpt(
        rows=rows,
        points=on_host(seen.take(rows).X),
        anchors=find_anchors(seen.take, rows, levels[0], links),
        near=near[:, :N_NEIGHBORS].astype(np.int32) if has_lists and plane is None else None,
        measurements=measure_rows(
            X, encoder, numbers[rows], sampled_levels, ignored, seed, texts is not None
        ),
        texts=None if texts is None else _copy_texts(texts, numbers[rows]),
        plane=plane,
        axes=axes,
        seed=seed,
    ).spread(encoded)


def measure_rows(
    X: Any,
    encoder: Encoder,
    rows: np.ndarray,
    levels: Sequence[np.ndarray],
    ignored: Collection[int],
    seed: int,
    has_text: bool,
) -> Measurements | None:
    """Copy the columns or genes of `rows`, or of fewer if they are wide; `levels` label `rows`."""
    if is_anndata(X):
        source = X if X.raw is None else X.raw  # as Scanpy does for marker genes
        has_matrix = source is not X or not X.isbacked or "X" in X.file
        return measure_genes(source.X if has_matrix else None, source.var_names, rows, levels, seed)
    if not has_columns(encoder):
        return None
    places = cover_clusters(levels, max(_MOST_VALUES // encoder.n_features, _FEWEST_MEASURED), seed)
    values = _read_rows(as_table(X), encoder, rows[places])
    values, columns = name_columns(encoder, values, ignored, has_text)
    return Measurements(places, values, columns) if columns else None


def measure_genes(
    expression: Any, names: Any, rows: np.ndarray, levels: Sequence[np.ndarray], seed: int
) -> Measurements | None:
    """Do as `measure_rows`, for a matrix of cells and genes, which may be on disk."""
    places = cover_clusters(levels, _MOST_VALUES // MOST_GENES, seed)
    levels = [labels[places] for labels in levels]
    values, columns = read_genes(expression, names, rows[places], levels)
    return Measurements(places, values, columns) if columns else None


def _read_rows(X: Any, encoder: Encoder, rows: np.ndarray) -> np.ndarray:
    """Do as `encoder.read` for some rows. A table whose names repeat is read by position."""
    if isinstance(X, list | tuple):
        some = [X[row] for row in rows.tolist()]
    else:
        some = X.tocsr()[rows] if is_sparse(X) else to_host(X, rows)
    if (frame := read_frame(some)) is not None and list(map(str, frame.names)) == encoder.inputs:
        return join([part.read(some_columns(frame, part.places)) for part in encoder.parts])
    return on_host(encoder.read(some))


def _find_plane(
    X: Any, encoder: Encoder, encoded: Encoded, numbers: np.ndarray, seed: int
) -> tuple[np.ndarray | None, list[str] | None]:
    """Return the positions that the usable rows have of their own, and the titles of the axes."""
    if is_anndata(X) and (umap := read_umap(X.obsm, numbers)) is not None:
        return umap, UMAP_AXES
    kinds = {part.kind for part in encoder.parts}
    is_place = kinds == {PLACE} and encoder.width == 3
    if not is_place and (kinds != {NUMBER} or encoder.width > 2 or encoder.metric == "correlation"):
        return None, None
    axes = [name for part in encoder.parts for name in name_part(encoder, part)]
    if is_place:
        return to_degrees(on_host(encoded.X))[:, ::-1].copy(), axes[::-1]
    return make_plane(on_host(encoded.X), axes, seed)


def make_plane(values: np.ndarray, names: list[str], seed: int) -> tuple[np.ndarray, list[str]]:
    """Return a copy of two columns, or one column beside random heights, with the axes' titles."""
    if len(names) == 2:
        return values.astype(np.result_type(values.dtype, np.float32)), names
    return np.c_[values, np.random.default_rng(seed).random(len(values))], [*names, ""]


def read_umap(obsm: Any, rows: np.ndarray) -> np.ndarray | None:
    """Return a copy of some rows of an AnnData object's UMAP, if it has a finite one in 2-D."""
    if UMAP not in obsm or np.shape(obsm[UMAP])[1:] != (2,):
        return None
    positions = np.asarray(to_host(obsm[UMAP], rows), np.float64)
    return positions if np.isfinite(positions).all() else None


def read_texts(X: Any, text: Any, encoded: Encoded) -> Any:
    """Check the option `text`, which names a column of `X` or holds one string for each row."""
    if text is None:
        return None
    if isinstance(text, str):
        frame = read_frame(X.obs if is_anndata(X) else X)
        names = [] if frame is None else [str(name) for name in frame.names]
        if frame is None or names.count(text) != 1:
            raise ValueError(
                f"text={text!r} must name exactly one column of X, which has "
                f"{f'the columns {names[:20]}' if names else 'no named columns'}. You can also "
                "give the texts themselves, one string for each row."
            )
        text = frame.table[:, names.index(text)]
    elif (series := read_series(text)) is not None:
        text = series
    elif not (isinstance(text, Sequence) or getattr(text, "ndim", 0) == 1):
        raise TypeError(
            "text must be a column's name, or a list, array or series with one string for each "
            f"row, not this {type(text).__name__}."
        )
    n_rows = len(encoded.X if encoded.usable is None else encoded.usable)
    if len(text) != n_rows:
        raise ValueError(
            f"text has the length {len(text):,}, but X has {n_rows:,} rows. Give one string for "
            "each row, or the name of one column."
        )
    return text


def _copy_texts(texts: Any, rows: np.ndarray) -> list[str]:
    import pandas as pd

    if hasattr(texts, "to_native"):  # a narwhals series
        cells = texts[rows].to_list()
    else:
        cells = [texts[row] for row in rows.tolist()]
    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    return ["" if pd.isna(cell) is True else str(cell)[:_LONGEST_TEXT] for cell in cells]
