"""The papers' methods and their ablations, each as parts for the one trial loop."""

from collections.abc import Sequence
from functools import partial

from expel.core.calling import call
from expel.core.errors import InputError, Stop
from expel.core.guidance import Guidance
from expel.core.protocols import Agent, ChatModel, Evaluator, Reflector
from expel.core.records import Task, Trajectory
from expel.factories.actors import PROGRAM_SECONDS, drafter
from expel.factories.evaluators import evaluator
from expel.factories.factory import Factory
from expel.factories.functions import resolve
from expel.factories.languages import LANGUAGES
from expel.messages.formats import as_text
from expel.retry.critic import SEARCHES, Critiques, best_unrun, critic, oracle
from expel.retry.memory import Memory, last_attempt, no_attempt
from expel.retry.reflexion import Reflexion
from expel.retry.self_refine import generic_feedback, no_feedback, own_feedback, self_refine
from expel.retry.self_tests import SelfTests, no_tests, write_tests
from expel.retry.trials import within
from expel.settings.schema import Settings

_ASSERTION_SECONDS = 5
_OWN_SEARCH = "search:"
_ORACLE = "Oracle: only answers known to be wrong were corrected. This is an upper bound, not a score."


def memory(settings: Settings) -> Memory:
    """Reflexion's four strategies."""
    reflections, attempts = {
        "none": (0, no_attempt),
        "last-attempt": (0, last_attempt),
        "reflection": (settings.memory, no_attempt),
        "both": (1, last_attempt),
    }[settings.strategy]
    return Memory(reflections, attempts, rules_out=not settings.keep_choices)


def reflector(factory: Factory) -> Reflector:
    """Without a model, the run stops only if a reflection is ever needed."""
    if factory.settings.reflection_model or factory.settings.model:
        return Reflexion(_reviewer(factory), factory.prompts, factory.examples.reflected)

    async def missing(failure: Trajectory, guidance: Guidance) -> str:
        raise Stop("A retry needs a model to reflect. Give --model, or --max-trials 1 for no retries.")

    return missing


def revisions(settings: Settings) -> int:
    """By default, the paper's limit."""
    if settings.revisions is not None and settings.method:
        return settings.revisions
    searches = str(settings.critic_tool).partition(":")[0] == "search"
    return {"": 0, "self-refine": 4, "critic": 3 if searches else 4, "self-tests": 9}[settings.method]


def iterations(method: str, settings: Settings) -> int:
    """Of a skill method. By default, the paper's or its code's."""
    return settings.iterations or {"voyager": 160, "solve": 50, "skillweaver": 10, "evoskill": 7}[method]


def agent_of(factory: Factory, tasks: Sequence[Task]) -> Agent:
    agent, seconds = _revising(factory, tasks), factory.settings.attempt_timeout
    return partial(within, seconds, agent) if seconds else agent


def _revising(factory: Factory, tasks: Sequence[Task]) -> Agent:
    """The actor, inside the method that `revise` names."""
    agent = drafter(factory, tasks)
    settings, prompts, limit = factory.settings, factory.prompts, revisions(factory.settings)
    match settings.revise:
        case "self-refine":
            return self_refine(agent, partial(own_feedback, _reviewer(factory), prompts, settings.aspects), limit)
        case "self-refine:generic":
            return self_refine(agent, generic_feedback, limit)
        case "self-refine:no-feedback":
            return self_refine(agent, no_feedback, limit)
        case "critic":
            return critic(agent, _critique(factory), limit)
        case "critic:no-tool":
            return critic(agent, Critiques(_reviewer(factory), prompts).unaided, limit, best_unrun)
        case "critic:oracle":
            factory.notes[_ORACLE] = None
            by_id = {task.id: task for task in tasks}
            return critic(agent, partial(oracle, _critique(factory), evaluator(factory, tasks), by_id), limit)
        case "self-tests" | "self-tests:no-tests" | "self-tests:no-reflection":
            model, seconds = _reviewer(factory), settings.code_seconds or _ASSERTION_SECONDS
            language = LANGUAGES[settings.language]
            written = partial(write_tests, model, prompts, language, factory.sandbox)
            tests = no_tests if settings.revise == "self-tests:no-tests" else written
            reflect = None if settings.revise == "self-tests:no-reflection" else Reflexion(model, prompts)
            return SelfTests(agent, tests, reflect, language, factory.sandbox, seconds, limit)
    return agent


def _reviewer(factory: Factory) -> ChatModel:
    settings = factory.settings
    return factory.model(settings.reflection_model or settings.model, "--revise needs a model. Give --model.")


def _critique(factory: Factory) -> Evaluator:
    settings, tool = factory.settings, factory.settings.critic_tool
    critiques = Critiques(_reviewer(factory), factory.prompts)
    if tool is None:
        raise InputError("CRITIC needs a --critic-tool: search, python, or a function of yours from text to text.")
    if tool == "python":
        return partial(critiques.by_interpreter, factory.sandbox, settings.code_seconds or PROGRAM_SECONDS)
    if tool == "search":
        return partial(critiques.by_search, partial(factory.corpus.snippets, limit=SEARCHES))
    if not (isinstance(tool, str) and tool.startswith(_OWN_SEARCH)):
        return partial(critiques.by_function, resolve(tool, "critic tool", ["text"], ["search", "python"]))
    engine = resolve(tool.removeprefix(_OWN_SEARCH), "search function", ["query"])

    async def search(query: str) -> list[str]:
        results = await call(engine, query)
        return list(map(as_text, results if isinstance(results, list | tuple) else filter(None, [results])))

    return partial(critiques.by_search, search)
