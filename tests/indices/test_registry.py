"""What must hold for every index in the registry, on every backend."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gpucvi
from gpucvi._runtime import threads
from gpucvi.indices.registry import EXTERNAL, INTERNAL
from tests.indices.support import QUICK, SINGLE, make

WITH_UNITS = {"ball_hall": 2, "pbm": 2, "chain_connectivity": -1}  # the power of the scale


def score_all(X, candidates, names=None, metric="euclidean", **options):
    """Evaluate, and require a reason for each NaN and for nothing else."""
    sparse = hasattr(X, "tocsr")
    served = [name for name, index in INTERNAL.items() if index.serves(metric, sparse)]
    wanted = {name: QUICK.get(name, {}) for name in names or served}
    table = gpucvi.evaluate(X, candidates, indices=wanted, metric=metric, **options)
    for _, row in table.iterrows():
        explained = set(row.reason.replace(":", " ").replace(",", " ").split())
        assert all(name in explained for name in wanted if np.isnan(row[name]))
        assert bool(row.reason) == row[list(wanted)].isna().any()
    return table[list(wanted)]


def assert_same(actual, expected, rtol=1e-9, atol=1e-300):
    for name in actual:
        np.testing.assert_allclose(actual[name], expected[name], rtol, atol, err_msg=name)


def single(name, X, labels, noise, **options):
    options |= QUICK.get(name, {}) | ({} if INTERNAL[name].own_noise else {"noise": noise})
    try:
        return getattr(gpucvi, f"{name}_score")(X, labels, **options)
    except gpucvi.UndefinedScoreError:
        return np.nan


@pytest.mark.parametrize("noise", ["assign", "exclude", "cluster"])
def test_evaluate_equals_the_single_functions(noise, backend):
    X, given = make()
    rows = np.arange(len(X))
    candidates = [given["four"], np.where(rows % 7, given["three"], -1), rows * 0, rows * 0 - 1]
    table = score_all(
        X, candidates, [*SINGLE, *EXTERNAL], noise=noise, truth=given["three"], backend=backend
    )
    assert table.iloc[:2].notna().all(axis=None)
    for labels, (_, row) in zip(candidates, table.iterrows(), strict=True):
        for name in EXTERNAL:
            assert row[name] == getattr(gpucvi, f"{name}_score")(given["three"], labels)
        if noise == "assign" and labels.max() < 0:
            assert row[SINGLE].isna().all()
            continue
        treated = gpucvi.assign_noise(X, labels) if noise == "assign" else labels
        assert_same({name: single(name, X, treated, noise, backend="cpu") for name in SINGLE}, row)


def test_relative_indices_equal_their_functions(backend):
    X, given = make()
    table = score_all(X, given, sorted(INTERNAL.keys() - SINGLE), backend=backend)
    two, three, four = given.values()
    assert_same({"cvnn": gpucvi.cvnn(X, given).score}, table)
    assert_same({"cvibi": gpucvi.cvibi(X, list(given.values())).candidates.score}, table)
    assert table.hartigan["three"] == pytest.approx(gpucvi.hartigan_score(X, three, four))
    expected = gpucvi.krzanowski_lai_score(X, three, two, four)
    assert table.krzanowski_lai["three"] == pytest.approx(expected)


def test_names_order_origin_and_layout_change_nothing(backend):
    X, given = make()
    expected = score_all(X, given, backend="cpu")
    renamed = {key: np.array(["d", "7", "b", "a"])[labels] for key, labels in given.items()}
    frozen = X.copy()
    frozen.flags.writeable = False
    assert_same(score_all(frozen, renamed, backend=backend), expected)
    strided = np.asfortranarray(X.repeat(2, axis=1))[:, ::2]
    views = {key: labels.repeat(2)[::2] for key, labels in given.items()}
    assert_same(score_all(strided, views, backend=backend), expected)
    # Centroids are rounded as the shifted rows are, to 1e-7.
    assert_same(score_all(X + 1e9, given, backend=backend), expected, 1e-5)
    order = np.random.default_rng(0).permutation(len(X))
    moved = {key: labels[order] for key, labels in given.items()}
    free = [name for name in INTERNAL if name != "dbcv"]  # whose definition reads the order
    assert_same(score_all(X[order], moved, free, backend=backend), expected)


@pytest.mark.parametrize("scale", [2.0**-440, 2.0**440, np.float32(2**-90), np.float32(2**90)])
def test_scale_changes_only_the_indices_with_units(scale, backend):
    X, given = make()
    X = X.astype(type(scale))
    expected, table = (
        score_all(X, given, backend="cpu"),
        score_all(X * scale, given, backend=backend),
    )
    for name, power in WITH_UNITS.items():
        table[name] /= float(scale) ** power
    table["bic"] -= 2 * X.size * np.log(float(scale))
    assert_same(table, expected, 1e-5 if X.itemsize == 4 else 1e-9)


def test_values_past_the_limits_are_refused():
    X, given = make()
    for scale, message in (1e200, "Rescale"), (1e-200, "Rescale"), (np.nan, "NaN in row 0"):
        for name in SINGLE:
            with pytest.raises(ValueError, match=message):
                single(name, X * scale, given["two"], "exclude")


def test_the_thread_count_changes_no_bit(monkeypatch):
    X, given = make(2100, 40)
    tables = []
    for count in 1, 4:
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        tables.append(score_all(X, given, [name for name in INTERNAL if name != "gap"]))
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "precomputed"])
@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_few_rows_give_values_or_reasons(n, metric, backend):
    X = np.array([[1.0, 0], [1, 2], [0, 5]])[:n]
    candidates = [labels[:n] for labels in ([0, 0, 0], [0, 1, 1], [0, 1, 2], [-1, 0, 0], [-1] * 3)]
    X = cdist(X, X) if metric == "precomputed" else X
    for noise in "assign", "exclude":
        table = score_all(X, candidates, metric=metric, noise=noise, backend=backend)
        assert table.silhouette.notna().tolist() == [False, n == 3, False, False, False]


def test_no_rows_are_refused(backend):
    for name in SINGLE:
        with pytest.raises(ValueError, match=r"shape \(0, 2\)"):
            single(name, np.empty((0, 2)), [], "exclude", backend=backend)


@pytest.mark.parametrize("kind", ["one column", "repeated", "equal", "equal within", "grid"])
def test_degenerate_rows_give_the_same_values_or_reasons_everywhere(kind, backend):
    X, given = make()
    X = {
        "one column": X[:, :1],
        "repeated": X[np.arange(len(X)) % 12],
        "equal": np.full_like(X, 0.1),
        "equal within": X[given["three"]],
        "grid": X.round(),
    }[kind]
    given["alone"] = np.arange(len(X))
    table = score_all(X, given, backend=backend)
    assert np.isfinite(table.silhouette["three"])
    if kind.startswith("equal"):
        assert table.silhouette["three"] == (kind == "equal within")
    assert_same(table, score_all(X, given, backend="cpu"))
    assert_same(score_all(csr_array(X), given, backend=backend), table)


def test_constant_columns_count_only_where_the_number_of_columns_does(backend):
    X, given = make()
    names = [name for name in INTERNAL if name not in ("bic", "dbcv", "krzanowski_lai", "gap")]
    table = score_all(np.c_[X, np.full(len(X), 0.1)], given, backend=backend)
    assert_same(score_all(X, given, names, backend="cpu"), table)
    assert np.isfinite(table[["bic", "dbcv", "gap"]]).all(axis=None)


def test_embeddings(backend):
    X, given = make(48, 768)
    X = (X + np.random.default_rng(0).normal(size=(3, 768))[given["three"]]).astype(np.float32)
    table = score_all(X, given, metric="cosine", backend=backend)
    assert np.isfinite(table.loc["three"].drop("cvibi")).all()
    double = score_all(X.astype(float), given, metric="cosine", backend="cpu")
    assert_same(table, double, 1e-4, 1e-7)  # the unit rows are rounded to float32
    X[7] = 0
    for name in SINGLE:
        with pytest.raises(ValueError, match="Row 7 of X is all zeros"):
            single(name, X, given["two"], "exclude", metric="cosine", backend=backend)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sparse_and_precomputed_input_score_as_dense_does(metric, backend):
    X, given = make()
    given["noisy"] = np.where(np.arange(len(X)) % 7, given["three"], -1)
    expected = score_all(X, given, metric=metric, backend="cpu")
    assert_same(score_all(csr_array(X), given, metric=metric, backend=backend), expected)
    matrix = cdist(X, X, metric.replace("manhattan", "cityblock"))
    matrix.flags.writeable = False  # it is not copied, so nothing may write to it
    assert_same(score_all(matrix, given, metric="precomputed", backend=backend), expected, 1e-7)


def test_every_public_name_exists_and_importing_loads_none():
    assert all(getattr(gpucvi, name) is not None for name in gpucvi.__all__)
    assert {f"{name}_score" for name in [*SINGLE, *EXTERNAL]} <= set(dir(gpucvi))
    check = "import gpucvi, sys; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
