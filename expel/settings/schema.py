"""Every setting, by concern. Its flag, help, reference entry and typed keyword all follow from its line here."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, SecretStr

from expel.core.identity import name_of
from expel.evidence.arms import ABLATIONS, ARMS, checked
from expel.learning.batches import LoneFailures
from expel.settings.parsing import (
    alternatives,
    dask_address,
    distinct,
    http_url,
    joined,
    json_object,
    listed,
    patterns,
    prices,
    request_fields,
    scope_name,
    variable_name,
)
from expel.tasks.benchmarks.catalogue import BENCHMARKS, known

Part = str | Callable[..., Any]
"""A name, or in Python the function itself."""

DEFAULT_EMBEDDER = "all-MiniLM-L6-v2"
STEPPING = ("react", "act", "tools")
ACTORS = ("auto", *STEPPING, "cot", "choose", "write", "code", "program")

_Dollars = Annotated[float, Field(ge=0)]
_Names = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(distinct)]
_Url = Annotated[str | None, AfterValidator(http_url)]
_ExtraBody = Annotated[dict[str, JsonValue], BeforeValidator(json_object), AfterValidator(request_fields)]
_Arms = Annotated[tuple[Annotated[str, AfterValidator(checked)], ...], AfterValidator(distinct)]
_Revise = Literal[
    "none",
    "self-refine", "self-refine:generic", "self-refine:no-feedback",
    "critic", "critic:no-tool", "critic:oracle",
    "self-tests", "self-tests:no-tests", "self-tests:no-reflection",
]  # fmt: skip


def setting(default: Any, about: str, placeholder: str = "", **limits: Any) -> Any:
    """The `placeholder` stands for the value in `--help`."""
    return Field(default, description=about, title=placeholder, **limits)


class Group(BaseModel):
    """A group's name is its heading in `--help` and in the reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


class Provider(BaseModel):
    """An entry `[models.NAME]`."""

    model_config = Group.model_config

    model: str | None = None
    """What the server is told. By default the entry's name."""
    base_url: _Url = None
    api_key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    extra_body: _ExtraBody = {}


class Storage(Group):
    store: Path = setting(Path("stores/default"), "The store's folder.", "DIR")
    scope: Annotated[str, AfterValidator(scope_name)] | None = setting(
        None, "Work with the experience of this one tenant or agent, which is kept apart from all others."
    )
    release: Path | None = setting(
        None, "Give the guidance of this release. With a scope, give it together with the scope's own.", "FILE"
    )
    redact: Annotated[tuple[re.Pattern[str] | Callable[[str], str], ...], BeforeValidator(patterns)] = setting(
        (), "Also redact what this regular expression matches, before anything is stored.", "PATTERN"
    )
    embedder: Annotated[
        str | None, AfterValidator(lambda name: name and name.removeprefix("sentence-transformers/"))
    ] = setting(
        None,
        "A sentence-transformers name or folder, openai:NAME, or an entry of models. "
        f"A new store uses {DEFAULT_EMBEDDER}.",
    )
    chroma_url: _Url = setting(None, "A Chroma server, in place of the index in the store's folder.", "URL")


class Tasks(Group):
    data: Annotated[Path, AfterValidator(Path.expanduser)] = setting(
        Path("data"), "The folder of benchmark files.", "DIR"
    )
    benchmark: Annotated[str, AfterValidator(known)] | None = setting(
        None, f"Read the official format of {', '.join(BENCHMARKS)}."
    )
    split: str | None = setting(None, "Which of a benchmark's files, such as train. By default the papers'.")
    choices: _Names = setting((), "The only answers allowed, as a,b,c. With auto, the file's expected answers.")
    choices_from: int | None = setting(
        None, "Whether an expected answer that is a number counts the choices from 0 or from 1.", ge=0, le=1
    )
    first: int | None = setting(None, "Take only the first so many tasks.", ge=1)
    limit: int | None = setting(None, "Take a seeded sample of this many tasks.", ge=1)
    seed: int = setting(0, "For samples. A new seed also gets new replies rather than journalled ones.")
    id_column: str | None = setting(None, "The column of a task's id.")
    instruction_column: str | None = setting(
        None, "The column of a task's instruction, or a dotted path such as input.question."
    )
    expected_column: str | None = setting(None, "The column of a task's expected answer, or a dotted path.")
    context_column: Annotated[str | None, BeforeValidator(joined)] = setting(
        None, "Columns that are shown below the instruction, as a,b.", "A,B"
    )
    group_by: str | None = setting(None, "A column: examples come only from tasks with the same value.")


class Models(Group):
    model: Part | None = setting(None, "The endpoint's model, or local:NAME for a Hugging Face model in process.")
    base_url: _Url = setting(None, "Any OpenAI-compatible server. By default OPENAI_BASE_URL, else OpenAI.", "URL")
    api_key: SecretStr | None = setting(None, "By default OPENAI_API_KEY. A local server needs none.")
    models: Annotated[dict[str, Provider], BeforeValidator(json_object)] = setting(
        {}, "Models on servers of their own, by name. In expel.toml, each is a table [models.NAME].", "JSON"
    )
    extra_body: _ExtraBody = setting(
        {}, 'Further fields for each request, such as {"reasoning_effort": "none"}.', "JSON"
    )
    temperature: float | None = setting(None, "By default the server's own, and 0 for a local model.", ge=0)
    reply_tokens: int | None = setting(None, "The most tokens in one reply. By default the server's own.", ge=1)
    timeout: float = setting(180, "Seconds to wait for one reply, or for a shell agent.", gt=0)
    retries: int = setting(6, "How often a failed request is sent again.", ge=0)
    instructions: str = setting("", "What the tasks are about, for the built-in prompts.", "TEXT")
    prompts: Path | None = setting(None, "A folder of templates that replace ours.", "DIR")


class Agent(Group):
    agent: Part = setting(
        "auto", f"{', '.join(ACTORS)}, or yours as module:function, file.py:function or shell:COMMAND."
    )
    tools: Annotated[tuple[Part, ...], BeforeValidator(listed)] = setting(
        (), "Functions that react and tools may call, as file.py:one,file.py:two."
    )
    max_steps: int = setting(7, "Actions in one attempt with tools.", ge=1)
    attempt_timeout: float | None = setting(
        None, "An attempt that takes longer becomes an error, and its task stays pending.", "SECONDS", gt=0
    )
    max_repeats: int | None = setting(
        None, "An attempt is stuck once an action gets the same result more often in a row.", ge=1
    )
    examples: Path | None = setting(None, "A file of worked examples, shown where none is retrieved.", "FILE")
    reflection_model: Part | None = setting(None, "Writes reflections, feedback and critiques. By default, the model.")
    revise: _Revise = setting(
        "none",
        "The agent revises its answer within each attempt: self-refine, critic or self-tests. Ablations: "
        "self-refine:generic, :no-feedback; critic:no-tool, :oracle; self-tests:no-tests, :no-reflection.",
    )
    revisions: int | None = setting(None, "The most revisions after the draft. By default the paper's.", ge=0)
    aspects: _Names = setting((), "What self-refine scores, as a,b,c. It then keeps the best draft.")
    critic_tool: Part | None = setting(
        None, "search, python, file.py:function that reads the answer, or search:file.py:function."
    )


class Evaluator(Group):
    evaluator: Annotated[
        tuple[Annotated[tuple[Part, ...], Field(min_length=1)], ...], BeforeValidator(alternatives)
    ] = setting(
        (("auto",),),
        "auto, match, set, exact, f1, number, near, tests, reward, heuristics, judge, or yours as file.py:function. "
        "With a,b both must pass; with 'a|b' one is enough.",
        "NAME",
        min_length=1,
    )
    judge_model: Part | None = setting(None, "Gives verdicts as the evaluator judge. By default, the model.")
    rubric: str = setting("", "What the judge should count as a success.", "TEXT")
    pass_score: float = setting(1, "The F1 or the reward from which an attempt is a success.", gt=0)
    tolerance: float = setting(1e-6, "How far a number may be off, as a share of the expected one.", ge=0)


class Environment(Group):
    environment: Part | None = setting(
        None, "wiki, alfworld, webshop, gym:ID, or file.py:function that makes a Gymnasium-style one."
    )
    corpus: Annotated[str | None, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)] = (
        setting(
            None, "What Search reads: wikipedia, a MediaWiki's api.php, or a file. By default the benchmark's pages."
        )
    )
    contact: str = setting(
        "", "An email address or URL for the User-Agent. Wikipedia throttles one without.", "TEXT", pattern=r"^[ -~]*$"
    )
    webshop_url: Annotated[str, AfterValidator(http_url)] = setting(
        "http://127.0.0.1:3000", "Your WebShop server.", "URL"
    )
    sandbox: Literal["bubblewrap", "subprocess"] = setting(
        "bubblewrap",
        "Where a model's code runs: bubblewrap, or a subprocess, which can reach your files and the network.",
    )


class World(Group):
    world: Part | None = setting(
        None, "Where skills work: textcraft, your own as file.py:Class, a site's URL, or miniwob:PAGE."
    )
    origins: Annotated[tuple[str, ...], BeforeValidator(listed)] = setting(
        (), "Further origins that the browser may reach, as URLs."
    )
    screenshots: bool = setting(False, "Also show the model a picture of each page. It must take images.")
    skill_calls: int = setting(500, "Calls to the world or to skills in one run of a skill.", ge=2, le=10**6)
    retire_after: int = setting(3, "Retire a skill after this many failures in a row.", ge=1)
    code_seconds: float | None = setting(
        None,
        "For one run of code. By default 10 for hidden tests, 5 for own tests or a skill, 3 otherwise.",
        gt=0,
        le=1e6,
    )
    code_memory: int = setting(1024, "Megabytes for one run of code.", ge=64, le=2**20)


class Retries(Group):
    max_trials: int = setting(4, "Attempts at one task, the first included.", ge=1)
    strategy: Literal["none", "last-attempt", "reflection", "both"] = setting(
        "reflection", "What a retry is told: none, last-attempt, reflection or both."
    )
    memory: int = setting(3, "How many of the newest reflections a retry sees.", ge=1)
    keep_choices: bool = setting(False, "A retry is still offered the choices that failed.")
    redo: bool = setting(False, "Try finished tasks again, and stop showing their older successes as examples.")
    examples_only: bool = setting(False, "An ablation: try no task, and learn from the --examples alone.")


class Extraction(Group):
    insight_model: Part | None = setting(None, "Writes insights; use your strongest. By default, the model.")
    writer: Literal["auto", "open", "fill-in"] = setting(
        "auto", "open: the model picks the operations. fill-in: for tiny models. auto: fill-in if local."
    )
    width: int = setting(1, "Batches that are read at once, against the same list. 1 is the paper's.", ge=1)
    chunk_size: int = setting(8, "Successes in one extraction batch.", ge=1)
    insight_cap: int = setting(20, "From this many insights, the writer is asked to prune.", ge=1)
    constant_downvote: bool = setting(False, "A downvote is always -1, even on a list far over the cap.")
    lone_failures: LoneFailures = setting(
        "wait", "A failure of a task never solved: wait; pair it with the nearest success; or learn from its feedback."
    )
    extract_reflections: bool = setting(False, "An ablation: the insight writer reads the reflections too.")
    review: bool = setting(False, "Hold every change of the model until a person approves it.")
    learn_every: int | None = setting(
        None, "While serving, extract in the background after this many new verdicts.", ge=1
    )


class Learner(Group):
    learner: Literal["paper", "verified"] = setting(
        "paper", "paper keeps the insights that a model votes for. verified keeps those that fix training tasks."
    )
    labels: bool | None = setting(
        None,
        "Show the writer the expected answers, and use them as examples. By default, only the verified learner does.",
    )
    rounds: int = setting(3, "The most rounds of the verified learner. It stops after one that admits nothing.", ge=1)
    skip_gate: bool = setting(False, "An ablation: admit the first rule for each group of failures, untried.")


class Guidance(Group):
    k: int = setting(3, "Examples in one prompt.", ge=0)
    insight_tokens: int = setting(2000, "The token budget of the insight list.", ge=0)
    insight_k: int | None = setting(
        None, "Show a task the pinned insights and the N that fit it best, not the whole list.", ge=0
    )
    mix: Literal["auto", "both", "insights", "examples"] = setting(
        "auto",
        "Give a task insights, examples or both. auto is what the verified learner chose for the store, else both.",
    )
    insight_file: Path | None = setting(None, "Use this list of insights in place of the learned one.", "FILE")
    example_tokens: int = setting(2000, "The token budget of one example. Longer ones are passed over.", ge=1)
    skill_count: int = setting(5, "Skills in one prompt.", ge=0)
    skill_tokens: int = setting(4000, "The token budget of the skills in one prompt.", ge=0)
    unverified: bool = setting(False, "Also offer SkillWeaver's skills that have not passed a test.")


class Evidence(Group):
    arms: Annotated[_Arms, BeforeValidator(lambda value: ARMS if value == "all" else listed(value))] = setting(
        ("none", "expel"),
        f"Some of {','.join(ARMS)}, or all. The verdict sets the last against the first. "
        f"expel@12 or insights@12 shows version 12 of the list, and release@FILE a release. "
        f"Further: {', '.join(ABLATIONS)}.",
        min_length=1,
    )
    repeats: int = setting(1, "Attempts at each task in each arm.", ge=1)
    test_trials: int = setting(1, "Attempts at a test task. Retries are reported apart.", ge=1)
    metric: Literal["auto", "success", "score"] = setting(
        "auto", "success, score, or auto: the score if the evaluator grades."
    )
    folds: int | None = setting(
        None, "Cross-validate: learn afresh on all folds but one, test on that one, and so on.", ge=2
    )
    rollouts: int = setting(600, "Attempts in an audit, dealt over its tasks in pairs.", ge=2)
    holdout: float = setting(0.2, "The share of the tasks that learn --validate holds back.", gt=0, lt=1)


class Skills(Group):
    iterations: int | None = setting(
        None, "Voyager's rounds (160; 50 for a goal), SkillWeaver's tasks (10) or EvoSkill's (7).", ge=1
    )
    alternate: bool = setting(False, "SkillWeaver explores and hones by turns, not at random.")
    frontier: int = setting(3, "How many programs EvoSkill keeps.", ge=1)
    parent: Literal["best", "random", "round-robin"] = setting(
        "best", "Which of them it builds on: best, random or round-robin."
    )
    train_share: float = setting(0.18, "The share of the tasks that EvoSkill learns from.", gt=0, lt=1)
    validation_share: float = setting(0.12, "The share that it scores programs on.", gt=0, lt=1)


class Limits(Group):
    max_calls: int | None = setting(None, "Stop after this many model calls.", ge=0)
    max_tokens: int | None = setting(None, "Start no call once this many tokens are used.", ge=0)
    max_cost: float | None = setting(None, "Start no call once this many US dollars are spent.", "USD", ge=0)
    price: Annotated[dict[str, tuple[_Dollars, _Dollars]], BeforeValidator(prices)] = setting(
        {}, "Dollars per million tokens, as IN/OUT or MODEL=IN/OUT, where the list price is unknown or wrong.", "IN/OUT"
    )


class Workers(Group):
    concurrency: int = setting(8, "Tasks under way at once.", ge=1)
    scheduler: Annotated[str | None, AfterValidator(dask_address)] = setting(
        None, "A Dask scheduler, as tcp://HOST:PORT, whose workers make the attempts.", "ADDRESS"
    )


GROUPS = Group.__subclasses__()


class Settings(
    Storage,
    Tasks,
    Models,
    Agent,
    Evaluator,
    Environment,
    World,
    Retries,
    Extraction,
    Learner,
    Guidance,
    Evidence,
    Skills,
    Limits,
    Workers,
):
    """All the groups, under their flat names."""

    @property
    def evaluators(self) -> list[Part]:
        return [one for group in self.evaluator for one in group]

    @property
    def method(self) -> str:
        """`revise` without its ablation, or empty."""
        return self.revise.partition(":")[0].replace("none", "")

    @property
    def plays(self) -> bool:
        """Whether there is an environment that gives a reward."""
        return self.environment not in (None, "wiki") or bool(self.world and "://" not in self.world_name)

    @property
    def browses(self) -> bool:
        return bool(re.match(r"https?://|miniwob(:[^:]*)?$", str(self.world)))

    @property
    def world_name(self) -> str:
        """What the skills learned there are filed under."""
        if self.browses:
            return str(self.world).rstrip("/") if "://" in str(self.world) else "miniwob"
        # A class goes by one name, whether it is given as itself, by its file or by its module.
        where, _, name = (name_of(self.world) if callable(self.world) else self.world or "").rpartition(":")
        return f"{PurePath(where.removesuffix('.py')).name.rpartition('.')[2]}:{name}".lstrip(":")

    @property
    def writes_programs(self) -> bool:
        return self.agent == "program" or (self.agent, self.method, self.critic_tool) == ("auto", "critic", "python")

    @property
    def uses_labels(self) -> bool:
        return self.learner == "verified" if self.labels is None else self.labels

    @property
    def grades_sets(self) -> bool:
        return "set" in self.evaluators

    @property
    def takes_steps(self) -> bool:
        return self.agent in STEPPING or (self.agent == "auto" and bool(self.tools or self.environment or self.world))

    def auto_evaluator(self, *, recorded: bool) -> str:
        """Work that was `recorded` elsewhere seldom has an expected answer, so a judge gives its verdict."""
        return "judge" if recorded else "reward" if self.plays else "judge" if self.world else "match"
