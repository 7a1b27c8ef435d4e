"""The figures and true scores of every candidate of every set, computed once and kept."""

import pickle
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.ranker.sets import family
from gpucvi._runtime.progress import reporter
from gpucvi.backend import get_backend
from gpucvi.data.labels import Partition
from gpucvi.data.preprocessing import fit_encoder
from gpucvi.data.rows import read_rows
from gpucvi.indices.external import adjusted_rand_matrix
from gpucvi.parallel.runner import Runner
from gpucvi.selection.describe import Figures, describe
from gpucvi.selection.graph_pool import PROPOSING_ROWS, fit_graph_pool
from gpucvi.selection.noise import describe_rows
from gpucvi.selection.options import read_options
from gpucvi.selection.pool import fit_pool
from gpucvi.selection.prepare import prepare
from gpucvi.selection.rank import rank

CPU = get_backend("cpu")
OPTIONS = read_options("agreement", None, None, None, "euclidean", "auto", None)


class Case(NamedTuple):
    """One set's candidates."""

    kind: str
    name: str
    family: str
    has_groups: bool
    figures: Figures
    ari: np.ndarray  # of each row of the figures
    target: np.ndarray  # the ARI, less a share for classes or clusters without a match
    rows: dict  # the figures of some rows under good candidates, for the model of noise
    is_noise: np.ndarray  # the truth about those rows


def load_cases(problems, folder, model=None):
    """Return the case of each problem, computing those that the folder lacks."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    cases = []
    for problem in problems:
        file = Path(folder, f"{problem.battery} {problem.name.replace('/', ' ')}.pickle")
        if not file.exists():
            file.write_bytes(pickle.dumps(measure_case(problem, model)))
        cases.append(pickle.loads(file.read_bytes()))
    return [case for case in cases if case]


def measure_case(problem, model=None):
    """Run the stages of `select` up to the last ranking, and score each candidate.

    Only large data needs a `model`, to rank the candidates of its sample.
    """
    encoder, encoded = fit_encoder(problem.X, None, None, 0)
    data, runner, quiet = (
        read_rows(encoded.X, encoder.encoded_metric, "cpu"),
        Runner(CPU),
        reporter(False),
    )
    size = PROPOSING_ROWS if model else None
    sample = prepare(data, OPTIONS, 0, CPU, encoder.sources, encoder.weighted, size=size)
    if problem.battery in ("generated", "part") and zlib.crc32(problem.name.encode()) % 8 == 0:
        sample = sample._replace(views=sample.views[:1])  # as when the user sets the scale
    pool = fit_pool(sample, OPTIONS, runner, quiet)
    figures = describe(pool)
    if model:
        pool = fit_graph_pool(
            pool, figures, rank(figures, OPTIONS, model.rows), data, OPTIONS, runner, quiet
        )
        figures = describe(pool)
    if not pool.entries:
        return None
    entries = [pool.entries[at] for at in np.unique(figures.row_of, return_index=True)[1]]
    donors = pool.donors(data, sample.views[0])
    usable = slice(None) if encoded.usable is None else encoded.usable
    ari, target = np.zeros((2, len(entries)))
    for reference in (each[usable] for each in problem.references):
        truth = Partition(*CPU.tables.renumber(reference[reference >= 0]))
        found = [e.filled._replace(labels=e.filled.labels[donors[reference >= 0]]) for e in entries]
        scores = adjusted_rand_matrix(CPU, [truth], found)[0]
        matches = np.array([_match(truth, each) for each in found])
        if (reference < 0).any() and problem.battery not in (
            "cells",
            "part",
        ):  # there, -1 is unknown
            matches *= [
                1 - 0.35 * _has_background(each.filled.labels[donors], reference)
                for each in entries
            ]
        ari, target = np.maximum(ari, scores), np.maximum(target, scores * matches)

    truth = problem.references[0][usable][pool.sample.rows]
    has_groups, random = truth.max() > 0, np.random.default_rng(0)
    whole = [(0, np.zeros(len(truth), np.int32))]
    good = random.choice(np.flatnonzero(target >= 0.85 * target.max()), 2)
    answers = (
        [(entries[at].view, entries[at].filled.labels) for at in good] if has_groups else whole
    )
    tables = [pd.DataFrame(describe_rows(pool, *each)).assign(truth=truth < 0) for each in answers]
    rows = pd.concat(tables).astype(np.float32).sample(min(len(truth), 800), random_state=0)
    is_noise = rows.pop("truth").to_numpy() > 0
    columns = {name: values.astype(np.float32) for name, values in figures.columns.items()}
    figures = figures._replace(columns=columns, agreement=figures.agreement.astype(np.float16))
    rows = {name: values.to_numpy() for name, values in rows.items()}
    return Case(
        problem.battery,
        problem.name,
        family(problem),
        has_groups,
        figures,
        ari,
        target,
        rows,
        is_noise,
    )


def _match(truth, found):
    """Return from 0.8 to 1: how well every class and every cluster has a match, however small."""
    cells, common = np.unique(
        truth.labels.astype(np.int64) * found.n_clusters + found.labels, return_counts=True
    )
    sides = np.divmod(cells, found.n_clusters)
    jaccard = common / (
        np.bincount(truth.labels)[sides[0]] + np.bincount(found.labels)[sides[1]] - common
    )
    bests = np.zeros(truth.n_clusters), np.zeros(found.n_clusters)
    for best, side in zip(bests, sides, strict=True):
        np.maximum.at(best, side, jaccard)
    return 0.8 + 0.2 * bests[0].mean() * bests[1].mean()


def _has_background(labels, reference):
    """Tell whether a cluster is nearly all noise, and holds a fiftieth of the rows or more."""
    sizes = np.bincount(labels)
    is_background = np.bincount(labels, reference < 0) > 0.9 * sizes
    return sizes[is_background].sum() > 0.02 * len(labels)
