"""The picture of the live map. After `make repro`, in the project: python benchmarks/map_picture.py."""

import shutil
import subprocess
from io import BytesIO
from pathlib import Path

from common import environment
from PIL import Image
from playwright.sync_api import sync_playwright

TARGET = Path(__file__).parents[1] / "docs/images/map.png"
COMMAND = "csiloc serve results/table/model --source data/simulated/table --port 0"
WALK_SECONDS = 16


def main() -> None:
    with subprocess.Popen(COMMAND.split(), env=environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1000, "height": 500})
                page.goto(server.stdout.readline().split()[1])
                page.locator(".device .dot").wait_for()
                page.wait_for_timeout(1000 * WALK_SECONDS)
                picture = page.screenshot()
        finally:
            server.terminate()
    Image.open(BytesIO(picture)).convert("RGB").save(TARGET, optimize=True)


if __name__ == "__main__":
    main()
