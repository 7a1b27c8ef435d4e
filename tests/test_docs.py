"""The examples in the README, the guides and the docstrings run, and the links lead somewhere."""

import doctest
import re
import tempfile
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest
import typer

import gpucvi
from gpucvi.cli import app
from scripts import write_reference

ROOT = Path(__file__).parents[1]
PACKAGE = Path(gpucvi.__file__).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def with_examples(paths):
    return [path for path in paths if ">>> " in path.read_text(encoding="utf-8")]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    matplotlib.use("Agg")


@pytest.mark.parametrize("page", with_examples(PAGES), ids=lambda path: path.name)
def test_examples_in_the_guides(page):
    flags = doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testfile(str(page), False, optionflags=flags, encoding="utf-8")
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    "path", with_examples(sorted(PACKAGE.rglob("*.py"))), ids=lambda path: path.stem
)
def test_examples_in_the_docstrings(path):
    module = import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
    failed, attempted = doctest.testmod(module, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_of_the_commands_is_described():
    pages = {name: ROOT / "docs" / f"{name}.md" for name in ("command-line", "images")}
    text = {name: page.read_text(encoding="utf-8") for name, page in pages.items()}
    for name, command in typer.main.get_command(app).commands.items():
        guides = text["command-line"] + (text["images"] if name == "segment" else "")
        flags = {flag for option in command.params for flag in option.opts if flag[:2] == "--"}
        assert flags - set(re.findall(r"`(--[\w-]+)", guides)) == set()


def test_the_reference_is_current():
    assert write_reference.PAGE.read_text(encoding="utf-8") == write_reference.render()
