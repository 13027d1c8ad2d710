"""A store as a release's file, and that file as a source of guidance."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from expel.core.errors import InputError
from expel.core.records import Attempt, Task, Trajectory, Verdict
from expel.core.releases import Manifest, RecallSettings
from expel.core.skills import Skill
from expel.factories.retrievers import retriever_name, retriever_of
from expel.factories.stores import Store, embedder_of
from expel.guidance.recall import Recall
from expel.guidance.retrievers import RETRIEVERS
from expel.guidance.selection import InsightSelector
from expel.insights.state import State
from expel.settings.schema import Part, Settings
from expel.skills.library import SkillRetriever
from expel.stores import releases
from expel.tasks.examples import Examples

_KEPT_OPEN = 4
_open: dict[tuple[Path, object], "OpenRelease"] = {}


@dataclass(frozen=True)
class OpenRelease:
    manifest: Manifest
    recall: Recall

    def serving(self, retriever: Part, *, alone: bool = False) -> Recall:
        """With the retriever that it was made with. No file may make us run code, so a user's must be given again.

        The `retriever` may be meant for a store beside it, unless the release serves `alone`.
        """
        made, given = self.manifest.settings.retriever, retriever_name(retriever)
        if made in RETRIEVERS and (not alone or given in (made, "similar")):
            return self.recall
        if given != made:
            raise InputError(
                f"This release was made with the retriever {made.removeprefix('own:')}, not "
                f"{given.removeprefix('own:')}. Give the same one with --retriever, or in Python with retriever=."
            )
        return replace(self.recall, retriever=retriever_of(retriever))


def frozen(store: Store, recall: Recall, skills: list[Skill], settings: Settings) -> tuple[Manifest, bytes]:
    """The caller holds a transaction, and has caught the index up."""
    k = 0 if recall.mix == "insights" else recall.k
    retriever = retriever_name(settings.retriever)
    shown = partial(_as_shown, group_by=settings.group_by, with_metadata=retriever not in RETRIEVERS)
    examples = {key: shown(one) for key, one in (recall.stored_examples() if k else ())}
    given = settings.model_dump(include={*RecallSettings.model_fields}) | {"k": k, "retriever": retriever}
    insights = recall.in_mix(recall.selector.state.served(recall.insights))
    cues = {} if settings.insight_k is None else recall.selector.cues
    manifest = Manifest(
        version=recall.selector.state.version,
        embedder=store.index.embedder_name,
        settings=RecallSettings(**given),
        insights=insights,
        examples=len({example.id for example in examples.values()}),
        skills=[skill.replace(tests=(), trajectories=(), note="") for skill in skills],
        fixed_examples=recall.allowed(recall.fixed.solved),
        cues={insight.text: cues[insight.text] for insight in insights if insight.text in cues},
    )
    return manifest, releases.frozen(store.db, manifest, examples)


def open_release(path: Path, settings: Settings) -> OpenRelease:
    """It is read once, and again when the file has been replaced. `settings` only say how to reach its embedder."""
    try:
        found = (path := path.expanduser()).stat()
    except OSError as error:
        raise InputError(f"Cannot read the release {path}: {error.strerror}.") from error
    key = (path.absolute(), (found.st_ino, found.st_mtime_ns, found.st_size, settings.base_url, settings.api_key))
    if not (release := _open.get(key)):
        release = _open[key] = _read(path, settings)
        for old in list(_open)[:-_KEPT_OPEN]:
            _open.pop(old, None)
    return release


def _read(path: Path, settings: Settings) -> OpenRelease:
    db, manifest = releases.opened(path)
    store = Store(db, replace(embedder_of(settings), wanted=None), None, exact=True)
    given = manifest.settings
    recall = Recall(
        manifest.insights,
        store.pool,
        store.index,
        given.k,
        given.insight_tokens,
        given.example_tokens,
        Examples(manifest.fixed_examples, group_by=given.group_by),
        SkillRetriever(store.skills, manifest.skills, given.skill_count, given.skill_tokens),
        InsightSelector(State(), lambda: manifest.cues, store.index, given.insight_k),
        "both",
        RETRIEVERS.get(given.retriever, RETRIEVERS["similar"]),
    )
    return OpenRelease(manifest, recall)


def _as_shown(example: Trajectory, group_by: str | None, *, with_metadata: bool) -> Trajectory:
    """Only what a prompt shows of it, and the metadata that a user's retriever may rank by."""
    task, attempt = example.task, example.attempt
    kept = {group_by, *(task.blind().metadata if with_metadata else ())}
    metadata = {name: value for name, value in task.metadata.items() if name in kept}
    return Trajectory(
        id=example.id,
        task=Task(id=task.id, instruction=task.instruction, choices=task.choices, metadata=metadata),
        attempt=Attempt(answer=attempt.answer, steps=attempt.steps, reward=attempt.reward),
        verdict=Verdict(success=True),
        created=example.created,
    )
