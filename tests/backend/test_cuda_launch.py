"""The kernel loader, and the built-ins that emulation must get as a device does."""

import numpy as np
import pytest

SOURCE = """
#include "common.cuh"

extern "C" __global__ void scale(int n, const REAL* x, const int* shifts, double by, double* out) {
    const long long i = thread_number();
    if (i < n) out[i] = by * x[i] + (shifts ? shifts[i] : 0);
}

extern "C" __global__ void __launch_bounds__(64) total(const REAL* x, double* sums, int* odd) {
    __shared__ double staged[64];
    extern __shared__ double by_warp[];
    staged[threadIdx.x] = x[thread_number()];
    __syncthreads();
    double sum = staged[63 - threadIdx.x];
    const unsigned votes = __ballot_sync(WHOLE_WARP, (int)sum % 2);
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(WHOLE_WARP, sum, step);
    if (threadIdx.x % 32 == 0) {
        by_warp[threadIdx.x / 32] = sum;
        atomicAdd(odd, __popc(votes));
    }
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = by_warp[0] + by_warp[1];
}

extern "C" __global__ void hang(const REAL* x) {
    if (threadIdx.x) __syncwarp();
    else __syncthreads();
}

extern "C" __global__ void careless(int fault, REAL* x) {
    __shared__ REAL staged[64];
    const int own = threadIdx.x;
    if (fault != 1) staged[own] = own;
    fault == 2 ? (void)__ballot_sync(WHOLE_WARP, 1) : __syncwarp();
    REAL sum = staged[own ^ 1];
    if (fault != 3) __syncthreads();
    sum += staged[own ^ 32];
    if (fault == 4) {
        if (own == 0) x[0] += sum;
    } else if (fault == 5 ? x[0] >= 0 : *(volatile REAL*)x >= 0) {
        atomicAdd(x, sum);
    }
}
"""


@pytest.fixture
def load(tmp_path):
    def load(name):
        from gpucvi.backend.cuda.launch import REALS, Kernel

        (tmp_path / "test.cu").write_text(SOURCE)
        return Kernel(str(tmp_path / "test.cu"), name, REAL=REALS)

    return load


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [0, 1, 300])
def test_arguments_reach_the_kernel(cuda, load, dtype, n):
    import cupy

    scale, x, out = load("scale"), cupy.arange(n, dtype=dtype), cupy.empty(n)
    scale(n, n, x, None, 2, out)
    np.testing.assert_array_equal(out.get(), 2 * np.arange(n))
    scale(n, np.int64(n), x, cupy.ones(n, np.int32), np.float32(0.5), out)
    np.testing.assert_array_equal(out.get(), np.arange(n) / 2 + 1)


def test_wrong_arguments_are_refused(cuda, load):
    import cupy

    scale, x = load("scale"), cupy.ones(4)
    for arguments, message in [
        ((4, x, None, 1.0), "takes 5 arguments"),
        ((4, x, None, 1.0, np.ones(4)), "`out`.*device array"),
        ((4, x, None, 1.0, cupy.ones(8)[::2]), "`out`.*C-contiguous"),
        ((4, x, cupy.ones(4, np.int64), 1.0, x), "`shifts`.*int32"),
        ((4.0, x, None, 1.0, x), "`n`.*host int32"),
        ((4, x, None, x.sum(), x), "`by`.*host float64"),
        ((4, x.astype(np.int32), None, 1.0, x), "is declared for"),
    ]:
        with pytest.raises(TypeError, match=message):
            scale(4, *arguments)
    with pytest.raises(OverflowError):
        scale(4, np.int64(2**31), x, None, 1.0, x)
    with pytest.raises(ValueError, match="cannot be launched"):
        scale.launch((1, 65536), 32, 4, x, None, 1.0, x)


def test_threads_share_memory_and_exchange_values(cuda, load):
    import cupy

    x = np.random.default_rng(0).integers(100, size=(5, 64)).astype(float)
    sums, odd = cupy.empty(5), cupy.zeros(1, np.int32)
    load("total").launch(5, 64, cupy.asarray(x), sums, odd, shared_bytes=16)
    np.testing.assert_array_equal(sums.get(), x.sum(axis=1))
    assert odd.item() == (x % 2).sum()


def test_emulation_reports_a_deadlock_and_goes_on(emulated, load):
    import cupy

    x = cupy.ones(1)
    with pytest.raises(RuntimeError, match="deadlock"):
        load("hang")(1, x)
    load("scale")(1, 1, x, None, 3, x)
    assert x.item() == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, "read before it is written"),
        (2, "race in shared memory"),  # a vote orders no memory
        (3, "race in shared memory|read before"),  # between warps
        (4, "race in global memory"),  # between blocks
        (5, "race in global memory"),  # a plain read beside atomics
    ],
)
def test_emulation_finds_races(emulated, load, monkeypatch, fault, message):
    import cupy

    monkeypatch.setenv("EMULATION_RACES", "1")
    careless, x = load("careless"), cupy.zeros(1)
    careless.launch(2, 64, 0, x)
    assert x.item() == 4 * sum(range(64))
    with pytest.raises(RuntimeError, match=message):
        careless.launch(2, 64, fault, x)
