"""The table that says what each cluster is."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucvi.data.frames import on_host
from gpucvi.explain.excerpt import GENE, Excerpt
from gpucvi.explain.layout import list_neighbors
from gpucvi.explain.sampling import split_rows
from gpucvi.explain.terms import find_keywords, find_markers
from gpucvi.explain.traits import (
    Feature,
    Trait,
    expand_categories,
    find_traits,
    quantiles,
    share_within,
)

_N_TYPICAL, _N_RIVALS = 3, 6


class Descriptions(NamedTuple):
    """What can be said of the clusters of one partition.

    Attributes
    ----------
    clusters : DataFrame
        Indexed by cluster: `size`, `confidence`, `typical_rows` and `description`.
    profiles : DataFrame
        Indexed by cluster: the median of each column, and the share of each category under a
        heading such as "region=North". For cells it has the mean expression of the marker genes.
    traits : list of lists of Trait
        The ranges and categories in each cluster's description.
    terms : list of lists of str
        The marker genes and keywords in each cluster's description.
    nearest : list of arrays
        Each cluster's nearest other clusters, by the distance between their medians.
    """

    clusters: pd.DataFrame
    profiles: pd.DataFrame
    traits: list[list[Trait]]
    terms: list[list[str]]
    nearest: list[np.ndarray]


def read_clusters(labels: Any, n_rows: int) -> np.ndarray:
    """Check that labels number the clusters of `n_rows` rows from 0, and return them as NumPy."""
    found = np.asarray(on_host(labels))
    if found.shape != (n_rows,):
        raise ValueError(f"labels has the shape {found.shape}, but {n_rows:,} rows were clustered.")
    if found.dtype.kind not in "iu" or found.min() < -1 or found.max() >= n_rows:
        raise ValueError(
            "labels must number the clusters from 0, with -1 for a row in none. To number other "
            "labels, use pandas.factorize(labels)[0]."
        )
    return found.astype(np.int64, copy=False)


def describe_clusters(
    excerpt: Excerpt,
    labels: np.ndarray,
    certainty: np.ndarray | None = None,
    confidence: float = 1.0,
) -> Descriptions:
    """Describe the clusters of any partition of the rows that the excerpt was taken from.

    Parameters
    ----------
    excerpt : Excerpt
    labels : array of shape (n_rows,)
        Every row's cluster, from 0. Rows labelled -1 take no part.
    certainty : array of shape (n_rows,), optional
        How surely each row belongs to its cluster. Without it, the clusters' confidence is NaN.
    confidence : float
        That of the whole partition. A cluster's is this times the mean certainty of its rows.

    Returns
    -------
    Descriptions
        Sizes and confidences count all rows. The rest comes from the sampled ones.
    """
    labelled = labels >= 0
    sizes = np.bincount(labels[labelled])
    k, sampled = len(sizes), labels[excerpt.rows]
    confidences = np.full(k, np.nan)
    if certainty is not None:
        sums = np.bincount(labels[labelled], certainty[labelled])
        confidences = confidence * sums / np.where(sizes, sizes, np.nan)
    typical, nearest = _survey(excerpt, split_rows(sampled, k), certainty)
    if missed := [cluster for cluster in range(k) if not typical[cluster]]:
        members = split_rows(labels, k)
        for cluster in missed:
            typical[cluster] = members[cluster][:_N_TYPICAL].tolist()

    index = pd.RangeIndex(k, name="cluster")
    traits: list[list[Trait]] = [[] for _ in index]
    terms: list[list[str]] = [[] for _ in index]
    profiles = pd.DataFrame(index=index)
    if k and excerpt.measurements is not None:
        places, values, columns = excerpt.measurements
        members = split_rows(sampled[places], k)
        if columns[0].kind == GENE:
            genes = [column.name for column in columns]
            terms = find_markers(values, genes, sampled[places], nearest)
            profiles = _profile_markers(values, genes, terms, members).set_axis(index)
        else:
            values, features = expand_categories(values, columns)
            traits = find_traits(values, features, members, nearest)
            profiles = _profile_columns(values, features, members).set_axis(index)
    if k and excerpt.vocabulary is not None:
        keywords = find_keywords(excerpt.vocabulary, sampled, nearest)
        terms = [genes + words for genes, words in zip(terms, keywords, strict=True)]
    table = {
        "size": sizes,
        "confidence": confidences,
        "typical_rows": pd.Series(typical, index, object),
        "description": _write(traits, terms, typical),
    }
    return Descriptions(pd.DataFrame(table, index), profiles, traits, terms, nearest)


def _survey(
    excerpt: Excerpt, members: Sequence[np.ndarray], certainty: np.ndarray | None
) -> tuple[list[list[int]], list[np.ndarray]]:
    """Return each cluster's typical rows and its nearest clusters.

    The typical rows are those nearest to its median, of the more certain half of its rows.
    """
    typical: list[list[int]] = [[] for _ in members]
    nearest = [np.empty(0, int) for _ in members]
    present, centres = np.flatnonzero([len(places) for places in members]), []
    for cluster in present.tolist():
        points, rows = excerpt.points[members[cluster]], excerpt.rows[members[cluster]]
        centres.append(np.median(points, axis=0))
        keys = [np.square(points - centres[-1], dtype=np.float64).sum(axis=1)]
        if certainty is not None:
            keys.append(certainty[rows] < np.median(certainty[rows]) - 0.01)
        typical[cluster] = rows[np.lexsort(keys)[:_N_TYPICAL]].tolist()
    if len(present) > 1:
        lists = present[list_neighbors(np.array(centres), _N_RIVALS)]
        for cluster, others in zip(present.tolist(), lists, strict=True):
            nearest[cluster] = others
    return typical, nearest


def _profile_columns(
    values: np.ndarray, features: Sequence[Feature], members: Sequence[np.ndarray]
) -> pd.DataFrame:
    is_level = np.array([feature.level is not None for feature in features])
    ordered = {at: f.column.levels for at, f in enumerate(features) if f.column.levels}
    ordered = {at: levels for at, levels in ordered.items() if not is_level[at]}
    is_ordered, ones, lines = np.isin(range(len(features)), list(ordered)), np.ones(1), []
    for rows in members:
        own = values[rows]
        lower, upper = quantiles(own, [0.5])[0], quantiles(own, [0.5], upward=True)[0]
        medians = np.where(is_ordered, lower, (lower + upper) / 2)
        lines.append(np.where(is_level, share_within(own, ones, ones), medians))
    table = pd.DataFrame(np.array(lines))
    for at, levels in ordered.items():
        table[at] = pd.Categorical.from_codes(table[at].fillna(-1).astype(int), levels, True)
    return table.set_axis([feature.name for feature in features], axis=1)


def _profile_markers(
    values: np.ndarray,
    genes: list[str],
    markers: Sequence[Sequence[str]],
    members: Sequence[np.ndarray],
) -> pd.DataFrame:
    shown = list(dict.fromkeys(gene for found in markers for gene in found))
    values = values[:, [genes.index(gene) for gene in shown]]
    means = [values[rows].sum(axis=0, dtype=float) / (len(rows) or np.nan) for rows in members]
    return pd.DataFrame(np.array(means), columns=shown)


def _write(
    traits: Sequence[Sequence[Trait]],
    terms: Sequence[Sequence[str]],
    typical: Sequence[Sequence[int]],
) -> list[str]:
    """Write the descriptions. Typical rows stand in where there is none, or two are the same."""
    if len(typical) == 1:
        return ["all rows"]
    parts = [
        [*map(str, found), *[", ".join(words)] * bool(words)]
        for found, words in zip(traits, terms, strict=True)
    ]
    keys = [
        frozenset([*(trait[:4] for trait in a), *b]) for a, b in zip(traits, terms, strict=True)
    ]
    counts = Counter(keys)
    for said, key, rows in zip(parts, keys, typical, strict=True):
        if rows and (not said or counts[key] > 1):
            said.append(f"like row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}")
    return ["; ".join(said) for said in parts]
