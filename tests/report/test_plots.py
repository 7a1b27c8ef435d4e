"""The plots, judged by what they put on their axes."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster, metrics
from sklearn.decomposition import PCA

import gpucvi
from gpucvi.report.colours import NOISE, colour

GROUPS = np.arange(150) % 3
X = np.random.default_rng(0).normal(size=(150, 2)) + 12 * np.eye(3, 2)[GROUPS]


@pytest.fixture
def ax():
    """Axes that must survive being drawn."""
    figure = Figure((3, 2), dpi=40)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")


@pytest.fixture(scope="module")
def by_k():
    return gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, 7))


def dots(ax):
    return {to_hex(line.get_color()): line.get_xydata() for line in ax.lines}


def test_clusters_keep_their_numbers_and_noise_is_grey(ax):
    labels = np.where(np.arange(150) < 7, -1, 2 - GROUPS)
    assert gpucvi.plot_clusters(X, labels, ax=ax) is ax
    for label in -1, 0, 1, 2:
        np.testing.assert_array_equal(dots(ax)[colour(label)], X[labels == label])
    assert colour(-1) == NOISE
    for text in ax.texts:
        assert labels[(text.get_position() == X).all(axis=1)] == int(text.get_text())


def test_users_text_is_not_mathematics(ax):
    frame = pd.DataFrame(X, columns=[r"$\bad{$", "a$b$"])
    gpucvi.plot_clusters(frame, np.array([r"$\x$", "_b", "-1"])[GROUPS], ax=ax)
    assert ax.get_xlabel() == r"$\bad{$"
    assert sorted(text.get_text() for text in ax.texts) == [r"$\x$", "_b"]
    named = {r"$\x$": [GROUPS, GROUPS // 2], "_b": [GROUPS % 2]}
    gpucvi.plot_index(X, named, ax=(other := ax.figure.add_subplot()))
    assert [text.get_text() for text in other.get_legend().texts][:2] == list(named)
    gpucvi.plot_agreement(named, ax=ax.figure.add_subplot())
    gpucvi.plot_silhouettes(X, np.array([r"$\x$", "b", "c"])[GROUPS], ax=ax.figure.add_subplot())


@pytest.mark.parametrize("width", [5, 300])
def test_many_columns_are_projected_on_principal_axes(ax, width):
    random = np.random.default_rng(1)
    wide = X * (2, 1) @ random.normal(size=(2, width)) + random.normal(size=(150, width))
    gpucvi.plot_clusters(wide + 1e9, np.zeros(150), ax=ax)
    expected = PCA(2, svd_solver="full").fit_transform(wide)
    np.testing.assert_allclose(abs(dots(ax)[colour(0)]), abs(expected), atol=1e-4)


@pytest.mark.parametrize("rows", [X[:, :1], X[:1], np.ones((20, 2)), np.ones((20, 5))])
def test_degenerate_data_can_be_plotted(ax, rows):
    gpucvi.plot_clusters(rows, np.zeros(len(rows)), ax=ax)
    assert np.isfinite(dots(ax)[colour(0)]).sum() == 2 * len(rows)
    gpucvi.plot_chains(rows, ax=ax)


def test_a_million_rows_are_sampled_without_losing_a_small_cluster(ax):
    labels = np.r_[np.zeros(999_980, int), np.ones(20, int)]
    gpucvi.plot_clusters(np.random.default_rng(0).random((len(labels), 2)), labels, ax=ax)
    assert len(dots(ax)[colour(1)]) == 20
    assert 45_000 < len(dots(ax)[colour(0)]) < 55_000
    assert all(line.get_rasterized() for line in ax.lines)
    assert "of 1,000,000 rows" in ax.get_title()


@pytest.mark.parametrize(("n_colours", "least"), [(8, 0.1), (30, 0.04), (100, 0.015)])
def test_colours_stay_apart_without_green_cones(n_colours, least):
    rgb = np.array([to_rgb(colour(number)) for number in range(-1, n_colours)])
    # Machado, Oliveira and Fernandes's (2009) model, which is not the one that chose them.
    sight = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]
    seen = (rgb**2.2 @ np.transpose(sight)).clip(0, 1) ** (1 / 2.2)
    assert pdist(seen).min() > least
    assert pdist(rgb).min() > 2 * least


def test_numbers_written_as_text_keep_their_colours():
    labels = np.arange(len(X)) % 12
    as_numbers, as_text = (
        {tag.get_text(): tag.get_bbox_patch().get_edgecolor() for tag in ax.texts}
        for ax in (
            gpucvi.plot_clusters(X, a, ax=Figure().subplots()) for a in (labels, labels.astype(str))
        )
    )
    assert len(as_text) == 12
    assert as_text == as_numbers


def test_index_across_k(ax, by_k, backend):
    gpucvi.plot_index(X, by_k, backend=backend, ax=ax)
    expected = [(k, metrics.silhouette_score(X, by_k[k - 2])) for k in range(2, 7)]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [expected[1]])


def test_index_across_eps_has_a_curve_for_each_other_setting(ax):
    found = gpucvi.sweep(X, gpucvi.DBSCAN(), min_samples=[3, 6], eps=[2.0, 0.001, 1.0])
    gpucvi.plot_index(X, found, "calinski_harabasz", ax=ax)
    assert (ax.get_xlabel(), ax.get_xscale()) == ("eps", "log")
    assert [line.get_xdata().tolist() for line in ax.lines[:2]] == [[0.001, 1, 2]] * 2
    assert ax.get_legend().texts[1].get_text() == "DBSCAN(min_samples=6)"


def test_cvibi_curves(ax, by_k):
    result = gpucvi.cvibi(X, by_k)
    axes = gpucvi.plot_cvibi(result, ax=ax.figure.subplots(3))
    for each, column in zip(axes, ["bou", "chain_sum", "score"], strict=True):
        np.testing.assert_array_equal(each.lines[0].get_ydata(), result.table[column])
        assert each.lines[1].get_xdata().tolist() == [3]


def test_boundary_points(ax, backend):
    gpucvi.plot_boundary(X, GROUPS, backend=backend, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), X[gpucvi.boundary_points(X)])


def test_chains_step_to_the_nearest_denser_row_of_the_cluster(ax, backend):
    labels = GROUPS // 2
    gpucvi.plot_chains(X, labels, backend=backend, ax=ax)
    for label in 0, 1:
        own = X[labels == label]
        distances = cdist(own, own)
        density = 1 / np.sort(distances)[:, :13].sum(axis=1)
        distances[density[None] <= density[:, None]] = np.inf
        parents = np.where(density == density.max(), np.arange(len(own)), distances.argmin(axis=1))
        steps = ax.lines[label].get_xydata().reshape(-1, 3, 2)[:, :2]
        np.testing.assert_array_equal(steps, np.stack([own, own[parents]], axis=1))
        longest = ax.lines[-1].get_xydata()[3 * label :][:2]
        assert pdist(longest)[0] == pytest.approx(np.linalg.norm(own - own[parents], axis=1).max())


def test_silhouettes(ax, backend):
    gpucvi.plot_silhouettes(X, GROUPS, backend=backend, ax=ax)
    widths = metrics.silhouette_samples(X, GROUPS)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(widths.mean())
    for label, band in enumerate(ax.collections):
        assert band.get_paths()[0].vertices[:, 0].max() == pytest.approx(widths[label::3].max())


def test_silhouettes_of_a_sample_say_so(ax):
    gpucvi.plot_silhouettes(cdist(X, X), GROUPS, metric="precomputed", max_rows=90, ax=ax)
    assert ax.get_title().endswith("of 150 rows")
    assert ax.lines[0].get_xdata()[0] == pytest.approx(metrics.silhouette_score(X, GROUPS), 0.05)


def test_decision_graph(ax):
    model = gpucvi.DensityPeaks(3).fit(X)
    gpucvi.plot_decision_graph(model, ax=ax)
    expected = np.c_[model.density_, model.distance_][model.center_indices_]
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), expected)


@pytest.mark.parametrize("kind", [gpucvi.OPTICS, cluster.OPTICS])
def test_reachability(ax, kind):
    model = kind(min_samples=10).fit(X)
    gpucvi.plot_reachability(model, ax=ax)
    heights = [path.vertices[:, 1].max() for path in ax.collections[0].get_paths()]
    np.testing.assert_allclose(heights[1:], model.reachability_[model.ordering_][1:])
    assert heights[0] == ax.get_ylim()[1]


@pytest.mark.parametrize("labels", [None, GROUPS])
def test_coassociation_is_ordered_into_blocks(ax, labels, backend):
    gpucvi.plot_coassociation([GROUPS, 2 - GROUPS], labels, backend=backend, ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), np.kron(np.eye(3), np.ones((50, 50))))


def test_agreement(ax, by_k):
    gpucvi.plot_agreement(by_k, ax=ax)
    shown = [by_k[text.get_text().split()[0]] for text in ax.get_yticklabels()]
    expected = [[metrics.adjusted_rand_score(a, b) for a in shown] for b in shown]
    np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_device_arrays(ax, cuda):
    import cupy

    rows, labels = cupy.asarray(X), cupy.asarray(GROUPS)
    gpucvi.plot_clusters(rows, labels, ax=ax)
    np.testing.assert_array_equal(dots(ax)[colour(1)], X[1::3])
    for plot in gpucvi.plot_boundary, gpucvi.plot_chains, gpucvi.plot_silhouettes:
        plot(rows, labels, ax=ax.figure.add_subplot())
    gpucvi.plot_coassociation([labels, labels // 2], labels, ax=ax.figure.add_subplot())
    gpucvi.plot_decision_graph(gpucvi.DensityPeaks(3).fit(rows), ax=ax.figure.add_subplot())
    best = gpucvi.select(rows[:45])
    assert best.plot(rows[:45], ax=ax.figure.add_subplot()).get_title() == "3 clusters"
    assert "<h1>3 clusters" in best.to_html()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpucvi.plot_clusters(X, GROUPS[1:]), "149 labels"),
        (lambda: gpucvi.plot_clusters(X * np.nan, GROUPS), "NaN in row 0"),
        (lambda: gpucvi.plot_clusters(X, GROUPS, ax=[1, 2]), "one Matplotlib Axes"),
        (lambda: gpucvi.plot_index(X, [GROUPS], across="eps"), "across must be one of"),
        (lambda: gpucvi.plot_reachability(gpucvi.OPTICS()), "fitted OPTICS"),
        (lambda: gpucvi.plot_cvibi(X), "result of cvibi"),
        (lambda: gpucvi.plot_coassociation([GROUPS, GROUPS[1:]]), r"lengths are \[149, 150\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_reports_do_not_import_matplotlib(tmp_path):
    code = (
        "import sys; from gpucvi.cli import main\n"
        "assert main('select --example moons --out out'.split()) == 0\n"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize("max_rows", [60, 150])
def test_silhouettes_of_sparse_rows(ax, max_rows):
    dense = gpucvi.plot_silhouettes(X, GROUPS, max_rows=max_rows, ax=ax).get_xlabel()
    ax.clear()
    found = gpucvi.plot_silhouettes(sparse.coo_array(X), GROUPS, max_rows=max_rows, ax=ax)
    assert found.get_xlabel() == dense
