"""What every command gets: --n-jobs, --memory-limit and a clean end on SIGTERM."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Annotated, Any

from typer import BadParameter, Option

import gpucvi
from gpucvi.cli.stopping import exiting_on_signals, unwinding_on_sigterm

_OPTIONS = {
    "n_jobs": Annotated[
        int | None, Option(metavar="N", help="CPU threads; by default all that the job may use.")
    ],
    "memory_limit": Annotated[
        str | None, Option(metavar="SIZE", help="Memory for tiles of distances, such as 2GB.")
    ],
}


def within_allowance(command: Callable[..., None]) -> Callable[..., None]:
    """Add the two options to a command, and run it under their limits."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        given = {name: options.pop(name) for name in _OPTIONS}
        with unwinding_on_sigterm(), ExitStack() as stack:
            try:
                with exiting_on_signals(lambda: None):  # the heavy imports happen here
                    stack.enter_context(gpucvi.limits(**given))
            except ValueError as error:
                name, _, rest = str(error).partition(" ")
                if name not in _OPTIONS:
                    raise
                raise BadParameter(f"--{name.replace('_', '-')} {rest}") from None
            command(**options)

    signature, kind = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(n, kind, default=None, annotation=a) for n, a in _OPTIONS.items()]
    parameters = [*signature.parameters.values(), *added]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {**command.__annotations__, **_OPTIONS}
    return run
