"""Passes over a whole input, at sizes that reach their kernels."""

import numpy as np
import pytest

from gpucvi.backend import get_backend


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [5, 1_100_003])
@pytest.mark.parametrize("worst", [7.5, -7.5, -np.inf, np.nan, -np.nan])
def test_largest_magnitude(dtype, n, worst, backend):
    chosen = get_backend(backend)
    for place in 0, n - 1:
        values = np.linspace(-3, 2, n, dtype=dtype)
        values[place] = worst
        found = chosen.scans.largest_magnitude(chosen.arrays.asarray(values))
        np.testing.assert_equal(found, abs(worst))


@pytest.mark.parametrize("dtype", ["float32", "float64", ">f8", "int16", "bool"])
@pytest.mark.parametrize("shape", [(3, 2), (40_001, 3), (16, 5001), (70_003, 17)])
def test_copy_of_columns(dtype, shape, backend):
    chosen = get_backend(backend)
    source = np.random.default_rng(0).integers(100, size=shape).astype(dtype, order="F")
    source.flags.writeable = False
    target = chosen.xp.empty(shape, np.float32 if dtype == "float32" else np.float64)
    chosen.scans.copy(chosen.arrays.asarray(source), target)
    np.testing.assert_array_equal(chosen.arrays.to_host(target), source)
