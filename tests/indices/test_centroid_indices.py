"""The indices that score one partition by its centroids."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import load_iris

from gpucvi import UndefinedScoreError, assign_noise
from gpucvi._runtime import threads
from gpucvi.backend import get_backend
from gpucvi.data import effort
from gpucvi.data.dataset import read_dataset
from gpucvi.data.labels import read_labels
from gpucvi.geometry import centre_tiles
from gpucvi.indices.base import Batch
from gpucvi.indices.internal import elbows, s_dbw, scatter, separation, xie_beni
from gpucvi.indices.internal import nearest_centroid as rivals
from gpucvi.indices.internal.xie_beni import xie_beni_score
from tests.reference import dense_centroids as literal

HOMES = {
    index.name: (index, getattr(module, f"{index.name}_score"))
    for module in (scatter, separation, rivals, xie_beni, s_dbw, elbows)
    for index in module.INDICES
    if not index.relative
}
SCORES = {name: score for name, (_, score) in HOMES.items()}
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def score_all(X, labels, **options):
    """Return every index's score, or None where it is undefined."""
    found = {}
    for name, score in SCORES.items():
        try:
            found[name] = score(X, labels, **options)
            assert type(found[name]) is float
        except UndefinedScoreError:
            found[name] = None
    return found


def define_all(X, labels):
    return {name: getattr(literal, name)(X, labels) for name in SCORES}


def make_case(kind, n, d, k, seed=0):
    """Return overlapping clusters with gaps in their labels; the last row is alone in its own."""
    rng = np.random.default_rng(seed)
    labels = np.append(rng.integers(k - 1, size=n - 1), k - 1)
    X = rng.normal(size=(n, d)) + rng.normal(size=(k, d))[labels]
    if kind == "tied":
        X = np.round(X * 2)
    elif kind == "repeated":
        X = X[rng.integers(n // 5, size=n)]
    elif kind == "holes":
        X *= rng.random((n, d)) < 0.4
    return X, labels * 7


def test_published_values_on_iris(backend):
    expected = {
        "ray_turi": 0.226702,
        "xie_beni": 0.226702,
        "pbm": 21.190613,
        "ball_hall": 0.595316,
        "wemmert_gancarski": 0.607208,
        "s_dbw": 0.347096,
        "simplified_silhouette": 0.613699,
        "bic": 964.495086,
    }
    found = score_all(*load_iris(return_X_y=True), backend=backend)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=5e-7)


@FORMS
@pytest.mark.parametrize("kind", ["random", "tied", "repeated", "holes"])
@pytest.mark.parametrize(("n", "d", "k"), [(61, 1, 3), (203, 3, 6), (77, 35, 4), (40, 131, 2)])
def test_indices_match_their_definitions(kind, n, d, k, form, backend):
    X, labels = make_case(kind, n, d, k)
    given = form(X.copy())
    found = score_all(given, labels, backend=backend)
    assert found == pytest.approx(define_all(X, labels), rel=1e-10)  # float64 on both sides
    assert found["calinski_harabasz"] == pytest.approx(metrics.calinski_harabasz_score(X, labels))
    assert found["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(X, labels))
    assert (given != form(X)).sum() == 0


@FORMS
@pytest.mark.parametrize("seed", range(4))
def test_clusters_that_span_several_tiles(seed, form, backend, monkeypatch):
    monkeypatch.setattr(centre_tiles, "SPAN", 4 + seed)
    monkeypatch.setattr("gpucvi.backend.cpu.arrays._BLOCK", 100)
    monkeypatch.setattr("gpucvi.geometry.sparse_centroids._VALUES", 3)
    monkeypatch.setattr(s_dbw, "_VALUES", 50)
    X, labels = make_case("random", 250, 1 + seed % 2, 13, seed)
    found = score_all(form(X), labels, backend=backend)
    assert found == pytest.approx(define_all(X, labels), rel=1e-9)


@FORMS
def test_origin_order_names_and_units(form, backend):
    X, labels = make_case("tied", 300, 3, 5)
    expected = score_all(X, labels, backend=backend)
    # The centroids are rounded to 1e-7 there, as rows would be.
    assert score_all(form(X + 1e9), labels, backend=backend) == pytest.approx(expected, rel=1e-6)
    order = np.random.default_rng(0).permutation(len(X))
    found = score_all(form(X[order]), labels[order].astype(str), backend=backend)
    assert found == pytest.approx(expected, rel=1e-10)
    for unit in 2.0**-400, 2.0**400:
        found = score_all(form(X * unit), labels, backend=backend)
        found["pbm"], found["ball_hall"] = found["pbm"] / unit**2, found["ball_hall"] / unit**2
        found["bic"] -= 2 * X.size * np.log(unit)
        assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("offset", "unit"), [(1e5, 1), (0, 1e30), (0, 1e-30)])
def test_float32_is_summed_in_float64(offset, unit, backend):
    X, labels = make_case("random", 200, 18, 4)
    X = (X * unit + offset).astype(np.float32)
    expected = define_all(X.astype(np.float64), labels)
    assert score_all(X, labels, backend=backend) == pytest.approx(expected, rel=1e-9, abs=0)


@FORMS
def test_cosine_embeddings(form, backend):
    X, labels = make_case("random", 60, 768, 4)
    X = (X * np.random.default_rng(1).uniform(0.1, 10, (60, 1))).astype(np.float32)
    expected = define_all(X / np.linalg.norm(X.astype(np.float64), axis=1)[:, None], labels)
    found = score_all(form(X), labels, metric="cosine", backend=backend)
    assert found == pytest.approx(expected, rel=1e-5)  # the scaled rows stay float32


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_other_metrics_are_refused_by_name(name, metric):
    with pytest.raises(ValueError, match=f"{name} index cannot use metric='{metric}'"):
        SCORES[name](np.eye(4), [0, 0, 1, 1], metric=metric)


@pytest.mark.parametrize(
    ("noise", "form"),
    [("assign", np.asarray), *product(["exclude", "cluster"], [np.asarray, sparse.csr_array])],
)
def test_noise(noise, form, backend):
    X, labels = make_case("random", 80, 2, 4)
    labels[::6] = -1
    expected = {
        "exclude": (X[labels >= 0], labels[labels >= 0]),
        "assign": (X, assign_noise(X, labels, backend="cpu")),
        "cluster": (X, labels),
    }[noise]
    found = score_all(form(X), labels, noise=noise, backend=backend)
    assert found == pytest.approx(define_all(*expected), rel=1e-10)


def defined(X, labels, backend):
    found = score_all(X, labels, backend=backend)
    return {name: value for name, value in found.items() if value is not None}


@FORMS
def test_degenerate_partitions(form, backend):
    X = np.array([[0.1, 0], [0.2, 0], [0.7, 1], [0.9, 0]])
    assert defined(form(X), [-1] * 4, backend) == {}
    assert defined(form(X), range(4), backend) == {}
    one = np.zeros(4, int)
    expected = {"bic": literal.bic(X, one), "ball_hall": literal.ball_hall(X, one)}
    assert defined(form(X), one, backend) == pytest.approx(expected)


@FORMS
def test_clusters_of_equal_rows(form, backend):
    X, labels = np.repeat([[0.1, 0], [0.7, 0.3]], 7, axis=0), np.repeat([0, 1], 7)
    zeros = ["davies_bouldin", "ray_turi", "xie_beni", "dual_center", "s_dbw", "ball_hall"]
    expected = dict.fromkeys(zeros, 0) | {"simplified_silhouette": 1, "wemmert_gancarski": 1}
    assert defined(form(X), labels, backend) == expected
    for value in 0, 0.1:
        found = defined(form(np.full((14, 2), value)), labels, backend)
        assert found == {"simplified_silhouette": 0, "ball_hall": 0}


@FORMS
def test_coincident_centroids(form, backend):
    X, labels = np.array([[9.0], [10], [-1], [1], [-3], [3]]), np.repeat([0, 1, 2], 2)
    found = score_all(form(X), labels, backend=backend)
    for name in "davies_bouldin", "ray_turi", "xie_beni":
        assert found.pop(name) is None
        with pytest.raises(UndefinedScoreError, match=r"Clusters 1 and 2 .* same centre"):
            SCORES[name](form(X), labels, backend=backend)
    assert found == pytest.approx({name: getattr(literal, name)(X, labels) for name in found})


def test_a_row_on_another_centroid(backend):
    X, labels = np.array([[0.0], [4], [3], [5]]), np.array([0, 0, 1, 1])
    found = rivals.wemmert_gancarski_score(X, labels, backend=backend)
    assert found == pytest.approx((2 - 1 - 1 / 3) / 4)


def test_a_million_equal_rows():
    found = defined(np.full((10**6, 2), 0.1), np.arange(10**6) % 3, "cpu")
    assert found == {"simplified_silhouette": 0, "ball_hall": 0}


def test_a_batch_goes_on_past_undefined_partitions_and_sums_once(backend, monkeypatch):
    X, labels = make_case("random", 50, 2, 3)
    data, calls = read_dataset(X, backend=backend), []
    members = [np.zeros(50, int), labels, np.arange(50), labels % 2]
    batch = Batch(data, [read_labels(data.backend, member) for member in members])
    family = data.backend.spreads
    add = family.sum_distances
    monkeypatch.setattr(family, "sum_distances", lambda *given: calls.append(1) or add(*given))
    for name, (index, _) in HOMES.items():
        one, first, alone, second = index.compute(batch)
        assert isinstance(one, UndefinedScoreError) == (name not in ("bic", "ball_hall"))
        assert isinstance(alone, UndefinedScoreError)
        expected = [getattr(literal, name)(X, member) for member in members[1::2]]
        assert [first, second] == pytest.approx(expected)
    assert len(calls) == 4  # three partitions, and the whole data


def test_the_thread_count_changes_nothing(monkeypatch):
    X, labels = make_case("random", 150_000, 7, 5)
    found = []
    for count in 1, 3:
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        found.append(score_all(X, labels, backend="cpu"))
    assert found[0] == found[1]
    expected = metrics.davies_bouldin_score(X, labels)
    assert found[0]["davies_bouldin"] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("shape", ["many clusters", "wide and sparse"])
def test_memory_is_linear(shape, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    rng, n = np.random.default_rng(0), 6000
    if shape == "many clusters":  # a table of all pairs of clusters would take 72 MB
        X, labels = rng.normal(size=(n, 2)), np.arange(n) // 2
    else:  # dense centroids would take 80 MB
        columns = np.arange(5 * n) % 5 * 20_000 + rng.integers(20_000, size=5 * n)
        X = sparse.csr_array((rng.random(5 * n), columns, np.arange(n + 1) * 5), (n, 100_000))
        labels = np.arange(n) % 100
    score_all(X[:200], labels[:200], backend="cpu")  # compiling takes memory too
    tracemalloc.start()
    try:
        found = score_all(X, labels, backend="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert None not in found.values()
    assert peak < 30e6


def test_long_work_is_announced(monkeypatch):
    monkeypatch.setattr(effort, "_LONG", 0)
    with pytest.warns(UserWarning, match="from 50 points to 3 centres"):
        rivals.simplified_silhouette_score(*make_case("random", 50, 2, 3))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 40_000, 69_999])
def test_a_bad_value_is_found_in_any_block(row, value, backend):
    X = np.ones((70_000, 2))
    X[row, 1] = value
    with pytest.raises(ValueError, match=f"in row {row}, column 1"):
        scatter.calinski_harabasz_score(X, np.arange(len(X)) % 2, backend=backend)


def test_device_input(cuda):
    X, labels = make_case("random", 90, 3, 4)
    move = get_backend(cuda).arrays.asarray
    assert score_all(move(X), move(labels)) == pytest.approx(define_all(X, labels), rel=1e-10)
    memberships = np.random.default_rng(0).dirichlet(np.ones(3), 90)
    found = xie_beni_score(move(X), move(memberships), centers=move(X[:3]))
    assert found == pytest.approx(literal.fuzzy_xie_beni(X, memberships, 2, X[:3]))


@FORMS
@pytest.mark.parametrize("exponent", [1, 2, 3.5])
def test_fuzzy_xie_beni(exponent, form, backend, monkeypatch):
    monkeypatch.setattr(centre_tiles, "SPAN", 3)
    X, labels = make_case("holes", 120, 4, 5)
    memberships = np.random.default_rng(0).dirichlet(np.ones(5), len(X))
    options = {"fuzziness": exponent, "backend": backend}
    for centres in None, np.random.default_rng(1).normal(size=(5, 4)):
        expected = literal.fuzzy_xie_beni(X, memberships, exponent, centres)
        found = xie_beni_score(form(X), memberships, centers=centres, **options)
        assert found == pytest.approx(expected, rel=1e-10)
    shifted = xie_beni_score(form(X + 1e9), memberships.tolist(), **options)
    assert shifted == pytest.approx(literal.fuzzy_xie_beni(X, memberships, exponent), rel=1e-5)
    for hard in pd.get_dummies(labels), labels[:, None]:
        assert xie_beni_score(form(X), hard, **options) == pytest.approx(
            literal.ray_turi(X, labels)
        )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([[1, 0], [1, 0], [0, 1]], {"fuzziness": 0.5}, "at least 1, not 0.5"),
        ([[1, 0], [1, 0], [0, 1]], {"centers": [[0], [1], [2]]}, r"call for \(2, 1\)"),
        ([[1, 0], [1, 0], [0, 1]], {"centers": [[1], [1]]}, "same centre"),
        ([[1, 0], [1, 0], [0, 1]], {"metric": "manhattan"}, "xie_beni index cannot use"),
        ([[1, 1, 0], [0, 0, 1]], {}, "transposing"),
        ([[1, 0], [1.5, -0.5], [0, 1]], {}, "Row 1 has a membership of -0.5"),
        ([[1, 0], [1, 0], [0.5, 0.2]], {}, "row 2 add up to 0.7"),
        ([[1, 0], [np.nan, 0], [0, 1]], {}, "NaN in row 1"),
        ([[1, 0, 0], [1, 0, 0], [0, 0, 1]], {}, "Column 1 .* no weight"),
        ([0, 0, 1], {"centers": [[0], [5]]}, "Leave centers out"),
    ],
)
def test_fuzzy_xie_beni_refuses(labels, options, message, backend):
    with pytest.raises(ValueError, match=message):
        xie_beni_score([[0], [1], [5]], labels, backend=backend, **options)
