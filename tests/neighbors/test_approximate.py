"""`neighbors="approximate"`: what it guarantees, whatever it misses."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.backend.types import Rule
from gpucvi.cli import app
from gpucvi.data import effort
from gpucvi.data.dataset import read_dataset
from gpucvi.geometry.spanning import spanning_forest, spanning_tree
from gpucvi.neighbors import engines
from gpucvi.neighbors import search_index as index

APPROXIMATE = {"neighbors": "approximate"}


@pytest.fixture
def few_probes(monkeypatch):
    """Make small data approximate, and badly so."""
    monkeypatch.setattr(engines, "_FEW_ROWS", 50)
    monkeypatch.setattr(index, "PROBES", 2)


@pytest.fixture
def many_probes(monkeypatch):
    monkeypatch.setattr(engines, "_FEW_ROWS", 50)
    monkeypatch.setattr(index, "PROBES", 1000)


def blobs(n=240, count=4, gap=30.0):
    random = np.random.default_rng(0)
    labels = np.arange(n) % count
    return random.normal(size=(n, 12)) + gap * random.normal(size=(count, 12))[labels], labels


def shaped(kind):
    X = blobs(gap=30.0 * (kind == "apart"))[0]
    return X.round()[np.arange(len(X)) % 90] if kind == "repeated" else X


def opened(X, backend):
    """Return the dataset, and its squared distances by position."""
    data = read_dataset(X, backend=backend, **APPROXIMATE)
    points = X[data.backend.arrays.to_host(data.rows)]
    return data, cdist(points, points, "sqeuclidean")


@pytest.mark.parametrize("kind", ["plain", "apart", "repeated"])
@pytest.mark.parametrize("parts", ["", "g", "c", "r", "gr", "gcw"])
def test_matches_are_admitted_exactly_priced_and_never_missing(few_probes, backend, kind, parts):
    data, costs = opened(shaped(kind), backend)
    host, asarray = data.backend.arrays.to_host, data.backend.arrays.asarray
    random, n, rows, k = np.random.default_rng(1), data.n_rows, host(data.rows), 3
    groups = random.integers(50, size=n).astype(np.int32)
    components = (random.random(n) < 0.03).astype(np.int32)
    ranks, weights = random.integers(9, size=n).astype(float), 20 * random.random(n)
    admitted = ~np.eye(n, dtype=bool)
    if "g" in parts:
        admitted &= groups == groups[:, None]
    if "c" in parts:
        admitted &= components != components[:, None]
    if "r" in parts:
        admitted &= ranks * n + rows < (ranks * n + rows)[:, None]
    if "w" in parts:
        costs = np.maximum(costs, np.maximum(weights, weights[:, None]))
    fields = zip("gcrw", (groups, components, ranks, weights), strict=True)
    rule = Rule(*(asarray(values) if key in parts else None for key, values in fields))

    positions, found = map(host, data.index.search(k, rule))

    assert (positions >= 0).sum(axis=0).tolist() == np.minimum(admitted.sum(axis=1), k).tolist()
    for q in range(n):
        own = positions[:, q][positions[:, q] >= 0]
        assert admitted[q, own].all()
        np.testing.assert_allclose(found[: len(own), q], costs[q, own], rtol=1e-13)
        keys = list(zip(found[:, q], rows[own], strict=False))
        assert keys == sorted(set(keys))


@pytest.mark.parametrize("kind", ["plain", "apart", "repeated"])
@pytest.mark.parametrize("n_groups", [1, 7])
def test_forests_span_their_groups(few_probes, backend, kind, n_groups):
    data, costs = opened(shaped(kind), backend)
    n, groups = data.n_rows, data.rows % n_groups
    forest = spanning_forest(data, Rule(groups=groups), data.neighbors(1))
    tails, heads, found, groups = map(data.backend.arrays.to_host, (*forest[:3], groups))
    graph = coo_array((np.ones(len(tails)), (tails, heads)), (n, n))
    assert (len(tails), connected_components(graph)[0]) == (n - n_groups, n_groups)
    assert (groups[tails] == groups[heads]).all()
    np.testing.assert_allclose(found, costs[tails, heads], rtol=1e-13)
    least = minimum_spanning_tree((costs + 1) * (groups == groups[:, None])).sum() - len(tails)
    assert least * (1 - 1e-12) <= found.sum() < 1.5 * least


def test_one_sided_matches_make_no_cycle(few_probes, monkeypatch):
    monkeypatch.setattr(index, "PROBES", 3)
    for seed in range(30):
        X = np.random.default_rng(seed).normal(size=(300, 30))
        forest = spanning_tree(read_dataset(X, backend="cpu", **APPROXIMATE), 1 + seed % 3)
        graph = coo_array((np.ones(299), (forest.tails, forest.heads)), (300, 300))
        assert connected_components(graph)[0] == 1


ESTIMATORS = [
    gpucvi.DBSCAN(3.2, min_samples=4),
    gpucvi.DBSCAN(5.5, min_samples=70),
    gpucvi.HDBSCAN(),
    gpucvi.DensityPeaks(4),
    gpucvi.DensityPeaks(4, density="neighbors"),
    gpucvi.GraphLinkage(4),
    gpucvi.TreeCut(4),
    gpucvi.DCEIVI([gpucvi.KMeans(4), gpucvi.HDBSCAN(), gpucvi.OPTICS()]),
]
SCORES = ["boundary_matching_score", "chain_connectivity_score", "dce_ivi_score", "disco_score"]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimators_are_exact_when_every_list_is_probed(many_probes, estimator):
    X = blobs(gap=1.2)[0]
    exact, model = (
        type(estimator)(**{**estimator.get_params(deep=False), "neighbors": search}).fit(X)
        for search in ("exact", "approximate")
    )
    assert (exact.neighbors_, model.neighbors_) == ("exact", "approximate")
    assert model.labels_.tolist() == exact.labels_.tolist()


@pytest.mark.parametrize("name", SCORES)
def test_scores_follow_the_probes(many_probes, monkeypatch, name):
    (X, labels), score = blobs(600, 30, 0.7), getattr(gpucvi, name)
    exact = score(X, labels)
    assert score(X, labels, **APPROXIMATE) == exact
    monkeypatch.setattr(index, "PROBES", 2)
    assert score(X, labels, **APPROXIMATE) != exact


def test_backends_agree(few_probes, cuda):
    X, labels = blobs(gap=1.0)
    for call in gpucvi.disco_score, gpucvi.chain_connectivity_score:
        on_gpu, on_cpu = (call(X, labels, backend=name, **APPROXIMATE) for name in (cuda, "cpu"))
        assert on_gpu == pytest.approx(on_cpu, rel=1e-9)


def test_default_settings_find_most_neighbours_on_any_threads():
    random = np.random.default_rng(0)
    X = (random.normal(size=(10_100, 10)) @ random.normal(size=(10, 40)) + 1e3).astype(np.float32)
    trees = []
    for n_jobs in 1, 3:
        with gpucvi.limits(n_jobs=n_jobs):
            data = read_dataset(X, backend="cpu", **APPROXIMATE)
            trees.append([part.tolist() for part in spanning_tree(data, 5)])
    assert trees[0] == trees[1]
    true = np.argsort(cdist(X[:200], X), axis=1)[:, 1:6]
    found = data.by_row(data.rows[data.neighbors(5).positions].T.copy())[:200]
    assert data.index.engine == "cells"
    assert (true == found).mean() > 0.95


def test_equal_rows_and_outliers(few_probes):
    X = np.zeros((3000, 12))
    assert gpucvi.DBSCAN(**APPROXIMATE).fit(X).labels_.tolist() == [0] * 3000
    X[:2] = [[1e100], [-1e100]]
    assert gpucvi.DBSCAN(**APPROXIMATE).fit(X).labels_.tolist() == [-1, -1] + [0] * 2998


def test_queries_from_other_data(few_probes, backend):
    X = blobs(gap=1.0)[0]
    data, other = (read_dataset(rows, backend=backend, **APPROXIMATE) for rows in (X, X[::3] + 0.1))
    host = data.backend.arrays.to_host
    positions, costs = map(host, data.index.search(40, Rule(), source=other.index))
    all_costs = cdist(X[host(data.rows)], host(other.index.tree.points), "sqeuclidean")
    assert positions.min() >= 0
    np.testing.assert_allclose(costs, np.take_along_axis(all_costs, positions, 0), rtol=1e-13)


def test_results_say_that_they_are_approximate(few_probes):
    X, labels = blobs()
    found = gpucvi.sweep(X, gpucvi.TreeCut(**APPROXIMATE), n_clusters=[2, 3, 4, 5])
    assert found.records[2].params == {"n_clusters": 4, **APPROXIMATE}
    assert gpucvi.adjusted_rand_score(found[2], labels) == 1
    assert gpucvi.cvibi(X, found, **APPROXIMATE).neighbors == "approximate"
    assert gpucvi.cvibi(X, found).neighbors == "exact"
    table = gpucvi.evaluate(X, found, indices=["disco"], **APPROXIMATE)
    assert table.attrs["neighbors"] == "approximate"
    best = gpucvi.select(X, candidates=found, criterion="disco", **APPROXIMATE)
    assert (best.n_clusters, best.options["neighbors"]) == (4, "approximate")
    assert any("approximate" in note for note in best.notes)


def test_small_or_narrow_data_stays_exact():
    assert gpucvi.HDBSCAN(**APPROXIMATE).fit(blobs()[0]).neighbors_ == "exact"
    assert read_dataset(np.zeros((20_000, 3)), **APPROXIMATE).search == "exact"


def test_errors_name_the_fix():
    X, labels = blobs()
    with pytest.raises(ValueError, match=r"neighbors must be.*'fast'"):
        gpucvi.boundary_points(X, neighbors="fast")
    with pytest.raises(ValueError, match="manhattan metric"):
        gpucvi.HDBSCAN(metric="manhattan", **APPROXIMATE).fit(X)
    with pytest.raises(ValueError, match="needs neighbors='exact'"):
        gpucvi.dce_ivi_score(X @ X.T, labels, affinity="precomputed", **APPROXIMATE)
    with pytest.raises(TypeError, match="dense"):
        gpucvi.evaluate(csr_array(X), [labels], **APPROXIMATE)


def test_faiss_is_not_needed(few_probes, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    model = gpucvi.HDBSCAN(backend="cpu", **APPROXIMATE).fit(blobs()[0])
    assert (model.neighbors_, model.n_clusters_) == ("approximate", 4)


def test_a_long_exact_search_names_the_option(few_probes, monkeypatch):
    monkeypatch.setattr(index, "_LARGE", 0)
    monkeypatch.setattr(effort, "_CORE_RATE", 1)
    X = blobs(600)[0]
    with pytest.warns(UserWarning, match="hours.*neighbors='approximate'") as heard:
        gpucvi.HDBSCAN(backend="cpu").fit(X)
    assert len(heard) == 1


@pytest.mark.parametrize("engine", ["tree", "tiles", "cells"])
@pytest.mark.parametrize("width", [None, 9.0])
def test_weighted_sums_within_a_radius(many_probes, backend, engine, width):
    chosen, random = get_backend(backend), np.random.default_rng(0)
    X = random.integers(4, size=(150, 3)).repeat(2, axis=0).astype(float)
    options = {"approximate": True} if engine == "cells" else {"engine": engine}
    found = index.SearchIndex(chosen, chosen.arrays.asarray(X), "euclidean", **options)
    points, weights = chosen.arrays.to_host(found.tree.points), random.normal(size=len(X))
    costs = cdist(points, points, "sqeuclidean")
    shares = (np.exp(-costs / width) if width else 1.0) * ~np.eye(len(X), dtype=bool)
    for radius in 0.0, 5.0, 99.0:
        sums = found.sum_within(radius, width, chosen.arrays.asarray(weights))
        expected = (shares * (costs <= radius)) @ weights
        np.testing.assert_allclose(chosen.arrays.to_host(sums), expected, atol=1e-11)


@pytest.mark.parametrize("command", [["select"], ["score", "--labels", "group"], ["ensemble"]])
def test_commands_record_the_search(few_probes, tmp_path, command):
    X, labels = blobs(120)
    table = pd.DataFrame(X).add_prefix("x")
    given = ["--members", "group", "--method", "dce_ivi"] * ("ensemble" in command)
    table.assign(group=labels).to_csv(tmp_path / "rows.csv", index=False)
    options = [str(tmp_path / "rows.csv"), *given, "--neighbors", "approximate", "--json"]
    result = CliRunner().invoke(app, [*command, *options])
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout)["neighbors"] == "approximate"
