"""Takes the README's picture of the insight list, in the `chromium` on the PATH.

    python scripts/screenshot.py

It shows the example store.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from serving import serving

from expel import Experience

PICTURE = Path(__file__).parent.parent / "docs" / "insights.png"
EXAMPLE = PICTURE.parent.parent / "stores" / "demo.jsonl.gz"


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        with Experience(store := Path(folder, "tickets")) as experience:
            experience.import_store(EXAMPLE)
        with serving(store) as (url, _):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1120, "height": 640}, device_scale_factor=1.5)
            page.goto(url)
            page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
