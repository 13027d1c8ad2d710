"""Checks the client against a real OpenAI-compatible server, such as llama-server.

    python scripts/check_server.py http://127.0.0.1:8080/v1 MODEL

It makes about a hundred small calls, and one with a prompt of 200,000 words that the server should refuse.
"""

import sys
import tempfile
from pathlib import Path

import expel.tasks
from expel import Experience

DEMO = Path(expel.tasks.__file__).parent / "demo"


def checks(experience: Experience) -> dict[str, bool]:
    plain = experience.run("Name a fruit.", agent="cot", choices=[])
    again = experience.run("Name a vegetable.", agent="cot", choices=[])
    cut = experience.run("Tell a long story.", agent="cot", choices=[], reply_tokens=2)
    held = experience.run("What is the capital of France?", choices=["zebra", "quartz"])
    overflow = experience.run("word " * 200_000)
    learned = experience.learn(DEMO / "train.jsonl", limit=6)
    compared = experience.evaluate(DEMO / "test.jsonl", limit=6)
    return {
        "a reply comes with its token counts": plain.complete and plain.usage.completion_tokens > 0,
        "cached prompt tokens are reported": again.usage.cached_tokens > 0,
        "a reply cut at the limit is no answer": cut.answer is None and cut.usage.completion_tokens <= 2,
        "a reply is held to the choices": held.answer in ("zebra", "quartz"),
        "an overflow is an error of its task": "too long" in str(overflow) and not overflow.stopped,
        "all three phases complete": learned.complete and learned.extract.insights > 0 and compared.complete,
        "the same command again calls nothing": experience.evaluate(DEMO / "test.jsonl", limit=6).calls == 0,
    }


def main() -> None:
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    settings = {
        "base_url": sys.argv[1],
        "model": sys.argv[2],
        "writer": "fill-in",
        "reply_tokens": 40,
        "temperature": 0,
    }
    with tempfile.TemporaryDirectory() as store, Experience(store, config=DEMO / "demo.toml", **settings) as experience:
        results = checks(experience)
    for name, passed in results.items():
        print("ok    " if passed else "FAILED", name)
    raise SystemExit(not all(results.values()))


if __name__ == "__main__":
    main()
