"""The table of medians and shares, with a column for each cluster."""

from typing import Any

import numpy as np

from gpucvi.explain.excerpt import GENE, Measurements
from gpucvi.explain.traits import expand_categories
from gpucvi.report.levels import Level
from gpucvi.report.wording import percent

_MOST_CLUSTERS, _MOST_ROWS = 30, 25
_WIDEST = 10  # clusters in one block, which must fit across a printed page
_SHADES = " far-below", " below", "", " above", " far-above"
_BOUNDS = -1, -0.4, 0.4, 1  # of the shades, in standard deviations of the column


def tabulate_profiles(level: Level, measurements: Measurements | None) -> dict[str, Any] | None:
    """Return blocks of the table for the largest clusters, and the words that explain it."""
    if measurements is None or len(level.sizes) < 2 or not level.profiles.size:
        return None
    clusters, table = level.largest(_MOST_CLUSTERS), level.profiles
    values, features = expand_categories(measurements.values, measurements.columns)
    of_genes = features[0].column.kind == GENE
    if of_genes:  # the table has only the markers
        places = {feature.name: at for at, feature in enumerate(features)}
        kept = [places[name] for name in table.columns]
        values, features = values[:, kept], [features[at] for at in kept]

    columns = [column for _, column in table.items()]
    numbers = np.array(
        [c.cat.codes.replace(-1, np.nan) if c.dtype == "category" else c for c in columns], float
    )
    known = np.ma.masked_invalid(numbers)
    usual = np.ma.average(known, axis=1, weights=level.sizes)
    spreads = np.ma.masked_invalid(values).std(axis=0)
    offsets = ((known - usual[:, None]) / spreads[:, None]).filled(0)[:, clusters]
    order = np.argsort(-np.ptp(offsets, axis=1).round(6), kind="stable")[:_MOST_ROWS].tolist()
    rows = []
    for at in order:
        feature, cells = features[at], columns[at].iloc[clusters]
        is_share = feature.level is not None
        name = (
            f"{feature.column.name} is {feature.column.levels[feature.level or 0]}"
            if is_share
            else feature.name
        )
        shades = [_SHADES[shade] for shade in np.digitize(offsets[at], _BOUNDS)]
        rows.append((name, list(zip(_write(cells, is_share), shades, strict=True))))

    guide = {
        "Each figure is the mean expression of a marker gene in a cluster.": of_genes,
        "Each figure is a cluster's median, or the share of its rows in a category.": not of_genes,
        "Orange is above the usual value and blue is below it.": True,
        f"These are the {len(order)} of {len(columns):,} lines that differ most.": len(order)
        < len(columns),
        f"These are the {len(clusters)} largest clusters.": len(clusters) < len(level.sizes),
    }
    spans = np.array_split(np.arange(len(clusters)), -(-len(clusters) // _WIDEST))
    return {
        "guide": " ".join(text for text, applies in guide.items() if applies),
        "blocks": [
            {
                "clusters": [clusters[at] for at in span],
                "rows": [(name, [cells[at] for at in span]) for name, cells in rows],
            }
            for span in spans
        ],
    }


def _write(cells: Any, is_share: bool) -> list[str]:
    """Write one line of the table, with the digits that tell its figures apart."""
    if cells.dtype == "category" or cells.isna().all():
        return ["–" if cell != cell else str(cell) for cell in cells]
    if is_share:
        return [
            "–" if c != c else percent(c).replace("under ", "<").replace("over ", ">")
            for c in cells
        ]
    largest = cells.abs().max()
    step = (cells.max() - cells.min()) or largest or 1
    decimals = 1 - int(np.floor(np.log10(step)))
    decimals = 0 if (cells.dropna() % 1 == 0).all() else max(decimals, 0)
    spec = (
        ".3g" if decimals > 6 or largest >= 1e12 else f"z{',' * bool(largest >= 1e4)}.{decimals}f"
    )
    return ["–" if cell != cell else format(cell, spec) for cell in cells]
