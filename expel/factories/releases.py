"""A store as a release's file, and that file as a source of guidance."""

from dataclasses import dataclass, replace
from pathlib import Path

from expel.core.errors import InputError
from expel.core.records import Attempt, Task, Trajectory, Verdict
from expel.core.releases import Manifest, RecallSettings
from expel.core.skills import Skill
from expel.factories.stores import Store, embedder_of
from expel.guidance.recall import Recall
from expel.guidance.selection import InsightSelector
from expel.insights.state import State
from expel.settings.schema import Settings
from expel.skills.library import SkillRetriever
from expel.stores import releases
from expel.tasks.examples import Examples

_KEPT_OPEN = 4
_open: dict[tuple[Path, object], "OpenRelease"] = {}


@dataclass(frozen=True)
class OpenRelease:
    manifest: Manifest
    recall: Recall


def frozen(store: Store, recall: Recall, skills: list[Skill], settings: Settings) -> tuple[Manifest, bytes]:
    """The caller holds a transaction, and has caught the index up."""
    k = 0 if recall.mix == "insights" else recall.k
    examples = {key: _as_shown(one, settings.group_by) for key, one in (recall.stored_examples() if k else ())}
    insights = recall.in_mix(recall.selector.state.served(recall.insights))
    cues = {} if settings.insight_k is None else recall.selector.cues
    manifest = Manifest(
        version=recall.selector.state.version,
        embedder=store.index.embedder_name,
        settings=RecallSettings(**settings.model_dump(include={*RecallSettings.model_fields}) | {"k": k}),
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
    )
    return OpenRelease(manifest, recall)


def _as_shown(example: Trajectory, group_by: str | None) -> Trajectory:
    """Only what a prompt shows of it. Its metadata, state and feedback stay in the store."""
    task, attempt = example.task, example.attempt
    group = {name: value for name, value in task.metadata.items() if name == group_by}
    return Trajectory(
        id=example.id,
        task=Task(id=task.id, instruction=task.instruction, choices=task.choices, metadata=group),
        attempt=Attempt(answer=attempt.answer, steps=attempt.steps, reward=attempt.reward),
        verdict=Verdict(success=True),
        created=example.created,
    )
