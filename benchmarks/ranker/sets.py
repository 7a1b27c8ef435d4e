"""The labelled sets that the model is fitted to, and which of them are related."""

import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import everyday, families
from benchmarks.ranker import large, realistic, shapes
from benchmarks.ranker.growth import LargeDraws
from benchmarks.suite import Problem, load_suite

REAL = "embeddings", "tables", "mixed", "cells"

# How many sets each generator supplies. The held-out everyday kinds are not among them.
GENERATED = {
    **dict.fromkeys((*families.FAMILIES, *families.TABLES, *everyday.STUDIED), 4),
    everyday.large: 1,
    realistic.in_heavy_background: 50,
    realistic.flags_alone: 12,
    everyday.few_rows: 24,
    everyday.one_log_normal: 12,
    everyday.one_heavy_tailed: 12,
    everyday.hundreds: 12,
    everyday.in_background: 12,
    everyday.rare: 8,
    everyday.one_with_outliers: 16,
    shapes.drawing: 160,
    shapes.joined: 90,
    shapes.interlocked: 70,
    shapes.far_apart: 80,
    shapes.one_shape: 60,
    realistic.measurements: 180,
    realistic.expression: 30,
    realistic.single_cells: 20,
    realistic.cytometry: 12,
    realistic.texts: 24,
    realistic.texts_of_any_length: 6,
    realistic.intents: 20,
    realistic.pictures: 14,
    realistic.survey: 30,
    realistic.species: 30,
    realistic.records: 40,
    realistic.mixed_table: 40,
    realistic.handful: 40,
    realistic.one_of_measurements: 24,
    realistic.one_of_texts: 8,
    realistic.one_of_answers: 20,
    realistic.one_of_small_counts: 24,
    realistic.one_plain: 220,
}
# The same for the judge of large data.
LARGE = {
    large.blobs: 70,
    large.rare_groups: 12,
    large.rare_beside_one: 20,
    large.far_outliers: 24,
    large.thin_bands: 14,
    large.planted_topics: 12,
    large.many_intents: 30,
    large.many_texts: 24,
    shapes.drawing: 24,
    shapes.interlocked: 10,
    shapes.one_shape: 12,
    realistic.in_heavy_background: 16,
    realistic.measurements: 36,
    realistic.cytometry: 8,
    realistic.pictures: 14,
    realistic.survey: 6,
    realistic.species: 4,
    realistic.records: 6,
    realistic.mixed_table: 8,
    realistic.one_plain: 30,
    realistic.one_of_measurements: 8,
    realistic.one_of_small_counts: 4,
    realistic.one_of_answers: 4,
    realistic.one_of_texts: 2,
    realistic.flags_alone: 3,
}
# Sets that share rows, or the source of their rows. Numbered series are joined by `family`.
_RELATIVES = {
    "wine27": "uci/wine",
    "wisconsin": "uci/wdbc",
    "cifar100": "cifar10",
    "pbmc68k": "zheng_sorted",
}


def family(problem):
    """Name the group of related sets, which cross-validation keeps together."""
    name = problem.name.partition("~")[0]
    if "/" in name:
        return re.sub(r"(_t\d.*|_noisy|_outliers|\d+)$", "", name)
    return _RELATIVES.get(name, name)


def load_corpus(folder):
    """Yield the real sets as they load: embeddings as arrays, and the rest as DataFrames."""
    for kind in REAL:
        for path in sorted(Path(folder, kind).iterdir()):
            name = path.name.partition(".")[0]
            if path.suffix == ".npz":
                arrays = np.load(path)
                yield Problem(kind, name, arrays["X"], [arrays["y"]])
            else:
                table = pd.read_csv(path)
                yield Problem(kind, name, table, [table.pop("class").factorize()[0]])


def load_public(folder):
    """Yield the corpus and the suite."""
    yield from load_corpus(Path(folder, "corpus"))
    for problem in load_suite(Path(folder, "suite")):
        yield problem._replace(battery="suite", name=f"{problem.battery}/{problem.name}")


def load_all(folder):
    """Yield every set: the public ones, random parts of the real ones, and the generated ones."""
    for problem in load_public(folder):
        yield problem
        if problem.battery in REAL or problem.name.startswith("uci/"):
            yield from filter(None, (_draw_part(problem, trial) for trial in range(3)))
    for generator, count in GENERATED.items():
        for trial in range(count):
            rng = _random(generator.__name__, trial)
            X, *levels = generator(rng)
            rows = rng.permutation(len(X))[:10_000]
            references = [labels[rows] for labels in levels]
            yield Problem("generated", f"{generator.__name__} {trial}", _take(X, rows), references)


def load_large():
    """Yield generated sets of more than 10,000 rows."""
    for generator, count in LARGE.items():
        for trial in range(count):
            rng = LargeDraws(_random(f"large {generator.__name__}", trial).bit_generator)
            X, labels = generator(rng)
            rows = rng.permutation(len(X))
            if len(rows) > 10_000:
                yield Problem(
                    "generated",
                    f"large_{generator.__name__} {trial}",
                    _take(X, rows),
                    [labels[rows]],
                )


def _draw_part(problem, trial):
    """Return some of a set's classes, rows and columns, or None if too little is left."""
    rng, labels = _random(problem.name, trial), problem.references[0]
    k = labels.max() + 1
    classes = rng.permutation(k)[: max(2, round(k * rng.uniform(0.4, 1.1)))]
    chances = np.zeros(k + 1)
    chances[classes], chances[-1] = rng.uniform(0.5, 1, len(classes)), 0.7 * len(classes) / k
    rows = rng.permutation(np.flatnonzero(rng.random(len(labels)) < chances[labels]))
    rows = rows[: rng.choice([700, 1200, 2000])]
    if len(rows) < 30 or np.sort(np.bincount(labels[rows] + 1, minlength=3)[1:])[-2] < 8:
        return None
    X = _take(problem.X, rows)
    if isinstance(X, pd.DataFrame) and X.shape[1] >= 6:
        X = X.loc[:, rng.random(X.shape[1]) < 0.85]
    return Problem("part", f"{problem.name}~{trial}", X, [labels[rows]])


def _random(name, trial):
    return np.random.default_rng([1, zlib.crc32(name.encode()), trial])


def _take(X, rows):
    return X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]
