"""The README's picture, from the top of a report: python benchmarks/report_picture.py REPORT.html."""

import shutil
import sys
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

TARGET = Path(__file__).parents[1] / "docs/images/report.png"
WIDTH = 1120


def main(report: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": WIDTH, "height": 800})
        page.goto(report.resolve().as_uri())
        height = page.evaluate("document.getElementById('floor').getBoundingClientRect().bottom") + 12
        picture = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    Image.open(BytesIO(picture)).convert("RGB").save(TARGET, optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
