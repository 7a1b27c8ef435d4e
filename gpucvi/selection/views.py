"""The ways of scaling and projecting columns that `select` chooses among."""

from dataclasses import dataclass, replace

import numpy as np

from gpucvi.data.dataset import Dataset, unit_rows
from gpucvi.selection.repeats import MOST_CATEGORIES

_OTHER_UNITS = 10  # a column this many times as wide as the median one is in other units
_UNEVEN = 2  # columns within this factor of each other leave nothing to standardise
_COMPONENTS = 10


@dataclass(frozen=True, eq=False)
class View:
    """The map (X - center) / scale @ components, of which absent parts are left out.

    A column whose scale is infinite is ignored: it becomes 0.
    """

    name: str = "raw"
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    components: np.ndarray | None = None  # (columns, components)

    @property
    def ignored(self) -> list[int]:
        """The numbers of the columns that play no part."""
        return [] if self.scale is None else np.flatnonzero(np.isinf(self.scale)).tolist()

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
        if self.scale is None and self.components is None:
            return data
        X, asarray = data.X, data.backend.arrays.asarray
        width = data.n_features if self.components is None else self.components.shape[1]
        seen = data.xp.empty((data.n_rows, width), X.dtype)
        center, scale, components = (
            None if part is None else asarray(part)
            for part in (self.center, self.scale, self.components)
        )

        def fill(block: slice) -> None:
            rows = X[block] if center is None else X[block] - center
            rows = rows if scale is None else rows / scale
            seen[block] = rows if components is None else rows @ components

        data.backend.arrays.run_blocks(fill, *X.shape)
        if data.metric == "cosine":
            seen = unit_rows(data.backend, seen)
        return Dataset(data.backend, seen, data.metric, data.device_output, None, data.approximate)


def list_views(sample: Dataset, scale: str) -> list[str]:
    """Name the views worth trying, the one that the columns' scales suggest first."""
    if scale != "auto" or sample.metric == "cosine":
        return ["raw" if scale == "auto" else scale]
    X = _winsorised(sample)
    spreads = X.std(axis=0)
    varied = spreads[spreads > 0]
    if len(varied) < 2:
        return ["raw"]
    if _is_coded(X, spreads):
        names = ["standard"]
    elif _has_other_units(spreads):
        names = ["standard", "raw"]
    else:
        names = ["raw", "standard"] if varied.max() > _UNEVEN * varied.min() else ["raw"]
    return [*names, "pca"] if len(varied) >= 2 * _COMPONENTS else names


def fit_view(sample: Dataset, name: str) -> View:
    """Fit a view to the sample. "pca" standardises first if the columns are in other units."""
    if name == "raw":
        return View()
    if sample.metric == "cosine":  # directions are taken from the origin, so it must stay
        X = sample.backend.arrays.to_host(sample.X).astype(np.float64)
        return View(name, components=principal_axes(X)[1][:, :_COMPONENTS])
    X = _winsorised(sample)
    origin = sample.backend.arrays.to_host(sample.X[0]).astype(np.float64)
    mean, spreads = X.mean(axis=0), X.std(axis=0)
    # By its deviation, the rarer a flag is, the farther its rows would lie from all others.
    low, high = X.min(axis=0), X.max(axis=0)
    is_flag = ~((low < X) & (high > X)).any(axis=0)
    scale = np.where(is_flag, (high - low) / 2, spreads)
    scale[scale == 0] = 1.0
    if name == "standard":
        return View(name, origin + mean, scale)
    if _has_other_units(spreads) or _is_coded(X, spreads):
        return View(
            name, origin + mean, scale, principal_axes((X - mean) / scale)[1][:, :_COMPONENTS]
        )
    return View(name, origin + mean, None, principal_axes(X - mean)[1][:, :_COMPONENTS])


def principal_spreads(data: Dataset) -> np.ndarray:
    """Return the standard deviation along each principal axis, with far outliers drawn in."""
    X = _winsorised(data)
    return principal_axes(X - X.mean(axis=0))[0]


def principal_axes(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the root mean square along each axis, largest first, and the axes as columns."""
    if X.shape[1] > len(X):
        _, values, rows = np.linalg.svd(X, full_matrices=False)
        return values / np.sqrt(len(X)), rows.T
    variances, axes = np.linalg.eigh(X.T @ X / len(X))
    return np.sqrt(np.maximum(variances[::-1], 0)), axes[:, ::-1].copy()


def _winsorised(data: Dataset) -> np.ndarray:
    """Return the rows less the first, on the host, with values far beyond the rest drawn in."""

    def winsorise() -> np.ndarray:
        X = data.backend.arrays.to_host(data.X).astype(np.float64)
        X -= X[0].copy()
        low, high = np.quantile(X[:: -(-len(X) // 2000)], [0.05, 0.95], axis=0)
        reach = np.where(high > low, 2 * (high - low), np.inf)
        return np.clip(X, low - reach, high + reach, out=X)

    return data.shared("winsorised", winsorise)


def _has_other_units(spreads: np.ndarray) -> bool:
    varied = np.sort(spreads[spreads > 0])
    return len(varied) > 1 and varied[-1] > _OTHER_UNITS * varied[(len(varied) - 1) // 2]


def _is_coded(X: np.ndarray, spreads: np.ndarray) -> bool:
    """Tell whether a column of a few codes outweighs the rest: raw clusters would be its levels."""
    variances = spreads**2
    is_dominant = variances.max() > 2 * (variances.sum() - variances.max())
    n_values = len(np.unique(X[:, variances.argmax()]))
    return bool(is_dominant) and n_values <= min(MOST_CATEGORIES, len(X) // 2)
