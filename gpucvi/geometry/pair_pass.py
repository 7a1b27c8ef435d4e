"""One pass over all pairs of rows, which serves many partitions."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucvi._runtime.budget import current, fit_tile
from gpucvi.backend.pair_types import GREATEST, LEAST, SMALL_TABLE, SPAN, SUM, Groups, whole_spans
from gpucvi.backend.types import Array
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition, group_like_rows
from gpucvi.data.pair_sources import count_columns, merge_copies, open_source

OWN_SUM, NEAREST_MEAN, OWN_GREATEST, OTHER_LEAST = range(4)

_MOST_SLOTS = 1 << 17  # that several partitions may share; the narrowest table then has 200 MB
_LINK_STEP = 1 << 21
_VALUE_BYTES = 9  # of a table, with its padding


class Survey(NamedTuple):
    """What a pass finds for one partition.

    `rows` is (2 or 4, n). For each row it holds the sum of the distances to its own cluster and
    the smallest mean distance to another; then, with extremes, the greatest distance to its own
    cluster and the least to another.

    `links[layer]` is (k, k). Entry [a, b] takes the SUM, LEAST or GREATEST of the distances from
    each row of cluster b to cluster a, and adds those if they are sums, or else keeps the largest.
    """

    rows: Array
    links: dict[int, Array]


class PairPass:
    """The distances from each row to each cluster of some noise-free partitions.

    The unit of work is `survey(start, stop)`: some queries against all rows. However the queries
    are split, `join` gives the same `rows` to the last bit; only SUM links round differently.
    `links` names the layers whose links each partition wants. Where most rows are copies, one
    query stands for all that are alike, so there may be fewer than rows.
    """

    def __init__(
        self,
        data: Dataset,
        partitions: Sequence[Partition],
        extremes: bool = False,
        links: Sequence[Collection[int]] | None = None,
    ) -> None:
        xp = data.xp
        self._links = links or [()] * len(partitions)
        self._layers = 3 if extremes or any(set(own) - {SUM} for own in self._links) else 1
        self._offsets = np.cumsum([0, *(k for _, k in partitions)]).tolist()
        self._sizes = [xp.bincount(labels).astype(np.float64)[:, None] for labels, _ in partitions]
        self._copies = copies = merge_copies(data, partitions)
        if copies:
            data = copies.points
            partitions = [Partition(labels[copies.rows], k) for labels, k in partitions]
        self._data, self._partitions, self.n_queries = data, partitions, data.n_rows
        atoms, samples = group_like_rows(data.backend, partitions)
        order = xp.argsort(atoms.labels, kind="stable")
        slots = [labels[samples] + self._offsets[p] for p, (labels, _) in enumerate(partitions)]
        self._groups = Groups(atoms.labels[order], xp.stack(slots).astype(np.int32))
        self._source = open_source(data, order)

    def survey(self, start: int, stop: int) -> list[Survey]:
        """Return each partition's findings for the queries `start:stop`."""
        data, xp, skipped = self._data, self._data.xp, start % SPAN
        found = [
            Survey(
                xp.empty((2 if self._layers == 1 else 4, stop - start)),
                {layer: xp.zeros((k, k)) for layer in layers},
            )
            for (_, k), layers in zip(self._partitions, self._links, strict=True)
        ]
        height = self._layers * self._offsets[-1]
        most = min(data.backend.pairs.table_width(stop - start, height), whole_spans(stop))
        memory, each = data.backend.memory, _VALUE_BYTES * SPAN * int(height)
        spans = fit_tile(memory.free_bytes, 1, most // SPAN, each, "table of distances to clusters")
        step, all_fit = SPAN * spans, spans * each * memory.tiles_at_once() <= current.get().n_bytes

        def survey_block(offset: int, _: int = 0) -> None:
            low = start - skipped + offset
            high, first = min(low + step, stop), max(low, start)
            table = self._fill(low, high)[:, :, first - low : high - low]
            self._read(table, self._source.queries[first:high], found, first - start)

        # Links add in the rows' order.
        if all_fit and step * height <= SMALL_TABLE and not any(self._links):
            data.backend.tiles.run(survey_block, stop - start + skipped, step)
        else:
            for offset in range(0, stop - start + skipped, step):
                survey_block(offset)
        return found

    def join(self, parts: Sequence[list[Survey]]) -> list[Survey]:
        """Merge the findings of consecutive ranges that cover all queries, in the rows' order."""
        xp, joined = self._data.xp, []
        for pieces in zip(*parts, strict=True):
            rows, links = pieces[0]
            if len(pieces) > 1:
                rows = xp.concatenate([piece.rows for piece in pieces], axis=1)
            rows[:, self._source.queries] = rows.copy()
            for piece in pieces[1:]:
                for layer, matrix in piece.links.items():
                    links[layer] = (xp.add if layer == SUM else xp.maximum)(links[layer], matrix)
            joined.append(Survey(rows[:, self._copies.point_of] if self._copies else rows, links))
        return joined

    def _fill(self, start: int, stop: int) -> Array:
        width = whole_spans(stop - start)
        if width >= 8 * SPAN:
            width |= SPAN  # rows a power of two apart would compete for the same places in cache
        table = self._data.backend.pairs.empty((self._layers, self._offsets[-1], width), np.float64)
        for layer in range(self._layers):
            table[layer] = np.inf if layer == LEAST else 0.0
        if not self._copies or self._layers > 1:
            self._source.fold(self._groups, start, stop, table)
        if self._copies:
            table[SUM], counts = 0.0, self._copies.counts[self._source.order]
            self._source.fold_tiles(self._groups, start, stop, table[: SUM + 1], counts)
        return table

    def _read(self, table: Array, queries: Array, found: list[Survey], column: int) -> None:
        places = self._data.xp.arange(len(queries))

        def read(number: int) -> None:
            part = table[:, self._offsets[number] : self._offsets[number + 1]]
            own = self._partitions[number].labels[queries]
            for layer, matrix in found[number].links.items():
                values = part[layer]
                if self._copies and layer == SUM:
                    values = values * self._copies.counts[queries]
                self._link(matrix, values, own, layer)
            rows, means = found[number].rows[:, column : column + len(queries)], part[SUM]
            rows[OWN_SUM] = means[own, places]
            means /= self._sizes[number]
            means[own, places] = np.inf
            rows[NEAREST_MEAN] = means.min(axis=0)
            if self._layers > 1:
                rows[OWN_GREATEST] = part[GREATEST][own, places]
                part[LEAST][own, places] = np.inf
                rows[OTHER_LEAST] = part[LEAST].min(axis=0)

        self._data.run_tasks(read, range(len(found)))

    def _link(self, matrix: Array, values: Array, own: Array, layer: int) -> None:
        xp, k, step = self._data.xp, len(matrix), max(_LINK_STEP // len(own), 1)
        for low in range(0, k, step):
            entries = xp.arange(low, min(low + step, k))[:, None] * k + own
            merge = xp.add.at if layer == SUM else self._data.backend.arrays.raise_at
            merge(matrix.reshape(-1), entries.ravel(), values[low : low + step].ravel())


def _survey_here(data: Dataset, *plan: Any) -> list[Survey]:
    work = PairPass(data, *plan)
    return work.join([work.survey(0, work.n_queries)])


def survey_pairs(
    data: Dataset,
    partitions: Sequence[Partition],
    extremes: bool = False,
    links: Sequence[Collection[int]] | None = None,
    run: Callable[..., list[Survey]] = _survey_here,
) -> list[Survey]:
    """Survey all rows: in one pass, unless the backend is faster or smaller with several.

    `run` makes a pass, from the arguments of `PairPass`.
    """
    if len(partitions) > 1 and not can_share(data, partitions):
        halves = slice(len(partitions) // 2), slice(len(partitions) // 2, None)
        return [
            survey
            for half in halves
            for survey in survey_pairs(data, partitions[half], extremes, links and links[half], run)
        ]
    return run(data, partitions, extremes, links)


def can_share(data: Dataset, partitions: Sequence[Partition]) -> bool:
    """Tell whether one pass should serve all these partitions."""
    if sum(k for _, k in partitions) > _MOST_SLOTS:
        return False
    if data.is_sparse:  # its tiles are made on the host, whatever the backend
        return True
    n_atoms = group_like_rows(data.backend, partitions)[0].n_clusters
    return data.backend.pairs.worth_sharing(data.n_rows / n_atoms, count_columns(data))
