"""How often `select` finds the right clustering, beside two usual choices.

Usage: python -m benchmarks.quality DATA, where DATA holds suite/ (Gagolewski's benchmark suite,
v1.1) and real/ (the UCI sets pendigits.csv and shill.csv).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn import cluster, datasets
from sklearn.preprocessing import scale

import gpucvi
from benchmarks.everyday import HELD_OUT, STUDIED
from benchmarks.families import TABLES, load_families, load_structureless
from benchmarks.suite import Problem, load_suite

UNSEEN_SEED = 2028  # the rule was designed on other draws of the generated problems


def kmeans_with_silhouette(X):
    """gpucvi's k-means and silhouette give scikit-learn's results, sooner."""
    sweep = gpucvi.sweep(
        X, gpucvi.KMeans(), n_clusters=range(2, min(50, int(1.5 * len(X) ** 0.5)) + 1)
    )
    return sweep[gpucvi.evaluate(X, sweep, indices=["silhouette"]).silhouette.idxmax()]


def hdbscan(X):
    labels = cluster.HDBSCAN(copy=True).fit_predict(X)
    return gpucvi.assign_noise(X, labels) if labels.max() >= 0 else labels


def measure(problems):
    rows = []
    for problem in problems:
        best = gpucvi.select(problem.X)
        others = {
            "k-means with silhouette": kmeans_with_silhouette(problem.X),
            "the same, standardised": kmeans_with_silhouette(scale(problem.X)),
            "HDBSCAN": hdbscan(problem.X),
        }
        scores = {
            name: problem.ari(labels) for name, labels in {"select": best.labels, **others}.items()
        }
        rows.append({"battery": problem.battery, "confidence": best.confidence, **scores})
    return pd.DataFrame(rows)


def print_row(title, table):
    means = table.drop(columns=["battery", "confidence"]).mean()
    print(f"| {title} | {len(table)} | {' | '.join(f'{mean:.3f}' for mean in means)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data

    suite = measure(load_suite(folder / "suite"))
    print(f"| Mean ARI, k unknown | Sets | {' | '.join(suite.columns[2:])} |\n{'|---' * 6}|")
    print_row("the suite", suite)
    for battery, part in suite.groupby("battery"):
        print_row(f"its {battery} battery", part)
    loaded = (
        load() for load in (datasets.load_digits, datasets.load_wine, datasets.load_breast_cancer)
    )
    print_row(
        "digits, wine, breast cancer", measure(Problem("", "", s.data, [s.target]) for s in loaded)
    )
    pen = pd.read_csv(folder / "real" / "pendigits.csv", index_col=0).to_numpy()
    print_row("Pendigits", measure([Problem("", "", pen[:, :-1].astype(float), [pen[:, -1]])]))
    generated = measure(load_families(10, UNSEEN_SEED))
    print_row("generated families", generated)
    print_row("generated tables", measure(load_families(10, UNSEEN_SEED, TABLES)))
    singles = []
    for title, families in ("studied", STUDIED), ("held out", HELD_OUT):
        problems = list(load_families(4, UNSEEN_SEED, families))
        singles += [p for p in problems if p.references[0].max() == 0]
        print_row(f"everyday kinds, {title}", measure(p for p in problems if p.references[0].max()))

    for title, table in ("the suite", suite), ("the generated families", generated):
        print(f"\nRank correlation of confidence and ARI on {title}: ", end="")
        print(f"{spearmanr(table.confidence, table['select']).statistic:.2f}")
    for interval, part in suite.groupby(pd.cut(suite.confidence, [-1, 0.5, 0.8, 0.95, 1])):
        print(f"Suite, confidence {interval}: {len(part)}, mean ARI {part['select'].mean():.2f}")
    ones = [gpucvi.select(p.X).n_clusters == 1 for p in load_structureless(UNSEEN_SEED)]
    print(
        f"One cluster in {sum(ones)} of {len(ones)} uniform and Gaussian sets ({np.mean(ones):.0%})"
    )
    ones = [gpucvi.select(p.X).n_clusters == 1 for p in singles]
    print(f"One cluster in {sum(ones)} of {len(ones)} skewed, heavy-tailed or counted groups")
    shill = pd.read_csv(folder / "real" / "shill.csv")
    best = gpucvi.select(shill.iloc[:, 2:-1])
    for column in "Auction_Duration", "Class":
        ari = gpucvi.adjusted_rand_score(shill[column], best.labels)
        print(f"Shill, ARI with {column}: {ari:.3f}")


if __name__ == "__main__":
    main()
