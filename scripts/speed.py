"""How long we make a model wait: gathering, evaluation, extraction, the proxy, and the start of a command.

    python scripts/speed.py

The endpoint is scripted, and runs in a process of its own. The ideal is calls x latency / concurrency.
"""

import asyncio
import json
import multiprocessing
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
from serving import serving

from expel import Experience

LATENCY = 0.5
ROUNDS = 20
"""Of calls that each measurement takes, at the ideal."""


def reply_to(request: dict) -> str:
    """A task is solved at its second trial, or with the insight."""
    system, everything = request["messages"][0]["content"], str(request["messages"])
    if "list of insights" in system:
        return "UPVOTE 1" if "Go north" in everything else "ADD: Go north."
    return "I will go north." if "and failed" in system else f"Finish[{'north' if 'north' in everything else 'south'}]"


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while await reader.readline():
        length = int(re.findall(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[0])
        request = json.loads(await reader.readexactly(length))
        await asyncio.sleep(0 if request["model"] == "instant" else LATENCY)
        choice = {"index": 0, "message": {"role": "assistant", "content": reply_to(request)}, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": 9}}).encode()
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )


def endpoint(ports: multiprocessing.Queue) -> None:
    async def serve() -> None:
        server = await asyncio.start_server(_answer, "127.0.0.1", 0, backlog=1024)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())


def errands(count: int, name: str) -> list[dict]:
    return [{"instruction": f"Where does {name} parcel {number} go?", "expected": "north"} for number in range(count)]


def timed(name: str, at_once: int, work: Callable, *arguments: object, **settings: object) -> None:
    started, busy = time.perf_counter(), time.process_time()
    report = work(*arguments, **settings)
    seconds, busy = time.perf_counter() - started, 1000 * (time.process_time() - busy) / report.calls
    assert report.complete, report
    ideal = report.calls * LATENCY / at_once
    print(f"| {name} | {report.calls:,} | {seconds:.1f} s | {seconds / ideal:.2f} | {busy:.1f} ms |", flush=True)


def throughput(url: str, folder: Path) -> None:
    print("| | Calls | Took | Times the ideal | CPU a call |\n|---|---|---|---|---|")
    for count in (64, 256):
        with Experience(folder / str(count), model="slow", base_url=url, concurrency=count) as experience:
            experience.insights.add("Be brief.")
            experience.run("This loads the client.", model="instant")
            timed(f"gather, {count} at once", count, experience.gather, errands(count * (ROUNDS // 3), "a"))
            experience.insights.add("Go north.")
            experience.recall("This loads the embedder and the index.")
            timed(f"eval, {count} at once", count, experience.evaluate, errands(count * ROUNDS // 2, "b"))
            if count == 64:
                timed("extract, width 16", 16, experience.extract, width=16)


def proxy(url: str, store: Path) -> None:
    with serving(store, "--base-url", url) as (address, _), httpx2.Client(trust_env=False) as client:
        ours = f"{address}/v1"

        def milliseconds(base: str, number: int) -> float:
            asked = {"model": "instant", "messages": [{"role": "user", "content": f"Where does crate {number} go?"}]}
            started = time.perf_counter()
            client.post(f"{base}/chat/completions", json=asked, timeout=60).raise_for_status()
            return 1000 * (time.perf_counter() - started)

        direct, through = (median(milliseconds(base, number) for number in range(200)) for base in (url, ours))
    print(f"\nThe proxy adds {through - direct:.0f} ms at the median.")


def start_up() -> None:
    def seconds() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "expel", "--help"], check=True, capture_output=True)
        return time.perf_counter() - started

    print(f"expel --help takes {median(seconds() for _ in range(9)):.2f} s.")


def main() -> None:
    ports: multiprocessing.Queue[int] = multiprocessing.Queue()
    multiprocessing.Process(target=endpoint, args=(ports,), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}/v1"
    with TemporaryDirectory() as folder:
        throughput(url, Path(folder))
        proxy(url, Path(folder, "256"))
    start_up()


if __name__ == "__main__":
    main()
