"""After any sequence of operations, nothing that a person withdrew is served, and no person's verdict is lost."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support.proxying import converse

from expel import Experience, Release

pytestmark = pytest.mark.slow

NAMES = ["Quill", "Marsh", "Reed"]
NAME, ANSWER, PICK = st.sampled_from(NAMES), st.sampled_from(["billing", "sales"]), st.integers(0, 50)
VERDICT = st.sampled_from([True, True, False, None])


def question(name):
    return f"Which team has the file of {name}?"


def name_in(text):
    return next(name for name in NAMES if name in text)


def writer(messages):
    """It writes a lesson about each customer whom it is shown a task of."""
    shown = [name for name in NAMES if question(name) in str(messages)]
    return f"ADD: Always greet customers like {shown[0].lower()}ers warmly." if len(shown) == 1 else "No change."


class Store(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = Experience(self.folder / "store", insight_model=writer, evaluator="match", max_trials=1, k=9)
        self.withdrawn = {}  # By name, the id that brings it back.
        self.deleted = {}  # Likewise by name and answer.
        self.wrong = set()  # The names and answers that a person last said were wrong.
        self.verdicts = {}  # By id, a person's last verdict.
        self.reasons = {}  # By id, every reason given.
        self.callers = set()  # The ids of proxied conversations that nobody approved.
        self.said = 0

    def teardown(self):
        self.store.close()
        shutil.rmtree(self.folder)

    def pick(self, number):
        stored = self.store.trajectories.select()
        return stored[number % len(stored)]

    def reason(self):
        self.said += 1
        return f"Reason {self.said}."

    def judged(self, one, success, reason):
        work = (name_in(one.task.instruction), one.answer)
        if success is False:
            self.wrong.add(work)
        elif success:
            self.wrong.discard(work)
        if reason and self.store.trajectories.find(one.id):
            self.verdicts[one.id] = success
            self.reasons.setdefault(one.id, []).append(reason)

    def filled(self):
        return self.store.folder.exists() and self.store.status().trajectories

    @rule(names=st.sets(NAME, min_size=1), answer=ANSWER, label=ANSWER, redo=st.booleans(), labels=st.booleans())
    def learn(self, names, answer, label, redo, labels):
        tasks = [{"instruction": question(name), "expected": label} for name in sorted(names)]
        assert self.store.learn(tasks, agent=lambda *given: answer, redo=redo, labels=labels, chunk_size=1).complete

    @rule(name=NAME, answer=ANSWER, success=VERDICT)
    def record(self, name, answer, success):
        reason = self.reason() if success is False else ""
        self.judged(self.store.record(question(name), answer, success=success, feedback=reason), success, reason)

    @rule(name=NAME, answer=ANSWER, success=st.sampled_from([True, None]), task_id=st.sampled_from(["", "7"]))
    def import_an_old_log(self, name, answer, success, task_id):
        line = {
            "task": question(name),
            "answer": answer,
            "success": success,
            "task_id": task_id,
            "created": "2020-01-01",
        }
        (path := self.folder / "log.jsonl").write_text(json.dumps(line))
        assert not self.store.trajectories.import_file(path).rejected

    @rule(name=NAME, answer=ANSWER)
    def go_through_the_proxy(self, name, answer):
        self.callers.add(recorded := converse(self.store, question(name), answer))
        self.judged(self.store.feedback(recorded, success=True), True, "")

    @precondition(filled)
    @rule(number=PICK, success=st.booleans())
    def give_a_verdict(self, number, success):
        one, reason = self.pick(number), self.reason()
        self.judged(self.store.feedback(one.id, success=success, feedback=reason), success, reason)

    @precondition(filled)
    @rule(number=PICK)
    def approve(self, number):
        if (one := self.pick(number)).success:
            self.store.trajectories.approve(one.id)
            self.callers.discard(one.id)

    @precondition(filled)
    @rule(number=PICK)
    def exclude(self, number):
        self.store.trajectories.exclude((one := self.pick(number)).id)
        self.withdrawn.setdefault(name_in(one.task.instruction), []).append(one.id)

    @precondition(filled)
    @rule(number=PICK)
    def delete(self, number):
        others = self.store.trajectories.delete((one := self.pick(number)).id).others
        self.deleted.setdefault((name := name_in(one.task.instruction), one.answer), []).append(one.id)
        if not others:
            self.withdrawn.setdefault(name, []).append(one.id)
        self.wrong.discard((name, one.answer))  # The verdict went with the record.
        self.verdicts.pop(one.id, None)
        self.reasons.pop(one.id, None)

    @rule(name=NAME)
    def include(self, name):
        for trajectory_id in self.withdrawn.pop(name, [])[-1:]:
            self.store.trajectories.include(trajectory_id)
            self.deleted = {work: ids for work, ids in self.deleted.items() if work[0] != name}

    @precondition(filled)
    @rule(right=ANSWER)
    def regrade(self, right):
        assert self.store.regrade(evaluator=lambda task, attempt: attempt.answer == right).complete

    @precondition(lambda self: self.store.insights.version)
    @rule(number=PICK)
    def roll_back(self, number):
        self.store.insights.rollback(number % (self.store.insights.version + 1))

    @precondition(filled)
    @rule()
    def move_to_another_store(self):
        self.store.export_store(export := self.folder / f"{self.reason()}.jsonl")
        self.store.close()
        shutil.rmtree(self.folder / "store")
        self.store.import_store(export)

    @invariant()
    def nothing_withdrawn_is_served(self):
        if not self.store.folder.exists():
            return
        self.store.release(path := self.folder / "new.release", replace=True)
        guidance = self.store.recall("Which team has the file?")
        everything = f"{guidance} {path.read_bytes()}".lower()
        assert [name for name in self.withdrawn if name.lower() in everything] == []
        for example in (*guidance.examples, *Release(path).examples()):
            assert example.id not in self.callers
            assert (name_in(example.task.instruction), example.answer) not in {*self.wrong, *self.deleted}

    @invariant()
    def no_verdict_or_reason_is_lost(self):
        for trajectory_id, reasons in self.reasons.items():
            stored = self.store.trajectories.get(trajectory_id)
            assert stored.success == self.verdicts[trajectory_id]
            assert {*reasons} <= {verdict.feedback for verdict in (stored.verdict, *stored.earlier_verdicts)}


TestAnySequence = Store.TestCase
TestAnySequence.settings = settings(settings.default, max_examples=25, stateful_step_count=16)
