"""The HTTP API, through which several services share one store."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, FiniteFloat

from expel.commands.status import Status
from expel.core.errors import StaleError
from expel.core.insights import Insight, Trigger
from expel.core.records import Text, Trajectory
from expel.experience import Experience
from expel.insights.status import InsightStatus
from expel.io import limits
from expel.pool.reports import Deletion
from expel.server.scoping import Scoped


async def _experience(request: Request, experience: Scoped) -> Experience:
    limits.check_depth((await request.body()).decode(errors="replace"), "The request")
    return experience


router = APIRouter(prefix="/api")
_Store = Annotated[Experience, Depends(_experience)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RecallRequest(_Body):
    task: Text | list[dict[str, Any]] = Field(
        validation_alias=AliasChoices("task", "text", "instruction", "messages"),
        description="The task as text, or the chat messages so far.",
    )
    k: int | None = Field(None, ge=0, le=1000)
    insight_tokens: int | None = Field(None, ge=0)
    part: Text | None = Field(None, description="A stage of your pipeline.")
    steps: list[dict[str, Any]] | None = Field(None, description="The steps so far, if `task` is text.")


class Feedback(_Body):
    trajectory: Text = Field(min_length=8)
    success: bool
    score: FiniteFloat | None = None
    feedback: Text | None = None


class NewInsight(_Body):
    text: Text
    pinned: bool = False
    trigger: Trigger | None = None
    part: Text = ""


class InsightChange(_Body):
    text: Text | None = None
    pinned: bool | None = None
    trigger: Trigger | None = Field(None, description="It replaces the whole trigger. `{}` takes it away.")
    part: Text | None = None
    was: Text | None = Field(None, description="The text that you last saw. If it has changed, the answer is 409.")


@router.post("/recall")
def recall(experience: _Store, request: RecallRequest) -> dict[str, Any]:
    """The guidance for a task: `text` for the prompt, and its `insights`, `examples` and `left_out`.

    `step` has the insights that the latest of the steps or messages calls for.
    """
    guidance = experience.recall(request.task, k=request.k, insight_tokens=request.insight_tokens)
    guidance = guidance if request.part is None else guidance.for_part(request.part)
    history = request.steps or ([] if isinstance(request.task, str) else request.task)
    return guidance.summary() | {"step": guidance.for_step(history)}


@router.post("/trajectories")
def add_trajectory(experience: _Store, record: Annotated[dict[str, Any], Body()]) -> dict[str, Any]:
    """Stores one record of a log, with `messages`, or `task` and `steps` or `answer`. A repeat is stored once."""
    return experience.trajectories.add(record).summary()


@router.get("/trajectories")
def list_trajectories(
    experience: _Store,
    success: bool | None = None,
    waiting: bool = False,
    q: str | None = None,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[dict[str, Any]]:
    """The newest first."""
    found = experience.trajectories.select(
        success=success, waiting=waiting, containing=q, newest_first=True, offset=offset, limit=limit
    )
    return [trajectory.summary() for trajectory in found]


@router.get("/trajectories/{trajectory_id}")
def get_trajectory(experience: _Store, trajectory_id: str) -> Trajectory:
    return experience.trajectories.get(trajectory_id)


@router.delete("/trajectories/{trajectory_id}")
def delete_trajectory(experience: _Store, trajectory_id: str) -> Deletion:
    """For good. The answer lists the insights that came from it, which stay."""
    return experience.trajectories.delete(trajectory_id)


@router.post("/feedback")
def feedback(experience: _Store, verdict: Feedback) -> dict[str, Any]:
    """Gives a trajectory its verdict, or corrects it."""
    return experience.feedback(
        verdict.trajectory, success=verdict.success, score=verdict.score, feedback=verdict.feedback or ""
    ).summary()


@router.get("/insights")
def list_insights(experience: _Store) -> list[InsightStatus]:
    """In prompt order."""
    return experience.insights.overview()


@router.post("/insights")
def add_insight(experience: _Store, new: NewInsight) -> Insight:
    return experience.insights.add(new.text, pinned=new.pinned, trigger=new.trigger, part=new.part)


@router.patch("/insights/{insight_id}")
def change_insight(experience: _Store, insight_id: str, change: InsightChange) -> Insight:
    insights = experience.insights
    with insights.as_seen(insights.version):
        if change.was not in (None, insights.get(insight_id).text):
            raise StaleError(f"Insight {insight_id} was reworded meanwhile.")
        insights.edit(insight_id, change.text, trigger=change.trigger, part=change.part)
        if change.pinned is not None:
            (insights.pin if change.pinned else insights.unpin)(insight_id)
        return insights.get(insight_id)


@router.delete("/insights/{insight_id}")
def remove_insight(experience: _Store, insight_id: str) -> Insight:
    return experience.insights.remove(insight_id)


@router.get("/status")
def status(experience: _Store) -> Status:
    return experience.status()
