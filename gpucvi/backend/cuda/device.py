"""Whether the current device can run our kernels."""

from functools import cache

import cupy

# The newest instructions that the kernels use: warp votes, and atomic sums of float64.
TRIAL_KERNEL = """
extern "C" __global__ void trial(double* sum) {
    if (__any_sync(0xffffffff, threadIdx.x == 0)) atomicAdd(sum, 1.0);
}
"""
_OLDEST, _OLDEST_FOR_CUDA_13 = (6, 0), (7, 5)  # compute capabilities


def compile_problem() -> str | None:
    """Say why kernels do not compile for the current device, and the fix; None when they do."""
    number = cupy.cuda.runtime.getDevice()
    try:
        _compile_trial(number)
    except Exception as error:  # CuPy's compiler, NVRTC and the driver share no type of error
        device = cupy.cuda.runtime.getDeviceProperties(number)
        capability, cause = (device["major"], device["minor"]), " ".join(str(error).split())
        return (
            f"kernels do not compile or load on the {device['name'].decode()}, of compute "
            f"capability {device['major']}.{device['minor']} ({cause}); {_advise(capability)}"
        )
    return None


@cache  # a failure is not kept, since its cause may pass, as when the device is full
def _compile_trial(device: int) -> None:
    cupy.RawModule(code=TRIAL_KERNEL, options=("--std=c++17",)).get_function("trial")


def _advise(capability: tuple[int, int]) -> str:
    if capability < _OLDEST:
        return "use a card of compute capability 6.0 or more"
    if capability < _OLDEST_FOR_CUDA_13 and cupy.cuda.runtime.runtimeGetVersion() >= 13000:
        return (
            "CUDA 13 needs 7.5 or more, so uninstall cupy-cuda13x and install gpucvi with its "
            "cuda12 extra"
        )
    return (
        "check with nvidia-smi that the card is free, and install gpucvi with the cuda12 or "
        "cuda13 extra that matches the driver"
    )
