"""Ending a command at once on Ctrl-C or SIGTERM.

Process 1 of a container ignores a signal unless it has a handler, so SIGTERM gets one too.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_WORDS: dict[int, str] = {signal.SIGINT: "Interrupted", signal.SIGTERM: "Terminated"}


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Make SIGTERM an exception, as Ctrl-C is, so that half-written files are removed."""
    with ExitStack() as stack:
        _handle(stack, signal.SIGTERM, _unwind)
        yield


@contextmanager
def exiting_on_signals(tidy: Callable[[], Any]) -> Iterator[None]:
    """Call `tidy` and end the process on either signal, whatever its threads are doing.

    An exception would wait for the other threads, and numba's compiler can swallow it.
    """
    once = threading.RLock()

    def stop(number: int, *_: Any) -> None:
        with once:
            try:
                tidy()
                os.write(2, f"{_WORDS[number]}; no result was written.\n".encode())
            finally:
                os._exit(128 + number)  # as shells report a signal

    with ExitStack() as stack:
        if taken := [number for number in _WORDS if _handle(stack, number, stop)]:
            # Handlers wait for the main thread, which may be inside a long kernel. But Python
            # writes a signal's number to this socket at once, and another thread can act on that.
            reader, writer = map(stack.enter_context, socket.socketpair())
            writer.setblocking(False)

            def watch() -> None:
                while (number := reader.recv(1)[0]) and number not in taken:
                    pass
                if number:
                    stop(number)

            watcher = threading.Thread(target=watch, name="gpucvi-signals", daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(writer.send, b"\0")
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        yield


def _unwind(number: int, _: Any) -> None:
    sys.exit(128 + number)


def _handle(stack: ExitStack, number: int, handler: Callable[..., None]) -> bool:
    """Take a signal until `stack` closes, unless the caller ignores it or has a handler."""
    main = threading.current_thread() is threading.main_thread()
    unclaimed = signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler, _unwind)
    if main and unclaimed:
        stack.callback(signal.signal, number, signal.signal(number, handler))
    return main and unclaimed
