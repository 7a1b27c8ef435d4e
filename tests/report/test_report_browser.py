"""report.html in a real browser: Chromium from PATH, driven by Playwright, on local files only."""

import csv
import os
import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from gpucvi.cli import main

BROWSERS = "chromium", "chromium-browser", "google-chrome"
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
SCRIPT, FORMULA, IMAGE = "<script>", "=1+1", '"><img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None or find_spec("playwright") is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs chromium on PATH, and playwright from the dev extra")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two results: one with odd names for its columns, and one for its candidates and its id."""
    folder, groups = tmp_path_factory.mktemp("report"), np.arange(180) % 3
    X = np.random.default_rng(0).normal(size=(180, 2)) + 12 * np.eye(3, 2)[groups]
    pd.DataFrame(X, columns=[SCRIPT, FORMULA]).to_csv(folder / "columns.csv", index=False)
    given = {SCRIPT: groups, FORMULA: groups // 2, IMAGE: 0 * groups, "@id": FORMULA}
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], **given}).to_csv(folder / "given.csv", index=False)
    options = ["--id=@id", *(f"--candidates={name}" for name in (SCRIPT, FORMULA, IMAGE))]
    for name, more in ("columns", []), ("given", options):
        assert main(["select", str(folder / f"{name}.csv"), f"--out={folder / name}", *more]) == 0
    return folder


@pytest.fixture
def visit(browser, folder):
    """Open a report, which must log nothing, raise nothing and ask for nothing but itself."""
    page, events = browser.new_page(offline=True), []
    for event in "console", "pageerror", "dialog":
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda asked: asked.url.endswith("/report.html") or events.append(asked))

    def visit(name):
        page.goto((folder / name / "report.html").as_uri())
        return page

    yield visit
    page.close()
    assert events == []


def column(page, number):
    return page.locator(f"#candidates td:nth-child({number})").all_text_contents()


def test_column_names_stay_text(visit):
    page = visit("columns")
    assert page.inner_text("h1") == "3 clusters"
    assert page.locator(".axis-title").all_inner_texts() == [FORMULA, SCRIPT]
    assert set(page.locator(".trait b").all_inner_texts()) == {FORMULA, SCRIPT}
    assert page.locator("script").count() == 1


def test_candidates_names_stay_text_on_the_page_and_in_the_files(visit, folder):
    page = visit("given")
    assert column(page, 1) == [SCRIPT, FORMULA, IMAGE]
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    cells = {
        file.name: [cell for row in csv.reader(file.read_text().splitlines()) for cell in row]
        for file in (folder / "given").glob("*.csv")
    }
    assert {SCRIPT, f"'{FORMULA}"} <= set(cells["candidates.csv"])
    assert {"'@id", f"'{FORMULA}"} <= set(cells["labels.csv"])
    assert not [cell for found in cells.values() for cell in found if cell.startswith(("=", "@"))]


def test_sorting(visit):
    page = visit("columns")
    before = dict(zip(column(page, 1), column(page, 2), strict=True))
    assert max(map(int, before.values())) >= 10  # so that sorting as text would show
    for descending in False, True:
        page.get_by_role("button", name="clusters").click()
        assert column(page, 2) == sorted(before.values(), key=int, reverse=descending)
        assert dict(zip(column(page, 1), column(page, 2), strict=True)) == before
    page.get_by_role("button", name="name").press("Enter")
    assert column(page, 1)[0].startswith("DBSCAN")


def test_missing_values_sort_last_both_ways(visit):
    page = visit("given")
    for first in FORMULA, SCRIPT:
        page.get_by_role("button", name="merit").click()
        assert column(page, 1)[::2] == [first, IMAGE]


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_the_window(visit, width):
    page = visit("columns")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("figure svg").bounding_box()["y"] < 800
