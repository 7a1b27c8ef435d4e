"""The part of CuPy's interface that the stand-in offers, as signatures.txt records it.

To offer more, add a line with the bare name and run `python tests/emulation/signatures.py` with the
oldest supported CuPy on the path (it needs no GPU). That rewrites every line from the real package.
"""

import inspect
import re
import sys
from operator import attrgetter
from pathlib import Path

FILE = Path(__file__).with_suffix(".txt")


def read():
    """Return each name's signature, or "ufunc", or "same" where CuPy re-exports NumPy's object."""
    found = {}
    for line in FILE.read_text().splitlines():
        name, text = line.split(" ", 1)
        found[name] = inspect.signature(eval(f"lambda {text[1:-1]}: 0")) if "(" in text else text
    return found


def _describe(cupy, name):
    import numpy

    target = attrgetter(name)(cupy)
    if isinstance(target, cupy.ufunc):
        return "ufunc"
    if target is getattr(numpy, name, numpy) or isinstance(target, float):
        return "same"
    try:
        signature = inspect.signature(target)
    except (TypeError, ValueError):  # compiled functions open their docstrings with it
        text = re.search(r"\((.*)\)", target.__doc__)[1]
        text = re.sub(r"\b(int|_ndarray_base|Py_ssize_t) ", "", text)
        signature = inspect.signature(eval(f"lambda {text}: 0"))
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else 0)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))


if __name__ == "__main__":
    del sys.path[0]  # this folder, where the stand-in is
    import cupy

    names = sorted({line.split()[0] for line in FILE.read_text().splitlines()})
    FILE.write_text("".join(f"{name} {_describe(cupy, name)}\n" for name in names))
