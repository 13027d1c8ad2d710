"""Who proposes operations on the insight list."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from expel.core.chat import Reply, ask, object_schema
from expel.core.choices import find_choice
from expel.core.guidance import Guidance
from expel.core.insights import Batch, Insight
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Trajectory, Usage
from expel.core.text import canonical, one_line
from expel.insights.proposals import VOTES, WRITES, is_placeholder, operation_schema
from expel.insights.votes import MAX_OPERATIONS, Voting
from expel.messages.excerpts import shorten
from expel.messages.transcripts import READ_TOKENS, reading

_TOPICS_PER_CHOICE = 4
_TOPIC_TOKENS = 12


@dataclass(frozen=True)
class OpenWriter:
    """The paper's writer: the model reads the batch and the list, and chooses the operations."""

    model: ChatModel
    prompts: Prompts
    voting: Voting
    reads_reflections: bool = False
    """An ablation: the paper found that they make the insights worse."""
    labels: bool = False
    """Whether it reads the expected answers."""
    briefing: str = ""
    """The agent's commands or tools, and its step limit."""

    async def __call__(self, batch: Batch, trajectories: Sequence[Trajectory], shown: Guidance) -> Reply:
        read, notes = reading(trajectories, drafts=True), list(map(self._notes, trajectories))
        short = [shorten(note, READ_TOKENS // len(notes)) for note in notes]
        records = zip(read.transcripts, short, read.trajectories, strict=True)
        attempts = [(transcript + note, trial.verdict) for transcript, note, trial in records]
        system = self.prompts("extract_system", max_operations=MAX_OPERATIONS, briefing=self.briefing)
        choices = list(dict.fromkeys(choice for t in trajectories for choice in t.task.choices))
        insights = shown.insights
        full = len(insights) >= self.voting.cap or bool(insights and shown.left_out)
        told = {"choices": choices, "full": full, "labelled": self.labels and bool(trajectories[0].task.expected)}
        user = self.prompts("extract", batch=batch, attempts=attempts, insights=insights, **told)
        kinds = [operation_schema(WRITES, len(insights)), *[operation_schema(VOTES, len(insights))] * bool(insights)]
        schema = object_schema(operations={"type": "array", "items": {"anyOf": kinds}})
        return await self.model.reply(ask(system, user).replace(reply_schema=schema, cut=read.cut or short != notes))

    def _notes(self, trial: Trajectory) -> str:
        noted = f"\nReflection: {trial.reflection}" if self.reads_reflections and trial.reflection else ""
        labelled = self.labels and trial.task.expected and not trial.success
        return f"\nThe right answer: {trial.task.expected_text}{noted}" if labelled else noted


@dataclass(frozen=True)
class FillInWriter:
    """For a model too small to follow the operation format, on tasks with fixed choices.

    The list holds one rule for each choice. The model only names the topic of a solved task, and code turns that
    into an operation on the rule. A batch of other tasks goes to `otherwise`.
    """

    model: ChatModel
    prompts: Prompts
    otherwise: OpenWriter

    async def __call__(self, batch: Batch, trajectories: Sequence[Trajectory], shown: Guidance) -> Reply:
        solved = {find_choice(t.answer, t.task.choices): t for t in trajectories if t.success}
        if batch.kind == "unsolved" and all(t.task.choices for t in trajectories):
            return Reply(text="NONE", usage=Usage())  # A rule needs the right choice, which no failure shows.
        if None in solved or not solved:
            return await self.otherwise(batch, trajectories, shown)
        rules = [_Rule.find(str(choice), shown.insights) for choice in solved]
        neediest = sorted(rules, key=lambda rule: len(rule.topics))[:MAX_OPERATIONS]
        lines = [await self._operation(rule, solved[rule.choice]) for rule in neediest]
        return Reply(text="\n".join(filter(None, lines)) or "NONE", usage=Usage())

    async def _operation(self, rule: "_Rule", success: Trajectory) -> str | None:
        topic = await self._topic(success) if len(rule.topics) < _TOPICS_PER_CHOICE else None
        if topic is None or canonical(topic) in map(canonical, rule.topics):
            return f"UPVOTE {rule.number}" if rule.number else None
        text = rule.text_with(topic)
        return f"EDIT {rule.number}: {text}" if rule.number else f"ADD: {text}"

    async def _topic(self, success: Trajectory) -> str | None:
        """The template is a short dialogue, with `---` between its turns."""
        dialogue = self.prompts("topic", text=one_line(success.task.instruction)[:1000]).split("\n---\n")
        reply = await self.model.reply(ask(*dialogue, tokens=_TOPIC_TOKENS).replace(stop=("\n",)))
        topic = re.split(r"[;,.?!](?:\s|$)", reply.text)[0].strip("\"' ")
        return topic if reply.finished and topic and not is_placeholder(topic) else None


@dataclass(frozen=True)
class _Rule:
    choice: str
    number: int | None = None
    topics: Sequence[str] = ()

    @classmethod
    def find(cls, choice: str, shown: Sequence[Insight]) -> "_Rule":
        for number, insight in enumerate(shown, 1):
            if insight.text.startswith(f"{choice}: "):
                return cls(choice, number, insight.text.removeprefix(f"{choice}: ").split(", "))
        return cls(choice)

    def text_with(self, topic: str) -> str:
        return f"{self.choice}: {', '.join([*self.topics, topic])}"
