"""report.html in a real browser: Chromium from PATH, driven by Playwright, on local files only."""

import csv
import io
import os
import re
import shutil
from dataclasses import replace
from importlib.util import find_spec
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

import gpucvi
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
MARKUP = f"</script><!--{IMAGE} &amp;"
N_WIDE = 24


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None or not (find_spec("playwright") and find_spec("pypdf")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs chromium on PATH, and playwright and pypdf from the dev extra")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three results: odd names for columns; for candidates, ids and text; and a wide table."""
    folder, groups = tmp_path_factory.mktemp("report"), np.arange(180) % 3
    X = np.random.default_rng(0).normal(size=(180, 2)) + 12 * np.eye(3, 2)[groups]
    pd.DataFrame(X, columns=[SCRIPT, FORMULA]).to_csv(folder / "columns.csv", index=False)
    given = {SCRIPT: groups, FORMULA: groups // 2, IMAGE: 0 * groups, "@id": FORMULA}
    given[f"of {IMAGE}"] = MARKUP
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], **given}).to_csv(folder / "given.csv", index=False)
    options = [
        "--id=@id",
        f"--text=of {IMAGE}",
        *(f"--candidates={name}" for name in (SCRIPT, FORMULA, IMAGE)),
    ]
    for name, more in ("columns", []), ("given", options):
        assert main(["select", str(folder / f"{name}.csv"), f"--out={folder / name}", *more]) == 0

    groups, random = np.arange(12 * N_WIDE) % N_WIDE, np.random.default_rng(0)
    X = 1e5 * (random.normal(size=(len(groups), 12)) + 9 * random.normal(size=(N_WIDE, 12))[groups])
    names = [f"amount_spent_in_the_last_two_years_on_{kind}" for kind in "abcdeghijkmn"]
    best = gpucvi.select(pd.DataFrame(X, columns=names), candidates=[groups])
    finer = best.labels.copy()
    finer[np.flatnonzero(finer == 0)[-4:]] = N_WIDE
    levels = [gpucvi.Alternative("finer", N_WIDE + 1, 1.0, finer, 0.4)]
    replace(best, alternatives=levels).report(folder / "wide/report.html")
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


def dot_place(page, cluster):
    """Return where the dot that bears a cluster's number is."""
    box = page.locator(".tag", has_text=str(cluster)).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 + 13


def n_coloured(page):
    """Count the canvas's pixels that are not grey."""
    return page.evaluate(
        """() => {
            const c = document.querySelector("canvas");
            const copy = new OffscreenCanvas(c.width, c.height).getContext("2d");
            copy.drawImage(c, 0, 0);
            const { data } = copy.getImageData(0, 0, c.width, c.height);
            return data.filter((red, at) => !(at % 4) && Math.abs(red - data[at + 2]) > 30).length;
        }"""
    )


def test_column_names_stay_text(visit):
    page = visit("columns")
    assert page.inner_text("h1") == "3 clusters"
    assert page.locator(".axis-title").all_inner_texts() == [FORMULA, SCRIPT]
    assert set(page.locator(".profiles.current tbody th").all_inner_texts()) == {FORMULA, SCRIPT}
    assert page.locator("script").count() == 3


def test_names_ids_and_text_stay_text_on_the_page_and_in_the_files(visit, folder):
    page = visit("given")
    assert column(page, 1) == [SCRIPT, FORMULA, IMAGE]
    page.mouse.click(*dot_place(page, 1))
    assert f"@id: {FORMULA}" in page.inner_text("#picked")
    assert f"{IMAGE}: {MARKUP}" in page.inner_text("#picked")
    assert MARKUP in page.locator(".current .example").first.inner_text()
    assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)
    cells = {
        file.name: [cell for row in csv.reader(file.read_text().splitlines()) for cell in row]
        for file in (folder / "given").glob("*.csv")
    }
    assert {SCRIPT, f"'{FORMULA}"} <= set(cells["candidates.csv"])
    assert {"'@id", f"'{FORMULA}"} <= set(cells["labels.csv"])
    assert not [cell for found in cells.values() for cell in found if cell.startswith(("=", "@"))]


def test_a_dot_tells_its_row_also_after_a_zoom(visit, folder):
    page = visit("columns")
    labels, place = pd.read_csv(folder / "columns/labels.csv").cluster, dot_place(page, 2)
    page.mouse.move(*place)
    row, cluster = map(int, re.findall(r"\d+", page.inner_text("#tooltip"))[:2])
    assert labels[row] == cluster == 2
    page.mouse.wheel(0, -1000)
    page.wait_for_function("() => document.querySelectorAll('.tag').length == 1")
    assert float(page.get_attribute("#map", "data-zoom")) > 2
    page.mouse.click(*place)
    assert f"Row {row} " in page.inner_text("#picked")
    page.click("#reset")
    assert (page.locator(".tag").count(), page.inner_text("#picked")) == (3, "")


def test_a_cluster_or_a_row_is_picked_out(visit):
    page = visit("columns")
    before = n_coloured(page)
    page.get_by_role("button", name="Cluster 1").press("Enter")
    assert "60 of 180 dots are picked out" in page.inner_text("#picked")
    assert 0 < n_coloured(page) < 0.6 * before
    page.click("#zoom-to")
    assert float(page.get_attribute("#map", "data-zoom")) > 1
    page.fill("#search", "17")
    assert "Row 17 · cluster 2" in page.inner_text("#picked")


def test_switching_levels_shows_what_splits(visit):
    page = visit("wide")
    assert page.locator(".cluster:visible").count() == N_WIDE
    page.get_by_role("button", name=f"{N_WIDE + 1} clusters").click()
    assert f"Cluster 0 splits into 0 and {N_WIDE}." in page.inner_text(".about-level.current")
    assert page.locator(".cluster:visible").count() == N_WIDE + 1
    page.check("#changes")
    assert f"4 of {12 * N_WIDE} dots" in page.inner_text("#picked")


def test_sorting_keeps_the_answer_first(visit):
    page = visit("columns")
    assert not page.locator("#candidates table").is_visible()
    page.click("summary")
    before, first = dict(zip(column(page, 1), column(page, 2), strict=True)), column(page, 1)[0]
    rest = column(page, 2)[1:]
    assert max(map(int, rest)) >= 10  # so that sorting as text would show
    for descending in False, True:
        page.locator("#candidates").get_by_role("button", name="clusters").click()
        assert column(page, 1)[0] == first
        assert column(page, 2)[1:] == sorted(rest, key=int, reverse=descending)
        assert dict(zip(column(page, 1), column(page, 2), strict=True)) == before


def test_missing_values_sort_last_both_ways(visit):
    page = visit("given")
    page.click("summary")
    for _ in range(2):
        page.get_by_role("button", name="merit").click()
        assert column(page, 1)[-1] == IMAGE


# Each piece of text that is cut off by the window or by a box round it, or that covers another.
FIND_FAULTS = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const boxes = [], faults = [], range = document.createRange();
    while (walker.nextNode()) {
        const node = walker.currentNode;
        if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
        range.selectNode(node);
        const holder = node.parentElement.closest("td, th, button, #map, main");
        const cell = holder.getBoundingClientRect();
        for (const box of range.getClientRects()) {
            if (box.left < cell.left - 1 || box.right > cell.right + 1) faults.push(node.data);
            if (box.width > 1) boxes.push([box, node]);
        }
    }
    boxes.sort(([a], [b]) => a.top - b.top).forEach(([a, node], at) => {
        for (let next = at + 1; boxes[next]?.[0].top < a.bottom - 3; next++) {
            const [b, other] = boxes[next];
            if (b.left < a.right - 1 && a.left < b.right - 1) faults.push([node.data, other.data]);
        }
    });
    for (const part of document.querySelectorAll("html, main *:not(svg, svg *)")) {
        const scrolls = getComputedStyle(part).overflowY == "auto";
        if (scrolls && part.scrollHeight > part.clientHeight + 1) faults.push(part.className);
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is too wide");
    return faults;
}"""


@pytest.mark.parametrize("name", ["columns", "given", "wide"])
def test_nothing_is_hidden_or_overlaps_on_a_phone(visit, name):
    page = visit(name)
    page.set_viewport_size({"width": 340, "height": 700})
    page.reload()
    page.click("summary")
    assert page.evaluate(FIND_FAULTS) == []
    assert n_coloured(page) > 0


def test_print_loses_no_description_and_slices_no_table(visit):
    from pypdf import PdfReader

    page = visit("wide")
    page.click("summary")
    wanted = page.locator(".answer .cluster, .profiles.answer tr, #candidates tbody tr")
    wanted = ["".join(text.split()) for text in wanted.all_inner_texts()]
    assert len(wanted) > 2 * N_WIDE
    page.get_by_role("button", name=f"{N_WIDE + 1} clusters").click()  # the answer is still printed
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    sheets = [normalize("NFKC", "".join(sheet.extract_text().split())) for sheet in sheets]
    assert [text for text in wanted if not any(text in sheet for sheet in sheets)] == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 672, "height": 1000})  # A4 within its margins
    assert page.evaluate(FIND_FAULTS) == []


def test_without_scripts_the_clusters_and_a_picture_remain(browser, folder):
    page = browser.new_page(offline=True, java_script_enabled=False)
    page.goto((folder / "wide/report.html").as_uri())
    assert page.locator("svg.dots").is_visible()
    assert page.locator(".answer .cluster:visible").count() == N_WIDE
    page.close()
