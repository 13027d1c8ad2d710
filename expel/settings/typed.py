"""Each method's keywords, for editors and type checkers. scripts/reference.py writes this file."""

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


class FetchOptions(TypedDict, total=False):
    timeout: float | None
    data: _Path | None


class _Shared33(TypedDict, total=False):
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


class _Shared41(TypedDict, total=False):
    context_column: Sequence[str] | None
    group_by: str | None


class _Shared42(TypedDict, total=False):
    seed: int | None


class _Shared38(TypedDict, total=False):
    environment: _Part | None
    world: _Part | None


class _Shared39(TypedDict, total=False):
    code_seconds: float | None
    code_memory: int | None


class _Shared50(TypedDict, total=False):
    retire_after: int | None


class _Shared51(TypedDict, total=False):
    origins: Sequence[str] | None
    skill_calls: int | None


class _Shared30(TypedDict, total=False):
    retriever: _Part | None
    insight_tokens: int | None
    example_tokens: int | None
    skill_count: int | None
    skill_tokens: int | None
    unverified: bool | None


class ConnectionOptions(TypedDict, total=False):
    base_url: str | None
    api_key: str | None
    models: Mapping[str, Mapping[str, Any]] | None
    timeout: float | None
    retries: int | None


class _Shared40(TypedDict, total=False):
    k: int | None
    insight_k: int | None
    mix: Literal["auto", "both", "insights", "examples"] | None
    insight_file: _Path | None


class _Shared43(TypedDict, total=False):
    review: bool | None


class _Shared47(TypedDict, total=False):
    insight_model: _Part | None


class _Shared48(TypedDict, total=False):
    language: Literal["python", "rust"] | None
    sandbox: Literal["bubblewrap", "subprocess"] | None
    evaluator: _Part | Sequence[_Part | Sequence[_Part]] | None
    max_steps: int | None
    max_repeats: int | None


class _Shared44(TypedDict, total=False):
    iterations: int | None
    skill_count: int | None
    skill_tokens: int | None


class _Shared52(TypedDict, total=False):
    frontier: int | None
    parent: Literal["best", "random", "round-robin"] | None
    train_share: float | None
    validation_share: float | None


class _Shared49(TypedDict, total=False):
    max_trials: int | None
    strategy: Literal["none", "last-attempt", "reflection", "both"] | None
    memory: int | None
    keep_choices: bool | None
    examples_only: bool | None


class _Shared45(TypedDict, total=False):
    model: _Part | None
    extra_body: str | Mapping[str, Any] | None
    temperature: float | None
    reply_tokens: int | None
    instructions: str | None
    prompts: _Path | None


class _Shared46(TypedDict, total=False):
    arms: Sequence[str | Arm] | None
    repeats: int | None
    test_trials: int | None
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    reuse: bool | None
    folds: int | None


class ReadTasksOptions(_Shared33, _Shared41, _Shared42, total=False):
    evaluator: _Part | Sequence[_Part | Sequence[_Part]] | None
    agent: _Part | None


class RunSkillOptions(_Shared38, _Shared39, _Shared50, _Shared51, total=False): ...


class _Shared34(_Shared38, _Shared41, _Shared51, total=False):
    corpus: _Path | None
    contact: str | None
    webshop_url: str | None
    screenshots: bool | None
    agent: _Part | None
    tools: Sequence[_Part] | None
    attempt_timeout: float | None
    examples: _Path | None
    reflection_model: _Part | None
    revise: Revise | None
    revisions: int | None
    aspects: Sequence[str] | None
    critic_tool: _Part | None


class RecallOptions(_Shared30, ConnectionOptions, _Shared38, _Shared40, _Shared41, total=False):
    examples: _Path | None


class ReleaseOptions(_Shared30, ConnectionOptions, _Shared38, _Shared40, _Shared41, total=False):
    examples: _Path | None


class _Shared31(_Shared47, total=False):
    writer: Literal["auto", "open", "fill-in"] | None
    width: int | None
    chunk_size: int | None
    insight_cap: int | None
    lone_failures: Literal["auto", "wait", "nearest", "feedback"] | None
    constant_downvote: bool | None
    extract_reflections: bool | None
    labels: bool | None


class _Shared32(_Shared39, _Shared42, _Shared48, total=False):
    concurrency: int | None
    judge_model: _Part | None
    rubric: str | None
    pass_score: float | None
    tolerance: float | None


class _Shared36(_Shared38, _Shared39, _Shared42, _Shared44, _Shared51, total=False):
    unverified: bool | None
    screenshots: bool | None
    judge_model: _Part | None
    max_repeats: int | None


class _Shared37(_Shared49, total=False):
    k: int | None
    insight_k: int | None
    rounds: int | None
    max_runs: int | None
    skip_gate: bool | None
    small_batches: bool | None
    skip_triggers: bool | None
    learner: str | Learner | type[Learner] | None


class _Shared27(ConnectionOptions, _Shared45, total=False):
    max_calls: int | None
    max_tokens: int | None
    max_cost: float | None
    price: str | Mapping[str, Sequence[float]] | None


class _Shared35(_Shared43, _Shared46, _Shared50, _Shared52, total=False):
    iterations: int | None
    alternate: bool | None
    rollouts: int | None
    holdout: float | None
    learn_every: int | None
    redo: bool | None


class _Shared29(_Shared32, _Shared34, total=False):
    scheduler: str | None


class _Shared28(_Shared30, _Shared31, _Shared37, total=False):
    mix: Literal["auto", "both", "insights", "examples"] | None
    insight_file: _Path | None


class SyncOptions(_Shared27, _Shared42, _Shared43, _Shared47, total=False):
    insight_tokens: int | None


class DiagnoseOptions(_Shared27, _Shared42, _Shared47, total=False):
    concurrency: int | None
    labels: bool | None
    pass_score: float | None
    limit: int | None


class TransferOptions(_Shared27, _Shared42, _Shared43, _Shared47, total=False):
    examples: _Path | None
    context_column: Sequence[str] | None


class ExtractOptions(_Shared27, _Shared31, _Shared43, total=False):
    insight_tokens: int | None


class BackgroundOptions(_Shared27, _Shared31, _Shared43, total=False):
    insight_tokens: int | None
    learner: str | Learner | type[Learner] | None
    learn_every: int | None


class JudgeOptions(_Shared27, _Shared32, total=False):
    limit: int | None


class RunOptions(_Shared27, _Shared30, _Shared34, _Shared39, _Shared40, _Shared48, _Shared50, total=False):
    data: _Path | None
    benchmark: str | None
    choices: Sequence[str] | None


class VoyagerOptions(_Shared27, _Shared38, _Shared39, _Shared42, _Shared44, _Shared50, total=False):
    skill_calls: int | None
    judge_model: _Part | None
    reflection_model: _Part | None


class SkillweaverOptions(_Shared27, _Shared36, _Shared47, _Shared50, total=False):
    alternate: bool | None


class SolveOptions(_Shared27, _Shared36, total=False):
    reflection_model: _Part | None


class RegradeOptions(_Shared27, _Shared32, total=False): ...


class RecheckOptions(_Shared27, _Shared29, _Shared30, total=False):
    insight_k: int | None


class _Shared26(_Shared27, _Shared29, _Shared33, total=False): ...


class DoctorOptions(_Shared28, _Shared29, _Shared33, ConnectionOptions, _Shared43, _Shared45, total=False): ...


class EvoskillOptions(_Shared26, _Shared44, _Shared47, _Shared52, total=False):
    metric: Literal["auto", "success", "score", "macro-f1"] | None


class AuditOptions(_Shared26, _Shared30, total=False):
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    reuse: bool | None
    rollouts: int | None
    k: int | None
    mix: Literal["auto", "both", "insights", "examples"] | None


class GatherOptions(_Shared26, _Shared49, total=False):
    redo: bool | None


class LearnOptions(_Shared26, _Shared30, _Shared31, _Shared37, _Shared43, total=False):
    repeats: int | None
    metric: Literal["auto", "success", "score", "macro-f1"] | None
    holdout: float | None
    redo: bool | None


class EvalOptions(_Shared26, _Shared28, _Shared46, total=False): ...


class AnyOptions(_Shared26, _Shared28, _Shared35, total=False): ...


class ExperienceOptions(_Shared26, _Shared28, _Shared35, total=False):
    scope: str | None
    release: _Path | None
    redact: _Redact | Sequence[_Redact] | None
    share_examples: bool | None
    embedder: str | None
    chroma_url: str | None
