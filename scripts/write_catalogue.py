"""Rewrite the catalogue in docs/indices.md from the registry: python scripts/write_catalogue.py"""

import re
from pathlib import Path

from gpucvi.data.dataset import ALL_METRICS
from gpucvi.indices.base import InternalIndex, option_names
from gpucvi.indices.registry import EXTERNAL, INTERNAL

PAGE = Path(__file__).parents[1] / "docs" / "indices.md"
HEADER = "Index", "Better", "Range", "Cost", "Noise", "Input", "Options", "When it misleads"


def describe(index):
    better, cost, noise, takes = index.better, "one contingency table", "a label", "two labelings"
    if isinstance(index, InternalIndex):
        better += " †" * index.relative
        cost, noise = index.cost, "own rule" if index.own_noise else "`noise=`"
        takes = "any metric" if index.metrics == ALL_METRICS else ", ".join(index.metrics)
        takes += "; sparse" * index.sparse
    options = ", ".join(f"`{name}`" for name in option_names(index.compute))
    return f"`{index.name}`", better, index.range, cost, noise, takes, options, index.misleads


def with_catalogue(page):
    """Return the page with a fresh table in place of the one that it has."""
    rows = [HEADER, ["---"] * len(HEADER), *map(describe, [*INTERNAL.values(), *EXTERNAL.values()])]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    fresh, found = re.subn(r"(?m)^\| Index \| Better \|.*\n(\|.*\n)*", lambda _: table, page)
    if found != 1:
        raise ValueError(f"{PAGE} must hold one catalogue, not {found}.")
    return fresh


if __name__ == "__main__":
    PAGE.write_text(with_catalogue(PAGE.read_text("utf-8")), "utf-8")
