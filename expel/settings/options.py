"""Which settings each command takes, and when they have an effect. Help, types and warnings follow from this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from expel.core.calling import takes_tools
from expel.core.options import Group
from expel.settings import schema
from expel.settings.schema import ACTORS, Settings

_Test = Callable[[Settings], object]


@dataclass(frozen=True)
class Need:
    what: str
    holds: _Test


Options = dict[str, Need | None]
"""By a setting's name, what it needs in order to have an effect. Of two that are joined with `|`, the later counts."""


def takes(*names: str | type[Group] | Options, but: Iterable[str] = ()) -> Options:
    listed = ([one] if isinstance(one, str) else one if isinstance(one, dict) else one.model_fields for one in names)
    return {name: None for group in listed for name in group if name not in but}


def _with(what: str, holds: _Test, *names: str | type[Group] | Options) -> Options:
    return dict.fromkeys(takes(*names), Need(what, holds))


def _judged_by(*names: str, recorded: bool = False) -> _Test:
    return lambda s: any((s.auto_evaluator(recorded=recorded) if e == "auto" else e) in names for e in s.evaluators)


def _scored(*, recorded: bool) -> _Test:
    yes_or_no = ("auto", "match", "exact", "number", "tests", "heuristics", "judge")
    return lambda s: _judged_by("reward", recorded=recorded)(s) or any(e not in yes_or_no for e in s.evaluators)


def _evaluating(*, recorded: bool) -> Options:
    return (
        takes("evaluator")
        | _with("the evaluator judge", _judged_by("judge", recorded=recorded), "judge_model", "rubric")
        | _with("an evaluator that gives a score", _scored(recorded=recorded), "pass_score")
        | _with("the evaluator number", _judged_by("number"), "tolerance")
        | _with("code to run", _runs_code, "sandbox", "code_seconds", "code_memory")
        | _with("the agent code, or tests", lambda s: s.agent == "code" or _runs_code(s), "language")
        | _with(
            "an agent that takes steps",
            lambda s: s.takes_steps or _may_take_tools(s) or "heuristics" in s.evaluators,
            "max_steps",
            "max_repeats",
        )
    )


def _runs_code(s: Settings) -> object:
    tests = "tests" in s.evaluators or s.method == "self-tests" or (s.method, s.critic_tool) == ("critic", "python")
    return tests or s.writes_programs or s.environment or _may_take_tools(s)


def _may_take_tools(s: Settings) -> bool:
    """An agent that is given by its name has not been loaded yet."""
    return takes_tools(s.agent) if callable(s.agent) else s.agent not in ACTORS and not s.agent.startswith("shell:")


def _acting(retries: _Test) -> Options:
    def calls_a_model(s: Settings) -> object:
        return s.agent in ACTORS or s.method or retries(s) or _judged_by("judge")(s)

    return (
        takes(_CALLING, schema.Tasks, schema.Workers, "agent", "tools", "examples", "revise", _PLACE)
        | takes("attempt_timeout")
        | _evaluating(recorded=False)
        | _with(
            "a built-in agent, a judge or retries", calls_a_model, takes(schema.Limits, schema.Models, but=_CONNECTION)
        )
        | takes("max_calls")
        | _with("retries or --revise", lambda s: s.method or retries(s), "reflection_model")
        | _with("--revise", lambda s: s.method, "revisions")
        | _with("--revise self-refine", lambda s: s.method == "self-refine", "aspects")
        | _with("--revise critic", lambda s: s.method == "critic", "critic_tool")
        | _with(
            "--environment wiki or CRITIC's search",
            lambda s: s.environment == "wiki" or (s.method, s.critic_tool) == ("critic", "search"),
            "corpus",
            "contact",
        )
        | _with("--environment webshop", lambda s: s.environment == "webshop", "webshop_url")
        | _with("an --environment", lambda s: s.environment or _may_take_tools(s), "skill_calls")
        | _with("a website as the --environment", lambda s: s.browses, "origins", "screenshots")
    )


def _learns_with(name: str, s: Settings) -> bool:
    return (s.learner or next(iter(schema.LEARNERS))) == name


def _without(options: Options, *names: str | type[Group]) -> Options:
    return {name: need for name, need in options.items() if name not in takes(*names)}


_CONNECTION = ("base_url", "api_key", "models", "timeout", "retries")
_CALLING = takes("store", "scope", "redact", schema.Models, schema.Limits)
_PLACE = takes("environment", "world")
_SKILL_CODE = takes(_PLACE, "origins", "screenshots", "skill_calls", "retire_after", "code_seconds", "code_memory")
_RETRYING = takes("strategy", "memory", "keep_choices")
_ONCE = _acting(lambda s: False)
_PRACTISING = takes(
    _CALLING, _SKILL_CODE, "embedder", "iterations", "seed", "judge_model", "skill_count", "skill_tokens"
)

CONNECTION = takes(*_CONNECTION)
STORE = takes("store", "scope")
WRITING = takes(STORE, "redact")
INDEX = takes(STORE, "embedder", "chroma_url", *_CONNECTION)
"""An embedder may be an endpoint's."""
RELEASE = takes(INDEX, schema.Guidance, "examples", "group_by", "context_column", _PLACE)
_MEASURED = RELEASE | _with("--scope", lambda s: s.scope, "release")
_FROZEN = _with(
    "a store's own guidance; a release has its own settings", lambda s: s.scope or not s.release, schema.Guidance
)
RECALL = RELEASE | _FROZEN | takes("release", "retriever")
GATHER = _acting(lambda s: s.max_trials > 1) | takes(schema.Retries, "embedder")
GATHER |= _with("--max-trials above 1", lambda s: s.max_trials > 1, _RETRYING)
EXTRACT = takes(_CALLING, INDEX, schema.LEARNERS["paper"], "insight_model", "review", "insight_tokens", "labels")
_LEARNING = (
    _with(
        "a learner that runs the agent",
        lambda s: not _learns_with("paper", s),
        _without(_MEASURED, "insight_file", "mix"),
    )
    | GATHER
    | EXTRACT
    | takes("learner")
)
for _name, _group in schema.LEARNERS.items():
    _LEARNING |= _with(f"--learner {_name}", partial(_learns_with, _name), _group)
LEARN = _with("--validate", lambda s: False, "holdout", "repeats", "metric") | _LEARNING
VALIDATE = _LEARNING | takes(_MEASURED, "holdout", "repeats", "metric", but=["insight_file"])
EVAL = (
    _with("--folds", lambda s: s.folds, takes(_LEARNING, but=["review", "redo"]))
    | _acting(lambda s: s.test_trials > 1 or s.folds)
    | _MEASURED
    | takes(schema.Evidence, but=["rollouts", "holdout"])
    | _with("--test-trials above 1 or --folds", lambda s: s.test_trials > 1 or s.folds, _RETRYING)
    | _with(
        "an arm with examples", lambda s: any(a.examples and not a.release for a in s.compared), "k", "example_tokens"
    )
    | _with("an arm that retrieves", lambda s: any(a.examples and a.retriever is None for a in s.compared), "retriever")
    | _with(
        "an arm with insights",
        lambda s: any(a.insights and not a.release for a in s.compared),
        "insight_file",
        "insight_tokens",
        "insight_k",
    )
    | _with("the arm expel", lambda s: any(a.follows_mix and not a.release for a in s.compared), "mix")
)
AUDIT = _ONCE | takes(RECALL, "rollouts", "metric", "reuse", but=["insight_file", "insight_k"])
RECHECK = _without(_ONCE, schema.Tasks) | takes(_MEASURED, "seed", but=["insight_file", "mix", "k"])
RUN = _without(_ONCE, schema.Tasks, schema.Workers, "judge_model", "rubric", "pass_score", "tolerance")
RUN |= takes(RECALL, "choices", "data", "benchmark", "retire_after")
JUDGE = takes(_CALLING, "limit", "seed", "concurrency") | _evaluating(recorded=True)
REGRADE = takes(_CALLING, "seed", "concurrency") | _evaluating(recorded=True) | takes("pass_score", "tolerance")
SYNC = takes(_CALLING, "insight_model", "insight_tokens", "review", "seed")
DIAGNOSE = takes(_CALLING, "insight_model", "labels", "limit", "seed", "concurrency", "pass_score")
TRANSFER = takes(_CALLING, "insight_model", "examples", "context_column", "review", "seed")
RUN_SKILL = takes(WRITING, _SKILL_CODE, but=["screenshots"])
VOYAGER = takes(_PRACTISING, "reflection_model", but=["origins", "screenshots"])
SKILLWEAVER = takes(_PRACTISING, "insight_model", "alternate", "unverified", "max_repeats")
SOLVE = takes(VOYAGER, SKILLWEAVER, but=["alternate", "insight_model", "retire_after"])
EVOSKILL = _ONCE | takes(
    _CALLING, schema.Skills, "insight_model", "embedder", "skill_count", "skill_tokens", "metric", but=["alternate"]
)
BACKGROUND = EXTRACT | takes("learn_every") | _with("--learn-every", lambda s: s.learn_every, "learner")
SERVE = _with("--learn-every", lambda s: s.learn_every, BACKGROUND) | RECALL | takes("learn_every", "redact")
PAGES = SERVE | takes("model", "share_examples")
"""The commands that the pages suggest name the model."""
READ_TASKS = takes(schema.Tasks, "agent", "evaluator")
FETCH = takes("data", "timeout")
DOCTOR = takes(_LEARNING, RECALL, but=takes(schema.Limits, "redo"))

COMMANDS = {
    **{"gather": GATHER, "extract": EXTRACT, "learn": LEARN, "validate": VALIDATE, "eval": EVAL, "audit": AUDIT},
    **{"recall": RECALL, "run": RUN, "judge": JUDGE, "check-judge": JUDGE, "transfer": TRANSFER},
    **{"voyager": VOYAGER, "skillweaver": SKILLWEAVER, "evoskill": EVOSKILL, "solve": SOLVE, "skills run": RUN_SKILL},
    **{"serve": BACKGROUND, "tasks show": READ_TASKS, "tasks fetch": FETCH, "doctor": DOCTOR},
    **{"regrade": REGRADE, "recheck": RECHECK, "diagnose": DIAGNOSE, "release": RELEASE, "sync": SYNC},
}


def has_effect(name: str, options: Options, settings: Callable[[], Settings]) -> bool:
    return name in options and ((need := options[name]) is None or bool(need.holds(settings())))


def unused(
    given: Mapping[str, object], options: Options, settings: Callable[[], Settings], spelt: Callable[[str], str] = str
) -> Iterator[str]:
    """A warning for each option that was given to this one command, and does nothing there."""
    for name in (name for name, value in given.items() if value is not None):
        if has_effect(name, options, settings):
            continue
        alike = [other for other in options if other != name and other.split("_")[-1] == name.split("_")[-1]]
        if need := options.get(name):
            warning = f"{spelt(name)} has no effect here without {need.what}."
        else:
            users = [command for command, taken in COMMANDS.items() if name in taken]
            warning = f"{spelt(name)} has no effect here." + f" It is for: {', '.join(users[:6])}." * bool(users)
        yield warning + (f" Did you mean {spelt(alike[0])}?" if len(alike) == 1 and options[alike[0]] is None else "")
