"""The methods' keywords, for editors and type checkers. scripts/reference.py writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from re import Pattern
from typing import Any, Literal, TypedDict

from expel.evidence.arms import Arm
from expel.learners.protocol import Learner
from expel.settings.schema import Revise

_Path = str | PathLike[str]
_Part = str | Callable[..., Any]
_Redact = str | Pattern[str] | Callable[[str], str]


class ConnectionOptions(TypedDict, total=False):
    base_url: str | None
    api_key: str | None
    models: Mapping[str, Mapping[str, Any]] | None
    timeout: float | None
    retries: int | None


class FetchOptions(TypedDict, total=False):
    timeout: float | None
    data: _Path | None


class _Shared18(TypedDict, total=False):
    evaluator: _Part | Sequence[_Part | Sequence[_Part]] | None
    agent: _Part | None
    data: _Path | None
    benchmark: str | None
    split: str | None
    choices: Sequence[str] | None
    choices_from: int | None
    first: int | None
    limit: int | None
    id_column: str | None
    instruction_column: str | None
    expected_column: str | None
    context_column: Sequence[str] | None
    group_by: str | None


class _Shared16(TypedDict, total=False):
    k: int | None
    retriever: _Part | None
    insight_tokens: int | None
    insight_k: int | None
    mix: Literal["auto", "both", "insights", "examples"] | None
    insight_file: _Path | None
    example_tokens: int | None
    skill_count: int | None
    skill_tokens: int | None
    unverified: bool | None


class _Shared20(TypedDict, total=False):
    writer: Literal["auto", "open", "fill-in"] | None
    width: int | None
    chunk_size: int | None
    insight_cap: int | None
    lone_failures: Literal["auto", "wait", "nearest", "feedback"] | None
    constant_downvote: bool | None
    extract_reflections: bool | None
    learner: str | Learner | type[Learner] | None
    insight_model: _Part | None
    labels: bool | None
    review: bool | None


class _Shared22(TypedDict, total=False):
    concurrency: int | None
    language: Literal["python", "rust"] | None
    sandbox: Literal["bubblewrap", "subprocess"] | None
    rubric: str | None
    pass_score: float | None
    tolerance: float | None
    max_steps: int | None


class _Shared21(TypedDict, total=False):
    environment: _Part | None
    world: _Part | None
    origins: Sequence[str] | None
    skill_calls: int | None


class _Shared19(TypedDict, total=False):
    iterations: int | None
    frontier: int | None
    parent: Literal["best", "random", "round-robin"] | None
    train_share: float | None
    validation_share: float | None
    rollouts: int | None
    retire_after: int | None


class _Shared23(TypedDict, total=False):
    max_trials: int | None
    strategy: Literal["none", "last-attempt", "reflection", "both"] | None
    memory: int | None
    keep_choices: bool | None
    redo: bool | None
    examples_only: bool | None


class _Shared17(ConnectionOptions, total=False):
    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None
    price: str | Mapping[str, Sequence[float]] | None
    model: _Part | None
    extra_body: str | Mapping[str, Any] | None
    temperature: float | None
    reply_tokens: int | None
    instructions: str | None
    prompts: _Path | None
    seed: int | None


class ReadTasksOptions(_Shared18, total=False):
    seed: int | None


class RecallOptions(_Shared16, ConnectionOptions, total=False):
    environment: _Part | None
    world: _Part | None
    examples: _Path | None
    context_column: Sequence[str] | None
    group_by: str | None


class RunSkillOptions(_Shared21, total=False):
    retire_after: int | None
    code_seconds: float | None
    code_memory: int | None


class _Shared14(_Shared16, _Shared20, _Shared23, total=False):
    arms: Sequence[str | Arm] | None
    repeats: int | None
    test_trials: int | None
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    reuse: bool | None
    folds: int | None
    holdout: float | None
    rounds: int | None
    max_runs: int | None
    skip_gate: bool | None
    small_batches: bool | None
    skip_triggers: bool | None


class WritingOptions(_Shared17, _Shared20, total=False):
    concurrency: int | None
    insight_tokens: int | None
    learn_every: int | None
    pass_score: float | None
    examples: _Path | None
    limit: int | None
    context_column: Sequence[str] | None


class _Shared15(_Shared17, total=False):
    code_seconds: float | None
    code_memory: int | None
    judge_model: _Part | None
    max_repeats: int | None


class JudgeOptions(_Shared15, _Shared22, total=False):
    evaluator: _Part | Sequence[_Part | Sequence[_Part]] | None
    limit: int | None


class ExploreOptions(_Shared15, _Shared21, total=False):
    iterations: int | None
    alternate: bool | None
    skill_count: int | None
    skill_tokens: int | None
    unverified: bool | None
    insight_model: _Part | None
    screenshots: bool | None
    retire_after: int | None
    reflection_model: _Part | None


class _Shared13(_Shared15, _Shared18, _Shared21, _Shared22, total=False):
    scheduler: str | None
    corpus: _Path | None
    contact: str | None
    webshop_url: str | None
    screenshots: bool | None
    tools: Sequence[_Part] | None
    attempt_timeout: float | None
    examples: _Path | None
    reflection_model: _Part | None
    revise: Revise | None
    revisions: int | None
    aspects: Sequence[str] | None
    critic_tool: _Part | None


class RunOptions(_Shared13, _Shared16, _Shared19, total=False):
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    reuse: bool | None
    insight_model: _Part | None


class GatherOptions(_Shared13, _Shared23, total=False): ...


class LearnOptions(_Shared13, _Shared14, total=False): ...


class AnyOptions(_Shared13, _Shared14, _Shared19, total=False):
    alternate: bool | None
    learn_every: int | None


class ExperienceOptions(_Shared13, _Shared14, _Shared19, total=False):
    alternate: bool | None
    learn_every: int | None
    scope: str | None
    release: _Path | None
    redact: _Redact | Sequence[_Redact] | None
    share_examples: bool | None
    embedder: str | None
    chroma_url: str | None
