"""Which new rows lie far from every cluster."""

import numpy as np

from gpucvi.data.dataset import read_dataset
from gpucvi.selection.novelty import find_far_rows


def share_of_far_rows(X, noise, new):
    known, new = (read_dataset(rows, backend="cpu") for rows in (X, new))
    return find_far_rows(known, np.zeros(len(X), int), noise, new).mean()


def test_a_clusters_fringe_is_not_far_though_it_was_called_noise():
    X, fresh = np.split(np.random.default_rng(0).normal(size=(2200, 2)), [200])
    radii = np.linalg.norm(X, axis=1)
    assert share_of_far_rows(X, radii > np.quantile(radii, 0.7), fresh) < 0.02


def test_a_background_of_noise_stays_far():
    random = np.random.default_rng(0)
    X = np.r_[random.normal(size=(300, 2)), random.uniform(-20, 20, (100, 2))]
    fresh = random.uniform(-20, 20, (2000, 2))
    assert share_of_far_rows(X, np.linalg.norm(X, axis=1) > 3, fresh) > 0.85
