"""Choosing the views that are worth trying, and fitting them to a sample."""

from dataclasses import replace

import numpy as np

from gpucvi.data.dataset import Dataset
from gpucvi.data.principal_axes import find_axes
from gpucvi.selection.views import View

_OTHER_UNITS = 10  # a column this many times as wide as the median one is in other units
_UNEVEN = 1.5  # columns within this factor of each other leave nothing to standardise
_LONG_TAIL = 1.2  # the skewness from which a logarithm is tried
_UNEVEN_LENGTHS = 0.1  # the spread of the rows' lengths, over their mean, from which it matters
_FEW_AXES, _MANY_AXES = 10, 48
_WIDE = 100  # columns, from which they are entries of a vector rather than separate measurements


class ViewFitter:
    """Fits views to a sample. `weighted` marks the columns that must keep their scale."""

    def __init__(self, sample: Dataset, weighted: np.ndarray, is_cosine: bool) -> None:
        self.weighted, self.is_cosine = weighted, is_cosine
        X = sample.backend.arrays.to_host(sample.X).astype(np.float64)
        lengths, self.origin = np.sqrt(np.einsum("ij,ij->i", X, X)), X[0]
        self.lengths_vary = bool(lengths.std() > _UNEVEN_LENGTHS * lengths.mean())
        self.X = X - self.origin
        self.winsorised = _winsorise(self.X)
        self.spreads = self.winsorised.std(axis=0)
        varied = np.sort(self.spreads[(self.spreads > 0) & ~weighted])
        self.n_varied = int(np.count_nonzero(self.spreads))
        self.is_mixed = bool(weighted.any())
        self.is_uneven = bool(len(varied) > 1 and varied[-1] > _UNEVEN * varied[0])
        self.has_units = bool(
            len(varied) > 1 and varied[-1] > _OTHER_UNITS * varied[(len(varied) - 1) // 2]
        )
        self.has_units &= not is_cosine
        self.is_wide = self.n_varied >= _WIDE and not self.is_mixed
        self._axes: tuple[View, np.ndarray, np.ndarray] | None = None

    def list_names(self) -> list[str]:
        """Name the views that are worth trying, the plainest first."""
        if self.is_cosine or self.weighted.all():
            return ["raw"] + ["pca", "angles"] * (self.n_varied >= 2 * _FEW_AXES)
        needs_scale = self.is_mixed or self.has_units
        names = ["standard"] * needs_scale + ["raw"] * (not self.is_mixed)
        if not self.is_wide or needs_scale:
            names += ["standard"] * (self.is_uneven and not needs_scale)
            names += ["log"] * bool(self._long_tails().any())
        if self.n_varied >= 2 * _FEW_AXES:
            names += ["unit"] * (self.lengths_vary and not needs_scale) + ["pca", "angles"]
        elif self.n_varied > 1 and len(self.X) >= 10 * self.n_varied and not self.is_mixed:
            spreads = self._find_axes(standardise=True)[1]
            names += ["whitened"] * bool(spreads[0] > _UNEVEN * spreads[-1])
        return names

    def fit(self, name: str) -> View:
        """Fit a view. Projections standardise first if the columns are in different units."""
        if name in ("raw", "unit"):
            return View(name, unit_before=name == "unit")
        if name == "standard":
            return self._standardise(name, self.winsorised, self.origin)
        if name == "log":
            return self._fit_log()
        base, spreads, axes = self._find_axes(name == "whitened" or self.has_units or self.is_mixed)
        if name == "whitened":
            # The thinnest axes may hold only rounding, so they are not stretched in full.
            axes = axes / np.hypot(spreads, 0.03 * spreads[0] + 1e-300)
        axes = axes[:, :_FEW_AXES] if name == "pca" else axes
        return replace(base, name=name, components=axes, unit_after=name == "angles")

    def _standardise(self, name: str, X: np.ndarray, origin: np.ndarray) -> View:
        # By its deviation, the rarer a flag is, the farther its rows would lie from all others.
        low, high = X.min(axis=0), X.max(axis=0)
        is_flag = ~((low < X) & (high > X)).any(axis=0)
        scale = np.where(is_flag, (high - low) / 2, X.std(axis=0))
        scale[(scale == 0) | self.weighted] = 1.0
        return View(name, origin + X.mean(axis=0), scale)

    def _find_axes(self, standardise: bool) -> tuple[View, np.ndarray, np.ndarray]:
        """Return the view that centres the columns, and the spreads and axes of what it sees."""
        if self._axes is None or standardise != (self._axes[0].name == "standard"):
            X = self.winsorised - (mean := self.winsorised.mean(axis=0))
            base = self.fit("standard") if standardise else View("raw", self.origin + mean)
            X = X if base.scale is None else X / base.scale
            self._axes = base, *find_axes(X, min(_MANY_AXES, max(len(X) // 4, _FEW_AXES)))
        return self._axes

    def _long_tails(self) -> np.ndarray:
        X = self.X[:: -(-len(self.X) // 2000)]
        scores = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-150)
        is_flag = ~((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)
        return ((scores * scores * scores).mean(axis=0) > _LONG_TAIL) & ~is_flag & ~self.weighted

    def _fit_log(self) -> View:
        X, floor = self.X.copy(), np.zeros(len(self.origin))
        knee = np.full(len(floor), np.inf)
        for column in np.flatnonzero(self._long_tails()):
            floor[column] = np.quantile(X[:, column], 0.02)
            above = X[:, column] - floor[column]
            knee[column] = np.quantile(above[above > 0], 0.25)
            X[:, column] = np.arcsinh(above / knee[column])
        view = self._standardise("log", _winsorise(X), np.where(np.isinf(knee), self.origin, 0))
        return replace(view, floor=self.origin + floor, knee=knee)


def _winsorise(X: np.ndarray) -> np.ndarray:
    """Draw in the values that lie far beyond the rest of their column."""
    low, high = np.quantile(X[:: -(-len(X) // 500)], [0.05, 0.95], axis=0)
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return np.clip(X, low - reach, high + reach)
