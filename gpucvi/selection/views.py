"""A view of the data: one way of scaling and projecting its columns."""

from dataclasses import dataclass, replace

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class View:
    """The map (X - center) / scale @ components, of which absent parts are left out.

    A column whose scale is infinite is ignored: it becomes 0. Before all that, each column with a
    finite `knee` becomes arcsinh((x - floor) / knee), which is a logarithm of its large values.
    Rows may be scaled to length 1 at the start, at the end, or both.
    """

    name: str = "raw"
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    components: np.ndarray | None = None  # (columns, components)
    floor: np.ndarray | None = None
    knee: np.ndarray | None = None
    unit_before: bool = False
    unit_after: bool = False

    @property
    def ignored(self) -> list[int]:
        """The numbers of the columns that play no part."""
        return [] if self.scale is None else np.flatnonzero(np.isinf(self.scale)).tolist()

    @property
    def title(self) -> str:
        """Words that tell this view from the others of one pool."""
        return f"{self.name} view{' without categories' if self.ignored else ''}"

    @property
    def logged(self) -> list[int]:
        """The numbers of the columns whose long tails are drawn in."""
        return [] if self.knee is None else np.flatnonzero(np.isfinite(self.knee)).tolist()

    @property
    def standardises(self) -> bool:
        """Whether the columns in use are divided by their spreads."""
        return self.scale is not None and bool((self.scale[np.isfinite(self.scale)] != 1).any())

    def without(self, columns: np.ndarray) -> "View":
        """Return this view, ignoring the columns of a mask."""
        kept = 1.0 if self.scale is None else self.scale
        return replace(self, scale=np.where(columns, np.inf, kept))

    def apply(self, data: Dataset) -> Dataset:
        """Return the dataset as this view sees it."""
        X = _unit_rows(data, data.X) if self.unit_before else data.X
        if self.scale is not None or self.components is not None:
            X = self._map(data, X)
        X = _unit_rows(data, X) if self.unit_after else X
        if X is data.X:
            return data
        return Dataset(data.backend, X, data.metric, data.device_output, None, data.approximate)

    def _map(self, data: Dataset, X: Array) -> Array:
        xp, asarray = data.xp, data.backend.arrays.asarray
        width = data.n_features if self.components is None else self.components.shape[1]
        seen, logged = xp.empty((data.n_rows, width), X.dtype), asarray(np.array(self.logged, int))
        center, scale, components, floor, knee = (
            None if part is None else asarray(part)
            for part in (self.center, self.scale, self.components, self.floor, self.knee)
        )

        def fill(block: slice) -> None:
            rows = X[block]
            if floor is not None and knee is not None:
                rows = rows.astype(xp.float64)
                rows[:, logged] = xp.arcsinh((rows[:, logged] - floor[logged]) / knee[logged])
            rows = rows if center is None else rows - center
            rows = rows if scale is None else rows / scale
            seen[block] = rows if components is None else rows @ components

        data.backend.arrays.run_blocks(fill, *X.shape)
        return seen


def _unit_rows(data: Dataset, X: Array) -> Array:
    scaled, largest = data.backend.norms.unit_rows(X)
    scaled[largest == 0] = 0  # a row at the origin stays there
    return scaled
