"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import gpucvi
from gpucvi.cli.signals import exiting_on_signals, unwinding_on_sigterm

Arguments = Mapping[str, Any]
"""A command's arguments, by the names of its parameters."""

MetricName = StrEnum("MetricName", ["euclidean", "cosine", "correlation", "haversine"])
SearchName = StrEnum("SearchName", ["exact", "approximate"])
GraphSearchName = StrEnum("GraphSearchName", ["auto", "exact", "approximate"])
BackendName = StrEnum("BackendName", ["auto", "cpu", "cuda"])
ExampleName = StrEnum(
    "ExampleName", ["blobs", "moons", "rings", "embedding", "customers", "messages", "cells"]
)

File = Annotated[
    Path | None,
    Argument(
        metavar="FILE",
        help="CSV or other text (also compressed), Parquet, Excel, .npy, .npz, .mtx or .h5ad.",
    ),
]
Example = Annotated[ExampleName | None, Option(help="Use generated data instead of a file.")]
Out = Annotated[
    Path | None,
    Option(metavar="DIR", help="Write report.html, labels.csv and the rest of the result here."),
]
Columns = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Cluster these columns only; patterns such as 'pc*' work."),
]
Ignore = Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")]
Id = Annotated[
    list[str] | None, Option("--id", metavar="COLUMN", help="Copy this column into labels.csv.")
]
Truth = Annotated[
    str | None,
    Option(metavar="COLUMN|FILE", help="Known classes, to compare the result with."),
]
Part = Annotated[
    str | None,
    Option(
        "--sheet",
        "--array",
        "--embedding",
        metavar="NAME",
        help="What to read from a workbook, .npz or .h5ad; of an .h5ad, by default X_pca or X.",
    ),
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first row holds names, if that is in doubt."),
]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help="The decimal mark, '.' or ','; the other separates thousands."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of a text file, if it is not UTF-8.")
]
METRIC_HELP = "How rows are compared. By default euclidean, or haversine for lat and lon columns."
Metric = Annotated[MetricName | None, Option(help=METRIC_HELP)]
Neighbors = Annotated[SearchName, Option(help="approximate is much faster on large embeddings.")]
GraphNeighbors = Annotated[
    GraphSearchName, Option(help="auto is approximate where that is much faster, and says so.")
]
Backend = Annotated[BackendName, Option(help="Where to compute; cuda never falls back.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The seed of every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, not as a summary.")]
Force = Annotated[bool, Option("--force", help="Overwrite another result in --out.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Share the work among a Dask cluster's workers.")
]
Resume = Annotated[
    bool, Option("--resume", help="Keep finished work under --out, and go on from what is there.")
]
_LIMITS = {
    "n_jobs": Annotated[
        int | None, Option(metavar="N", help="CPU threads; by default all that the job may use.")
    ],
    "memory_limit": Annotated[
        str | None, Option(metavar="SIZE", help="Memory for tiles of distances, such as 2GB.")
    ],
}


def with_limits(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --n-jobs and --memory-limit, and a clean end on SIGTERM."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        given = {name: options.pop(name) for name in _LIMITS}
        with unwinding_on_sigterm(), ExitStack() as stack:
            try:
                with exiting_on_signals(lambda: None):  # the heavy imports happen here
                    stack.enter_context(gpucvi.limits(**given))
            except ValueError as error:
                name, _, rest = str(error).partition(" ")
                if name not in _LIMITS:
                    raise
                raise BadParameter(f"--{name.replace('_', '-')} {rest}") from None
            command(**options)

    signature, kind = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(n, kind, default=None, annotation=a) for n, a in _LIMITS.items()]
    parameters = [*signature.parameters.values(), *added]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    run.__annotations__ = {**command.__annotations__, **_LIMITS}
    return run


def collect(given: Arguments) -> dict[str, Any]:
    """Return a command's arguments, with each choice as the plain text that the library takes."""
    if given.get("decimal") not in (None, ".", ","):
        raise BadParameter(f"--decimal must be '.' or ',', not {given['decimal']!r}.")
    return {name: v.value if isinstance(v, StrEnum) else v for name, v in given.items()}
