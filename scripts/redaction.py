"""How many credentials redaction misses, and how much harmless text it alters.

    python scripts/redaction.py [--split dev] [--data DIR]

The examples in scripts/data are model-written and model-labelled, with each credential reversed so that no scanner
takes the file for a leak. The patterns were written on the dev split. With `--data`, the benchmarks' tasks count as
further harmless text. If detect-secrets is installed, it is measured too.
"""

import argparse
import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from expel import Experience
from expel.redaction.redactor import redactor

ROOT = Path(__file__).parent.parent
SUITES = ("banking77", "fever", "finer", "formula", "gsm8k", "hotpotqa", "humaneval", "mbpp")


def by_detect_secrets(text: str) -> str:
    from detect_secrets.core.scan import _process_line_based_plugins
    from detect_secrets.settings import default_settings

    with default_settings() as settings:
        settings.disable_filters("detect_secrets.filters.common.is_invalid_file")
        found = _process_line_based_plugins(list(enumerate(text.splitlines(), 1)), "text.yaml")
        for secret in [one.secret_value for one in found]:
            text = text.replace(secret, "[REDACTED]")
    return text


def leaks(row: dict, redact: Callable[[str], str]) -> bool:
    """Whether any eight characters in a row of the credential are left, or all of a shorter one."""
    secret = row["secret"][::-1]
    left = redact(row["before"] + secret + row["after"])
    pieces = (secret[start : start + 8] for start in range(max(1, len(secret) - 7)))
    return any(left.count(piece) > (row["before"] + row["after"]).count(piece) for piece in pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    lines = (ROOT / "scripts" / "data" / "redaction.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["split"] == options.split]
    secret, harmless = [row for row in rows if row["secret"]], [row["before"] for row in rows if not row["secret"]]
    print("| | Credentials missed | Harmless texts altered |\n|---|---|---|")
    for name, redact in {
        "expel": redactor(),
        "detect-secrets": by_detect_secrets if find_spec("detect_secrets") else None,
    }.items():
        if redact:
            missed, altered = sum(leaks(row, redact) for row in secret), sum(redact(one) != one for one in harmless)
            print(f"| {name} | {missed} of {len(secret)} | {altered} of {len(harmless)} |")
    if options.data:
        read = Experience(data=options.data).read_tasks
        tasks = [task for suite in SUITES for task in read(ROOT / "tasks" / f"{suite}.toml")]
        print(f"Benchmark tasks altered: {sum(task.redacted(redactor()) != task for task in tasks)} of {len(tasks):,}.")


if __name__ == "__main__":
    main()
