"""The examples of the guides to stability and saved results."""

import doctest
import tempfile
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["stability.md", "saved-results.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = Path(__file__).parents[1] / "docs" / page
    flags = doctest.NORMALIZE_WHITESPACE
    result = doctest.testfile(str(path), False, optionflags=flags, encoding="utf-8")
    assert result.attempted
    assert not result.failed
