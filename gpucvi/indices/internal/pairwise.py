"""What the indices that compare all pairs of rows share: one pass for a whole batch."""

import threading
from collections.abc import Callable, Collection

import numpy as np

from gpucvi.backend.types import Array
from gpucvi.data.noise import require_a_pair, require_clusters
from gpucvi.geometry.pair_pass import Survey, survey_pairs
from gpucvi.indices.base import Batch

LINKED_CLUSTERS = 2048  # a batch's links hold as many entries as those of so many clusters


def scorable(batch: Batch) -> list[int]:
    """List the partitions that have pairs both within and between clusters."""
    return [number for number, (_, k) in enumerate(batch.partitions) if 1 < k < batch.data.n_rows]


def require_pairs(batch: Batch, number: int) -> None:
    """Require that a partition is `scorable`."""
    require_clusters(batch.partitions[number])
    require_a_pair(batch.partitions[number])


class SharedPass:
    """A batch's pass over pairs. It is made when first read, and again only if more is asked."""

    def __init__(self, survey: Callable[..., list[Survey]] | None = None) -> None:
        self._survey = survey or survey_pairs
        self._extremes = False
        self._layers: set[int] = set()
        self._found: dict[int, Survey] | None = None
        self._lock = threading.Lock()

    def ask(self, extremes: bool = False, layers: Collection[int] = ()) -> None:
        """Have the pass also find extremes, and links for partitions of few enough clusters."""
        with self._lock:
            if extremes > self._extremes or not self._layers.issuperset(layers):
                self._extremes |= extremes
                self._layers.update(layers)
                self._found = None

    def read(self, batch: Batch, number: int) -> Survey:
        """Return what the pass finds for a `scorable` partition."""
        with self._lock:
            if self._found is None:
                numbers = scorable(batch)
                partitions = [batch.partitions[each] for each in numbers]
                room = LINKED_CLUSTERS**2 // len(numbers)
                links = [self._layers if k * k <= room else () for _, k in partitions]
                found = self._survey(batch.data, partitions, self._extremes, links)
                self._found = dict(zip(numbers, found, strict=True))
            return self._found[number]


def shared_pass(batch: Batch) -> SharedPass:
    """Return the batch's one pass."""
    return batch.shared("pass over pairs", SharedPass)


def survey(batch: Batch, number: int) -> Survey:
    """Return what the batch's pass finds for a partition, which must be `scorable`."""
    require_pairs(batch, number)
    return shared_pass(batch).read(batch, number)


def cluster_sizes(batch: Batch, number: int) -> Array:
    """Return the number of rows in each cluster, as int64 on the data's backend."""
    return batch.data.xp.bincount(batch.partitions[number].labels).astype(np.int64)
