"""Made-up customers, support messages and cells, on which the tutorials run.

Each function returns its data and every row's true cluster.
"""

from typing import Any

import numpy as np
import pyarrow as pa

# Age, income, orders a year, the value of a basket, and the channel.
_SEGMENTS = [
    (23, 18_000, 14, 15, "app"),
    (40, 58_000, 46, 70, "web"),
    (52, 140_000, 24, 240, "web"),
    (71, 30_000, 5, 38, "shop"),
]

_TOPICS = [
    ("I forgot my password", "the password reset link fails", "my password locks the login"),
    ("my parcel is late", "the courier lost my parcel", "parcel tracking shows no delivery"),
    ("I want a refund", "the refund for my return is missing", "refund the money for my return"),
    ("my card was declined", "the card payment fails", "my card payment was declined twice"),
    ("the app crashes", "the app freezes since the update", "the app crashes after the update"),
    ("cancel my subscription", "stop the subscription renewal", "cancel the monthly subscription"),
]
_OPENINGS = "Hello, ", "Hi, ", "Good morning, ", "Sorry, but ", "Dear team, ", "Once again: "
_ENDINGS = ".", ". Please help.", ". Thanks!", ". Can you look into it?", ". It is urgent."

_MARKERS = {
    "T cell": ("CD3D", "CD3E", "IL7R", "LTB", "CD2"),
    "monocyte": ("LYZ", "CD14", "S100A8", "S100A9", "FCN1"),
    "B cell": ("MS4A1", "CD79A", "CD79B", "CD19", "BANK1"),
    "NK cell": ("GNLY", "NKG7", "GZMB", "PRF1", "KLRD1"),
    "platelet": ("PPBP", "PF4", "GNG11", "TUBB1", "GP9"),
}
_N_GENES, _PROGRAMME = 500, 30  # all genes, and the unnamed ones that each type also raises


def _draw_clusters(random: np.random.Generator, sizes: list[int]) -> np.ndarray:
    """Return shuffled clusters, of which the first rows have one each, in order."""
    first = np.arange(len(sizes))
    return np.r_[first, random.permutation(np.repeat(first, np.subtract(sizes, 1)))]


def make_customers(random: np.random.Generator) -> tuple[dict[str, Any], np.ndarray]:
    """Four segments, with an identifier, a category, skewed amounts and gaps."""
    truth = _draw_clusters(random, [300, 450, 150, 300])
    n = len(truth)
    age, income, orders, basket, channel = (
        np.array(c)[truth] for c in zip(*_SEGMENTS, strict=True)
    )
    columns = {
        "customer_id": pa.array([f"C{1001 + row}" for row in range(n)]),
        "age": (age + random.normal(0, 2.5, n)).round(),
        "income": (income * random.lognormal(0, 0.12, n)).round(-2),
        "orders": (orders * random.lognormal(0, 0.12, n) + random.normal(0, 0.7, n)).round(),
        "basket": (basket * random.lognormal(0, 0.12, n)).round(2),
        "channel": pa.array(channel, mask=random.random(n) < 0.02),
    }
    columns["income"][random.random(n) < 0.06] = np.nan
    return columns, truth


def make_messages(random: np.random.Generator) -> tuple[dict[str, Any], np.ndarray]:
    """Six topics, with each message's text and a vector that stands in for its embedding."""
    truth = _draw_clusters(random, [300, 260, 220, 180, 140, 100])
    picks = random.integers((len(_OPENINGS), 3, len(_ENDINGS)), size=(len(truth), 3))
    texts = [
        _OPENINGS[start] + _TOPICS[topic][middle] + _ENDINGS[end]
        for topic, (start, middle, end) in zip(truth, picks, strict=True)
    ]
    vectors = random.normal(size=(len(_TOPICS), 64))[truth]
    vectors += random.normal(0, 0.8, vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    embedding = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), 64)
    return {"message": pa.array(texts), "embedding": embedding}, truth


def make_counts(random: np.random.Generator) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Five types of blood cell, as raw counts, and the names of the genes."""
    truth = _draw_clusters(random, [400, 250, 170, 120, 60])
    genes = [gene for markers in _MARKERS.values() for gene in markers]
    rates = np.tile(random.lognormal(-0.5, 0.7, _N_GENES), (len(_MARKERS), 1))
    rates[:, : len(genes)] = 0.1
    for kind, own in enumerate(rates):
        own[5 * kind : 5 * kind + 5] = 40, 25, 16, 11, 8
        own[random.choice(np.arange(len(genes), _N_GENES), _PROGRAMME, replace=False)] *= 3
    counts = random.poisson(rates[truth] * random.lognormal(0, 0.2, (len(truth), 1)))
    genes += [f"GENE{number}" for number in range(len(genes), _N_GENES)]
    return counts.astype(np.float32), genes, truth
