"""One entry of papers.toml: what it would cost, running it, and the result that it left."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from expel import Experience, InputError
from expel.core.records import Usage
from expel.core.reports import Report
from expel.core.text import digest

R = TypeVar("R", bound=Report)
SUITES = Path(__file__).parents[2] / "tasks"
PAPERS = tomllib.loads(Path(__file__).with_name("papers.toml").read_text(encoding="utf-8"))
SOURCES = PAPERS.pop("sources")
_NO_BEARING = ("concurrency", "max_calls", "max_tokens", "max_cost", "price", "timeout", "retries", "data", "sandbox")


class Incomplete(Exception):
    pass


@dataclass
class Spending:
    """Makes the user's limits hold for the whole script."""

    limits: dict
    used: Usage = field(default_factory=Usage)

    def left(self) -> dict:
        used = {"max_calls": self.used.calls, "max_tokens": self.used.tokens, "max_cost": self.used.cost or 0}
        return {name: max(0, float(self.limits[name]) - n) for name, n in used.items() if name in self.limits}

    def count(self, report: R) -> R:
        self.used += report.usage
        if not report.complete:
            troubles = "\n".join(report.troubles())  # They name what was left of a limit, not the user's figure.
            raise Incomplete(re.sub(r"(--max-\w+) \$?[\d,.]*\d", r"\1", troubles))
        return report


@dataclass
class Experiment:
    paper: str
    entry: dict
    given: dict
    """The user's settings, which beat the paper's."""
    out: Path
    partial: dict | None = None
    """The result over the folds that finished, if others failed to learn in this run of the script."""

    @property
    def name(self) -> str:
        return f"{self.entry['table']}: {self.entry['rows'][-1]['label']}"

    @property
    def settings(self) -> dict:
        settings = {"arms": "none"} | self.entry["settings"] | self.given
        if self.entry.get("actor_writes_insights"):
            settings["insight_model"] = settings["model"]
        if file := self.entry["settings"].get("insight_file"):
            settings["insight_file"] = str(SUITES / file)
        return settings

    @property
    def result(self) -> dict | None:
        """As `expel eval --json` gives it. Only a complete one is kept."""
        return json.loads(self._file.read_text(encoding="utf-8")) if self._file.exists() else None

    def estimate(self) -> Usage:
        """Raises `InputError` if it cannot run here."""
        if self.entry["suite"] == "webshop" and "webshop_url" not in self.given:
            raise InputError("It needs your server, as --webshop-url.")
        with self._open(self.entry["suite"], self.settings) as experience:
            usage = experience.estimate("eval", self._suite)
        if source := self.entry.get("transfer", {}).get("source"):
            with self._open(source, self.given) as experience:
                usage += experience.estimate("learn", SUITES / f"{source}.toml")
        return usage

    def run(self, spending: Spending) -> None:
        """Experiments on one suite share a store, so its journal gives each the replies that another has paid for."""
        settings = self.settings | ({"insight_file": self._transfer(spending)} if "transfer" in self.entry else {})
        with self._open(self.entry["suite"], settings) as experience:
            result = experience.evaluate(self._suite, reuse=True, **spending.left())
        if result.folds and not result.complete:
            self.partial = result.model_dump(mode="json")
        spending.count(result)
        self._file.parent.mkdir(exist_ok=True)
        draft = self._file.with_suffix(".part")
        draft.write_text(result.model_dump_json(indent=1), encoding="utf-8")
        draft.replace(self._file)

    def _transfer(self, spending: Spending) -> Path | None:
        """The source learns on all its tasks."""
        name, with_examples = self.entry["transfer"]["source"], self.entry["transfer"]["with_examples"]
        suite = SUITES / f"{name}.toml"
        with self._open(name, self.given) as source:
            spending.count(source.gather(suite, **spending.left()))
            spending.count(source.learn(suite, **spending.left()).extract)
            if not len(source.insights):
                return None
        about = tomllib.loads(suite.read_text(encoding="utf-8"))["instructions"]
        with self._open(f"{name}-transferred-{'with' if with_examples else 'without'}-examples", self.given) as target:
            details = {"to": self._suite, "about": about, "with_examples": with_examples}
            spending.count(target.transfer(source.folder, **details, **spending.left()))
            return target.folder if len(target.insights) else None

    def _open(self, store: str, settings: dict) -> Experience:
        """Other settings of the user's get other stores: a pool must not mix two models' work."""
        return Experience(self._folder / self.paper / store, **settings)

    @property
    def _suite(self) -> Path:
        return SUITES / f"{self.entry['suite']}.toml"

    @property
    def _folder(self) -> Path:
        return self.out / digest({name: value for name, value in self.given.items() if name not in _NO_BEARING})[:8]

    @property
    def _file(self) -> Path:
        what = {name: value for name, value in self.entry.items() if name not in ("table", "rows", "curve")}
        return self._folder / "results" / f"{self.paper}-{self.entry['suite']}-{digest(what)[:8]}.json"
