"""The words for figures, which the page, the notebook card and the terminal share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_LEAST_CERTAINTY, _LEAST_CONFIDENCE = 0.75, 0.25
_MOST_JOINED = 6
DOUBT = (
    f"A cluster whose rows have a mean certainty under {_LEAST_CERTAINTY}, or whose confidence is "
    f"under {_LEAST_CONFIDENCE}. The map marks it with “?”."
)
UNDESCRIBED = (
    "The entries of a vector mean nothing by themselves, so each cluster is known by its typical "
    "rows. For keywords, name a column of text with --text (text= in Python). For marker genes, "
    "give cells as AnnData or .h5ad."
)


def find_doubtful(clusters: Any, confidence: float) -> np.ndarray:
    """Mark the clusters that `DOUBT` describes, in a partition of some confidence.

    A cluster's confidence is the partition's times its mean certainty, or NaN if that is unknown.
    """
    own = clusters["confidence"].fillna(confidence).to_numpy()
    return (own < max(_LEAST_CERTAINTY * confidence, _LEAST_CONFIDENCE)) & (len(own) > 1)


def percent(share: float) -> str:
    """Write a share, so that neither a few rows nor nearly all are rounded away."""
    if 1e-9 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def join_words(items: Sequence[Any]) -> str:
    """Join the first few items as a sentence would."""
    words = [str(item) for item in items[:_MOST_JOINED]]
    words += [f"{len(items) - _MOST_JOINED:,} more"] * (len(items) > _MOST_JOINED)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def decimal(value: float) -> str:
    """Write a figure from 0 to 1, or nothing if it is not known."""
    return "" if value != value else f"{value:.2f}"


def shorten(text: str, longest: int) -> str:
    """Cut a text to a length, and show that it was cut."""
    return text if len(text) <= longest else text[: longest - 1] + "…"
