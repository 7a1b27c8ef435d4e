"""Generated stand-ins for the data of the CVIBI paper, which was not published.

Cluster sizes are those of its Table 2, and each group has the trait that its text names. The
geometry is ours: it was set from that text before any index was run on it.
"""

from typing import NamedTuple

import numpy as np


class Set(NamedTuple):
    name: str
    trait: str
    X: np.ndarray
    truth: np.ndarray

    @property
    def n_clusters(self):
        return int(self.truth.max()) + 1


def _polygon(count, side):
    """The corners of a regular polygon."""
    angles = 2 * np.pi * np.arange(count) / count
    return side / (2 * np.sin(np.pi / count)) * np.c_[np.cos(angles), np.sin(angles)]


def _blobs(random, sizes, centres, spreads=1.0):
    spreads = np.broadcast_to(spreads, len(sizes))
    return [random.normal(c, s, (n, 2)) for n, c, s in zip(sizes, centres, spreads, strict=True)]


def _arc(random, size, centre, radius, start=0, stop=360):
    angles = np.radians(random.uniform(start, stop, size))
    return random.normal(centre + radius * np.c_[np.cos(angles), np.sin(angles)], 0.25)


def _bar(random, size, start, stop):
    return random.normal(start + random.random((size, 1)) * np.subtract(stop, start), 0.25)


def _densities(random, sizes):
    """Equally wide clusters, so density goes with size."""
    return _blobs(random, sizes, _polygon(len(sizes), 8))


def _sizes(random, sizes):
    """Equally dense clusters in a row, neighbours four times their summed spreads apart."""
    spreads = np.sqrt(np.divide(sizes, sizes[0]))
    x = np.r_[0, np.cumsum(4 * (spreads[1:] + spreads[:-1]))]
    return _blobs(random, sizes, np.c_[x, np.zeros(len(x))], spreads)


def _rings(random, sizes):
    return [_arc(random, n, (0, 0), r) for n, r in zip(sizes, (2, 5, 8), strict=True)]


def _shapes(random, sizes):
    """A ring round a blob, a bar, an arc, and another bar."""
    parts = [
        _arc(random, sizes[0], (0, 0), 4),
        random.normal(0, 0.5, (sizes[1], 2)),
        _bar(random, sizes[2], (7, -5), (7, 5)),
        _arc(random, sizes[3], (10, 0), 4, -90, 90),
    ]
    return parts + [_bar(random, n, (-2, -8), (10, -8)) for n in sizes[4:]]


def _close_pair(random, sizes):
    """The paper's set 10: two clusters close together, and one far from them."""
    return _blobs(random, sizes, [(0, 0), (5, 0), (20, 10)])


def _spacing(random, sizes):
    return _blobs(random, sizes, [(0, 0), (8, 0), (20, 4), (6, 14), (24, 20)][: len(sizes)])


def _overlap(side):
    return lambda random, sizes: _blobs(random, sizes, _polygon(len(sizes), side))


# Table 2's totals for sets 2 and 3 (350, 830) are not the sums of its sizes; the sizes are used.
_TABLE_2 = [
    ("density", _densities, [83, 164, 353]),
    ("density", _densities, [30, 60, 120, 240]),
    ("density", _densities, [30, 60, 120, 240, 480]),
    ("size", _sizes, [60, 120, 240]),
    ("size", _sizes, [60, 120, 240, 480]),
    ("size", _sizes, [60, 120, 240, 480, 960]),
    ("shape", _rings, [341, 336, 341]),
    ("shape", _shapes, [134, 90, 90, 90]),
    ("shape", _shapes, [134, 90, 90, 90, 90]),
    ("spacing", _close_pair, [120] * 3),
    ("spacing", _spacing, [200] * 4),
    ("spacing", _spacing, [200] * 5),
    ("overlap", _overlap(3.5), [200] * 3),
    ("overlap", _overlap(3.0), [100] * 4),  # "most overlapped"
    ("overlap", _overlap(3.5), [200] * 5),
]


def _join(name, trait, parts):
    truth = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return Set(name, trait, np.concatenate(parts), truth)


def table_2(seed):
    """Draw the 15 sets."""
    return [
        _join(str(number), trait, make(np.random.default_rng((seed, number)), sizes))
        for number, (trait, make, sizes) in enumerate(_TABLE_2, 1)
    ]


def figure_2(seed):
    """Draw the three sets on which the paper chooses among algorithms."""
    random = np.random.default_rng((seed, 0))
    moons = [_arc(random, 200, (0, 0), 4, 0, 180), _arc(random, 200, (4, 2), 4, 180, 360)]
    # No one eps suits: the dense pair is nearer together than the sparse cluster's rows are.
    diverse = _blobs(random, [200, 200, 100], [(0, 0), (2, 0), (14, 0)], [0.3, 0.3, 2.5])
    touching = _blobs(random, [200] * 3, [(0, 0), (3.5, 0), (12, 0)])
    return [
        _join("2a", "several peaks", moons),
        _join("2b", "density", diverse),
        _join("2c", "overlap", touching),
    ]
