"""How the drawn cases speed up with threads: python -m benchmarks.threads --seed 7

Each case is timed on 1, 2 and `--threads` threads. With fewer cores than that, the last timing
shows only what the threads cost each other. "Tasks allow" needs no cores: it times every task on
one thread, and deals the tasks to imagined ones. It leaves out the GIL and the speed of memory.
"""

import argparse
import heapq
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib import import_module
from unittest.mock import patch

import gpucvi
from gpucvi._runtime.threads import run_each


def seconds(call, n_threads):
    times = []
    with gpucvi.limits(n_jobs=n_threads):
        while len(times) < 3 or (sum(times) < 0.1 and len(times) < 15):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def allowed_by_tasks(call, n_threads):
    """Return the speed-up if each task went to the first free thread, at no cost."""
    saved = 0.0

    def deal(work, items, *, at_once=None):
        nonlocal saved
        results, ends, busy, left = [], [0.0] * min(at_once or n_threads, n_threads), 0.0, 0.0
        for item in items:
            before, start = saved, time.perf_counter()
            results.append(work(item))
            taken = time.perf_counter() - start
            shortened = taken - (saved - before)  # by the tasks within it
            heapq.heapreplace(ends, ends[0] + shortened)
            busy, left = busy + taken, left + shortened
        saved += left - max(*ends, busy / n_threads)
        return results

    with ExitStack() as stack, gpucvi.limits(n_jobs=n_threads):
        for name, module in list(sys.modules.items()):
            if name.startswith("gpucvi.") and vars(module).get("run_each") is run_each:
                stack.enter_context(patch.object(module, "run_each", deal))
        start = time.perf_counter()
        call()
        taken = time.perf_counter() - start
    return taken / (taken - saved)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=16)
    options = parser.parse_args()
    os.environ["BENCHMARK_SEED"], many, ratios = str(options.seed), options.threads, []
    print(f"{os.cpu_count()} cores\n")
    print(f"| Work | Input | One thread | Two gain | {many} gain | Tasks allow |\n{'|---' * 6}|")
    for case in import_module("benchmarks.speed.drawn").CASES:
        with tempfile.TemporaryDirectory() as folder:
            case.data.write(folder)
            inputs = case.data.load(folder)

        def call(case=case, inputs=inputs):
            case.call(gpucvi, inputs)

        call()
        one, two, all_threads = (seconds(call, count) for count in (1, 2, many))
        ratios.append((one / two, one / all_threads, allowed_by_tasks(call, many)))
        gains = " | ".join(f"{ratio:.1f}x" for ratio in ratios[-1])
        print(f"| {case.name} | {case.data} | {1e3 * one:,.1f} ms | {gains} |", flush=True)
    means = (f"{statistics.geometric_mean(each):.2f}x" for each in zip(*ratios, strict=True))
    print(f"| Geometric mean | | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
