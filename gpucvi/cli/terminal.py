"""Progress and plain text on the terminal."""

import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from gpucvi._runtime.progress import Report
from gpucvi.cli.signals import exiting_on_signals

if TYPE_CHECKING:
    from gpucvi.report.summary import Record, Summary


def one_line(text: str) -> str:
    """Join the lines of a text, and spell out what a terminal would take for a command."""
    joined = " ".join(text.splitlines()).strip()
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in joined)


@contextmanager
def working() -> Iterator[Report]:
    """Show each stage that is reported, on standard error, during work that writes no result."""
    with ExitStack() as stack:
        status = None
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            status = stack.enter_context(Console(stderr=True).status("Starting"))

        def report(stage: str) -> None:
            if status is None:
                print(one_line(stage), file=sys.stderr, flush=True)
            else:
                status.update(Text(one_line(stage)))

        with exiting_on_signals(stack.close):
            yield report


@contextmanager
def computing() -> Iterator[list[str]]:
    """Say so if numba starts to compile, and collect the warnings meant for the user."""
    from numba.core import event

    class Notice(event.Listener):
        unsaid = threading.Lock()

        def on_start(self, _: Any) -> None:
            if self.unsaid.acquire(blocking=False):
                notice = "Compiling for this machine; later runs reuse the code and start faster"
                print(notice, file=sys.stderr, flush=True)

        def on_end(self, _: Any) -> None:
            pass

    messages: list[str] = []
    with event.install_listener("numba:compile", Notice()), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: messages.append(str(message))
        yield messages


def show(summary: "Summary", record: "Record", as_json: bool) -> None:
    """Print a result: its summary, or under --json its record."""
    from gpucvi._runtime.archive import encode_json

    print(encode_json(record) if as_json else _lay_out(*summary))


def _lay_out(headline: str, facts: Sequence[Sequence[str]], rows: Sequence[Sequence[str]]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cells(row: Sequence[str]) -> list[Text]:
        return [Text(one_line(cell)) for cell in row]

    console = Console(highlight=False, width=None if sys.stdout.isatty() else 100)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for fact in facts:
        grid.add_row(*cells(fact))
    parts: list[Any] = [Text(one_line(headline), style="bold"), "", grid]
    if rows:
        table = Table(box=None, pad_edge=False)
        for place, title in enumerate(rows[0]):
            is_text = not place or title == "description"
            table.add_column(title, justify="left" if is_text else "right", overflow="fold")
        for row in rows[1:]:
            table.add_row(*cells(row))
        parts += ["", table]
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    text = "\n".join(line.rstrip() for line in capture.get().splitlines())
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)
