"""Each method's keywords, for editors and type checkers. scripts/reference.py writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from re import Pattern
from typing import Any, Literal, TypedDict

from expel.evidence.arms import Arm
from expel.settings.schema import Revise

_Path = str | PathLike[str]
_Part = str | Callable[..., Any]
_Redact = str | Pattern[str] | Callable[[str], str]


class FetchOptions(TypedDict, total=False):
    timeout: float | None
    data: _Path | None


class _Shared32(TypedDict, total=False):
    split: str | None
    choices_from: int | None
    first: int | None
    limit: int | None
    id_column: str | None
    instruction_column: str | None
    expected_column: str | None


class _Shared37(TypedDict, total=False):
    agent: _Part | None
    data: _Path | None
    benchmark: str | None
    choices: Sequence[str] | None
    context_column: Sequence[str] | None
    group_by: str | None


class _Shared45(TypedDict, total=False):
    retire_after: int | None


class ConnectionOptions(TypedDict, total=False):
    base_url: str | None
    api_key: str | None
    models: Mapping[str, Mapping[str, Any]] | None
    timeout: float | None
    retries: int | None


class _Shared42(TypedDict, total=False):
    review: bool | None


class _Shared28(TypedDict, total=False):
    labels: bool | None
    insight_model: _Part | None
    writer: Literal["auto", "open", "fill-in"] | None
    width: int | None
    chunk_size: int | None
    insight_cap: int | None
    constant_downvote: bool | None
    lone_failures: Literal["wait", "nearest", "feedback"] | None
    extract_reflections: bool | None


class _Shared33(TypedDict, total=False):
    language: Literal["python", "rust"] | None
    sandbox: Literal["bubblewrap", "subprocess"] | None
    evaluator: _Part | Sequence[_Part | Sequence[_Part]] | None
    max_steps: int | None
    max_repeats: int | None


class _Shared38(TypedDict, total=False):
    code_seconds: float | None
    code_memory: int | None


class _Shared46(TypedDict, total=False):
    insight_k: int | None
    insight_file: _Path | None


class _Shared34(TypedDict, total=False):
    skill_count: int | None
    skill_tokens: int | None


class _Shared39(TypedDict, total=False):
    judge_model: _Part | None
    seed: int | None


class _Shared47(TypedDict, total=False):
    environment: _Part | None
    world: _Part | None


class _Shared48(TypedDict, total=False):
    iterations: int | None
    unverified: bool | None
    screenshots: bool | None
    max_repeats: int | None


class _Shared40(TypedDict, total=False):
    iterations: int | None
    frontier: int | None
    parent: Literal["best", "random", "round-robin"] | None
    train_share: float | None
    validation_share: float | None
    metric: Literal["auto", "success", "score", "macro-f1"] | None


class _Shared35(TypedDict, total=False):
    max_trials: int | None
    strategy: Literal["none", "last-attempt", "reflection", "both"] | None
    memory: int | None
    keep_choices: bool | None
    examples_only: bool | None


class _Shared41(TypedDict, total=False):
    model: _Part | None
    extra_body: str | Mapping[str, Any] | None
    temperature: float | None
    reply_tokens: int | None
    instructions: str | None
    prompts: _Path | None


class _Shared43(TypedDict, total=False):
    k: int | None
    retriever: _Part | None
    insight_tokens: int | None
    example_tokens: int | None
    unverified: bool | None


class _Shared44(TypedDict, total=False):
    arms: Sequence[str | Arm] | None
    repeats: int | None
    test_trials: int | None
    reuse: bool | None
    folds: int | None


class ReadTasksOptions(_Shared32, _Shared37, total=False):
    evaluator: _Part | Sequence[_Part | Sequence[_Part]] | None
    seed: int | None


class _Shared30(_Shared39, total=False):
    concurrency: int | None
    rubric: str | None
    pass_score: float | None
    tolerance: float | None


class _Shared29(_Shared38, _Shared47, total=False):
    origins: Sequence[str] | None
    skill_calls: int | None


class _Shared36(_Shared46, _Shared47, total=False):
    examples: _Path | None
    context_column: Sequence[str] | None
    group_by: str | None


class _Shared24(ConnectionOptions, _Shared41, total=False):
    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None
    price: str | Mapping[str, Sequence[float]] | None


class _Shared27(_Shared34, _Shared43, total=False):
    mix: Literal["auto", "both", "insights", "examples"] | None


class _Shared31(_Shared40, _Shared42, _Shared44, _Shared45, total=False):
    alternate: bool | None
    rollouts: int | None
    holdout: float | None
    learn_every: int | None
    redo: bool | None


class RunSkillOptions(_Shared29, _Shared45, total=False): ...


class _Shared26(_Shared29, _Shared33, _Shared37, total=False):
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


class TransferOptions(_Shared24, _Shared42, total=False):
    insight_model: _Part | None
    examples: _Path | None
    seed: int | None
    context_column: Sequence[str] | None


class ExtractOptions(_Shared24, _Shared28, _Shared42, total=False):
    insight_tokens: int | None


class BackgroundOptions(_Shared24, _Shared28, _Shared42, total=False):
    insight_tokens: int | None
    learn_every: int | None


class JudgeOptions(_Shared24, _Shared30, _Shared33, _Shared38, total=False):
    limit: int | None


class VoyagerOptions(_Shared24, _Shared34, _Shared38, _Shared39, _Shared45, _Shared47, total=False):
    iterations: int | None
    skill_calls: int | None
    reflection_model: _Part | None


class SkillweaverOptions(_Shared24, _Shared29, _Shared34, _Shared39, _Shared45, _Shared48, total=False):
    alternate: bool | None
    insight_model: _Part | None


class SolveOptions(_Shared24, _Shared29, _Shared34, _Shared39, _Shared48, total=False):
    reflection_model: _Part | None


class RegradeOptions(_Shared24, _Shared30, _Shared33, _Shared38, total=False): ...


class RecallOptions(_Shared27, ConnectionOptions, _Shared36, total=False): ...


class ReleaseOptions(_Shared27, ConnectionOptions, _Shared36, total=False): ...


class _Shared25(_Shared27, _Shared28, _Shared35, _Shared46, total=False):
    learner: Literal["paper", "verified"] | None
    rounds: int | None
    skip_gate: bool | None


class RunOptions(_Shared24, _Shared26, _Shared27, _Shared45, _Shared46, total=False): ...


class _Shared23(_Shared24, _Shared26, _Shared30, _Shared32, total=False):
    scheduler: str | None


class DoctorOptions(_Shared25, _Shared26, ConnectionOptions, _Shared30, _Shared32, _Shared41, _Shared42, total=False):
    scheduler: str | None


class EvoskillOptions(_Shared23, _Shared34, _Shared40, total=False):
    insight_model: _Part | None


class AuditOptions(_Shared23, _Shared27, total=False):
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    reuse: bool | None
    rollouts: int | None


class GatherOptions(_Shared23, _Shared35, total=False):
    redo: bool | None


class LearnOptions(_Shared23, _Shared28, _Shared34, _Shared35, _Shared42, _Shared43, total=False):
    repeats: int | None
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    holdout: float | None
    insight_k: int | None
    learner: Literal["paper", "verified"] | None
    rounds: int | None
    skip_gate: bool | None
    redo: bool | None


class EvalOptions(_Shared23, _Shared25, _Shared44, total=False):
    metric: Literal["auto", "success", "score", "macro-f1"] | None


class AnyOptions(_Shared23, _Shared25, _Shared31, total=False): ...


class ExperienceOptions(_Shared23, _Shared25, _Shared31, total=False):
    scope: str | None
    release: _Path | None
    redact: _Redact | Sequence[_Redact] | None
    share_examples: bool | None
    embedder: str | None
    chroma_url: str | None
