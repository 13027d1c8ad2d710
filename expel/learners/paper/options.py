"""The options of the paper's learner."""

from typing import Literal

from expel.core.options import Group, setting

LoneFailures = Literal["auto", "wait", "nearest", "feedback"]


class Extraction(Group):
    """How the paper's learner writes insights from stored trajectories."""

    writer: Literal["auto", "open", "fill-in"] = setting(
        "auto",
        "How insights are written. With open, the model adds, edits and votes freely. With fill-in, a tiny model "
        "only completes a template. auto uses fill-in for a local model, and open otherwise.",
    )
    width: int = setting(
        1,
        "How many batches of trajectories the insight model reads in parallel. More is faster, but can produce "
        "more near-duplicate insights. The ExpeL paper uses 1.",
        ge=1,
    )
    chunk_size: int = setting(8, "How many successful trajectories the insight model reads in one batch.", ge=1)
    insight_cap: int = setting(20, "Once the list has N insights, ask the insight model to prune it.", ge=1)
    lone_failures: LoneFailures = setting(
        "auto",
        "What to do with the failures of a task that was never solved: wait (for a success), nearest (compare with "
        "the most similar success), or feedback (learn from the failure's feedback). auto waits, but if most of ten "
        "or more training tasks stay unsolved, it reads one failure of each.",
    )
    constant_downvote: bool = setting(
        False,
        "Always count a downvote as -1. Otherwise it counts -3 once the list is 5 over --insight-cap.",
        ablation=True,
    )
    extract_reflections: bool = setting(False, "Also show the reflections to the insight model.", ablation=True)
