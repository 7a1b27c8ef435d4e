"""The keywords and the marker genes that set each cluster apart."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

_N_GENERAL, _N_TERMS = 3, 5  # terms that tell a cluster from all rows, and terms in all
_N_RIVALS = 2
_RARE = 0.02  # is added to the shares of a word, so that a ratio of tiny shares counts for little
_STOP_WORD_RATIO = 4  # a stop word must be so many times more frequent than another, to count
_STEM = 6  # letters
_LEAST_WORD_SCORE, _LEAST_GENE_SCORE = 0.03, 0.25

Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def average_by_cluster(values: Any, labels: np.ndarray, n_clusters: int) -> Any:
    """Return the mean of each cluster's rows, which is sparse if they are; 0 if it has none."""
    from scipy.sparse import csr_array

    rows = np.flatnonzero(labels >= 0)
    shares = 1 / np.bincount(labels[rows])[labels[rows]]
    return csr_array((shares, (labels[rows], rows)), (n_clusters, len(labels))) @ values


class Vocabulary(NamedTuple):
    """The words that occur in more than one of some texts."""

    has_word: Any  # sparse, (texts, words)
    words: np.ndarray
    stems: np.ndarray
    ratios: np.ndarray  # how many times more frequent a word must be inside a cluster than outside


def count_words(texts: Sequence[str]) -> Vocabulary | None:
    """Find which texts have each word, or return None if no two of them share one."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    counter = CountVectorizer(binary=True, min_df=2, token_pattern=r"\b[^\W\d_]\w+(?:['’]\w+)?")
    try:
        has_word = csr_array(counter.fit_transform(texts))
    except ValueError:  # no word is left
        return None
    words = counter.get_feature_names_out()
    bare = [word.replace("’", "'").partition("'")[0] for word in words]
    ratios = np.where([word in ENGLISH_STOP_WORDS for word in bare], _STOP_WORD_RATIO, 1)
    stems = np.array([word.removesuffix("s")[:_STEM] for word in bare])
    return Vocabulary(has_word, words, stems, ratios)


def find_keywords(
    vocabulary: Vocabulary, labels: np.ndarray, rivals: Sequence[np.ndarray]
) -> list[list[str]]:
    """Return the words that many of a cluster's texts have, and few others.

    A word scores p log(p / q), where p and q are the shares of the texts that have it, inside and
    outside. An English stop word counts as more common outside than it is, but can still win, for
    "top up" is a topic. Of words that start alike, such as "card" and "cards", one is shown.
    """
    has_word, words, stems, ratios = vocabulary

    def score(terms: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        return inside * np.log((inside + _RARE) / (outside + _RARE) / ratios[terms])

    return _choose_terms(has_word, words, stems, labels, rivals, score, _LEAST_WORD_SCORE)


def find_markers(
    expression: np.ndarray, genes: Sequence[str], labels: np.ndarray, rivals: Sequence[np.ndarray]
) -> list[list[str]]:
    """Return the genes whose mean in a cluster exceeds that outside by most standard deviations."""
    from scipy.sparse import csr_array

    spreads = expression.std(axis=0, dtype=np.float64)
    # A gene that hardly varies must not stand out by that alone.
    spreads += 0.5 * spreads.mean() or 1.0

    def score(terms: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        return (inside - outside) / spreads[terms]

    names = np.array(genes)
    return _choose_terms(
        csr_array(expression), names, names, labels, rivals, score, _LEAST_GENE_SCORE
    )


def _choose_terms(
    amounts: Any,
    names: np.ndarray,
    stems: np.ndarray,
    labels: np.ndarray,
    rivals: Sequence[np.ndarray],
    score: Score,
    least: float,
) -> list[list[str]]:
    """Take a few terms against all other rows, then one against each of the nearest clusters."""
    means = average_by_cluster(amounts, labels, len(rivals))
    sizes = np.bincount(labels[labels >= 0], minlength=len(rivals))
    totals, n_rows, found = sizes @ means, sizes.sum(), []

    def entries(cluster: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(*means.indptr[cluster : cluster + 2])
        return means.indices[span], means.data[span]

    for cluster, nearest in enumerate(rivals):
        terms, inside = entries(cluster)
        outside = (totals[terms] - sizes[cluster] * inside) / max(n_rows - sizes[cluster], 1)
        general = score(terms, inside, outside)
        chosen: dict[str, int] = {}
        add_best = partial(_add_best, chosen, terms, stems, least)
        add_best(general, _N_GENERAL)
        for rival in nearest[:_N_RIVALS]:
            theirs = np.zeros(means.shape[1])
            np.put(theirs, *entries(rival))
            against = score(terms, inside, np.maximum(theirs[terms], outside))
            add_best(against, len(chosen) + 1)
        add_best(general, _N_TERMS)
        found.append([str(names[term]) for term in chosen.values()])
    return found


def _add_best(
    chosen: dict[str, int],
    terms: np.ndarray,
    stems: np.ndarray,
    least: float,
    scores: np.ndarray,
    total: int,
) -> None:
    """Add the best terms of new stems to `chosen`, until it holds `total`."""
    for at in np.lexsort([terms, -scores.round(9)]):
        if len(chosen) >= total or scores[at] < least:
            return
        chosen.setdefault(stems[terms[at]], terms[at])
