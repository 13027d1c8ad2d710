"""Every setting, by concern. Its flag, help, reference entry and typed keyword all follow from its line here."""

import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, InstanceOf, JsonValue, SecretStr

from expel.core.options import Group, setting
from expel.evidence.arms import ABLATIONS, ALL, Arm, arm_of, checked
from expel.journal.identity import name_of
from expel.learners.paper.options import Extraction
from expel.learners.verified.options import Verification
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

DEFAULT_STORE = "stores/default"
DEFAULT_EMBEDDER = "all-MiniLM-L6-v2"
STEPPING = ("react", "act", "tools")
ACTORS = ("auto", *STEPPING, "cot", "choose", "write", "code", "program")

_Dollars = Annotated[float, Field(ge=0)]
_Names = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(distinct)]
_Url = Annotated[str | None, AfterValidator(http_url)]
_ExtraBody = Annotated[dict[str, JsonValue], BeforeValidator(json_object), AfterValidator(request_fields)]
_Arms = Annotated[tuple[str | InstanceOf[Arm], ...], AfterValidator(checked)]
Revise = Literal[
    "none",
    "self-refine", "self-refine:generic", "self-refine:no-feedback",
    "critic", "critic:no-tool", "critic:oracle",
    "self-tests", "self-tests:no-tests", "self-tests:no-reflection",
]  # fmt: skip


class Provider(BaseModel):
    """An entry `[models.NAME]`."""

    model_config = Group.model_config

    model: str | None = None
    """What the server is told. By default the entry's name."""
    base_url: _Url = None
    api_key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    extra_body: _ExtraBody = {}


class Storage(Group):
    """Where experience is kept, and how it is indexed."""

    store: Path | None = setting(
        None,
        f"The folder that holds the trajectories, insights and skills. The default is {DEFAULT_STORE}. With --release, "
        "a new store is created only if you name one.",
        "DIR",
    )
    scope: Annotated[str, AfterValidator(scope_name)] | None = setting(
        None, "Work in this scope: one tenant's or agent's own experience, kept apart from the rest of the store."
    )
    release: Path | None = setting(
        None, "Take the guidance from this release file. With --scope, the scope's own guidance is added to it.", "FILE"
    )
    redact: Annotated[tuple[re.Pattern[str] | Callable[[str], str], ...], BeforeValidator(patterns)] = setting(
        (),
        "Also redact text that matches this regular expression before it is stored, as is done for credentials.",
        "PATTERN",
    )
    share_examples: bool = setting(
        False,
        "Let a conversation that the proxy records be an example for other callers as soon as it is rated good. "
        "Otherwise a person must approve it first.",
    )
    embedder: Annotated[
        str | None, AfterValidator(lambda name: name and name.removeprefix("sentence-transformers/"))
    ] = setting(
        None,
        "The embedding model that finds similar tasks: a sentence-transformers name or folder, openai:NAME, or an "
        f"entry of --models. A new store uses {DEFAULT_EMBEDDER}.",
    )
    chroma_url: _Url = setting(
        None, "Keep the vector index on this Chroma server instead of in the store's folder.", "URL"
    )


class Tasks(Group):
    """How a task file is read, and which of its tasks are used."""

    data: Annotated[Path, AfterValidator(Path.expanduser)] = setting(
        Path("data"), "The folder that holds the benchmarks' data files.", "DIR"
    )
    benchmark: Annotated[str, AfterValidator(known)] | None = setting(
        None, f"Read the tasks in a benchmark's official format: {', '.join(BENCHMARKS)}."
    )
    split: str | None = setting(
        None,
        "Which split of the file or benchmark to read, such as train. A benchmark defaults to the one in the papers.",
    )
    choices: _Names = setting(
        (), "The only answers allowed, as a,b,c. Use auto to take them from the file's expected answers."
    )
    choices_from: int | None = setting(
        None,
        "If expected answers are given as the number of a choice, the number of the first choice: 0 or 1.",
        ge=0,
        le=1,
    )
    first: int | None = setting(None, "Use only the first N tasks.", ge=1)
    limit: int | None = setting(None, "Use a random sample of N tasks. The same --seed gives the same sample.", ge=1)
    seed: int = setting(
        0,
        "The seed for random samples. With a new seed, the model is also asked again instead of its saved replies "
        "being reused.",
    )
    id_column: str | None = setting(None, "The column that holds each task's id.")
    instruction_column: str | None = setting(
        None, "The column that holds each task's instruction, or a dotted path such as input.question."
    )
    expected_column: str | None = setting(
        None, "The column that holds each task's expected answer, or a dotted path such as output.label."
    )
    context_column: Annotated[str | None, BeforeValidator(joined)] = setting(
        None, "Columns to show to the agent below the instruction, as a,b.", "A,B"
    )
    group_by: str | None = setting(
        None, "A column that sorts the tasks into groups. A task gets examples only from its own group."
    )


class Models(Group):
    """Which chat model is called, and how."""

    model: Part | None = setting(
        None,
        "The chat model: its name on the server, such as gpt-4.1-mini, or local:NAME to run a Hugging Face model "
        "on this machine.",
    )
    base_url: _Url = setting(
        None, "The URL of an OpenAI-compatible server. The default is OPENAI_BASE_URL, or else OpenAI's API.", "URL"
    )
    api_key: SecretStr | None = setting(
        None, "The server's API key. The default is OPENAI_API_KEY. A local server needs no key."
    )
    models: Annotated[dict[str, Provider], BeforeValidator(json_object)] = setting(
        {},
        "Named models, each with its own server and key. In expel.toml, write each as a table [models.NAME].",
        "JSON",
    )
    extra_body: _ExtraBody = setting(
        {}, 'Extra fields to send with every request, such as {"reasoning_effort": "none"}.', "JSON"
    )
    temperature: float | None = setting(
        None, "The sampling temperature. The default is the server's own, or 0 for a local model.", ge=0
    )
    reply_tokens: int | None = setting(
        None, "The maximum number of tokens in one reply. The default is the server's own limit.", ge=1
    )
    timeout: float = setting(180, "How many seconds to wait for a model's reply, a shell agent or a download.", gt=0)
    retries: int = setting(6, "How many times to resend a request that failed.", ge=0)
    instructions: str = setting("", "A description of your tasks, which is added to the built-in prompts.", "TEXT")
    prompts: Path | None = setting(
        None, "A folder of prompt templates that replace the built-in ones. Start from `expel init --prompts`.", "DIR"
    )


class Agent(Group):
    """The agent that attempts the tasks."""

    agent: Part = setting(
        "auto",
        f"The agent that attempts the tasks. Name a built-in one ({', '.join(ACTORS)}), "
        "or your own as module:function, file.py:function or shell:COMMAND.",
    )
    tools: Annotated[tuple[Part, ...], BeforeValidator(listed)] = setting(
        (), "Python functions that the built-in agents react and tools may call, as file.py:one,file.py:two."
    )
    max_steps: int = setting(7, "The maximum number of actions in one attempt, for an agent that uses tools.", ge=1)
    attempt_timeout: float | None = setting(
        None,
        "The time limit for one attempt. A slower attempt counts as an error, and the next run tries its task again.",
        "SECONDS",
        gt=0,
    )
    max_repeats: int | None = setting(
        None, "End an attempt as stuck when the same action gets the same result more than N times in a row.", ge=1
    )
    examples: Path | None = setting(
        None, "A file of worked examples. They are shown to the agent when no stored example is retrieved.", "FILE"
    )
    reflection_model: Part | None = setting(
        None, "The model that writes reflections, feedback and critiques. The default is --model."
    )
    revise: Revise = setting(
        "none",
        "Have the agent check and rewrite its answer within each attempt, using self-refine, critic or "
        "self-tests. The ablations are self-refine:generic, self-refine:no-feedback, critic:no-tool, "
        "critic:oracle, self-tests:no-tests and self-tests:no-reflection.",
    )
    revisions: int | None = setting(
        None,
        "The maximum number of rewrites after the first draft. The default is the limit in the method's paper.",
        ge=0,
    )
    aspects: _Names = setting(
        (), "The qualities that self-refine scores each draft on, such as clarity,tone. The best draft is kept."
    )
    critic_tool: Part | None = setting(
        None,
        "The tool that --revise critic checks an answer with: search, python, your own check as file.py:function, "
        "or your own search engine as search:file.py:function.",
    )


class Evaluator(Group):
    """How an attempt is judged a success or a failure."""

    evaluator: Annotated[
        tuple[Annotated[tuple[Part, ...], Field(min_length=1)], ...], BeforeValidator(alternatives)
    ] = setting(
        (("auto",),),
        "What decides whether an attempt succeeded: auto, match, set, exact, f1, fields, number, near, tests, "
        "reward, heuristics, judge, or your own as file.py:function. With a,b both must pass; with 'a|b' one is "
        "enough.",
        "NAME",
        min_length=1,
    )
    judge_model: Part | None = setting(
        None, "The model that decides whether an attempt succeeded, when a judge is used. The default is --model."
    )
    rubric: str = setting("", "Tells the judge model what counts as a success.", "TEXT")
    pass_score: float | None = setting(
        None,
        "The lowest score or reward that counts as a success. Without it, a success needs 1, and a value above 1 is "
        "an error.",
        gt=0,
    )
    tolerance: float = setting(
        1e-6, "The relative error that the number evaluator accepts. For example, 0.01 allows 1%.", ge=0
    )


class Environment(Group):
    """What an agent acts in, and where and within which limits model-written code runs."""

    environment: Part | None = setting(
        None,
        "The environment that the agent and its skills act in: wiki, alfworld, webshop, textcraft, gym:ID, a website's "
        "URL, miniwob:PAGE, or your own text world or Gymnasium-style environment as file.py:Name.",
    )
    world: Part | None = setting(None, "Another name for --environment.")
    corpus: Annotated[str | None, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)] = (
        setting(
            None,
            "The pages that the Search action reads: wikipedia, the URL of a MediaWiki's api.php, or a file. The "
            "default is the benchmark's own pages.",
        )
    )
    contact: str = setting(
        "",
        "Your email address or URL, sent in the User-Agent header. Wikipedia throttles requests that have none.",
        "TEXT",
        pattern=r"^[ -~]*$",
    )
    webshop_url: Annotated[str, AfterValidator(http_url)] = setting(
        "http://127.0.0.1:3000", "The URL of your WebShop server.", "URL"
    )
    language: Literal["python", "rust"] = setting(
        "python", "The language of programming tasks and their tests: python, or rust, which needs rustc."
    )
    sandbox: Literal["bubblewrap", "subprocess"] = setting(
        "bubblewrap",
        "Where model-written code runs: bubblewrap, which isolates it, or subprocess, where it can reach your "
        "files and the network.",
    )
    origins: Annotated[tuple[str, ...], BeforeValidator(listed)] = setting(
        (), "Other origins that the browser may reach besides the website's own, as a list of URLs."
    )
    screenshots: bool = setting(False, "Also show the model a screenshot of each page. The model must accept images.")
    skill_calls: int = setting(
        500,
        "The maximum number of calls that one run of a skill may make to the world or to other skills.",
        ge=2,
        le=10**6,
    )
    retire_after: int = setting(3, "Retire a skill after it fails N times in a row.", ge=1)
    code_seconds: float | None = setting(
        None,
        "The time limit in seconds for one run of code. The default is 10 for a task's hidden tests, 5 for a "
        "skill or the model's own tests, and 3 otherwise.",
        gt=0,
        le=1e6,
    )
    code_memory: int = setting(1024, "The memory limit in megabytes for one run of code.", ge=64, le=2**20)


class Retries(Group):
    """How a failed training task is tried again."""

    max_trials: int = setting(
        4,
        "The maximum number of attempts at a training task, including the first. The verified learner retries only "
        "the tasks whose expected answer is no example.",
        ge=1,
    )
    strategy: Literal["none", "last-attempt", "reflection", "both"] = setting(
        "reflection",
        "What a retry is told about the failure: reflection (the model's notes on what went wrong), last-attempt "
        "(the failed attempt itself), both, or none.",
    )
    memory: int = setting(3, "How many of the most recent reflections a retry sees.", ge=1)
    keep_choices: bool = setting(False, "On a task with fixed choices, let a retry pick a choice that already failed.")
    redo: bool = setting(False, "Try finished tasks again, and stop showing their older successes as examples.")
    examples_only: bool = setting(False, "Attempt no tasks, and learn only from the --examples file.", ablation=True)


class Learning(Group):
    """Which learner changes the insights, and what it may use."""

    learner: Any = setting(
        None,
        "How insights are chosen. paper keeps those that a model votes for, as in the ExpeL paper. verified finds the "
        "causes of failures, and keeps the fixes that pass a test. Name your own as file.py:Name. The default is the "
        "learner that the store last used, or paper in a new store.",
    )
    insight_model: Part | None = setting(
        None, "The model that writes the insights. Use the strongest that you have. The default is --model."
    )
    labels: bool | None = setting(
        None,
        "Show the expected answers to the insight model, and use them as examples for unsolved tasks. By default "
        "this is on only with --learner verified.",
    )
    review: bool = setting(
        False, "Hold every change that the model proposes until you approve it. See `expel insights review`."
    )
    learn_every: int | None = setting(
        None, "While serving, update the insights in the background after every N new verdicts.", ge=1
    )


class Guidance(Group):
    """What is added to the prompt of a new task."""

    k: int = setting(3, "How many similar solved tasks to show in each prompt, if --mix includes examples.", ge=0)
    retriever: Part = setting(
        "similar",
        "What chooses the examples: similar, always (also for an unrelated task), random, or your own as file.py:Name.",
    )
    insight_tokens: int = setting(
        2000, "The maximum number of tokens for the insights in a prompt. Insights that do not fit are left out.", ge=0
    )
    insight_k: int | None = setting(
        None, "Instead of the whole list, show each task the pinned insights and the N others that fit it best.", ge=0
    )
    mix: Literal["auto", "both", "insights", "examples"] = setting(
        "auto",
        "What a task is given: insights, examples or both. auto follows the choice that the verified learner made "
        "for this store, and otherwise gives both.",
    )
    insight_file: Path | None = setting(None, "Use the insights in this file instead of the store's list.", "FILE")
    example_tokens: int = setting(
        2000,
        "The maximum number of tokens in one example. A longer example is shortened, or skipped if it still does "
        "not fit. An example with actions aims for a sixth of this.",
        ge=1,
    )
    skill_count: int = setting(5, "The maximum number of skills in one prompt.", ge=0)
    skill_tokens: int = setting(4000, "The maximum number of tokens for the skills in one prompt.", ge=0)
    unverified: bool = setting(False, "Also offer the SkillWeaver skills that have not passed a test.")


class Evidence(Group):
    """How the effect of the guidance is measured."""

    arms: Annotated[_Arms, BeforeValidator(lambda value: ALL if value == "all" else listed(value))] = setting(
        ("none", "expel"),
        f"The kinds of guidance (arms) to compare: any of {', '.join(ALL)}, or all. "
        "The verdict compares the last arm with the first. expel@12 and insights@12 use version 12 of the "
        f"insight list, and release@FILE uses a release. The ablation arms are {', '.join(ABLATIONS)}.",
        min_length=1,
    )
    repeats: int = setting(1, "How many times each arm attempts each task.", ge=1)
    test_trials: int = setting(
        1, "The maximum number of attempts at a test task. Results after retries are reported separately.", ge=1
    )
    metric: Literal["auto", "success", "score", "macro-f1"] = setting(
        "auto",
        "What to compare: success (the share of tasks solved), score (the mean score) or macro-f1 (the mean of the "
        "classes' F1, in which a rare class counts as much as a common one). auto uses the score if the evaluator "
        "gives partial credit.",
    )
    reuse: bool = setting(
        False,
        "Take attempts from earlier runs that finished, instead of measuring again. Use it only if the agent and the "
        "model have not changed.",
    )
    folds: int | None = setting(
        None,
        "Cross-validate with N folds: for each fold, learn from scratch on the other folds and test on that one.",
        ge=2,
    )
    rollouts: int = setting(
        600, "The total number of attempts in an audit. They are spread over the tasks in pairs.", ge=2
    )
    holdout: float = setting(
        0.2, "The fraction of the tasks that `expel learn --validate` holds out to check the new insights.", gt=0, lt=1
    )


class Skills(Group):
    """How Voyager, SkillWeaver and EvoSkill learn skills."""

    iterations: int | None = setting(
        None,
        "How long a skill method runs: rounds of writing code for Voyager (default 160, or 50 for one goal), "
        "tasks for SkillWeaver (default 10), or iterations for EvoSkill (default 7).",
        ge=1,
    )
    alternate: bool = setting(
        False, "Make SkillWeaver take turns between exploring and testing its skills, instead of choosing at random."
    )
    frontier: int = setting(3, "How many of its best skill sets EvoSkill keeps to build on.", ge=1)
    parent: Literal["best", "random", "round-robin"] = setting(
        "best", "Which of its kept skill sets EvoSkill builds on next: best, random or round-robin."
    )
    train_share: float = setting(0.18, "The fraction of the tasks that EvoSkill learns from.", gt=0, lt=1)
    validation_share: float = setting(
        0.12,
        "The fraction of the tasks that EvoSkill scores its skill sets on. Tasks in neither share are the test set.",
        gt=0,
        lt=1,
    )


class Limits(Group):
    """Spending limits for one command. A command that reaches a limit saves its work and can be resumed."""

    max_calls: int | None = setting(None, "Stop after N model calls. A run of your own agent counts as one.", ge=0)
    max_tokens: int | None = setting(None, "Start no more model calls once N tokens have been used.", ge=0)
    max_cost: float | None = setting(
        None, "Start no more model calls once this many US dollars have been spent.", "USD", ge=0
    )
    price: Annotated[dict[str, tuple[_Dollars, _Dollars]], BeforeValidator(prices)] = setting(
        {},
        "The price in dollars per million input and output tokens, as 0.4/1.6 or MODEL=0.4/1.6. Set it if the "
        "model's list price is unknown or wrong.",
        "IN/OUT",
    )


class Workers(Group):
    """How much work runs in parallel, and where."""

    concurrency: int = setting(8, "How many tasks to work on at the same time.", ge=1)
    scheduler: Annotated[str | None, AfterValidator(dask_address)] = setting(
        None, "Run the attempts on the workers of this Dask scheduler, given as tcp://HOST:PORT.", "ADDRESS"
    )


LEARNERS: dict[str, type[Group]] = {"paper": Extraction, "verified": Verification}
"""The options that each built-in learner declares. The first is the default."""


class Settings(
    Storage,
    Tasks,
    Models,
    Agent,
    Evaluator,
    Environment,
    Retries,
    Learning,
    Extraction,
    Verification,
    Guidance,
    Evidence,
    Skills,
    Limits,
    Workers,
):
    """All the groups, under their flat names."""

    @property
    def store_folder(self) -> Path:
        return self.store or Path(DEFAULT_STORE)

    @property
    def evaluators(self) -> list[Part]:
        return [one for group in self.evaluator for one in group]

    @property
    def compared(self) -> list[Arm]:
        return list(map(arm_of, self.arms))

    @property
    def method(self) -> str:
        """`revise` without its ablation, or empty."""
        return self.revise.partition(":")[0].replace("none", "")

    @property
    def plays(self) -> bool:
        """Whether there is an environment that gives a reward."""
        return self.environment not in (None, "wiki") and not (self.browses and "://" in self.world_name)

    @property
    def browses(self) -> bool:
        return bool(re.match(r"https?://|miniwob(:[^:]*)?$", str(self.environment)))

    @property
    def world_name(self) -> str:
        """What the skills learned in the environment are filed under. Empty where none can be learned."""
        place = name_of(self.environment) if callable(self.environment) else self.environment or ""
        if self.browses:
            return place.rstrip("/") if "://" in place else "miniwob"
        if place in ("wiki", "alfworld", "webshop") or place.startswith("gym:"):
            return ""
        # A class goes by one name, whether it is given as itself, by its file or by its module.
        where, _, name = place.rpartition(":")
        return f"{PurePath(where.removesuffix('.py')).name.rpartition('.')[2]}:{name}".lstrip(":")

    @property
    def writes_programs(self) -> bool:
        return self.agent == "program" or (self.agent, self.method, self.critic_tool) == ("auto", "critic", "python")

    @property
    def grades_sets(self) -> bool:
        return "set" in self.evaluators

    @property
    def takes_steps(self) -> bool:
        return self.agent in STEPPING or (self.agent == "auto" and bool(self.tools or self.environment))

    def auto_evaluator(self, *, recorded: bool) -> str:
        """Work that was `recorded` elsewhere seldom has an expected answer, so a judge gives its verdict."""
        return "judge" if recorded else "reward" if self.plays else "judge" if self.browses else "match"


GROUPS: tuple[type[Group], ...] = Settings.__bases__
