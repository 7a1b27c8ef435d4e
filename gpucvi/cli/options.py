"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MetricName = StrEnum("MetricName", ["euclidean", "cosine"])
SearchName = StrEnum("SearchName", ["exact", "approximate"])
BackendName = StrEnum("BackendName", ["auto", "cpu", "cuda"])
ExampleName = StrEnum("ExampleName", ["blobs", "moons", "rings", "embedding"])

File = Annotated[
    Path | None,
    Argument(
        metavar="FILE",
        help="CSV, TSV or whitespace table (also compressed), Parquet, Excel, .npy, .npz or .h5ad.",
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
Metric = Annotated[MetricName, Option(help="How rows are compared.")]
Neighbors = Annotated[
    SearchName, Option(help="approximate is much faster on large embeddings, and needs FAISS.")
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
