"""The options of the verified learner."""

from expel.core.options import Group, setting

RUNS_PER_TASK, FEWEST_RUNS = 5, 300


class Verification(Group):
    """How the verified learner finds and tests its fixes."""

    rounds: int = setting(3, "The maximum number of rounds. It stops early if two in a row add nothing.", ge=1)
    max_runs: int | None = setting(
        None,
        f"How often the learner may run the agent, first attempts included. The default is {RUNS_PER_TASK} times for "
        f"each training task, and at least {FEWEST_RUNS}. The test that --validate makes afterwards is not counted.",
        ge=1,
    )
    skip_gate: bool = setting(False, "Accept the first round's fixes without testing them.", ablation=True)
    small_batches: bool = setting(
        False, "Show the insight model only a few similar failures at a time, however able it is.", ablation=True
    )

    skip_triggers: bool = setting(False, "Ask for no triggers, so that all insights are in the opening.", ablation=True)

    def runs_for(self, tasks: int) -> int:
        return self.max_runs or max(FEWEST_RUNS, RUNS_PER_TASK * tasks)
