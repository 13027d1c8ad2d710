"""A default that is written out changes nothing."""

from contextlib import chdir
from pathlib import Path

import pytest

from expel import Experience
from expel.cli.options import default_text
from expel.settings import sources
from expel.settings.schema import Settings

DECLARED = {name: field.default for name, field in Settings.model_fields.items()}
AS_IN_THE_HELP = {name: text for name in DECLARED if (text := default_text(name))}
TICKETS = [
    {"instruction": f"My {good} arrived {state}.", "expected": team}
    for good in ("lamp", "vase", "mirror", "clock", "kettle", "plate")
    for state, team in (("damaged", "shipping"), ("but is unwanted", "returns"))
]


def lived(folder, written, learner):
    """All that the agent and the model are told, and all that is stored, from learning to a release in use."""
    told = []

    def agent(task, guidance):
        told.append((task.instruction, str(guidance)))
        follows = "damaged" in task.instruction and guidance.insights
        return "billing" if guidance.examples else "shipping" if follows else "returns"

    def model(messages):
        told.append(("model", str(messages)))
        return "ADD: When it says damaged, answer shipping."

    Path(folder).mkdir()
    with chdir(folder):
        with Experience(**written | {"store": "store", "agent": agent, "model": model}) as experience:
            experience.learn(TICKETS, learner=learner)
            experience.evaluate([{"instruction": "The box came damaged.", "expected": "shipping"}])
            experience.release("frozen")
            stored = sorted((one.task.id, one.trial, one.success) for one in experience.trajectories.select())
            recalled = [str(experience.recall("Damaged!"))]
        with Experience(**written | {"release": "frozen"}) as serving:
            recalled.append(str(serving.recall("Damaged!")))
            return sorted(told), stored, recalled, serving._serving.conversations.records


@pytest.mark.parametrize("written", [DECLARED, AS_IN_THE_HELP])
def test_every_default_reads_back_as_itself(written):
    assert dict(sources.load(None, written)) == dict(Settings())


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["paper", "verified"])
def test_writing_out_every_default_changes_nothing(learner):
    assert lived("written", DECLARED | AS_IN_THE_HELP, learner) == lived("plain", {}, learner)
