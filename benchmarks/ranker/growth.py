"""Making any generator draw large data."""

import numpy as np


class LargeDraws(np.random.Generator):
    """A source of random numbers that also asks generators for more than 10,000 rows."""


def grown(rng, n_rows, share=1.0):
    """Return `n_rows`, or for `LargeDraws` that share of a large number."""
    return (
        int(share * rng.choice([13_000, 16_000, 24_000, 45_000]))
        if isinstance(rng, LargeDraws)
        else n_rows
    )
