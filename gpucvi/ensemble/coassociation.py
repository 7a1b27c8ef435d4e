"""The dense co-association matrix."""

import warnings
from typing import Any

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array, BackendName
from gpucvi.ensemble.groups import group_members
from gpucvi.geometry.members import read_members
from gpucvi.geometry.memory import check_memory


def coassociation(members: Any, *, backend: BackendName = "auto") -> Array:
    """Compute the share of members that put each two rows in one cluster (Fred and Jain, 2005).

    Parameters
    ----------
    members : list, dict or DataFrame of label arrays, or the result of `sweep`
        Labelings of the same rows. Noise (-1) shares a cluster with no row, not even itself.
        Candidates of a sweep that have no labels are left out, with a warning.
    backend : {"auto", "cpu", "cuda"}, default="auto"
        Where to compute.

    Returns
    -------
    array of shape (n_samples, n_samples)
        Symmetric, float64, from 0 to 1, on the members' device.

    Raises
    ------
    MemoryError
        At once, if its 8 * n_samples**2 bytes are not free. `DCEIVI` does without this matrix.

    Examples
    --------
    >>> coassociation([[0, 0, 1], [0, 0, -1]]).tolist()
    [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 0.5]]
    """
    device, partitions, records, on_device = read_members(members, backend)
    home, n = get_backend("cuda" if on_device else "cpu"), len(partitions[0].labels)
    check_memory(
        home,
        8 * n * n,
        f"The {n:,} x {n:,} co-association matrix",
        "Give a sample of the rows, or use DCEIVI, which does not build it.",
    )
    if failed := [record.name for record in records if record.labels is None]:
        warnings.warn(f"Left out members without labels: {', '.join(failed)}.", stacklevel=2)
    groups = group_members(device, partitions)
    xp, votes = device.xp, device.arrays.asarray(groups.votes)
    shares = home.xp.empty((n, n), np.float64)
    columns = groups.of_rows.astype(np.intp)

    def fill(block: slice) -> None:
        counts = xp.zeros((block.stop - block.start, votes.shape[1]), votes.dtype)
        for member, own in zip(votes, votes[:, columns[block], None], strict=True):
            counts += ((member == own) & (own != 0)).view(np.uint8)
        shares[block] = home.arrays.asarray((counts / len(votes)).take(columns, axis=1))

    # Byte counts are small, so a block can hold more of them.
    device.arrays.run_blocks(fill, n, -(-n // 4))
    return shares
