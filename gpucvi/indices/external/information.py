"""Indices that measure what one labeling tells about another."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpucvi.backend import get_backend
from gpucvi.backend.types import BackendName
from gpucvi.indices.external import entropy
from gpucvi.indices.external.contingency import Table, read_table, table_of_cells


def mutual_info_score(
    labels_true: ArrayLike | None,
    labels_pred: ArrayLike | None,
    *,
    contingency: Any = None,
    backend: BackendName = "auto",
) -> float:
    """Compute the mutual information of two labelings, in nats.

    Parameters
    ----------
    labels_true, labels_pred, backend
        As for `adjusted_rand_score`.
    contingency : array or sparse matrix of shape (n_classes, n_clusters), optional
        Counts to use in place of the labels, as from `contingency_matrix`.

    Returns
    -------
    float
        From 0 to the smaller of the two entropies; higher is better. It grows with the number of
        clusters, which `adjusted_mutual_info_score` corrects.
    """
    if contingency is not None:
        return entropy.mutual_info(_read_counts(contingency))
    return entropy.mutual_info(read_table(labels_true, labels_pred, backend))


def normalized_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: str = "arithmetic",
    backend: BackendName = "auto",
) -> float:
    """Compute the mutual information over the mean of the two entropies.

    Parameters
    ----------
    labels_true, labels_pred, backend
        As for `adjusted_rand_score`.
    average_method : {"arithmetic", "geometric", "min", "max"}, default="arithmetic"
        How the entropies of the two labelings are averaged. The DCE-IVI paper uses "geometric".

    Returns
    -------
    float
        From 0 to 1; higher is better. It is not adjusted for chance. A single cluster scores 1
        against itself and 0 against anything else.

    Examples
    --------
    >>> normalized_mutual_info_score([0, 0, 1, 1], [0, 1, 0, 1])
    0.0
    """
    return entropy.normalized_mutual_info(
        read_table(labels_true, labels_pred, backend), average_method
    )


def adjusted_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: str = "arithmetic",
    backend: BackendName = "auto",
) -> float:
    """Compute the mutual information adjusted for chance (Vinh, Epps and Bailey, 2010).

    Parameters are as for `normalized_mutual_info_score`.

    Returns
    -------
    float
        At most 1; higher is better. Equal partitions score 1, and random ones about 0. A single
        cluster, or one cluster a row, scores 0 against any other partition.

    Notes
    -----
    (MI - E) / (mean entropy - E), where E is the mean of MI over all shuffles of one labeling.

    Examples
    --------
    >>> round(adjusted_mutual_info_score([0, 0, 1, 1], [0, 1, 0, 1]), 6)
    -0.5
    """
    return entropy.adjusted_mutual_info(
        read_table(labels_true, labels_pred, backend), average_method
    )


def homogeneity_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the mutual information over the classes' entropy (Rosenberg and Hirschberg, 2007).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        From 0 to 1, which means that each cluster lies within one class.
    """
    return entropy.homogeneity(read_table(labels_true, labels_pred, backend))


def completeness_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the mutual information over the clusters' entropy (Rosenberg and Hirschberg, 2007).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        From 0 to 1, which means that each class lies within one cluster.
    """
    return entropy.completeness(read_table(labels_true, labels_pred, backend))


def v_measure_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: float = 1.0,
    backend: BackendName = "auto",
) -> float:
    """Compute the harmonic mean of homogeneity and completeness (Rosenberg and Hirschberg, 2007).

    Parameters
    ----------
    labels_true, labels_pred, backend
        As for `adjusted_rand_score`.
    beta : float, default=1.0
        How many times more completeness weighs than homogeneity.

    Returns
    -------
    float
        From 0 to 1; higher is better. With `beta=1` it is `normalized_mutual_info_score`.
    """
    return entropy.v_measure(read_table(labels_true, labels_pred, backend), beta)


def homogeneity_completeness_v_measure(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: float = 1.0,
    backend: BackendName = "auto",
) -> tuple[float, float, float]:
    """Compute homogeneity, completeness and the V-measure from one table.

    Parameters are as for `v_measure_score`.

    Returns
    -------
    tuple of three floats
        Each from 0 to 1; higher is better.

    Examples
    --------
    >>> homogeneity_completeness_v_measure([0, 0, 1, 1], [0, 1, 2, 3])[:2]
    (1.0, 0.5)
    """
    table = read_table(labels_true, labels_pred, backend)
    return entropy.homogeneity_completeness_v_measure(table, beta)


def variation_of_information_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, backend: BackendName = "auto"
) -> float:
    """Compute the variation of information, a distance between partitions (Meilă, 2007).

    Parameters are as for `adjusted_rand_score`.

    Returns
    -------
    float
        H(true) + H(pred) - 2 MI, in nats: from 0 to log(n_samples). Lower is better.

    Examples
    --------
    >>> variation_of_information_score([0, 0, 1, 1], [1, 1, 0, 0])
    0.0
    """
    return entropy.variation_of_information(read_table(labels_true, labels_pred, backend))


def _read_counts(contingency: Any) -> Table:
    from scipy.sparse import find, issparse

    if not issparse(contingency):
        contingency = get_backend("cpu").arrays.asarray(contingency)
    if contingency.ndim != 2 or contingency.dtype.kind not in "biuf":
        raise ValueError(
            f"contingency must be a matrix of counts, not {contingency.dtype} "
            f"of shape {contingency.shape}."
        )
    rows, columns, counts = find(contingency)
    # As in scikit-learn, fractions such as contingency_matrix's eps are dropped.
    whole = np.floor(counts.astype(np.float64))
    for cell in np.flatnonzero(~np.isfinite(whole) | (whole < 0))[:1]:
        raise ValueError(
            f"contingency holds {counts[cell]} in row {rows[cell]}, column {columns[cell]}; "
            "counts are finite and not negative."
        )
    kept = whole > 0
    if len(counts) and not kept.any():
        raise ValueError("contingency holds only fractions under 1; give counts, not shares.")
    return table_of_cells(rows[kept], columns[kept], whole[kept])
