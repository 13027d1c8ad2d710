"""Takes the README's picture of the insight list, in the `chromium` on the PATH.

    python scripts/screenshot.py

The agent is scripted, with effects that are planted here, so the picture shows the page and no result.
"""

import json
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from expel import Experience, Guidance, Task

PICTURE = Path(__file__).parent.parent / "docs" / "insights.png"
LESSONS = [
    ("Damaged goods go to shipping, even when the customer asks for a refund.", 9, 0.2),
    ("If a ticket mentions any amount of money, send it to billing.", 7, -0.17),
    ("A discount code that fails at checkout is a technical fault.", 6, 0.1),
    ("Read the whole ticket first: the request is often in the last sentence.", 4, 0),
    ("Gift card balances belong to the account team.", 3, 0.03),
]


def agent(task: Task, guidance: Guidance) -> str:
    chance = 0.5 + sum(effect for text, _, effect in LESSONS if text in str(guidance))
    return "right" if random.Random(f"{task.id} {guidance}").random() < chance else "wrong"


def build(store: Path) -> None:
    listed = store.with_suffix(".json")
    listed.write_text(json.dumps([{"text": text, "count": count} for text, count, _ in LESSONS]))
    with Experience(store) as experience:
        experience.insights.import_file(listed)
        tasks = [Task(instruction=f"Ticket {number}", expected="right") for number in range(200)]
        experience.audit(tasks, agent=agent, rollouts=1200)
        experience.insights.pin("i1")
        experience.insights.add("Gift card balances never belong to the account team.")


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        build(store := Path(folder, "support"))
        command = [sys.executable, "-m", "expel", "serve", "--store", str(store), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1120, "height": 790}, device_scale_factor=1.5)
                page.goto(server.stderr.readline().split()[-1])
                page.screenshot(path=PICTURE)
            finally:
                server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
