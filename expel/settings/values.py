"""Every setting, with the sentence that `--help` and the docs show for it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from expel.evidence.arms import ARMS, checked
from expel.learning.batches import LoneFailures

Part = str | Callable[..., Any]
"""A name, or in Python the function itself."""

DEFAULT_EMBEDDER = "all-MiniLM-L6-v2"


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _arms(value: Any) -> Any:
    return ARMS if value == "all" else _split(value)


def _distinct(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(items)) < len(items):
        raise ValueError("an item is given twice")
    return items


def _patterns(value: Any) -> Any:
    """One or several. They are not split at commas, which a pattern may hold."""
    try:
        return [
            re.compile(v) if isinstance(v, str) else v for v in (value if isinstance(value, list | tuple) else [value])
        ]
    except re.error as error:
        raise ValueError(f"it is no regular expression ({error})") from error


def _url(value: str | None) -> str | None:
    if value is not None and not value.startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return value


def _prices(value: Any) -> Any:
    """`IN/OUT` is for every model, `MODEL=IN/OUT` for one."""
    if not isinstance(value, str):
        return value
    entries = (entry.rpartition("=") for entry in _split(value))
    prices = {model or "*": price.split("/") for model, _, price in entries}
    if any(len(price) != 2 for price in prices.values()):
        raise ValueError("write IN/OUT in dollars per million tokens, such as 0.4/1.6")
    return prices


def _about(description: str, **limits: Any) -> Any:
    return Field(description=description, **limits)


_Dollars = Annotated[float, Field(ge=0)]
_Url = Annotated[str | None, AfterValidator(_url)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    store: Annotated[Path, _about("The store's folder.")] = Path("stores/default")
    redact: Annotated[
        tuple[re.Pattern[str] | Callable[[str], str], ...],
        BeforeValidator(_patterns),
        _about("Also redact what this regular expression matches, before anything is stored."),
    ] = ()

    model: Annotated[
        Part | None, _about("The endpoint's model, or local:NAME for a Hugging Face model in process.")
    ] = None
    reflection_model: Annotated[Part | None, _about("Writes reflections. By default, the model.")] = None
    insight_model: Annotated[Part | None, _about("Writes insights; use your strongest. By default, the model.")] = None
    judge_model: Annotated[Part | None, _about("Gives verdicts as the evaluator judge. By default, the model.")] = None
    base_url: Annotated[_Url, _about("Any OpenAI-compatible server. By default OPENAI_BASE_URL, else OpenAI.")] = None
    api_key: Annotated[SecretStr | None, _about("By default OPENAI_API_KEY. A local server needs none.")] = None
    temperature: Annotated[float | None, _about("By default the server's own, and 0 for a local model.", ge=0)] = None
    reply_tokens: Annotated[int | None, _about("The most tokens in one reply. By default the server's own.", ge=1)] = (
        None
    )
    timeout: Annotated[float, _about("Seconds to wait for one reply, or for a shell agent.", gt=0)] = 180
    retries: Annotated[int, _about("How often a failed request is sent again.", ge=0)] = 6

    agent: Annotated[
        Part, _about("auto, react, tools, cot, choose, or yours as module:function, file.py:function or shell:COMMAND.")
    ] = "auto"
    evaluator: Annotated[Part, _about("exact, judge, or yours as module:function or file.py:function.")] = "exact"
    rubric: Annotated[str, _about("What the judge should count as a success.")] = ""
    instructions: Annotated[str, _about("What the tasks are about, for the built-in prompts.")] = ""
    tools: Annotated[
        tuple[Part, ...],
        BeforeValidator(_split),
        _about("Functions that react and tools may call, as file.py:one,file.py:two."),
    ] = ()
    max_steps: Annotated[int, _about("Actions in one attempt with tools.", ge=1)] = 7
    examples: Annotated[Path | None, _about("A file of worked examples, shown where none is retrieved.")] = None
    prompts: Annotated[Path | None, _about("A folder of templates that replace ours.")] = None

    choices: Annotated[
        tuple[str, ...],
        BeforeValidator(_split),
        AfterValidator(_distinct),
        _about("The only answers allowed, as a,b,c. With auto, the file's expected answers."),
    ] = ()
    id_column: Annotated[str | None, _about("The column of a task's id.")] = None
    instruction_column: Annotated[str | None, _about("The column of a task's instruction.")] = None
    expected_column: Annotated[str | None, _about("The column of a task's expected answer.")] = None
    limit: Annotated[int | None, _about("Take a seeded sample of this many tasks.", ge=1)] = None
    seed: Annotated[int, _about("For samples. A new seed also gets new replies rather than journalled ones.")] = 0

    max_trials: Annotated[int, _about("Attempts at one task, the first included.", ge=1)] = 4
    memory: Annotated[int, _about("How many of the newest reflections a retry sees.", ge=1)] = 3

    writer: Annotated[
        Literal["auto", "open", "fill-in"],
        _about("open: the model picks the operations. fill-in: for tiny models. auto: fill-in if local."),
    ] = "auto"
    chunk_size: Annotated[int, _about("Successes in one extraction batch.", ge=1)] = 8
    insight_cap: Annotated[int, _about("From this many insights, the writer is asked to prune.", ge=1)] = 20
    constant_downvote: Annotated[bool, _about("A downvote is always -1, even on a list far over the cap.")] = False
    lone_failures: Annotated[
        LoneFailures,
        _about("A failure of a task never solved: wait; pair it with the nearest success; or learn from its feedback."),
    ] = "wait"
    learn_every: Annotated[
        int | None, _about("While serving, extract in the background after this many new verdicts.", ge=1)
    ] = None
    review: Annotated[bool, _about("Hold every change of the model until a person approves it.")] = False

    k: Annotated[int, _about("Examples in one prompt.", ge=0)] = 3
    insight_tokens: Annotated[int, _about("The token budget of the insight list.", ge=0)] = 2000
    example_tokens: Annotated[int, _about("The token budget of one example. Longer ones are passed over.", ge=1)] = 2000
    embedder: Annotated[
        str | None,
        AfterValidator(lambda name: name and name.removeprefix("sentence-transformers/")),
        _about(f"A sentence-transformers name or folder, or openai:NAME. A new store uses {DEFAULT_EMBEDDER}."),
    ] = None
    chroma_url: Annotated[_Url, _about("A Chroma server, in place of the index in the store's folder.")] = None

    arms: Annotated[
        tuple[Annotated[str, AfterValidator(checked)], ...],
        BeforeValidator(_arms),
        AfterValidator(_distinct),
        _about(
            f"Some of {','.join(ARMS)}, or all. The verdict sets the last against the first. "
            "expel@12 or insights@12 shows version 12 of the list.",
            min_length=1,
        ),
    ] = ("none", "expel")
    test_trials: Annotated[int, _about("Attempts at a test task. Retries are reported apart.", ge=1)] = 1
    repeats: Annotated[int, _about("Attempts at each task in each arm.", ge=1)] = 1
    metric: Annotated[
        Literal["auto", "success", "score"], _about("success, score, or auto: the score if the evaluator grades.")
    ] = "auto"
    folds: Annotated[
        int | None, _about("Cross-validate: learn afresh on all folds but one, test on that one, and so on.", ge=2)
    ] = None
    rollouts: Annotated[int, _about("Attempts in an audit, dealt over its tasks in pairs.", ge=2)] = 600
    holdout: Annotated[float, _about("The share of the tasks that learn --validate holds back.", gt=0, lt=1)] = 0.2

    concurrency: Annotated[int, _about("Tasks under way at once.", ge=1)] = 8
    max_calls: Annotated[int | None, _about("Stop after this many model calls.", ge=0)] = None
    max_tokens: Annotated[int | None, _about("Start no call once this many tokens are used.", ge=0)] = None
    max_cost: Annotated[float | None, _about("Start no call once this many US dollars are spent.", ge=0)] = None
    price: Annotated[
        dict[str, tuple[_Dollars, _Dollars]],
        BeforeValidator(_prices),
        _about("Dollars per million tokens, as IN/OUT or MODEL=IN/OUT, where the list price is unknown or wrong."),
    ] = {}
