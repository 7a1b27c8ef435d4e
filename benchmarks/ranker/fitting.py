"""Fitting the networks of the model, and cross-validating that whole procedure."""

import json
import zlib

import numpy as np

from benchmarks import everyday, families
from benchmarks.ranker import realistic
from benchmarks.ranker.networks import average, train_to_choose, train_to_estimate
from benchmarks.ranker.sets import REAL
from gpucvi.selection.model import Judge
from gpucvi.selection.rank import best_splits, leader, score_candidates

_INNER_FOLDS = 3


def fit_judge(cases):
    """Fit a judge. The networks that read the scores learn from scores of unseen sets."""
    unseen, folds = [None] * len(cases), assign_folds(cases, _INNER_FOLDS, salt=1)
    for fold in range(_INNER_FOLDS):
        network = fit_score([case for case, at in zip(cases, folds, strict=True) if at != fold], 1)
        for at in np.flatnonzero(folds == fold):
            unseen[at] = score_candidates(cases[at].figures, network)
    return Judge(fit_score(cases), fit_ari(cases, unseen), fit_no_groups(cases, unseen))


def fit_score(cases, n_networks=3):
    cases = [case for case in cases if case.has_groups]
    lists = [c.figures.columns for c in cases], list(map(_target, cases)), list(map(_weight, cases))
    return average(
        [
            train_to_choose(*lists, units=48, steps=min(3000, 5 * len(cases)), seed=seed)
            for seed in range(n_networks)
        ]
    )


def fit_ari(cases, unseen):
    """Learn the ARI of each set's winner, and with less weight that of its other candidates."""
    rng, tables, targets, weights, shares = np.random.default_rng(0), [], [], [], []
    for case, (score, columns) in zip(cases, unseen, strict=True):
        if case.has_groups:
            others = rng.integers(len(score), size=12), rng.choice(np.argsort(-score)[:60], 12)
            rows = np.r_[leader(score, columns["merit"]), *others]
            tables.append({name: values[rows] for name, values in columns.items()})
            targets.append(case.ari[rows].clip(0))
            weights.append(_weight(case) * (6 if _is_real(case) else 1))
            shares.append(np.r_[0.5, np.full(24, 0.5 / 24)])
    options = {"units": 16, "steps": 2500, "decay": 1.0}
    return average(
        [train_to_estimate(tables, targets, weights, shares, **options, seed=s) for s in range(3)]
    )


def fit_no_groups(cases, unseen):
    """Learn from the best splits whether a set has no groups.

    Generated sets whose groups cannot be found are left out: one cluster is a fair answer there.
    """
    tables, targets, weights = [], [], []
    for case, (score, columns) in zip(cases, unseen, strict=True):
        at = leader(score, columns["merit"])
        if case.kind != "generated" or not case.has_groups or case.ari[at] > 0.4:
            tables.append(best_splits(score, columns))
            targets.append(float(not case.has_groups))
            weights.append(_weight(case))
    options = {"units": 32, "steps": 3000, "decay": 0.1, "dropout": 0.1}
    return average(
        [train_to_estimate(tables, targets, weights, **options, seed=s) for s in range(3)]
    )


def fit_noise(cases):
    """Learn which rows are noise. Real sets count only if their labellers marked any."""
    unknown = {case.family for case in cases if case.kind == "cells"}  # there, -1 is no label
    cases = [
        c for c in cases if c.kind == "generated" or (c.is_noise.any() and c.family not in unknown)
    ]
    weights = list(map(_noise_weight, cases))
    tables, targets = [case.rows for case in cases], [case.is_noise for case in cases]
    return train_to_estimate(
        tables, targets, weights, units=40, steps=4000, decay=0.03, dropout=0.05
    )


def assign_folds(cases, n_folds, salt=0):
    """Deal the families of each kind round the folds, so that related sets stay together."""
    folds = {}
    order = sorted(
        cases, key=lambda c: (c.kind == "part", c.kind, zlib.crc32(f"{c.family}{salt}".encode()))
    )
    for case in order:
        folds.setdefault(case.family, len(folds) % n_folds)
    return np.array([folds[case.family] for case in cases])


def encode_model(model):
    """Return the text of the model's file."""

    def plain(value):
        if hasattr(value, "_asdict"):
            return {name: plain(part) for name, part in value._asdict().items()}
        return value if isinstance(value, list) else np.round(np.asarray(value, float), 4).tolist()

    return json.dumps(plain(model), separators=(",", ":")) + "\n"


def _target(case):
    """Return the targets. In large data with a clear answer, a wrong count also costs a little.

    A few slivers among thousands of clusters would otherwise cost next to nothing.
    """
    counts, best = case.figures.n_clusters, case.target.argmax()
    is_clear = "micro_clusters" in case.figures.columns and case.target[best] > 0.95
    return case.target * (1 - 0.1 * is_clear * (counts != counts[best]))


def _noise_weight(case):
    """Plain groups must show hardly any noise, and stray texts are the hardest rows to tell."""
    name = case.name.split()[0].removeprefix("large_").removeprefix("many_")
    if case.is_noise.any():
        return 8 if name in ("intents", "texts") else 2
    is_plain = (
        any(hasattr(module, name) for module in (families, everyday)) and "tailed" not in name
    )
    return 25 if is_plain else 1 if hasattr(realistic, name) else 5


def _is_real(case):
    return case.kind in (*REAL, "part") or case.name.startswith("uci/")


def _weight(case):
    return 1.2 if case.kind == "part" else 4 if _is_real(case) else 2 if case.kind == "suite" else 1
