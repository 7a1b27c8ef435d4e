"""Each point's mean minimax distance to its own cluster and to the nearest other, in linear memory.

Two points are as far apart as the merge that joins them is high. So going down from the root, a
merge of height h adds h times a cluster's count on one side to the sums of the other side. A node
needs sums only for the clusters that have points in it. The means of all others are final, and
only the least of them is kept.
"""

import numpy as np

from gpucvi._runtime.jit import kernel
from gpucvi._runtime.simd import WIDTH, item, least, load, minimum, splat
from gpucvi.backend.types import Array


def mean_distances(
    labels: np.ndarray, sizes: np.ndarray, heights: np.ndarray, larger: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each clustered place's sum to its own cluster, and its least mean to another.

    `labels` go by place in a `Hierarchy`, whose merges have these `heights` and `larger` children.
    With one cluster, the least distance to a noise point stands in for the second.
    """
    n, k = len(labels), len(sizes)
    sums, nearest = np.zeros(n), np.full(n, np.inf)
    spans, n_entries, clusters, counts = np.zeros((4, n), np.int32)
    spans[0], n_entries[0], clusters[:k], counts[:k] = n, k, np.arange(k), sizes
    lines = np.full(k + WIDTH, np.inf), np.zeros(k + WIDTH)
    scratch = *np.zeros((4, k), np.int32), np.zeros(k)
    nodes = spans, n_entries, nearest, clusters, counts, sums
    _descend(labels, sizes, 1 / sizes, heights, larger, *nodes, *scratch, *lines)
    return sums, nearest


@kernel
def _descend(
    labels: Array,
    sizes: Array,
    shares: Array,
    heights: Array,
    larger: Array,
    spans: Array,
    n_entries: Array,
    nearest: Array,
    clusters: Array,
    counts: Array,
    sums: Array,
    tally: Array,
    slots: Array,
    live: Array,
    live_counts: Array,
    live_sums: Array,
    offsets: Array,
    slopes: Array,
) -> None:
    """Walk from each place's highest node down its larger children, to the place itself.

    A smaller child waits at its first place: its span, its least final mean, and from there on an
    entry (cluster, count, sum) for each cluster in it. The walk holds the same for its node in
    `live` slots, where a cluster's mean to the rest of the data, were they to part at height h, is
    offset + slope * h.
    """
    merge = 0
    for start in range(len(labels)):
        span, n_live, best = item(spans, start), item(n_entries, start), item(nearest, start)
        n_whole = 0  # live clusters with every point in the node
        for slot in range(n_live):
            cluster, count = item(clusters, start + slot), item(counts, start + slot)
            slots[cluster], live[slot], live_counts[slot] = slot, cluster, count
            live_sums[slot] = item(sums, start + slot)
            offsets[slot] = item(sums, start + slot) * item(shares, cluster)
            slopes[slot] = count * item(shares, cluster)
            n_whole += count == item(sizes, cluster)

        while span > 1:
            height, kept = item(heights, merge), item(larger, merge)
            first, stop = start + kept, start + span
            merge, span, last = merge + 1, kept, first
            for place in range(first, stop):
                cluster = item(labels, place)
                if cluster >= 0:
                    clusters[last] = cluster
                    last += item(tally, cluster) == 0
                    tally[cluster] += 1
            spans[first], n_entries[first] = stop - first, last - first

            for entry in range(first, last):
                cluster = item(clusters, entry)
                slot, count = item(slots, cluster), item(tally, cluster)
                n_whole -= item(live_counts, slot) == item(sizes, cluster)
                live_counts[slot] -= count
                counts[entry], tally[cluster], offsets[slot] = count, 0, np.inf
                sums[entry] = item(live_sums, slot) + height * item(live_counts, slot)

            # The smaller child leaves behind the clusters that it has no point of. A whole one is
            # at exactly this height, and no mean can be lower.
            parted = height if n_whole else best
            if n_whole == 0 and n_live > last - first > 0:
                means = splat(best)
                for slot in range(0, n_live, WIDTH):
                    means = minimum(load(offsets, slot) + load(slopes, slot) * height, means)
                parted = least(means)
            if len(sizes) == 1:  # then look for noise on either side
                parted = height if n_live and item(live_counts, 0) < kept else best
                best = height if last == first or item(counts, first) < stop - first else best
            nearest[first] = parted

            for entry in range(first, last):
                cluster = item(clusters, entry)
                slot = item(slots, cluster)
                live_sums[slot] += height * item(counts, entry)
                offsets[slot] = item(live_sums, slot) * item(shares, cluster)
                slopes[slot] = item(live_counts, slot) * item(shares, cluster)
                if item(live_counts, slot) == 0:
                    best, n_live = min(best, item(offsets, slot)), n_live - 1
                    live[slot], live_counts[slot] = item(live, n_live), item(live_counts, n_live)
                    live_sums[slot], slopes[slot] = item(live_sums, n_live), item(slopes, n_live)
                    offsets[slot], slots[item(live, slot)] = item(offsets, n_live), slot
                    offsets[n_live] = np.inf

        sums[start], nearest[start], offsets[0] = item(live_sums, 0), best, np.inf
