"""The dense co-association matrix."""

from typing import Any

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.backend.types import Array, BackendName
from gpucvi.data.memory import check_memory
from gpucvi.ensemble.reading import read_groups


def coassociation(members: Any, *, backend: BackendName = "auto") -> Array:
    """Compute the share of members that put each two rows in one cluster (Fred and Jain, 2005).

    Parameters
    ----------
    members : list, dict or DataFrame of label arrays, or the result of `sweep`
        Labelings of the same rows. Noise (-1) shares a cluster with no row, not even itself.
        NaN, None or a mask leaves a row out of a member. A share is then of the members that
        hold both rows, and 0 if none does.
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
        At once, if its 8 * n_samples**2 bytes are not free. `consensus` does without this matrix.

    Examples
    --------
    >>> coassociation([[0, 0, 1], [0, 0, -1]]).tolist()
    [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 0.5]]
    """
    (device, of_rows, found), on_device = read_groups(members, backend, stacklevel=2)
    home, n = get_backend("cuda" if on_device else "cpu"), len(of_rows)
    check_memory(
        home,
        8 * n * n,
        f"The {n:,} x {n:,} co-association matrix",
        "Give a sample of the rows, or use consensus or DCEIVI, which do not build it.",
    )
    xp, votes = device.xp, device.arrays.asarray(found.labels)
    holds = None if found.holds is None else device.arrays.asarray(found.holds.astype(np.float64))
    shares = home.xp.empty((n, n), np.float64)
    columns = of_rows.astype(np.intp)

    def fill(block: slice) -> None:
        counts = xp.zeros((block.stop - block.start, votes.shape[1]), votes.dtype)
        for member, own in zip(votes, votes[:, columns[block], None], strict=True):
            counts += ((member == own) & (own != 0)).view(np.uint8)
        held = len(votes) if holds is None else xp.maximum(holds[:, columns[block]].T @ holds, 1)
        shares[block] = home.arrays.asarray((counts / held).take(columns, axis=1))

    # Byte counts are small, so a block can hold more of them.
    device.arrays.run_blocks(fill, n, -(-n // 4))
    return shares
