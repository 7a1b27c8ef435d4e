"""The page on indices is current, and its examples and claims hold."""

import doctest
import pkgutil
from importlib import import_module

import numpy as np
import pytest
from sklearn import metrics as theirs

import gpucvi
from gpucvi import indices, metrics
from scripts.write_catalogue import PAGE, with_catalogue

MODULES = [found.name for found in pkgutil.walk_packages(indices.__path__, "gpucvi.indices.")]


def test_the_catalogue_is_current():
    page = PAGE.read_text("utf-8")
    assert page == with_catalogue(page), "run python scripts/write_catalogue.py"


def test_the_examples_run():
    flags = doctest.NORMALIZE_WHITESPACE
    results = [doctest.testfile(str(PAGE), False, optionflags=flags, encoding="utf-8")]
    others = "candidates.evaluate", "candidates.scorer", "geometry.noise", "metrics"
    for name in [*MODULES, *(f"gpucvi.{name}" for name in others)]:
        results.append(doctest.testmod(import_module(name), optionflags=flags))
    assert results[0].attempted
    assert not any(result.failed for result in results)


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
