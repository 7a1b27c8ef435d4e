"""Take the tutorials' screenshots of the report: python scripts/draw_tutorials.py

It needs chromium on PATH, and playwright from the dev extra.
"""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import gpucvi

FOLDER = Path(__file__).parents[1] / "docs" / "tutorials"
WINDOW = {"width": 1200, "height": 846}


def main():
    results = {
        "report": gpucvi.select(gpucvi.load_example("customers")),
        "embeddings": gpucvi.select(gpucvi.load_example("messages"), text="message"),
        "cells": gpucvi.select(gpucvi.load_example("cells")[:800].copy()),
    }
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for name, best in results.items():
            page = browser.new_page(viewport=WINDOW, offline=True)
            page.set_content(best.to_html())
            page.wait_for_timeout(1000)  # for the map to be drawn
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
            picture = picture.quantize(256, Image.Quantize.FASTOCTREE)
            picture.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
