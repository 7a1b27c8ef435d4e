"""The map of `Selection.layout`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

import gpucvi
from gpucvi.data import sampling
from gpucvi.data.preprocessing import fit_encoder
from gpucvi.data.rows import read_rows
from gpucvi.explain import take_excerpt
from gpucvi.explain.layout import lay_out, list_neighbors
from gpucvi.io.consistency import check_selection


def purity(positions, labels):
    """The share of a row's ten nearest on the map that have its class."""
    return (labels[KDTree(positions).query(positions, 11)[1][:, 1:]] == labels[:, None]).mean()


def blobs(n, k, width=10):
    random, labels = np.random.default_rng(0), np.arange(n) % k
    return random.normal(size=(k, width))[labels] * 6 + random.normal(size=(n, width)), labels


def excerpt_of(X, labels, **options):
    encoder, encoded = fit_encoder(X)
    seen = read_rows(encoded.X, backend="cpu")
    return take_excerpt(X, encoder, encoded, seen, [labels], **options)


def test_neighbours_stay_together():
    X, labels = (part[:600] for part in load_digits(return_X_y=True))
    positions = lay_out(X)
    assert purity(positions, labels) > 0.9
    assert trustworthiness(X, positions) > 0.97


def test_neighbour_lists_match_their_definition():
    X = blobs(70, 3)[0]
    np.testing.assert_array_equal(list_neighbors(X, 5), cdist(X, X).argsort(axis=1)[:, 1:6])


def test_one_outlier_does_not_flatten_the_map():
    X, labels = blobs(400, 8)
    X[0] = 1e12
    positions = lay_out(X)
    assert purity(positions, labels) > 0.98
    assert (np.ptp(positions[1:], axis=0) > 0.8 * np.ptp(positions, axis=0)).all()


def test_the_seed_decides_and_the_threads_do_not():
    X = blobs(500, 5, 200)[0]
    maps = []
    for n_jobs, seed in (1, 0), (3, 0), (1, 1):
        with gpucvi.limits(n_jobs=n_jobs):
            maps.append(lay_out(X, seed=seed))
    np.testing.assert_array_equal(maps[0], maps[1])
    assert not np.array_equal(maps[0], maps[2])


@pytest.mark.parametrize("has_lists", [False, True])
def test_rows_outside_the_sample_lie_among_their_neighbours(monkeypatch, has_lists):
    monkeypatch.setattr(sampling, "SAMPLE_SIZE", 300)
    X, labels = blobs(4000, 12)
    X[-20:], labels[-20:] = X[-20:] / 10 + 100, 12  # too few for a random sample to cover
    excerpt = excerpt_of(X, labels, links=list_neighbors(X, 15) if has_lists else None)
    assert len(excerpt.rows) < 700
    np.testing.assert_array_equal(labels[excerpt.rows[excerpt.anchors]], labels)
    positions = excerpt.layout()
    assert purity(positions, labels) > 0.99
    assert len(np.unique(positions, axis=0)) == 4000
    some = [3999, 5, 17, 5]
    np.testing.assert_array_equal(excerpt.layout(some), positions[some])


def test_known_neighbour_lists_give_the_same_map():
    X, labels = blobs(200, 4)
    with_lists = excerpt_of(X, labels, near=list_neighbors(X, 30))
    assert with_lists.near.shape == (200, 15)
    np.testing.assert_array_equal(with_lists.layout(), excerpt_of(X, labels).layout())


def test_data_of_two_columns_is_its_own_map():
    X, labels = blobs(60, 2, 2)
    excerpt = excerpt_of(pd.DataFrame(X + 1e9, columns=["a", "b"]), labels)
    np.testing.assert_array_equal(excerpt.layout(), X + 1e9)
    assert excerpt.axes == ["a", "b"]
    places = excerpt_of(pd.DataFrame(X, columns=["lat", "lon"]), labels)
    np.testing.assert_allclose(places.layout(), X[:, ::-1], atol=1e-9)
    assert places.axes == ["lon", "lat"]
    np.testing.assert_array_equal(excerpt_of(X[:, :1], labels).layout()[:, 0], X[:, 0])


def test_both_backends_give_one_map(backend):
    X = blobs(90, 3, 4)[0]
    best, expected = (gpucvi.select(X, backend=name) for name in (backend, "cpu"))
    np.testing.assert_array_equal(best.layout, expected.layout)
    assert best.clusters.description.tolist() == expected.clusters.description.tolist()


def test_saved_lists_that_point_outside_the_sample_are_refused():
    best = gpucvi.select(blobs(60, 2)[0])
    damaged = replace(best.sampled, near=np.full((60, 5), 60))
    with pytest.raises(ValueError, match="excerpt_near has a value outside 0 to 59"):
        check_selection(replace(best, sampled=damaged))
