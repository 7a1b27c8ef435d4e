"""The page on indices is current, and its claims hold."""

import numpy as np
import pytest
from sklearn import metrics as theirs

import gpucvi
from gpucvi import metrics
from scripts.write_catalogue import PAGE, with_catalogue


def test_the_catalogue_is_current():
    page = PAGE.read_text("utf-8")
    assert page == with_catalogue(page), "run python scripts/write_catalogue.py"


def test_the_stated_differences_from_scikit_learn():
    labels, X = [0, 0, 1, 1], np.array([[0.0], [2], [10], [12]])
    for name, rows, value in [
        ("calinski_harabasz_score", [[0], [0], [5], [5]], 1),
        ("davies_bouldin_score", [[-1], [1], [-2], [2]], 0),
    ]:
        assert getattr(theirs, name)(rows, labels) == value
        with pytest.raises(gpucvi.UndefinedScoreError):
            getattr(metrics, name)(rows, labels)
    assert theirs.davies_bouldin_score(X * 1e-9, labels) == 0
    assert metrics.davies_bouldin_score(X * 1e-9, labels) == pytest.approx(0.2)
