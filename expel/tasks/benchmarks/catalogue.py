"""The benchmarks by name, and their files under the data folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expel.core.errors import InputError
from expel.io.rows import Row, read_rows
from expel.tasks.benchmarks import formats

_GITHUB = "https://raw.githubusercontent.com"
_GSM8K = f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data"
_FINER = f"{_GITHUB}/stanford-iris-lab/meta-harness/95175f70c758dd1145b395edfe8b67e6f9d80fbd"
_FORMULA = f"{_GITHUB}/ace-agent/ace/ba78d343bf8cbe52f284da339a329a609565426a/finance/data"
_BANKING77 = f"{_GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
_REFLEXION = f"{_GITHUB}/noahshinn/reflexion/218cf0ef1df84b05ce379dd4a8e47f17766733a0/programming_runs/benchmarks"
_RUST = {"hardest50": "humaneval-rs-hardest50.jsonl", "humaneval": "humaneval-rs.jsonl", "mbpp": "mbpp-rs.jsonl"}


@dataclass(frozen=True)
class Benchmark:
    fields: Callable[[Mapping[str, Any], str], formats.Fields]
    """Of one record. The text is its place, for a format without ids."""
    splits: Mapping[str, str]
    """Each one's file in the benchmark's folder, as a pattern. The first is the default."""
    urls: Sequence[str]
    credit: str
    order: Callable[[Sequence[Row]], Sequence[Row]] = list
    contexts: Sequence[str] = ()
    """Fields that hold the answer, and are dropped unless one is asked for as the context."""
    pages: str | None = None
    """A file that can serve as a local corpus."""
    second_source: tuple[str, str] | None = None
    """Someone else's copy of its one file, for when the authors' host is down; and the original's SHA-256."""


BENCHMARKS = {
    "alfworld": Benchmark(
        formats.alfworld,
        {split: f"json_*/{split}" for split in ("valid_unseen", "valid_seen", "valid_train", "train")},
        ["https://github.com/alfworld/alfworld/releases/download/0.4.2/json_2.1.3_tw-pddl.zip"],
        "Shridhar et al. 2021, MIT",
    ),
    "banking77": Benchmark(
        formats.banking77,
        {"test": "test.csv", "train": "train.csv"},
        [f"{_BANKING77}/{name}" for name in ("test.csv", "train.csv", "categories.json")],
        "Casanueva et al. 2020, CC BY 4.0",
    ),
    "fever": Benchmark(
        formats.fever,
        {"dev": "paper_dev*.jsonl"},
        ["https://fever.ai/download/fever/paper_dev.jsonl"],
        "Thorne et al. 2018 and Wikipedia's contributors, CC BY-SA 3.0",
        formats.fever_order,
        pages="wiki*.jsonl",
    ),
    "finer": Benchmark(
        formats.finer,
        {split: f"{split}.jsonl" for split in ("test", "train", "val")},
        [
            f"{_FINER}/reference_examples/text_classification/data/finer/{split}.jsonl"
            for split in ("test", "train", "val")
        ],
        "Loukas et al. 2022, CC BY-SA 4.0; the 12-tag sample by Meta-Harness's authors, MIT",
    ),
    "formula": Benchmark(
        formats.formula,
        {split: f"formula_{split}*.jsonl" for split in ("test", "train", "val")},
        [f"{_FORMULA}/formula_{name}.jsonl" for name in ("test", "train_subset_500", "val_subset_300")],
        "FinLoRA's and ACE's authors, Apache-2.0",
    ),
    "gsm8k": Benchmark(
        formats.gsm8k,
        {"test": "test.jsonl", "train": "train.jsonl"},
        [f"{_GSM8K}/test.jsonl", f"{_GSM8K}/train.jsonl"],
        "Cobbe et al. 2021, MIT",
    ),
    "hotpotqa": Benchmark(
        formats.hotpotqa,
        {"dev": "hotpot_dev_distractor*.json"},
        ["http://curtis.ml.cmu.edu/datasets/hotpot/hotpot_dev_distractor_v1.json"],
        "Yang et al. 2018 and Wikipedia's contributors, CC BY-SA 4.0",
        formats.hotpotqa_order,
        contexts=("supporting", "paragraphs"),
        pages="hotpot_dev_distractor*.json",
        second_source=(
            "https://huggingface.co/datasets/RAGLAB/data/resolve/c33b09b7fa5099b89830e84f9bdff78329268d9b"
            "/eval_datasets/HotPotQA/hotpot_dev_distractor_v1.json",
            "4e9ecb5c8d3b719f624d66b60f8d56bf227f03914f5f0753d6fa1b359d7104ea",
        ),
    ),
    "humaneval": Benchmark(
        formats.humaneval,
        {"test": "HumanEval.jsonl*"},
        [f"{_GITHUB}/openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d/data/HumanEval.jsonl.gz"],
        "Chen et al. 2021, MIT",
    ),
    "mbpp": Benchmark(
        formats.mbpp,
        {"sanitized": "sanitized-mbpp.json"},
        [f"{_GITHUB}/google-research/google-research/master/mbpp/sanitized-mbpp.json"],
        "Austin et al. 2021, CC BY 4.0",
    ),
    "multipl_e": Benchmark(
        formats.multipl_e,
        _RUST,
        [f"{_REFLEXION}/{file}" for file in _RUST.values()],
        "Cassano et al. 2022, under MultiPL-E's licence; the copy and the 50 hardest by Shinn et al. 2023, MIT",
    ),
    "webshop": Benchmark(
        formats.webshop,
        {"test": "webshop.fixed100.json"},
        [f"{_GITHUB}/LeapLabTHU/ExpeL/e41ec9a24823e7b560c561ab191441b56d9bcefc/data/webshop/webshop.fixed100.json"],
        "Yao et al. 2022; the task list by Zhao et al. 2024, Apache-2.0",
    ),
}


def known(name: str) -> str:
    if name not in BENCHMARKS:
        raise ValueError(f"the benchmarks are {', '.join(BENCHMARKS)}")
    return name


def found(name: str, pattern: str | None, data: Path) -> Path | None:
    """Of several that fit, the largest, so that the whole file beats a sample of it."""
    return max(
        sorted((data / name).glob(pattern) if pattern else ()), key=lambda path: path.stat().st_size, default=None
    )


def locate(name: str, split: str | None, data: Path) -> Path:
    splits = BENCHMARKS[name].splits
    if (pattern := splits.get(split or next(iter(splits)))) is None:
        raise InputError(f"{name} has no split {split!r}. It has {', '.join(splits)}.")
    if path := found(name, pattern, data):
        return path
    raise InputError(
        f"There is no {data / name / pattern}. Get it with `expel tasks fetch {name} --data {data}`, "
        "or name the folder that has it with --data."
    )


def benchmark_rows(name: str, path: Path, data: Path, context: str | None = None) -> Sequence[Row]:
    benchmark, rows = BENCHMARKS[name], []
    if name == "alfworld":
        records = formats.alfworld_games(path, data)
    else:
        records = read_rows(path, lambda cells: "text" in (cell.strip() for cell in cells))
    for number, (where, record) in enumerate(records):
        try:
            fields = benchmark.fields(record, f"{path.name.partition('.')[0]}-{number}")
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            lacks = f": it lacks {error}" if isinstance(error, KeyError) else ""
            raise InputError(f"{where} is not in the format of {name}{lacks}.") from error
        rows.append(
            (where, {k: v for k, v in fields.items() if k in (context or "").split(",") or k not in benchmark.contexts})
        )
    return benchmark.order(rows)
