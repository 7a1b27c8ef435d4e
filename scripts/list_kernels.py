"""Rewrite the list of the kernels that `select` needs for a table: python scripts/list_kernels.py

With --print, it is printed instead. It must run in a new process, which has loaded no kernel.
"""

import sys
from pathlib import Path

import numpy as np
from numba.core.dispatcher import Dispatcher

import gpucvi
from gpucvi._runtime.precompile import write_type

LIST = Path(gpucvi.__file__).with_name("selection") / "kernels.txt"


def list_kernels():
    lines, compile_kernel, under_way = [], Dispatcher.compile, []

    def record(kernel, signature):
        function = kernel.py_func
        if not under_way and function.__module__.startswith("gpucvi."):
            arguments = ", ".join(map(write_type, signature))
            lines.append(f"{function.__module__} {function.__name__} {arguments}\n")
        under_way.append(kernel)
        try:
            return compile_kernel(kernel, signature)
        finally:
            under_way.pop()

    Dispatcher.compile = record
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 8)) + 4 * random.normal(size=(6, 8))[np.arange(600) % 6]
    gpucvi.select(X.round(5), backend="cpu", n_jobs=1).layout  # noqa: B018
    return "".join(lines)


if __name__ == "__main__":
    if "--print" in sys.argv:
        print(list_kernels(), end="")
    else:
        LIST.write_text(list_kernels(), "utf-8")
