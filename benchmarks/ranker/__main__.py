"""Fit the model by which `select` ranks candidates, or cross-validate it.

Usage: python -m benchmarks.ranker {fit,check} DATA CACHE

DATA holds corpus/ and suite/. CACHE keeps the figures of every candidate of every set, so that
only the first run is slow; empty it after a change to the pool or the figures. `fit` writes the
package's model. `check` leaves one model for each fold in CACHE, for `benchmarks.quality`. In it,
the samples of the large generated sets are ranked by the package's model, which never saw them.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from benchmarks.ranker.cache import OPTIONS, load_cases
from benchmarks.ranker.fitting import assign_folds, encode_model, fit_judge, fit_noise
from benchmarks.ranker.sets import REAL, load_all, load_large
from gpucvi.selection.model import FILE, Model, load_model
from gpucvi.selection.rank import choose_levels, leader, rank

N_FOLDS = 5


def answer(case, judge):
    """Return what `select` would answer, and how right that is."""
    ranking = rank(case.figures, OPTIONS, judge)
    at = leader(ranking.score, ranking.merit)
    levels = [at, *choose_levels(case.figures, ranking.score, at, list(range(len(case.ari))))]
    is_split, kind = ranking.has_groups, case.kind
    return {
        "name": case.name,
        "kind": f"generated {case.name.split()[0]}" if kind == "generated" else kind,
        "ari": case.ari[at] * is_split if case.has_groups else float(not is_split),
        "levels": case.ari[levels if is_split else [at]].max() if case.has_groups else np.nan,
        "best": case.ari.max() if case.has_groups else np.nan,
        "confidence": ranking.confidence[at] if is_split else ranking.no_groups,
        "one cluster": not is_split,
    }


def cross_validate(cases, large, folder):
    """Judge each set by a model that saw neither it nor its relatives."""
    everything, rows = cases + large, []
    folds = dict(
        zip(
            (case.family for case in everything),
            assign_folds(everything, N_FOLDS).tolist(),
            strict=True,
        )
    )
    for fold in range(N_FOLDS):
        seen, seen_large = ([c for c in each if folds[c.family] != fold] for each in (cases, large))
        model = Model(fit_judge(seen), fit_judge(seen_large), fit_noise(seen + seen_large))
        Path(folder, f"model {fold}.json").write_text(encode_model(model))
        for each, judge in (cases, model.rows), (large, model.graph):
            rows += [answer(case, judge) for case in each if folds[case.family] == fold]
    Path(folder, "folds.json").write_text(json.dumps(folds))
    return pd.DataFrame(rows)


def print_calibration(table):
    sure = table[table.confidence > 0.8]
    print(
        f"Confidence and ARI: rank correlation {spearmanr(table.confidence, table.ari)[0]:.2f}, "
        f"mean error {(table.confidence - table.ari).abs().mean():.3f}; "
        f"{(sure.ari < 0.5).sum()} of {len(sure)} answers above 0.8 have an ARI under 0.5."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["fit", "check"])
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    arguments = parser.parse_args()
    cases = load_cases(load_all(arguments.data), arguments.cache)
    with threadpool_limits(1):  # so that the weights do not depend on the machine's cores
        if arguments.action == "fit":
            judge = fit_judge(cases)
            large = load_cases(load_large(), arguments.cache, Model(judge, None, None))
            FILE.write_text(encode_model(Model(judge, fit_judge(large), fit_noise(cases + large))))
            return
        large = load_cases(load_large(), arguments.cache, load_model())
        table = cross_validate(cases, large, arguments.cache)
    print(table.groupby("kind", sort=True).mean(numeric_only=True).round(3).to_string())
    print_calibration(table[table.kind.isin(REAL)])


if __name__ == "__main__":
    main()
