"""SkillWeaver on a real, throwaway Trac site on 127.0.0.1. The outcome is confirmed from Trac's own data.

    python scripts/trac.py [--model NAME]

Without a model it replays recorded, model-written replies, which shows the loop and no learning. Trac gets a virtual
environment of its own: beside python-multipart, its forms fail.
"""

import argparse
import csv
import io
import socket
import subprocess
import sys
import time
import urllib.request
import venv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from expel import Experience

RECORDING = Path(__file__).parent.parent / "examples" / "recordings" / "skillweaver.jsonl"
INSTRUCTIONS = "The site's users mostly file tickets, each with a summary, a description and a priority. Start there."
WANTED = {"summary": "The lift skips floor 3", "priority": "blocker"}
GOAL = (
    f"File a ticket with the summary '{WANTED['summary']}', the description 'Since Monday.' and the priority blocker."
)


def installed(folder: Path) -> Path:
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    if not list(programs.glob("tracd*")):
        venv.create(folder)
        pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", folder, "--quiet"]
        subprocess.run([*pip, "install", "--no-compile", "trac==1.6", "setuptools<80"], check=True)
    return programs


@contextmanager
def trac(programs: Path) -> Iterator[str]:
    """Anyone may file tickets there."""
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        site, port = Path(folder, "site"), free.getsockname()[1]
        for words in (["initenv", "Demo", "sqlite:db/trac.db"], ["permission", "add", "anonymous", "TICKET_CREATE"]):
            subprocess.run([programs / "trac-admin", site, *words], check=True, capture_output=True)
        free.close()
        serving: list[str | Path] = [programs / "tracd", "-s", "-b", "127.0.0.1", "-p", str(port), site]
        with subprocess.Popen(serving, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                for _ in range(300):
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}"
            finally:
                server.terminate()


def tickets(url: str) -> list[dict[str, str]]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/query?format=csv&status=new&col=id&col=summary&col=priority&order=id") as reply:
        return list(csv.DictReader(io.StringIO(reply.read().decode("utf-8-sig").lower().replace("\r", ""))))


def explore(store: Path, model: str, programs: Path, iterations: int = 4) -> bool:
    with trac(programs) as url, Experience(store, world=url, model=model, instructions=INSTRUCTIONS) as experience:
        print(exploration := experience.skills.skillweaver(iterations=iterations, alternate=True), end="\n\n")
        print(f"With the library frozen: {GOAL}\n{experience.skills.solve(GOAL)}\n\nIn Trac's own data:")
        filed = tickets(url)
    print("\n".join("#{id} {priority}: {summary}".format(**ticket) for ticket in filed) or "No ticket.")
    wanted = [value.lower() for value in WANTED.values()]
    return exploration.complete and wanted in [[ticket[name] for name in WANTED] for ticket in filed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=f"replay:{RECORDING}")
    parser.add_argument("--iterations", type=int, default=4)
    parser.add_argument("--store", type=Path, help="by default a new one under stores/")
    parser.add_argument("--trac", type=Path, default=Path("stores/trac-venv"), help="its virtual environment")
    options = parser.parse_args()
    store = options.store or Path(f"stores/trac-{time.strftime('%Y%m%d-%H%M%S')}")
    confirmed = explore(store, options.model, installed(options.trac), options.iterations)
    print(f"\nThe ticket is {'there' if confirmed else 'not there'}. See the skills: expel skills list --store {store}")
    raise SystemExit(not confirmed)


if __name__ == "__main__":
    main()
