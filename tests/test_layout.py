"""Rules about how the tests themselves are laid out."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def imported_test_files(source):
    """Return the names starting with "test_" that the source imports, or imports from."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for dotted in getattr(node, "module", None) or "", *(a.name for a in node.names):
                names += dotted.split(".")
    return [name for name in names if name.startswith("test_")]


@pytest.mark.parametrize(
    "source", ["import tests.io.test_a", "from tests.test_a import X", "from . import test_a"]
)
def test_each_form_of_import_is_seen(source):
    assert imported_test_files(source) == ["test_a"]


def test_no_test_imports_another_test_file():
    found = {
        str(path.relative_to(TESTS)): names
        for path in TESTS.rglob("*.py")
        if (names := imported_test_files(path.read_text(encoding="utf-8")))
    }
    assert not found, "Move what is shared to tests/reference/, or to the folder's support.py."


def test_the_slow_tests_that_are_listed_exist():
    for file, names in tomllib.loads((TESTS / "slow.toml").read_text()).items():
        written = re.findall(r"(?m)^def (test_\w+)", (TESTS / file).read_text(encoding="utf-8"))
        assert names == "all" or set(names) <= set(written), f"Update {file} in slow.toml."
