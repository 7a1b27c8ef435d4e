"""Timing one side of one case. This runs in a worker process."""

import re
import resource
import statistics
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.speed.case import Command

_MOST_RUNS = 9
_LONGEST_LOOP = 30  # seconds; of a longer loop only a part is timed
_LOOP_PART = 4


def time_side(stage, group, number, place, data, folder, seconds, cuda):
    """Return the timings, memory and answer of a side. `stage(name)` is called before each wait.

    The first call, on a small input, loads and compiles. Calls on the whole input then repeat
    until they have taken `seconds`, or five times that for the first three, since the first may
    still load code. One that had to compile more is not counted.
    """
    case = import_module(f"benchmarks.speed.{group}").CASES[number]
    side = case.sides[place]
    on_gpu = cuda and side.module.startswith(("gpucvi", "cupy", "torch"))
    clock = _gpu_clock if on_gpu else time.perf_counter

    def load(data):
        inputs = data and data.load(folder)
        return (inputs, 0.0) if not (on_gpu and data) else upload(inputs)

    def timed(*arguments):
        start = clock()
        return side.call(module, *arguments), clock() - start

    stage("setup")
    small, _ = load(data and data.small())
    start = clock()
    module = import_module(side.module)
    if not case.cold:
        side.call(module, small, *[0] * bool(side.loop))
    result = {"first": None if case.cold else clock() - start, "part": ""}
    inputs, upload_time = load(data)
    before = _memory("VmRSS")
    if side.loop:
        answer, times, result["part"] = _time_loop(stage, timed, inputs, side.loop)
    else:
        answer, times = _repeat(stage, timed, inputs, seconds)
    stage("setup")
    if isinstance(answer, Command):
        answer, peak = None, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        # A child's count starts at its parent's size, so a peak under that cannot be seen.
        if before and peak > 1.1 * _memory("VmHWM"):
            result["whole"] = peak
    elif before:
        result["whole"] = _memory("VmHWM")
        result["extra"] = result["whole"] - before
    start = clock()
    result["answer"] = _to_host(answer)
    if on_gpu:
        pool = import_module("cupy").get_default_memory_pool()
        result |= {"upload": upload_time, "download": clock() - start}
        result["device"] = pool.used_bytes() + pool.free_bytes()
        pool.free_all_blocks()  # a peer's process lives on
    return result | {"times": times, "seconds": statistics.median(times)}


def _repeat(stage, timed, inputs, seconds):
    from numba.core.event import install_recorder

    times = []
    while len(times) < _MOST_RUNS and sum(times) <= (seconds if len(times) > 2 else 5 * seconds):
        stage("call")
        answer = None  # the last answer must not add to this call's memory
        with install_recorder("numba:compile") as compiled:
            answer, elapsed = timed(inputs)
        if not compiled.buffer:
            times.append(elapsed)
    return answer, times


def _time_loop(stage, timed, inputs, count):
    """Time evenly spaced steps, and the rest if that is quick. Steps not run answer None."""
    answers, times = [None] * count, {}

    def run(steps):
        for step in steps:
            stage("call")
            answers[step], times[step] = timed(inputs, step)
        return statistics.mean(times.values()) * count

    total = run({int((i + 0.5) * count / _LOOP_PART) for i in range(_LOOP_PART)})
    if total < _LONGEST_LOOP:
        return answers, [run(set(range(count)) - set(times))], ""
    return answers, [total], f"scaled from {len(times)} of {count}"


def _gpu_clock():
    import_module("cupy").cuda.runtime.deviceSynchronize()
    return time.perf_counter()


def upload(inputs):
    """Move an input's arrays to the device; return it, and the time that took."""
    start, arrays = _gpu_clock(), vars(inputs)
    for name, value in arrays.items():
        if isinstance(value, np.ndarray):
            arrays[name] = import_module("cupy").asarray(value)
    return inputs, _gpu_clock() - start


def _to_host(answer):
    if isinstance(answer, list):
        return [_to_host(each) for each in answer]
    on_gpu = hasattr(answer, "__cuda_array_interface__")
    return import_module("cupy").asarray(answer).get() if on_gpu else answer


def _memory(field):
    """Return a size in bytes from Linux's account of this process, and 0 elsewhere."""
    status = Path("/proc/self/status")
    found = status.exists() and re.search(rf"{field}:\s*(\d+) kB", status.read_text())
    return int(found[1]) * 1024 if found else 0
