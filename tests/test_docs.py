"""The examples in the README, the guides and the docstrings run, and the links lead somewhere."""

import doctest
import re
import tempfile
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer

import gpucvi
from gpucvi.cli import app

ROOT = Path(__file__).parents[1]
PACKAGE = Path(gpucvi.__file__).parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def name_page(path):
    return path.relative_to(ROOT).as_posix().removeprefix("docs/")


def read_prose(page):
    """Return a page without its blocks of code."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def with_examples(paths):
    return [path for path in paths if ">>> " in path.read_text(encoding="utf-8")]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", with_examples(PAGES), ids=name_page)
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


@pytest.mark.parametrize("page", PAGES, ids=name_page)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append((name, anchor))
    assert broken == []


def test_every_option_of_the_commands_is_described():
    for name, command in typer.main.get_command(app).commands.items():
        guides = read_prose(DOCS / "command-line.md")
        guides += read_prose(DOCS / "images.md") if name == "segment" else ""
        flags = {flag for option in command.params for flag in option.opts if flag[:2] == "--"}
        assert flags - set(re.findall(r"`(--[\w-]+)", guides)) == set()


def test_the_reference_has_every_public_name_once():
    text = "".join(map(read_prose, (DOCS / "reference").glob("*.md")))
    assert sorted(re.findall(r"(?m)^::: gpucvi\.(\w+)$", text)) == sorted(gpucvi.__all__)


def test_the_gallery_has_every_plot():
    pictured = re.findall(r"images/(plot_\w+)\.png", read_prose(DOCS / "plots.md"))
    assert set(pictured) == {name for name in gpucvi.__all__ if name.startswith("plot_")}
