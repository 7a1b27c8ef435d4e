"""Rerun the experiments of the CVIBI paper, and print its tables.

    python -m benchmarks.cvibi_paper [--draws 10] [PART ...]

The part "table4" needs the images extra and the pydicom-data package.
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import gpucvi
from benchmarks.cvibi_judges import (
    ALGORITHMS,
    FORMS,
    MOST,
    ask_baselines,
    ask_form,
    candidates,
    dbscan_sweep,
    markdown,
    sweep_k,
)
from benchmarks.cvibi_sets import figure_2, table_2
from benchmarks.cvibi_slices import table4

# Of the 15 sets, how many the paper's Table 3 gets right under each of ALGORITHMS.
PAPER = {"DB": (6, 7, 6), "DC": (9, 4, 10), "GS": (6, 5, 10), "CVIBI": (8, 11, 12)}
NEIGHBORS = 1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 25, 30, 40, 60, 80, 120
GOOD = 0.9  # the ARI from which a partition counts as the true one


@cache
def problems(draws):
    """Every drawn set with its candidates."""
    return [(each, candidates(each.X)) for seed in range(draws) for each in table_2(seed)]


def ari(problem, labels):
    return adjusted_rand_score(problem.truth, gpucvi.assign_noise(problem.X, labels))


def percent(shares):
    return shares.map("{:.0%}".format)


def table3(draws):
    """The number of clusters that each index finds under each algorithm."""
    rows = []
    for problem, sweeps in problems(draws):
        for algorithm, picks in ask_baselines(problem.X, sweeps).items():
            sweep = sweeps[algorithm]
            picks["CVIBI"] = gpucvi.cvibi(problem.X, sweep).labels
            picks["best candidate"] = max(sweep.values(), key=lambda labels: ari(problem, labels))
            for judge, labels in picks.items():
                found = labels.max() + 1
                right, score = found == problem.n_clusters, ari(problem, labels)
                title = f"{problem.name}: {problem.trait}, {problem.n_clusters}"
                rows.append((title, algorithm, judge, right, score))
    runs = pd.DataFrame(rows, columns=["set", "algorithm", "index", "right", "ari"])

    totals = {}
    for judge, own in runs.groupby("index", sort=False):
        ours = 15 * own.groupby("algorithm").right.mean()
        paper = [f" ({n})" for n in PAPER[judge]] if judge in PAPER else [""] * 3
        totals[judge] = {a: f"{ours[a]:.1f}{n}" for a, n in zip(ALGORITHMS, paper, strict=True)}
        overall = f" ({sum(PAPER[judge]) / 45:.0%})" if judge in PAPER else ""
        totals[judge] |= {"all": f"{own.right.mean():.0%}{overall}", "ARI": f"{own.ari.mean():.2f}"}
    yield pd.DataFrame(totals).T.rename_axis("Index")

    right = runs.groupby(["set", "index", "algorithm"], sort=False).right.sum()
    cells = right.groupby(["set", "index"], sort=False).agg(lambda n: " / ".join(map(str, n)))
    yield cells.unstack(sort=False).rename_axis("Set: trait, clusters")


def equation13(draws):
    """Each reading of F, on the same curves."""
    rows = [
        (form, algorithm, ask_form(curve, form) == problem.n_clusters)
        for problem, sweeps in problems(draws)
        for algorithm, sweep in sweeps.items()
        for curve in [gpucvi.cvibi(problem.X, sweep).table]
        for form in FORMS
    ]
    runs = pd.DataFrame(rows, columns=["Form of F", "algorithm", "right"])
    shares = runs.pivot_table("right", "Form of F", "algorithm", sort=False)
    yield percent(shares.assign(all=shares.mean(axis=1)))


def figure9(draws):
    """The values of m for which CVIBI finds the true number under density peaks."""
    rows = [
        (problem.trait, m, found.n_clusters == problem.n_clusters)
        for problem, sweeps in problems(draws)
        for m in NEIGHBORS
        for found in [gpucvi.cvibi(problem.X, sweeps["density peaks"], n_neighbors=m)]
    ]
    runs = pd.DataFrame(rows, columns=["trait", "m", "right"])
    shares = runs.pivot_table("right", "m", "trait", sort=False)
    yield percent(shares.assign(all=shares.mean(axis=1)))


def eps(draws):
    """Whether the eps that CVIBI chooses is a good one, where the sweep holds any."""
    rows = []
    for problem, sweeps in problems(draws):
        found = gpucvi.cvibi(problem.X, sweeps["DBSCAN"])
        exists = max(ari(problem, labels) for labels in sweeps["DBSCAN"].values()) >= GOOD
        pruned = gpucvi.cvibi(problem.X, dbscan_sweep(problem.X, min_cluster_size=13))
        right = [each.n_clusters == problem.n_clusters for each in (found, pruned)]
        rows.append((problem.trait, exists, ari(problem, found.labels) >= GOOD, *right))
    columns = ["a good eps exists", "one is chosen", "true number", "with clusters above m rows"]
    runs = pd.DataFrame(rows, columns=["Trait", *columns])
    yield percent(_with_total(runs, "Trait"))


def algorithms(draws):
    """The choice among all three algorithms at once."""
    own = [(each, candidates(each.X)) for seed in range(draws) for each in figure_2(seed)]
    for group, name in (
        (own, lambda p: f"{p.name}: {p.trait}"),
        (problems(draws), lambda p: p.trait),
    ):
        rows = []
        for problem, sweeps in group:
            found = gpucvi.cvibi(problem.X, sweeps)
            best = max(ari(problem, each) for sweep in sweeps.values() for each in sweep.values())
            right = found.n_clusters == problem.n_clusters
            winner = [found.algorithm == algorithm for algorithm in ALGORITHMS]
            rows.append((name(problem), right, *winner, ari(problem, found.labels), best))
        shares = ["true number", *(f"by {algorithm}" for algorithm in ALGORITHMS)]
        means = _with_total(
            pd.DataFrame(rows, columns=["Sets", *shares, "ARI", "best ARI"]), "Sets"
        )
        yield percent(means[shares]).join(means[["ARI", "best ARI"]].map("{:.2f}".format))


def limits(draws):
    """Data that the paper does not try, under k-means."""

    def blobs(random, size, dimensions):
        centres = 8 * (np.eye(4, dimensions) if dimensions > 1 else np.arange(4)[:, None])
        return np.repeat(centres, size, axis=0) + random.normal(size=(4 * size, dimensions))

    cases = {
        "uniform square, 500 rows": (lambda r: r.random((500, 2)), 1, None),
        "one Gaussian, 500 x 2": (lambda r: r.normal(size=(500, 2)), 1, None),
        "4 blobs of 100, 1 column": (lambda r: blobs(r, 100, 1), 4, None),
        "4 blobs of 10, 4 columns": (lambda r: blobs(r, 10, 4), 4, None),
        "4 blobs of 100, 10 columns, m = 12": (lambda r: blobs(r, 100, 10), 4, None),
        "4 blobs of 100, 10 columns, m = 62": (lambda r: blobs(r, 100, 10), 4, 62),
        "4 blobs of 100, 50 columns, m = 12": (lambda r: blobs(r, 100, 50), 4, None),
        "4 blobs of 100, 50 columns, m = 314": (lambda r: blobs(r, 100, 50), 4, 314),
    }
    rows = {}
    for name, (make, truth, m) in cases.items():
        sets = (make(np.random.default_rng(seed)) for seed in range(3 * draws))
        found = np.array([gpucvi.cvibi(X, sweep_k(X), n_neighbors=m).n_clusters for X in sets])
        rows[name] = [(found < truth).sum(), (found == truth).sum(), (found > truth).sum()]
    yield pd.DataFrame(rows, ["too few", "right", "too many"]).T.rename_axis("Data")


def _with_total(runs, key):
    means = runs.groupby(key, sort=False).mean()
    means.loc["all"] = runs.drop(columns=key).mean()
    return means


def main():
    parts = table3, equation13, figure9, eps, algorithms, table4, limits
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--draws", type=int, default=10, help="how often each set is drawn")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    print(f"gpucvi {gpucvi.__version__}, {arguments.draws} draws, up to {MOST} clusters")
    for name in arguments.parts or parts:
        print(f"\n## {name}: {parts[name].__doc__}")
        for table in parts[name](arguments.draws):
            print(f"\n{markdown(table)}", flush=True)


if __name__ == "__main__":
    main()
