"""The fitted map from a user's rows to the matrix that is clustered."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.types import Array
from gpucvi.data.frames import (
    as_table,
    is_narrow,
    match_columns,
    name_cell,
    on_host,
    read_frame,
)
from gpucvi.data.preprocessing._kernels import expand_rows
from gpucvi.data.preprocessing.cells import Cells, is_anndata
from gpucvi.data.preprocessing.gaps import Imputer
from gpucvi.data.preprocessing.parts import (
    CATEGORY,
    NUMBER,
    PLACE,
    Part,
    read_numbers,
    some_columns,
    to_sphere,
)
from gpucvi.data.preprocessing.reduction import Reduction, sparse_rows
from gpucvi.data.validation import host_numbers, is_sparse, read_points

_HALF_INFINITY = 0x7C00  # the bits of float16 infinity; those of NaN are greater
_MOST_COPIES = 5  # the rows that the smallest cluster has


class Encoded(NamedTuple):
    """The rows that have a usable value, and their mask among all rows; None if that is all."""

    X: Array
    usable: np.ndarray | None = None
    estimated: np.ndarray | None = None  # marks the rows of X in which a number was filled in
    copies: tuple[np.ndarray, np.ndarray] | None = None  # rows that were thinned, and their equals

    def spread(self, values: Array, fill: Any) -> Array:
        """Turn one value a usable row into one a row, with `fill` for the others."""
        if self.usable is None:
            return values
        backend = _home(values)
        whole = backend.xp.full((len(self.usable), *values.shape[1:]), fill, values.dtype)
        whole[backend.arrays.asarray(np.flatnonzero(self.usable))] = values
        if self.copies is not None:
            dropped, equals = map(backend.arrays.asarray, self.copies)
            whole[dropped] = whole[equals]
        return whole

    def thinned(self) -> "Encoded":
        """Keep only a few copies of each row with a filled number; `spread` brings back the rest.

        Rows that have a gap and are otherwise equal get the same value, as when all else is
        categories. Together they would be a spike that the data does not have.
        """
        import pandas as pd

        if self.estimated is None:
            return self
        rows = np.flatnonzero(self.estimated)
        values = on_host(self.X, rows)
        weights = np.random.default_rng(0).random(values.shape[1])
        keys = pd.Series(np.arange(len(rows))).groupby(np.einsum("ij,j->i", values, weights))
        late = np.flatnonzero(keys.cumcount() >= _MOST_COPIES)
        firsts = keys.transform("first").to_numpy()[late]
        if not (equal := (values[late] == values[firsts]).all(axis=1)).any():
            return self
        usable = np.ones(len(self.X), bool) if self.usable is None else self.usable.copy()
        numbers = np.flatnonzero(usable)
        dropped, equals = numbers[rows[late[equal]]], numbers[rows[firsts[equal]]]
        usable[dropped] = False
        kept = _home(self.X).arrays.asarray(np.flatnonzero(usable[numbers]))
        return Encoded(self.X[kept], usable, None, (dropped, equals))


class Gaps(NamedTuple):
    """Masks of the rows that have a usable value, and of those among them that also have a gap."""

    usable: np.ndarray | None
    incomplete: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Encoder:
    """How rows become a dense matrix of finite numbers. The package's docstring tells its use."""

    n_inputs: int  # the columns of the fitted data, used or not
    inputs: list[str] | None  # their names
    parts: list[Part]
    metric: str = "euclidean"
    chosen: list[Any] | None = None  # the columns that the user named
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    imputer: Imputer | None = None  # without one, a gap is an error
    skips_zero_rows: bool = False
    reduction: Reduction | None = None  # for sparse rows; the parts then describe its output
    cells: Cells | None = None  # likewise for an AnnData object

    @classmethod
    def for_numbers(cls, width: int, names: list[str] | None, metric: str) -> "Encoder":
        """Return the encoder that takes every column as the finite numbers that it holds."""
        return cls(width, names, [Part(NUMBER, list(range(width)), width)], metric)

    @property
    def encoded_metric(self) -> str:
        """The metric on the matrix that orders pairs as `metric` does on the input."""
        return encoded_metric(self.metric)

    @property
    def options(self) -> dict[str, Any]:
        """The options of `select` that fit this encoder again; `columns` only if it was given."""
        return {"metric": self.metric} | ({} if self.chosen is None else {"columns": self.chosen})

    @property
    def places(self) -> list[int]:
        """The positions of the columns in use, in the order of the parts."""
        return [place for part in self.parts for place in part.places]

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns in use."""
        return None if self.inputs is None else [self.inputs[at] for at in self._in_order]

    @property
    def n_features(self) -> int:
        """The number of columns that new rows need."""
        return self.n_inputs if self.reduction else len(self.places)

    @property
    def part(self) -> str | None:
        """What was read of an AnnData object, such as "X" or "X_pca"."""
        return self.cells.key if self.cells else None

    @property
    def uses(self) -> dict[str, str]:
        """How each column of a table was used, or why it was not. Empty without names."""
        used = {place: part.kind for part in self.parts for place in part.places}
        return {
            name: used.get(place) or f"left out: {self.left_out[name]}"
            for place, name in enumerate(self.inputs or ())
        }

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(part.width for part in self.parts)

    @property
    def names(self) -> list[str]:
        """The name of each column of the matrix."""
        stem = "component" if self.reduction or self.cells else "column"
        return [
            name
            for part in self.parts
            for name in part.name(
                [self.inputs[at] if self.inputs else f"{stem} {at}" for at in part.places]
            )
        ]

    @property
    def sources(self) -> np.ndarray:
        """Number the matrix's columns from 0, alike for those of one category or one place."""
        is_first = [
            at == 0 or part.kind not in (CATEGORY, PLACE)
            for part in self.parts
            for at in range(part.width)
        ]
        return np.cumsum(is_first) - 1

    @property
    def weighted(self) -> np.ndarray:
        """Mark the matrix's columns that have their scale, which must not be changed.

        These are categories, places and principal components, and all columns under correlation.
        """
        whole = bool(self.reduction or self.cells) or self.metric == "correlation"
        marks = [whole or part.kind in (CATEGORY, PLACE) for part in self.parts]
        return np.repeat(marks, [part.width for part in self.parts])

    @property
    def is_category(self) -> np.ndarray:
        """Mark the columns of `read` that hold a category's codes."""
        marks = [part.kind == CATEGORY for part in self.parts]
        return np.repeat(marks, [part.n_values for part in self.parts])

    @property
    def _in_order(self) -> list[int]:
        """A place's two columns keep the table's order, and so do all unless the user gave one."""
        places = self.places
        starts = [min(part.places) for part in self.parts]
        ascending = starts == sorted(starts) and all(
            part.kind == PLACE or part.places == sorted(part.places) for part in self.parts
        )
        return sorted(places) if ascending else places

    def encode(self, X: Any) -> Encoded:
        """Encode rows. A table's columns are found by name, and only those in use are needed."""
        values = self.read(X)
        return self.finish(values, self.find_gaps(values, allowed=self.imputer is not None))

    def read(self, X: Any) -> Array:
        """Return the values in use as numbers, with NaN for gaps and codes for categories."""
        if is_anndata(X):
            if self.cells is None:
                raise TypeError(
                    "The clustering was not chosen on an AnnData object, so it has no genes to "
                    "match. Give the same part of the new cells, such as adata.obsm['X_pca']."
                )
            return self.read_array(self.cells.read(X))
        if self.reduction is not None:
            self._check_width(np.shape(X)[-1] if np.ndim(X) else 0, (self.n_inputs,))
            return like(X, self.reduction.apply(sparse_rows(X)))
        if is_sparse(X):
            self._check_width(X.shape[-1], (self.n_inputs, self.n_features))
            X = like(X, sparse_rows(X).toarray())
        X = as_table(X)
        if self.inputs is not None and read_frame(X) is not None:
            X = match_columns(X, self.columns)
        elif self.inputs is None or all(part.kind == NUMBER for part in self.parts):
            return self.read_array(X)
        else:
            X = _unnamed_table(X)
        frame: Any = read_frame(X)
        where = self._locate(len(frame.names))
        values = [part.read(some_columns(frame, where(part.places))) for part in self.parts]
        return like(X, join(values))

    def read_array(self, X: Any) -> Array:
        """Do as `read`, for columns of numbers that go by position."""
        values = read_matrix(X)
        places = self._locate(values.shape[1])(self.places)
        if places != list(range(values.shape[1])):
            values = values[:, _home(values).arrays.asarray(np.array(places))]
        if self.parts[0].kind == PLACE:
            return like(values, to_sphere(on_host(values), None, in_degrees=False))
        return values

    def _locate(self, width: int) -> Any:
        """Return the map of fitted positions to those among all columns, or among those in use."""
        self._check_width(width, (self.n_features, self.n_inputs))
        order = self._in_order if width == self.n_features else range(width)
        if self.inputs is None and width == self.n_inputs:
            order = range(width)
        position = {place: at for at, place in enumerate(order)}
        return lambda places: [position[place] for place in places]

    def _check_width(self, width: int, allowed: tuple[int, ...]) -> None:
        if width not in allowed:
            raise ValueError(
                f"X has {width} columns, but the clustering was chosen on {self.n_features}."
            )

    def find_gaps(self, values: Array, allowed: bool) -> Gaps:
        """Find the rows that have no usable value, and those that have gaps to fill."""
        backend = _home(values)
        xp, to_host = backend.xp, backend.arrays.to_host
        usable, incomplete = np.ones(len(values), bool), None
        if not _is_finite(values):
            self._refuse(xp.isinf(values), "infinity", "Correct it, or make it a gap with NaN.")
            gaps = xp.isnan(values)
            if not allowed:
                fix = "A result in format 1 cannot fill gaps; fill them, or select again."
                self._refuse(gaps, "NaN", fix)
            usable, incomplete = ~to_host(gaps.all(axis=1)), to_host(gaps.any(axis=1))
        if self.skips_zero_rows:
            usable[find_level_rows(values, self.metric == "correlation")] = False
        return Gaps(
            None if usable.all() else usable,
            incomplete & usable if incomplete is not None and incomplete[usable].any() else None,
        )

    def _refuse(self, cells: Array, what: str, fix: str) -> None:
        if bool(cells.any()):
            row, column = divmod(int(cells.argmax()), cells.shape[1])
            headings = None
            if self.inputs is not None:
                headings = [
                    self.inputs[place]
                    for part in self.parts
                    for place in (part.places * part.n_values)[: part.n_values]
                ]
            raise ValueError(f"X holds {what} in {name_cell(row, column, headings)}. {fix}")

    def finish(self, values: Array, gaps: Gaps) -> Encoded:
        """Drop the unusable rows, fill the gaps, and write categories as one-hot columns."""
        backend, incomplete = _home(values), gaps.incomplete
        if gaps.usable is not None:
            values = values[backend.arrays.asarray(np.flatnonzero(gaps.usable))]
            incomplete = None if incomplete is None else incomplete[gaps.usable]
        if is_narrow(values.dtype) and (incomplete is not None or self.metric == "correlation"):
            values = values.astype(np.float32)
        estimated = incomplete
        if self.is_category.any():
            if incomplete is not None:
                estimated = np.isnan(on_host(values))[:, ~self.is_category].any(axis=1)
            values = like(values, self._rewrite(on_host(values), incomplete))
        elif incomplete is not None:  # only these rows leave a device
            rows = np.flatnonzero(incomplete)
            filled = self._rewrite(on_host(values, rows), np.ones(len(rows), bool))
            values = values.copy() if gaps.usable is None else values
            values[backend.arrays.asarray(rows)] = backend.arrays.asarray(filled)
        if self.metric == "correlation":
            values = values - values.mean(axis=1, keepdims=True)
        return Encoded(values, gaps.usable, estimated)

    def _rewrite(self, values: np.ndarray, incomplete: np.ndarray | None) -> np.ndarray:
        """Fill and expand rows in blocks that stay in the cache."""
        out = np.zeros((len(values), self.width), np.result_type(values.dtype, np.float32))
        sizes = [part.n_values for part in self.parts]
        widths = np.repeat([part.width // part.n_values for part in self.parts], sizes)
        heights = np.repeat([part.scale for part in self.parts], sizes) * self.is_category
        starts = widths.cumsum() - widths
        imputer: Any = self.imputer
        if incomplete is not None:
            imputer.prepare()

        def rewrite(block: slice) -> None:
            rows = np.array(values[block], np.float64, order="C")
            if incomplete is not None:
                rows[incomplete[block]] = imputer.fill(rows[incomplete[block]])
            expand_rows(rows, starts, heights, out[block])

        get_backend("cpu").arrays.run_blocks(rewrite, *values.shape)
        return out


def encoded_metric(metric: str | None) -> str:
    """Return the metric on the encoded matrix that stands for a user's."""
    return "cosine" if metric in ("cosine", "correlation") else "euclidean"


def read_matrix(X: Any) -> Array:
    """Return a matrix of numbers where it lives, uncopied if it is one. Gaps are NaN."""
    if (frame := read_frame(X)) is not None:
        values = read_numbers(frame)
    else:
        values = get_backend("cuda").arrays.asarray(X) if on_device(X) else host_numbers(X, "X")
    if values.ndim != 2 or 0 in values.shape or values.dtype.kind not in "biuf":
        read_points(_home(values), X)  # which says what is wrong
    return values


def _is_finite(values: Array) -> bool:
    """Tell whether a matrix has neither NaN nor infinity; a false alarm is possible."""
    backend = _home(values)
    if values.dtype == np.float16 and backend.name == "cpu":  # whose arithmetic is slow in NumPy
        bits, run_blocks = values.view(np.uint16), backend.arrays.run_blocks
        return max(run_blocks(lambda at: (bits[at] & 0x7FFF).max(), *bits.shape)) < _HALF_INFINITY
    return values.dtype.kind != "f" or bool(backend.xp.isfinite(values.min() + values.max()))


def find_level_rows(values: Array, at_any_level: bool) -> np.ndarray:
    """Return the numbers of the rows whose known values are all 0, or else merely all equal."""
    backend = _home(values)
    first, last = values[:, 0], values[:, -1]
    differ = (first < last) | (first > last) if at_any_level else (abs(first) > 0) | (abs(last) > 0)
    rows = np.flatnonzero(~backend.arrays.to_host(differ))
    some = on_host(values, rows)
    low, high = np.fmin.reduce(some, axis=1), np.fmax.reduce(some, axis=1)
    return rows[(low == high) & (at_any_level | (low == 0))]


def join(blocks: list[Array]) -> Array:
    """Put blocks of columns side by side. A single one is returned as it is."""
    if not len(blocks[0]):
        read_points(get_backend("cpu"), np.empty((0, len(blocks))))  # which refuses it
    if len(blocks) == 1:
        return blocks[0]
    hosted = [on_host(block) for block in blocks]
    shape = len(hosted[0]), sum(block.shape[1] for block in hosted)
    single = all(block.dtype == np.float32 or is_narrow(block.dtype) for block in hosted)
    return np.concatenate(hosted, 1, np.empty(shape, np.float32 if single else np.float64, "F"))


def like(X: Any, values: Array) -> Array:
    """Return an array on the GPU if `X` is there."""
    there = on_device(X.data if is_sparse(X) and X.format in ("csr", "csc", "coo") else X)
    return get_backend("cuda").arrays.asarray(values) if there else values


def _home(values: Array) -> Backend:
    return get_backend("cuda" if on_device(values) else "cpu")


def _unnamed_table(X: Any) -> Any:
    """Return rows that stand for a table's, such as lists of numbers and text, as a dataframe."""
    import pandas as pd

    return pd.DataFrame(X if isinstance(X, list | tuple) else on_host(X))
