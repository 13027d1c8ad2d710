"""Whether new tasks get the verified insights, examples or both. Rules win on some data, examples on the rest."""

from typing import Literal

from expel.core.records import Record

Mix = Literal["both", "insights", "examples"]
MIXES_WITHOUT_RULES: tuple[Mix, ...] = ("insights", "examples")
MIXES: tuple[Mix, ...] = (*MIXES_WITHOUT_RULES, "both")
TASKS = 60
"""At most so many training tasks are tried with each."""
_MARGIN = 2


class MixChoice(Record):
    chosen: Mix
    tasks: int
    solved: dict[Mix, int]
    """Without "both" if no rule was learned. Then "insights" stands for an attempt with no examples."""

    def __str__(self) -> str:
        if "both" not in self.solved:
            given = "no examples" if self.chosen == "insights" else "examples"
            counts = "{examples} were solved with examples and {insights} without".format(**self.solved)
            return f"New tasks will get {given}. Of {self.tasks} training tasks, {counts}."
        told = {
            "both": "the insights and examples",
            "insights": "the insights alone",
            "examples": "examples, and no learned rule",
        }
        counts = "the insights solved {insights}, examples {examples} and both {both}".format(**self.solved)
        return f"New tasks will get {told[self.chosen]}. Of {self.tasks} training tasks, {counts}."


def choose(solved: dict[Mix, int], tasks: int, rules: int) -> MixChoice:
    """Both, unless one alone does clearly better.

    A task is never its own example, but the rules were written from these very tasks. So against the examples, each
    rule is taken to owe one success to that.
    """
    chosen: Mix = "both"
    both = solved.get("both", solved["examples"])
    if solved["insights"] >= both + _MARGIN and solved["insights"] - rules > solved["examples"]:
        chosen = "insights"
    elif solved["examples"] >= both + _MARGIN:
        chosen = "examples"
    return MixChoice(chosen=chosen, tasks=tasks, solved=solved)
