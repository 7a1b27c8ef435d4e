"""Compiling on several cores. numba compiles on one thread, so other processes fill its cache.

A *list* is a file that names kernels in the order in which some call needs them, one a line: the
module, the name and the argument types. The call works through it from the front, and helpers from
the back. Nothing waits for a helper, so one that fails or lags only leaves more to the caller.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from numba import types
from numba.core import event

from gpucvi._runtime.budget import current
from gpucvi._runtime.threads import thread_count

_MOST_HELPERS = 3  # each takes about 300 MB


@contextmanager
def helpers_for(kernel_list: Path) -> Iterator[None]:
    """Start helpers if anything has to be compiled in the block, and end them with it."""
    count = min(thread_count() - 1, _MOST_HELPERS)
    # A program that embeds Python may name itself as the interpreter.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if count == 0 or current.get().n_bytes < float("inf") or not is_python:
        yield
        return
    with ExitStack() as running:

        class Trigger(event.Listener):
            unused = threading.Lock()

            def on_start(self, _: Any) -> None:
                for number in range(count if self.unused.acquire(blocking=False) else 0):
                    with suppress(OSError):
                        helper = running.enter_context(_start(kernel_list, number, count))
                        running.callback(helper.kill)

            def on_end(self, _: Any) -> None:
                pass

        with event.install_listener("numba:compile", Trigger()):
            yield


def _start(*arguments: Any) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def write_type(kind: Any) -> str:
    """Spell a numba type as a line of a list holds it."""
    if isinstance(kind, types.Array):
        return f"Array({write_type(kind.dtype)}, {kind.ndim}, {kind.layout!r})"
    if isinstance(kind, types.BaseTuple):
        named = f", {kind.instance_class.__name__}" if hasattr(kind, "instance_class") else ""
        return f"BaseTuple.from_types([{', '.join(map(write_type, cast(Any, kind)))}]{named})"
    return "boolean" if kind == types.boolean else str(kind)


def compile_line(line: str) -> None:
    """Compile the kernel on a line of a list, or load it from the cache."""
    module, name, arguments = line.split(maxsplit=2)
    names = vars(import_module(module))
    names[name].compile(tuple(eval(f"[{arguments}]", names | vars(types))))


if __name__ == "__main__":
    _file, _number, _count = sys.argv[1:]
    for _line in Path(_file).read_text("utf-8").splitlines()[::-1][int(_number) :: int(_count)]:
        compile_line(_line)
