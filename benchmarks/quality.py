"""How often `select` finds the right clustering of data that its model has not seen, beside peers.

Usage: python -m benchmarks.quality DATA CACHE

Run `python -m benchmarks.ranker check DATA CACHE` first. Each labelled set is then judged by the
model of its fold, which saw neither that set nor its relatives. Noise is assigned before scoring.
"""

import argparse
import json
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import kneighbors_graph

import gpucvi
from benchmarks.everyday import HELD_OUT
from benchmarks.families import load_families, load_structureless
from benchmarks.ranker.__main__ import print_calibration
from benchmarks.ranker.sets import REAL, family, load_public
from benchmarks.suite import Problem
from gpucvi.data.preprocessing import fit_encoder
from gpucvi.selection.model import load_model

UNSEEN_SEED = 2028  # the model was fitted to other draws of the generated problems


def leiden(X):
    import igraph

    graph = kneighbors_graph(X, min(15, len(X) - 1)).tocoo()
    edges = igraph.Graph(len(X), np.c_[graph.row, graph.col]).simplify()
    return np.array(edges.community_leiden("modularity").membership)


def evoc(X):
    padded = np.pad(X, [(0, 0), (0, max(16 - X.shape[1], 0))])  # it fails on a few columns
    return import_module("evoc").EVoC(random_state=0).fit_predict(padded.astype(np.float32))


def umap_hdbscan(X):
    points = import_module("umap").UMAP(n_components=5, min_dist=0, random_state=0).fit_transform(X)
    return gpucvi.HDBSCAN(max(5, len(X) // 200)).fit_predict(points)


def kmeans_with_silhouette(X):
    """gpucvi's k-means and silhouette give scikit-learn's results, sooner."""
    most = min(50, int(1.5 * len(X) ** 0.5))
    sweep = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, most + 1))
    return sweep[gpucvi.evaluate(X, sweep, indices=["silhouette"]).silhouette.idxmax()]


def mixture_by_bic(X):
    X = PCA(min(*X.shape, 10), random_state=0).fit_transform(X)
    counts = [k for k in (*range(1, 11), 12, 15, 20, 30) if 5 * k <= len(X)]
    fits = (GaussianMixture(k, reg_covar=1e-6 * X.var(), random_state=0).fit(X) for k in counts)
    return min(fits, key=lambda fit: fit.bic(X)).predict(X)


def merge_kmeans(X, method):
    """Merge twenty k-means partitions, as `gpucvi ensemble --members` does."""
    members = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, min(22, len(X) // 4)))
    return gpucvi.consensus(members, method=method, X=X if method == "dce_ivi" else None)


OTHERS = {
    "Leiden": leiden,
    "EVoC": evoc,
    "UMAP, HDBSCAN": umap_hdbscan,
    "HDBSCAN": lambda X: gpucvi.HDBSCAN().fit_predict(X),
    "k-means, silhouette": kmeans_with_silhouette,
    "mixture, BIC": mixture_by_bic,
    "DCEIVI()": lambda X: gpucvi.DCEIVI().fit_predict(X),
    "eac of k-means": partial(merge_kmeans, method="eac"),
    "dce_ivi of k-means": partial(merge_kmeans, method="dce_ivi"),
}
FOR_REAL_DATA = "EVoC", "UMAP, HDBSCAN", "eac of k-means", "dce_ivi of k-means"


@contextmanager
def using_model(file):
    """Let `select` and `DCEIVI()` use another model than the package's."""
    with ExitStack() as stack:
        for name in "selection.select", "ensemble.dce_ivi_members":
            module = import_module(f"gpucvi.{name}")
            stack.enter_context(patch.object(module, "load_model", lambda: load_model(file)))
        yield


def measure(problem, model_file):
    """Return the ARI of `select` on the data as it is, and of the others on a matrix made of it."""
    warnings.simplefilter("ignore")
    encoder, encoded = fit_encoder(problem.X, None, None, 0)
    X = np.asarray(encoded.X, float)
    if problem.battery in ("tables", "mixed"):  # standardised, as their users would
        X = X / np.where(encoder.weighted | (X.std(axis=0) == 0), 1, X.std(axis=0))
    with using_model(model_file), gpucvi.limits(n_jobs=1):
        best = gpucvi.select(problem.X)
        row = {"kind": problem.battery, "name": problem.name, "confidence": best.confidence}
        row["ari"] = problem.ari(best.labels)
        row["best level"] = max(problem.ari(level.labels) for level in best.levels)
        for name, method in OTHERS.items():
            if problem.battery == "suite" and name in FOR_REAL_DATA:
                continue
            try:
                labels = method(X)
            except (ValueError, IndexError, ZeroDivisionError) as error:
                print(f"{name} fails on {problem.name}, which its mean leaves out: {error}")
                continue
            labels = gpucvi.assign_noise(X, labels) if labels.max() >= 0 else labels
            row[name] = problem.ari(encoded.spread(labels, -1))
    if problem.name == "clinc150":
        strays = problem.references[0] < 0
        shares = best.noise[strays].mean(), best.noise[~strays].mean()
        print(
            "clinc150: {:.0%} of out-of-scope rows are noise, and {:.0%} of others".format(*shares)
        )
    return row


def print_held_out(folder):
    """Report the package's own model on sets of which no relative played a part in fitting."""
    pen = pd.read_csv(folder / "real" / "pendigits.csv", index_col=0)
    digits = datasets.load_digits()
    for problem in (
        Problem("", "Pendigits", pen.iloc[:, :-1], [pen.iloc[:, -1].to_numpy()]),
        Problem("", "digits", digits.data, [digits.target]),
    ):
        print(f"{problem.name}: {problem.ari(gpucvi.select(problem.X).labels):.3f}")
    scores, singles = [], []
    for problem in load_families(4, UNSEEN_SEED, HELD_OUT):
        best = gpucvi.select(problem.X)
        if problem.references[0].max():
            scores.append(problem.ari(best.labels))
        else:
            singles.append(best.n_clusters == 1)
    print(f"Held-out everyday kinds: {np.mean(scores):.3f} on {len(scores)} sets")
    print(f"One cluster in {sum(singles)} of {len(singles)} skewed or heavy-tailed groups")
    ones = [gpucvi.select(p.X).n_clusters == 1 for p in load_structureless(UNSEEN_SEED)]
    print(f"One cluster in {sum(ones)} of {len(ones)} uniform and Gaussian sets")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    arguments = parser.parse_args()
    folds = json.loads((arguments.cache / "folds.json").read_text())
    table = pd.DataFrame(
        Parallel(-1)(
            delayed(measure)(problem, arguments.cache / f"model {folds[family(problem)]}.json")
            for problem in load_public(arguments.data)
        )
    )
    table.to_csv(arguments.cache / "quality.csv", index=False)
    corpus = table[table.kind.isin(REAL)]
    means = pd.concat([table, corpus.assign(kind="whole corpus")]).groupby("kind", sort=False)
    print(means.mean(numeric_only=True).T.round(3).to_string())
    print_calibration(corpus)
    print_held_out(arguments.data)


if __name__ == "__main__":
    main()
