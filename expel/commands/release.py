"""release, and how two releases differ."""

from collections.abc import Sequence
from pathlib import Path

from expel.core.errors import InputError
from expel.core.insights import Difference
from expel.core.records import Record, Trajectory
from expel.core.releases import Made, Manifest
from expel.core.text import well_formed
from expel.factories.guidance import offered_skills, recall_of
from expel.factories.releases import OpenRelease, frozen, open_release
from expel.factories.stores import Store
from expel.insights.log import InsightLog
from expel.insights.versions import differences
from expel.io.writing import atomic_write
from expel.settings.schema import Settings


class ExampleRef(Record):
    id: str
    task: str
    answer: str | None


class ReleaseDiff(Record):
    """What changed from an old release to a new one."""

    insights: tuple[Difference, ...]
    reordered: bool
    """Whether the insights that both have stand in another order."""
    examples_added: tuple[ExampleRef, ...]
    examples_removed: tuple[ExampleRef, ...]
    skills: dict[str, tuple[int | None, int | None]]
    """By name, the old version and the new."""
    settings: dict[str, tuple[int | str | None, int | str | None]]

    @property
    def empty(self) -> bool:
        return not any(value for _, value in self)


def release(path: Path, store: Store, log: InsightLog, settings: Settings, *, replace: bool) -> Manifest:
    """Of the store's own guidance, without any release that it is served with."""
    if not store.exists():
        raise InputError("There is nothing to release: the store or the scope does not exist.")
    if path.exists() and path.samefile(store.db.path):
        raise InputError(f"{path} is the store itself. Name a new file.")
    settings = settings.model_copy(update={"release": None})
    with atomic_write(path, replace=replace) as file:
        store.index.catch_up()
        with store.log.transaction():
            manifest, contents = frozen(
                store, recall_of(store, log, settings), offered_skills(store, settings), settings
            )
        file.write(contents)
    store.releases.add(Made(path=well_formed(str(path.absolute())), created=manifest.created, contents=str(manifest)))
    return manifest


def diff(old: OpenRelease, new: OpenRelease) -> ReleaseDiff:
    before, after = old.manifest, new.manifest
    common = {insight.id for insight in before.insights} & {insight.id for insight in after.insights}
    orders = [[insight.id for insight in one.insights if insight.id in common] for one in (before, after)]
    were, are = _examples(old), _examples(new)
    skills = [{skill.name: skill for skill in one.skills} for one in (before, after)]
    settings = [dict(one.settings) | {"embedder": one.embedder} for one in (before, after)]
    return ReleaseDiff(
        insights=differences(before.insights, after.insights),
        reordered=orders[0] != orders[1],
        examples_added=[example for name, example in are.items() if name not in were],
        examples_removed=[example for name, example in were.items() if name not in are],
        skills={
            name: [one[name].version if name in one else None for one in skills]
            for name in skills[0] | skills[1]
            if str(skills[0].get(name)) != str(skills[1].get(name))
        },
        settings={
            name: (value, settings[1][name]) for name, value in settings[0].items() if value != settings[1][name]
        },
    )


def reopened(made: Made, settings: Settings) -> OpenRelease:
    """Another store or scope may have written its own release to that path since."""
    if (found := open_release(Path(made.path), settings)).manifest.created != made.created:
        raise InputError(f"{made.path} has been replaced since it was made from this store.")
    return found


def holding(store: Store, settings: Settings, trajectories: Sequence[Trajectory]) -> list[str]:
    """The store's releases with an example of these tasks. One that has moved may have one, if it is new enough."""
    ids = {name for one in trajectories for name in (one.id, *store.pool.alike(one.task))}
    first = min((one.created for one in trajectories), default=None)

    def holds(made: Made) -> bool:
        try:
            opened = reopened(made, settings)
        except InputError:
            return first is not None and first <= made.created
        cues = {cue for listed in opened.manifest.cues.values() for cue in listed}
        return (
            any(map(opened.recall.pool.has, ids))
            or any(one.id in ids for one in opened.manifest.fixed_examples)
            or any(one.task.instruction in cues for one in trajectories)
        )

    return [made.path for made in store.releases.newest_first() if holds(made)]


def _examples(opened: OpenRelease) -> dict[str, ExampleRef]:
    examples = (*opened.manifest.fixed_examples, *opened.recall.pool.stream())
    return {one.id: ExampleRef(id=one.id, task=one.task.instruction, answer=one.answer) for one in examples}
