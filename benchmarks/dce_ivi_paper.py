"""Rerun Tables 5 to 10 of the DCE-IVI paper, and print them.

    python -m benchmarks.dce_ivi_paper FOLDER [--draws 3] [--beyond]

FOLDER holds suite/, the benchmark suite of Gagolewski (2022), and real/ with pendigits.csv and
shill.csv. The methods cspa, hgpa and mcla need the graph extra.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gpucvi
from benchmarks.cvibi_judges import markdown
from benchmarks.families import load_families
from benchmarks.suite import load_suite

TEN = {
    "Aggregation": "sipu/aggregation",
    "Flame": "sipu/flame",
    "Jain": "sipu/jain",
    "R15": "sipu/r15",
    "Spiral": "sipu/spiral",
    "Glass": "uci/glass",
    "Iris": "other/iris",
    "Ionosphere": "uci/ionosphere",
    "Segmentation": "uci/statlog",
    "WDBC": "uci/wdbc",
}
LARGE = {"Pendigits": ("pendigits.csv", 1), "Shill": ("shill.csv", 2)}  # with their ID columns
# The paper's number of members for each rival, and those that it runs on the large sets.
RIVALS = {"wct": 10, "wtq": 10, "csm": 10, "cspa": 100, "hgpa": 100, "mcla": 100, "dsme": 50}
LARGE_RIVALS = "cspa", "hgpa", "mcla"
PROTOCOLS = "tuned on the true labels", "without labels"
INDICES = {
    "CA": gpucvi.purity_score,
    "NMI": partial(gpucvi.normalized_mutual_info_score, average_method="geometric"),
    "ARI": gpucvi.adjusted_rand_score,
}
PAPER = pd.read_csv(Path(__file__).with_suffix(".csv"), index_col=["index", "set"])


def load(folder):
    """Yield each set's name, rows and true labels."""
    for name, path in TEN.items():
        stem = Path(folder, "suite", path)
        yield name, np.loadtxt(f"{stem}.data.gz"), np.loadtxt(f"{stem}.labels0.gz", int)
    for name, (file, identifiers) in LARGE.items():
        table = pd.read_csv(Path(folder, "real", file))
        yield name, table.iloc[:, identifiers:-1].to_numpy(float), table.iloc[:, -1].to_numpy()


def tuned_members(X, truth):
    """Two DBSCAN, one density-peak and two OPTICS runs, at the settings of the highest ARI."""

    def best(estimator, **grid):
        runs = gpucvi.sweep(X, estimator, **grid).values()
        return max(runs, key=partial(gpucvi.adjusted_rand_score, truth))

    def best_two(runs):
        return sorted(runs, key=partial(gpucvi.adjusted_rand_score, truth), reverse=True)[:2]

    radius = np.sqrt(X.var(axis=0).sum())
    eps, sizes = radius * np.geomspace(0.005, 1.5, 80), (3, 5, 10, 20)
    counts = range(2, 2 * len(np.unique(truth)) + 1)
    steep = {"xi": [0.001, 0.01, 0.03, 0.1, 0.3], "min_cluster_size": [0.02, 0.05, 0.1, 0.2, 0.3]}
    peaks = [
        best(gpucvi.DensityPeaks(), n_clusters=counts, cutoff=radius * np.geomspace(0.02, 0.5, 6)),
        best(gpucvi.DensityPeaks(density="neighbors"), n_clusters=counts, n_neighbors=sizes),
    ]
    return [
        *best_two(best(gpucvi.DBSCAN(min_samples=size), eps=eps) for size in sizes),
        best_two(peaks)[0],
        *best_two(best(gpucvi.OPTICS(min_samples=size), **steep) for size in sizes),
    ]


def run_methods(X, truth, rivals, draws):
    """Yield the protocol, the method and the labels of each run."""
    tuned, free = PROTOCOLS
    for protocol, members in (tuned, tuned_members(X, truth)), (free, None):
        model = gpucvi.DCEIVI(members).fit(X)
        yield protocol, "DCE-IVI", model.labels_
        yield protocol, "noise assigned", gpucvi.assign_noise(X, model.labels_)
        runs = model.members_.values()
        yield protocol, "best member", max(runs, key=partial(gpucvi.adjusted_rand_score, truth))
    for seed in range(draws):
        members = list(gpucvi.make_members(X, n_members=100, random_state=seed).values())
        for method in rivals:
            for protocol, k in (tuned, len(np.unique(truth))), (free, None):
                options = {"method": method, "n_clusters": k, "random_state": seed}
                found = gpucvi.fit_consensus(members[: RIVALS[method]], **options)
                yield protocol, method.upper(), found.labels


def measure(problems, draws):
    """Return the mean over the draws, by protocol, index and set, with a column for each method."""
    rows = []
    for name, X, truth in problems:
        rivals = LARGE_RIVALS if name in LARGE else RIVALS
        for protocol, method, labels in run_methods(
            X, truth, rivals, 1 if name in LARGE else draws
        ):
            scores = {index: score(truth, labels) for index, score in INDICES.items()}
            scores |= {"clusters": labels.max() + 1, "noise": (labels < 0).mean()}
            rows += [(protocol, index, name, method, value) for index, value in scores.items()]
    runs = pd.DataFrame(rows, columns=["protocol", "index", "set", "method", "value"])
    return runs.pivot_table("value", ["protocol", "index", "set"], "method", sort=False)


def with_mean(table):
    """Put the mean of the ten sets between them and the large ones."""
    ten = table[table.index.isin(TEN)]
    return pd.concat([ten, ten.mean().to_frame("mean of ten").T, table.drop(ten.index)])


def tables(scores):
    """Yield a title and a table: first DCE-IVI in detail, then each index with every method."""
    tuned, free = (scores.xs(protocol) for protocol in PROTOCOLS)
    for protocol, runs in zip(PROTOCOLS, (tuned, free), strict=True):
        ari, own = runs.xs("ARI"), runs["DCE-IVI"]
        detail = {"paper": PAPER.xs("ARI")["DCE-IVI"], "noise as one group": ari["DCE-IVI"]}
        detail |= {name: ari[name] for name in ("noise assigned", "best member")}
        table = with_mean(pd.DataFrame(detail).loc[ari.index]).map("{:.3f}".format)
        table["clusters"] = own.xs("clusters").map("{:.0f}".format)
        table["noise"] = own.xs("noise").map("{:.0%}".format)
        yield f"DCE-IVI's ARI, {protocol}", table.fillna("")
    for index in INDICES:
        sets = tuned.xs(index).index
        paper, *ours = (
            with_mean(each.xs(index).loc[sets, PAPER.columns]) for each in (PAPER, tuned, free)
        )
        first, second, printed = (
            each.map(lambda value: f"{round(value, 2) + 0:.2f}") for each in (*ours, paper)
        )
        cells = (first + " / " + second + " (" + printed + ")").where(paper.notna(), "")
        yield f"{index}: {' / '.join(PROTOCOLS)} (the paper)", cells


def beyond(folder):
    """Measure `DCEIVI()` on the rest of the suite, and on generated problems."""
    rest = (p for p in load_suite(folder / "suite") if f"{p.battery}/{p.name}" not in TEN.values())
    means = {}
    for name, problems in ("rest of the suite", rest), ("generated", load_families(5, seed=1)):
        runs = pd.DataFrame(map(describe_fit, problems))
        means[f"{name}, {len(runs)} sets"] = runs.mean()
    return pd.DataFrame(means).T.map("{:.3f}".format)


def describe_fit(problem):
    """Both ARIs, and the shares of the first reference's clustered and noise rows called noise."""
    found, is_noise = gpucvi.DCEIVI().fit_predict(problem.X), problem.references[0] < 0
    return {
        "noise as one group": problem.ari(found),
        "noise assigned": problem.ari(gpucvi.assign_noise(problem.X, found)),
        "clustered rows called noise": (found[~is_noise] < 0).mean(),
        "noise found": (found[is_noise] < 0).mean() if is_noise.any() else np.nan,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder that holds suite/ and real/")
    parser.add_argument("--draws", type=int, default=3, help="draws of the rivals' members")
    parser.add_argument("--beyond", action="store_true", help="instead, run DCEIVI on other sets")
    arguments = parser.parse_args()
    if not (arguments.folder / "suite").is_dir() or not (arguments.folder / "real").is_dir():
        parser.error(f"{arguments.folder} must hold the folders suite and real")
    if arguments.beyond:
        print(markdown(beyond(arguments.folder).rename_axis("Sets")))
        return
    print(f"gpucvi {gpucvi.__version__}, {arguments.draws} draws")
    warnings.filterwarnings("ignore", ".* clusters for n_clusters=")  # MCLA drops empty parts
    for title, table in tables(measure(load(arguments.folder), arguments.draws)):
        print(f"\n## {title}\n\n{markdown(table.rename_axis('Set'))}")


if __name__ == "__main__":
    main()
