"""Merging many labelings of the same rows into one."""

import warnings
from typing import Any

from gpucvi.backend.types import Array, BackendName
from gpucvi.ensemble.merger import Merger
from gpucvi.ensemble.result import ApproximationWarning, Consensus


def consensus(
    members: Any,
    *,
    method: str = "eac",
    n_clusters: int | None = None,
    X: Any = None,
    metric: str | None = None,
    backend: BackendName = "auto",
    random_state: Any = 0,
) -> Array:
    """Merge several labelings of the same rows into one, in memory linear in the rows.

    Parameters
    ----------
    members : list, dict or DataFrame of label arrays, or the result of `make_members` or `sweep`
        Noise (-1) shares a cluster with no row. NaN, None or a mask leaves a row out of a member,
        and a pair of rows is judged by the members that hold both.
    method : {"eac", "cspa", "hgpa", "mcla", "wct", "wtq", "csm", "dsme", "dce_ivi"}
        "eac" is average linkage of the co-association. "cspa", "hgpa" and "mcla" make clusters of
        about equal size, and need the graph extra.
    n_clusters : int, optional
        By default the number that lasts longest in "eac"'s tree. "dce_ivi" finds its own.
    X : array-like of shape (n_rows, n_features), optional
        The data, which "dce_ivi" needs and the other methods do not read.
    metric : {"euclidean", "cosine"}, optional
        For `X`. By default the metric of the sweep that made the members, or else "euclidean".
    backend : {"auto", "cpu", "cuda"}
    random_state : int, NumPy generator or None, default=0

    Returns
    -------
    array of shape (n_rows,)
        Clusters numbered by first row. A row is noise (-1) unless more than half of the members
        that hold it put it in a cluster. `fit_consensus` also returns the evidence.

    Warns
    -----
    ApproximationWarning
        If "cspa" or "dce_ivi" could not follow its definition.

    Notes
    -----
    Rows that every member treats alike form one weighted group, which no method splits. With G
    groups and M members, memory grows with G M, and time with G² M for "eac", "cspa", "dsme" and
    "dce_ivi", and with G M² for "mcla", "wct", "wtq" and "csm". Those four also hold the pairs of
    the members' clusters that overlap. On a GPU, the grouping and the co-associations are computed
    on the device, and the merging and cutting on the host.

    - "eac" is exact, but co-associations often tie, and ties may fall otherwise than in SciPy.
      Clusters that no member links merge smallest first.
    - "cspa" cuts the whole graph with METIS up to 2,048 groups. Past that it keeps each group's 32
      nearest neighbours, and says so.
    - "hgpa" uses Mt-KaHyPar, and weighs the members' clusters equally. It has little to go on when
      every partition splits most of them.
    - "mcla" breaks a row's ties by the order of the parts, not at random. A part that wins no row
      is dropped.
    - "wct", "wtq" and "csm" use a decay of 0.9 and the best of four k-means starts. For two
      clusters x and y of one member, they sum min(J(x, z), J(y, z)), 1 / V(z) and the product of
      those, respectively, over the clusters z that overlap both. J is the Jaccard overlap, and V(z)
      is the sum of z's overlaps. Results have not been compared with the authors' code.
    - "dsme" uses average linkage, and rounds its weights to about a millionth of the largest. A row
      that no kept member clusters joins the cluster with which all members associate it most.
    - "dce_ivi" links the whole co-association down to 0.5 without thresholds, and says so, if
      members leave rows out or the groups are too many (about 125,000 with 100 members).

    Where members leave rows out, the co-association of two clusters is the number of times that
    their pairs were joined, over the number of times that they were held. Unlike a mean of ratios,
    that follows from counts, which keeps "eac" exact in linear memory.

    Examples
    --------
    >>> members = [[0, 0, 1, 1, -1], ["a", "a", "b", "b", -1], [5, 5, 5, None, 7]]
    >>> consensus(members).tolist()
    [0, 0, 1, 1, -1]
    """
    merger = Merger(members, method, n_clusters, X, metric, backend, random_state)
    if merger.approximation:
        warnings.warn(merger.approximation, ApproximationWarning, stacklevel=2)
    return merger.export(merger.partition.labels)


def fit_consensus(
    members: Any,
    *,
    method: str = "eac",
    n_clusters: int | None = None,
    X: Any = None,
    metric: str | None = None,
    backend: BackendName = "auto",
    random_state: Any = 0,
) -> Consensus:
    """Do as `consensus`, and return the labels with the evidence for them.

    An approximation is recorded in the result, and not warned of.

    Examples
    --------
    >>> found = fit_consensus([[0, 0, 0, 1, 1], [0, 0, 0, 1, 1], [0, 0, 1, 1, 1], [0, 0, 0, 1, 1]])
    >>> found.row_agreement.tolist(), found.exact
    ([0.875, 0.875, 0.75, 1.0, 1.0], True)
    """
    return Merger(members, method, n_clusters, X, metric, backend, random_state).result()
