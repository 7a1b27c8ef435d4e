"""How far the members agree with a consensus, row by row and cluster by cluster."""

from typing import TYPE_CHECKING

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array
from gpucvi.data.labels import Partition
from gpucvi.ensemble.groups import Groups

if TYPE_CHECKING:
    import pandas as pd


def measure_agreement(groups: Groups, partition: Partition) -> tuple[Array, "pd.DataFrame"]:
    """Return each row's pooled co-association with the rest of its cluster, and each cluster's.

    It is NaN for noise, and where no member holds two of the rows.
    """
    import pandas as pd

    device, of_rows, votes = groups
    clusters = device.xp.empty(votes.n_groups, np.int32)
    clusters[of_rows] = partition.labels
    renumber, sizes = get_backend("cpu").tables.renumber, votes.sizes
    parts = device.arrays.to_host(clusters).astype(np.int64) + 1
    joined, held = np.zeros((2, votes.n_groups))
    for member, labels in enumerate(votes.labels):
        cells = renumber(parts * (votes.n_clusters[member] + 1) + labels)[0]
        joined += (np.bincount(cells, sizes)[cells] - 1) * (labels != 0)
        holds = True if votes.holds is None else votes.holds[member]
        held += (np.bincount(parts, sizes * holds)[parts] - 1) * holds
    held[parts == 0] = np.nan
    with np.errstate(invalid="ignore"):
        by_cluster = np.bincount(parts, sizes * joined) / np.bincount(parts, sizes * held)
        by_row = device.arrays.take(device.arrays.asarray(joined / held), of_rows)
    table = {"size": np.bincount(parts, sizes)[1:].astype(np.int64), "agreement": by_cluster[1:]}
    return by_row, pd.DataFrame(table).rename_axis("cluster")
