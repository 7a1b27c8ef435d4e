"""The registry's entries for the external indices."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from gpucvi.indices.external import entropy, matching, pairs


class ExternalIndex(NamedTuple):
    """An index of the table that counts reference classes against clusters."""

    compute: Callable[..., float]  # of a `Table`, and any options
    range: str
    misleads: str
    symmetric: bool = True
    better: Literal["higher", "lower"] = "higher"

    @property
    def name(self) -> str:
        """The name of its public function, less "_score"."""
        return self.compute.__name__


_UNCORRECTED = "Not corrected for chance: grows with the number of clusters."
_INDICES = [
    ExternalIndex(
        pairs.adjusted_rand, "-0.5 to 1", "Large clusters dominate; small ones hardly count."
    ),
    ExternalIndex(pairs.rand, "0 to 1", "Near 1 for unrelated partitions with many clusters."),
    ExternalIndex(
        pairs.fowlkes_mallows, "0 to 1", "High for unrelated partitions with few clusters."
    ),
    ExternalIndex(entropy.mutual_info, "0 to ∞", _UNCORRECTED),
    ExternalIndex(entropy.normalized_mutual_info, "0 to 1", _UNCORRECTED),
    ExternalIndex(
        entropy.adjusted_mutual_info, "up to 1", "Lenient when a class is split into pure parts."
    ),
    ExternalIndex(entropy.homogeneity, "0 to 1", "One cluster a row scores 1.", symmetric=False),
    ExternalIndex(entropy.completeness, "0 to 1", "A single cluster scores 1.", symmetric=False),
    ExternalIndex(entropy.v_measure, "0 to 1", _UNCORRECTED),
    ExternalIndex(
        entropy.variation_of_information,
        "0 to ln n",
        "Its scale grows with the number of clusters.",
        better="lower",
    ),
    ExternalIndex(matching.purity, "0 to 1", "One cluster a row scores 1.", symmetric=False),
    ExternalIndex(
        matching.pair_sets, "0 to 1", "A tiny extra cluster costs as much as a large missed one."
    ),
    ExternalIndex(
        matching.normalized_clustering_accuracy,
        "up to 1",
        "Every class counts alike, however small; not symmetric.",
        symmetric=False,
    ),
]
EXTERNAL = {index.name: index for index in _INDICES}
