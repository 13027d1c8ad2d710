"""skills voyager, skillweaver and solve."""

from typing import Any
from uuid import uuid4

from expel.commands.session import Session
from expel.core.calling import in_thread
from expel.core.environments import Website
from expel.core.errors import InputError
from expel.core.protocols import ChatModel
from expel.core.skills import Skill
from expel.core.text import digest
from expel.factories.guidance import skill_retriever
from expel.factories.methods import iterations
from expel.journal import scope
from expel.skills.context import SkillContext
from expel.skills.exploration_log import ExplorationLog
from expel.skills.playing import Game
from expel.skills.reports import Exploration, Practice, Solution
from expel.skills.skillweaver import SkillWeaver
from expel.skills.voyager import Voyager


async def run_voyager(session: Session) -> Exploration:
    explorer = await _voyager(session)
    exploration = _log("voyager", explorer.context, session)
    return await explorer.explore(exploration, iterations("voyager", session.settings))


async def run_skillweaver(session: Session) -> Exploration:
    if session.settings.environment == "miniwob":
        raise InputError("Name the page to practise on, as in --world miniwob:login-user.")
    weaver = _weaver(session)
    return await weaver.explore(
        _log("skillweaver", weaver.context, session), iterations("skillweaver", session.settings)
    )


async def solve(goal: str, session: Session) -> Solution:
    """A text world starts afresh, so the journal can resume it. On a site, each command is a new attempt."""
    settings, done, solutions = session.settings, list[Practice](), list[Solution]()
    if not goal.strip():
        raise InputError("The goal is empty.")
    solver = _weaver(session) if settings.browses else await _voyager(session)

    async def reach(goal: str) -> None:
        if isinstance(solver, Voyager):
            solutions.append(await solver.reach(goal, iterations("solve", settings), done))
        else:
            solutions.append(await solver.reach(goal))

    with scope.at("solve", settings.seed, goal, run=uuid4().int if settings.browses else 0):
        outcome = await session.progress.start("solve")([goal], reach)
    solution = solutions[0] if solutions else outcome.noted_in(Solution(goal=goal), lambda _: "the goal")
    return solution.replace(tasks=done, usage=session.progress.spent, notes=[*session.factory.notes])


def context_of(session: Session) -> SkillContext:
    async def retrieve(text: str) -> list[Skill]:
        return await in_thread(skill_retriever(session.store, session.settings), text)

    factory, world, seed = session.factory, session.settings.world_name, session.settings.seed
    return SkillContext(session.library, retrieve, factory.runner, factory.outcomes, factory.text_worlds, world, seed)


def _log(command: str, context: SkillContext, session: Session) -> ExplorationLog:
    """The same world and seed go on with the same exploration, whatever the other settings."""
    # MiniWoB's pages share their skills, but each has its own exploration.
    runs, place = session.store.runs, session.settings.environment if context.world == "miniwob" else context.world
    run = runs.resume(command, digest(place, context.seed), even_if_complete=True)
    [stored] = runs.select(run_id=run.id)
    tasks = list(Exploration.model_validate(stored.report).tasks) if stored.report else []
    return ExplorationLog(command, run, tasks, context, session.store.pool, session.progress, session.factory.notes)


async def _voyager(session: Session) -> Voyager:
    settings, factory = session.settings, session.factory
    if settings.world_name not in factory.text_worlds:
        raise InputError("This needs a text world. Give --world textcraft, or yours as file.py:Class.")
    session.factory.runner()
    models = _models(session, settings.judge_model, settings.reflection_model)
    return Voyager(
        context_of(session), await Game.start(factory.text_worlds[settings.world_name]), *models, factory.prompts
    )


def _weaver(session: Session) -> SkillWeaver:
    settings, factory = session.settings, session.factory
    factory.runner()
    actor, judge, writer = _models(session, settings.judge_model, settings.insight_model)
    context, site, repeats = context_of(session), site_of(session), settings.max_repeats or 2
    return SkillWeaver(
        context, site, actor, judge, writer, factory.prompts, factory.journal, settings.alternate, repeats
    )


def site_of(session: Session) -> Website:
    if site := session.factory.site:
        return site
    raise InputError("This needs a website. Give --world with its URL, or as miniwob:PAGE.")


def _models(session: Session, judge: Any, other: Any) -> tuple[ChatModel, ChatModel, ChatModel]:
    main, model = session.settings.model, session.factory.model
    return model(main, "This needs a model. Give --model."), model(judge or main, ""), model(other or main, "")
