"""The sources of guidance that the settings name."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from expel.core.errors import InputError
from expel.core.insights import Insight
from expel.core.skills import Skill
from expel.evidence.arms import Arm
from expel.factories.releases import open_release
from expel.factories.retrievers import retriever_of
from expel.factories.stores import Store, store_of
from expel.guidance.recall import Recall
from expel.guidance.selection import InsightSelector, fixed_tasks
from expel.insights.files import read_insights
from expel.insights.log import InsightLog
from expel.settings.schema import Settings
from expel.skills.library import SkillRetriever, offered
from expel.tasks.examples import Examples, read_examples


def served(store: Store, log: InsightLog, settings: Settings, version: int | None = None) -> Recall:
    """In use, a release takes the place of the store's guidance. A scope builds on it instead."""
    if settings.release and not settings.scope:
        return open_release(settings.release, settings).serving(settings.retriever, alone=True)
    return recall_of(store, log, settings, version)


def released(arm: Arm, settings: Settings) -> Recall | None:
    """The arm's release, if it names one."""
    retriever = settings.retriever if arm.retriever is None else arm.retriever
    return open_release(arm.release, settings).serving(retriever) if arm.release else None


def recall_of(store: Store, log: InsightLog, settings: Settings, version: int | None = None) -> Recall:
    """Over the list as it is, or as it was at a `version`. An `insight_file` takes the list's place."""
    state = log.state() if version is None else replace(log.at(version), suspended=log.state().suspended)
    mix = store.mix.chosen if settings.mix == "auto" else settings.mix
    base = open_release(settings.release, settings) if settings.release and settings.scope else None
    return Recall(
        listed_insights(settings) or state.insights,
        store.pool,
        store.index,
        settings.k,
        settings.insight_tokens,
        settings.example_tokens,
        examples_of(settings),
        skill_retriever(store, settings),
        InsightSelector(state, partial(fixed_tasks, state, store.pool), store.index, settings.insight_k),
        mix,
        retriever_of(settings.retriever),
        settings.seed,
        base.serving(settings.retriever) if base else None,
    )


def offered_skills(store: Store, settings: Settings) -> list[Skill]:
    """Those of the library, and in a scope those of its release that the library has not replaced."""
    own = offered(store.skills.current(), settings.world_name, unverified=settings.unverified)
    shared = open_release(settings.release, settings).manifest.skills if settings.release and settings.scope else ()
    return list({skill.name: skill for skill in (*shared, *own)}.values())


def runnable_skills(store: Store, settings: Settings) -> list[Skill]:
    """Every skill that the guidance may name, or that one of those may call."""
    paths = (*(arm.release for arm in settings.compared), settings.release)
    shared = [skill for path in paths if path for skill in open_release(path, settings).manifest.skills]
    own = store.skills.current()
    layers = (*shared, *own) if settings.scope or not settings.release else (*own, *shared)
    return list({skill.name: skill for skill in layers}.values())


def skill_retriever(store: Store, settings: Settings, skills: Sequence[Skill] | None = None) -> SkillRetriever:
    """By default, over those that the library offers now."""
    if skills is None:
        skills = offered_skills(store, settings)
    return SkillRetriever(store.skills, skills, settings.skill_count, settings.skill_tokens)


def examples_of(settings: Settings) -> Examples:
    if settings.examples is None:
        return Examples(group_by=settings.group_by)
    programs = settings.writes_programs
    return read_examples(settings.examples, settings.group_by, settings.context_column, as_programs=programs)


def listed_insights(settings: Settings) -> list[Insight]:
    """Those of the `insight_file`, if there is one."""
    listed = insights_in(settings.insight_file, settings) if settings.insight_file else []
    return [insight.replace(id=f"file-{number}") for number, insight in enumerate(listed, 1)]


def insights_in(source: Path, settings: Settings) -> list[Insight]:
    """Of another store, or of a file that `insights import` would read."""
    if not source.is_dir():
        listed = read_insights(source)
    elif source.resolve() == settings.store_folder.expanduser().resolve() and not settings.scope:
        raise InputError(f"{source} is this command's own store. Name a new one with --store.")
    else:
        with closing(store_of(settings.model_copy(update={"store": source, "scope": None}))) as other:
            listed = InsightLog(other.log).state().served() if other.exists() else []
    if not listed:
        raise InputError(f"{source} holds no insights.")
    return listed
