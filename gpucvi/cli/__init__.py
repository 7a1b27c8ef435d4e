"""The `gpucvi` command, one module a subcommand.

So that --help answers at once, those modules import what is heavy only when they run. Each works
inside `working`, where a signal ends it at once, and writes afterwards, where a signal unwinds.
The commands that read a table share `source`, for their input, and `job`, for their output.
"""

import os
import re
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from gpucvi import __version__
from gpucvi.cli.doctor import doctor
from gpucvi.cli.ensemble import ensemble
from gpucvi.cli.options import with_limits
from gpucvi.cli.predict import predict
from gpucvi.cli.score import score
from gpucvi.cli.segment import segment
from gpucvi.cli.select import select
from gpucvi.cli.terminal import one_line

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in select, predict, score, ensemble, segment, doctor:
    app.command()(with_limits(command))


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Find which clustering of your data to trust.

    To try it: gpucvi select --example moons --out report
    """
    if version or context.invoked_subcommand is None:
        print(f"gpucvi {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its status. An error is one line, unless GPUCVI_DEBUG is set."""
    try:
        return app(arguments, prog_name="gpucvi", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        return 130  # as shells report SIGINT
    except Exception as error:
        if os.environ.get("GPUCVI_DEBUG"):
            raise
        print(f"error: {one_line(_describe(error))}", file=sys.stderr)
        return getattr(error, "exit_code", 1)


def _describe(error: Exception) -> str:
    if hasattr(error, "format_message"):  # Typer's, for a mistake in the command itself
        message = error.format_message()
        if "unexpected extra argument" in message:
            message += (
                ". Give one file, join columns with commas, and quote patterns such as 'pc*'."
            )
        return message
    if isinstance(error, MemoryError):
        if str(error).endswith("."):  # a sentence, with the size needed
            return str(error)
        return f"Out of memory ({error}). Use fewer rows or columns."
    if isinstance(error, ValueError | OSError | RuntimeError):  # with advice in the command's terms
        message = (
            str(error).replace("columns='X'", "--embedding X").replace("columns=", "--columns")
        )
        return re.sub(r"metric='(\w+)'", r"--metric \1", message)
    return f"{type(error).__name__}: {error}. Set GPUCVI_DEBUG=1 to see where."
