"""What a consensus returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpucvi._runtime.notebook import Shown
from gpucvi.backend.types import Array

if TYPE_CHECKING:
    import pandas as pd


class ApproximationWarning(UserWarning):
    """A consensus stood in for the one that its method defines."""


@dataclass(frozen=True)
class Consensus(Shown):
    """A consensus, and the evidence for it.

    Attributes
    ----------
    labels : array of shape (n_rows,)
        Clusters numbered by first row, with -1 for noise.
    n_clusters : int
    method : str
    reason : str
        Why there are that many clusters.
    row_agreement : array of shape (n_rows,)
        From 0 to 1: the row's mean co-association with the other rows of its cluster. NaN for
        noise, and for a row that no member holds together with another of its cluster.
    clusters : DataFrame
        Each cluster's `size`, and its `agreement`: the mean co-association of its pairs of rows.
    lifetimes : Series or None
        Where the number was chosen by them, each number's span of co-associations.
    approximation : str or None
        What stood in for the method's definition. `exact` tells that nothing did.
    n_groups : int
        The groups of rows that every member treats alike, on which the cost depends.
    backend : str
    """

    _shown = "clusters"

    labels: Array = field(repr=False)
    n_clusters: int
    method: str
    reason: str
    row_agreement: Array = field(repr=False)
    clusters: "pd.DataFrame" = field(repr=False)
    lifetimes: "pd.Series | None" = field(repr=False)
    approximation: str | None
    n_groups: int
    backend: str

    @property
    def exact(self) -> bool:
        """Whether the method had every co-association that its definition uses."""
        return self.approximation is None
