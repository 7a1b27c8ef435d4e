"""Searches and passes over pairs on tensor cores, against dense definitions."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

import gpucvi
from gpucvi.backend import get_backend
from gpucvi.backend.pair_types import PANEL, Packed, whole_spans
from gpucvi.backend.tile_sources import Products
from gpucvi.cli import checks
from gpucvi.data.dataset import Dataset
from gpucvi.data.labels import Partition
from gpucvi.geometry.pair_pass import PairPass
from tests.neighbors.support import KINDS, check_search, dense_costs, hard_rows, make_index
from tests.reference.dense import squared


@pytest.fixture
def device(cuda):
    """The backend, on a card that has tensor cores."""
    backend = get_backend(cuda)
    if absence := backend.tensor_cores.absence():
        pytest.skip(absence)
    return backend


@pytest.fixture
def products(device, monkeypatch):
    """The type of each product that has run on tensor cores since their trial."""
    assert device.tensor_cores.usable()
    seen, multiply = [], device.tensor_cores.multiply
    monkeypatch.setattr(
        device.tensor_cores, "multiply", lambda *a: seen.append(a[0].dtype.name) or multiply(*a)
    )
    return seen


@pytest.fixture
def all_halves(device, monkeypatch):
    """Every tile takes float16, however small it is and however loose its bounds."""
    monkeypatch.setattr(device.halves, "_FEWEST_POINTS", 16)
    monkeypatch.setattr(device.halves, "_MOST_MEASURED", np.inf)


def bounds_hold(device, points, queries):
    """Tell whether a float16 tile brackets the squared distances."""
    xp, to_host = device.xp, device.arrays.to_host
    tree = make_index("cuda", points).tree
    source, n = Products(device, tree), len(points)
    tile = source.bound(xp.asarray(queries), xp.arange(len(queries), dtype=xp.int64), 0)
    assert tile.error > source.error  # it is no float32 tile
    lows = to_host(tile.offsets)[:, None] + to_host(tile.values)[:, :n]
    a, b, e = to_host(tile.query_lengths)[:, None], to_host(tile.lengths)[:n], tile.error
    highs = lows + 2 * e * (b + e * a) * (2 * a + b)
    distances = cdist(queries, to_host(tree.points), "sqeuclidean") / tile.unit
    return bool((lows <= distances).all() and (distances <= highs).all())


def worst_rows(d):
    """Parallel rows about a centre of zeros, whose values all round the same way, and fully."""
    sizes = np.outer([1 + 0.999 * 2.0**-11, 1 + 1.001 * 2.0**-11], 2.0 ** -np.arange(0, 24, 2.0))
    return np.concatenate([sizes.ravel(), -sizes.ravel(), np.zeros(60)])[:, None] * np.ones(d)


@pytest.mark.parametrize("d", [128, 143, 4096])
def test_float16_bounds_hold_under_the_worst_rounding(device, all_halves, d):
    X = worst_rows(d)
    assert bounds_hold(device, X, np.concatenate([X, 8 * X, 1e4 * X, 1e60 * X]))


@pytest.mark.parametrize(("d", "fault"), [(128, "factors"), (4096, "sums"), (128, "small values")])
def test_the_emulation_shows_a_bound_that_is_too_tight(emulated, monkeypatch, d, fault):
    device = get_backend(emulated)
    halves, start = device.halves, device.halves.Halves.__init__
    cut = {"factors": 2.0**-11, "sums": d * device.tensor_cores.SUM_ERROR, "small values": 0}[fault]

    def tighter(self, *arguments):
        start(self, *arguments)
        self.error -= cut

    monkeypatch.setattr(halves.Halves, "__init__", tighter)
    monkeypatch.setattr(halves, "_MARGIN", halves._MARGIN if cut else 0.0)
    monkeypatch.setattr(halves, "_FEWEST_POINTS", 16)
    monkeypatch.setattr(halves, "_MOST_MEASURED", np.inf)
    X = worst_rows(d)
    assert not bounds_hold(device, X, np.concatenate([X, 8 * X]))


@pytest.mark.parametrize("kind", KINDS)
def test_searches_are_exact_even_where_float16_is_coarse(device, all_halves, products, kind):
    X = hard_rows(kind, 75, 131)
    index, distances = make_index("cuda", X), squared(X)
    check_search(index, dense_costs(distances), 5)
    weights = np.sort(distances, axis=1)[:, 3]
    check_search(index, dense_costs(distances, weights=weights), 1, weights=weights)
    radius, rows = np.median(distances), device.arrays.to_host(index.tree.rows)
    counts = device.arrays.to_host(index.sum_within(radius))
    np.testing.assert_array_equal(counts, (distances <= radius).sum(axis=1)[rows] - 1)
    assert products or kind in ("equal", "outliers")  # whose extents float16 cannot be scaled to


@pytest.mark.parametrize(("kind", "in_halves"), [("random", True), ("tight", False)])
def test_only_tiles_that_float16_resolves_take_it(device, kind, in_halves):
    xp, tree = device.xp, make_index("cuda", hard_rows(kind, 300, 128)).tree
    source = Products(device, tree)
    tile = source.bound(tree.points, xp.arange(3, dtype=xp.int64), 0)
    assert (tile.error > source.error) == in_halves


def digit_distances(device, X):
    """Return the squared distances that the digits give, without a measure of their use."""
    rows = np.zeros((whole_spans(len(X)), X.shape[1]), np.float32)
    rows[: len(X)] = X
    values = np.ascontiguousarray(rows.reshape(-1, PANEL, X.shape[1]).transpose(0, 2, 1))
    digits = device.digits.Digits(Packed(device.xp.asarray(values), "cosine"), len(X))
    ((tile, _, _),) = digits.tiles(0, len(X))
    return 2 * tile.get()[:, : len(X)].astype(np.float64)


def scattered_rows(d, size=1.0):
    """Pairs of rows at every distance from each other, some with one huge column."""
    random = np.random.default_rng(0)
    X = random.normal(size=(50, d))
    X[::5, 0] *= 300
    near = X + np.geomspace(1e-6, 1, 50)[:, None] * random.normal(size=X.shape)
    return (size * np.concatenate([X, near, X[:2], np.sign(X[:2]), 0 * X[:1]])).astype(np.float32)


@pytest.mark.parametrize(("d", "size"), [(70, 1.0), (513, 2.0**-25), (4096, 2.0**38)])
def test_distances_from_digits_keep_their_tolerance(device, d, size):
    X = scattered_rows(d, size)
    found = digit_distances(device, X)
    np.testing.assert_allclose(found, cdist(X, X, "sqeuclidean"), rtol=device.digits.TOLERANCE)
    np.testing.assert_array_equal(found, found.T)


def test_floors_that_are_too_low_show(device, monkeypatch):
    X, tolerance = scattered_rows(70), device.digits.TOLERANCE
    monkeypatch.setattr(device.digits, "TOLERANCE", 1024 * tolerance)
    assert not np.allclose(digit_distances(device, X), cdist(X, X, "sqeuclidean"), tolerance, 0)


def wide_groups(spread=1.0, n=601):
    random, labels = np.random.default_rng(0), np.arange(n) % 3
    X = 3 + random.normal(size=(3, 512))[labels] + spread * random.normal(size=(n, 512))
    return X.astype(np.float32), labels


def test_silhouettes_match_scikit_learn(products):
    X, labels = wide_groups()
    found = gpucvi.silhouette_samples(X, labels, backend="cuda")
    expected = silhouette_samples(X.astype(np.float64), labels)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert products.count("int8") > 4  # the probe takes four


def test_extremes_under_the_cosine_metric(products):
    X, labels = wide_groups()
    distances, same = cdist(X, X, "cosine"), labels[:, None] == labels
    found = gpucvi.dunn_score(X, labels, metric="cosine", backend="cuda")
    assert found == pytest.approx(distances[~same].min() / distances[same].max(), rel=1e-5)
    assert products.count("int8") > 4


def test_tight_groups_are_left_to_differences(products):
    X, labels = wide_groups(1e-3, 520)
    found = gpucvi.silhouette_score(X, labels, backend="cuda")
    assert found == pytest.approx(gpucvi.silhouette_score(X, labels, backend="cpu"), rel=1e-5)
    assert products.count("int8") == 4


def test_the_split_of_the_queries_changes_no_bit(device, products, monkeypatch):
    X, labels = wide_groups()
    data = Dataset(device, device.xp.asarray(X), "euclidean")
    work = PairPass(data, [Partition(device.xp.asarray(labels, np.int32), 3)], extremes=True)
    whole = work.survey(0, 200)[0].rows.get()
    monkeypatch.setattr(device.digits, "_MOST_QUERIES", 64)
    np.testing.assert_array_equal(work.survey(70, 200)[0].rows.get(), whole[:, 70:])
    assert products.count("int8") > 8


@pytest.fixture
def untried(emulated):
    """The module, with no memory of the device before the test or after it."""
    module = get_backend(emulated).tensor_cores
    forget = module._absence.cache_clear, module._passes_trial.cache_clear
    for clear in forget:
        clear()
    yield module
    for clear in forget:
        clear()


@pytest.mark.parametrize(
    ("name", "capability", "usable"),
    [
        ("Tesla P100", (6, 0), False),
        ("Tesla V100", (7, 0), False),
        ("NVIDIA GeForce GTX 1660", (7, 5), False),
        ("Quadro T1000", (7, 5), False),
        ("Tesla T4", (7, 5), True),
        ("NVIDIA GeForce RTX 5090", (12, 0), True),
    ],
)
def test_which_cards_use_them(untried, monkeypatch, name, capability, usable):
    card = {"name": name.encode(), "major": capability[0], "minor": capability[1]}
    monkeypatch.setattr("cupy.cuda.runtime.getDeviceProperties", lambda _: card)
    assert untried.usable() == usable
    monkeypatch.setenv("GPUCVI_TENSOR_CORES", "0")
    assert not untried.usable()


def test_a_card_that_fails_the_trial_still_answers_and_doctor_says_so(untried, monkeypatch):
    def narrow(left, right):
        return (left @ right.T / 1024).astype(np.float16).astype(np.float64) * 1024

    monkeypatch.setattr("tests.emulation.cupy.cublas._round_badly", narrow)
    X = hard_rows("random", 256, 128)
    with pytest.warns(UserWarning, match="tensor cores failed a trial"):
        check_search(make_index("cuda", X), dense_costs(squared(X)), 3)
    with pytest.raises(RuntimeError, match="float16 is outside its error bound"):
        checks._compare_tensor_cores()


def test_doctor_reaches_both_products(products):
    checks._compare_tensor_cores()
    assert products.count("float16") > 2  # the trial and the probe take one each
    assert products.count("int8") > 5
