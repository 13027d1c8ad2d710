"""Our figures beside the published ones, as Markdown and as plots."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from reproduction.experiments import SOURCES, Experiment
from scipy.special import stdtrit

from expel.evidence.paired import interval, share_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def table(paper: str, experiments: list[Experiment], reasons: dict[str, str]) -> str:
    lines = [f"## {paper}", "", "| Benchmark | Method | Ours, % | 95% interval | Paired change | Tasks | Published |"]
    lines, notes = [*lines, "|---" * 7 + "|"], {f"Published: {SOURCES[paper]}": None}
    for title, group in groupby(experiments, lambda experiment: experiment.entry["table"]):
        for number, (experiment, row) in enumerate((e, row) for e in group for row in e.entry["rows"]):
            result = experiment.result or experiment.partial
            cells = _cells(result, row) if result else ["not run", "", "", ""]
            if result and (other := _result_of(row.get("against"), title, experiments)):
                cells[2] = _retries_compared(other, result) or cells[2]
            lines.append(f"| {' | '.join(['' if number else title, row['label'], *cells, row.get('published', '')])} |")
            told = result["notes"] if result else [f"Not run: {reasons.get(experiment.name, 'it stopped early.')}"]
            told = [*told, f"Incomplete: {reasons[experiment.name]}"] if experiment.partial else told
            notes |= {f"{title}. {note}": None for note in told if not note.startswith(_SHOWN_OTHERWISE)}
    return "\n".join([*lines, "", *(f"- {note}" for note in notes)])


_SHOWN_OTHERWISE = ("Cross-validated", "After retries", "Kept from")


def _cells(result: dict, row: dict) -> list[str]:
    name = row.get("arm", "none")
    arm, total = result["arms"][name], result["arms"][name]["total"]
    if row.get("score") and not arm["score_error"]:
        share, (low, high) = arm["score"], share_interval(arm["score"] * total, total)
    elif row.get("score"):
        reach = stdtrit(total - 1, 0.975) * arm["score_error"]
        share, (low, high) = arm["score"], (max(0, arm["score"] - reach), min(1, arm["score"] + reach))
    else:
        solved = _curve(arm)[-1] if row.get("retried") else arm["solved"]
        share, (low, high) = solved / total, share_interval(solved, total)
    paired = name != next(iter(result["arms"])) and bool(row.get("score")) == (result["metric"] == "score")
    change = _change(arm["difference"], *arm["interval"])
    tasks = f"{total} (incomplete)" if result["problems"] else str(total)
    return [f"{100 * share:.1f}", f"{100 * low:.1f} to {100 * high:.1f}", change if paired else "", tasks]


def _change(*difference_and_interval: float) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * number for number in difference_and_interval))


def _result_of(label: str | None, title: str, experiments: list[Experiment]) -> dict | None:
    return next((experiment.result for experiment in experiments if experiment.name == f"{title}: {label}"), None)


def _retries_compared(baseline: dict, result: dict) -> str:
    """The two share their first attempts through the journal, so they differ only in what their retries solved."""
    before, after = baseline["arms"]["none"], result["arms"]["none"]
    if result["repeats"] > 1 or not all("solved_on_retry" in arm for arm in (before, after)):
        return ""
    old, new, total = set(before["solved_on_retry"]), set(after["solved_on_retry"]), after["total"]
    return _change((len(new) - len(old)) / total, *interval(len(new - old), len(old - new), total))


def _curve(arm: dict) -> list[int]:
    return arm["solved_by_trial"] or [arm["solved"]]


def plot(experiments: list[Experiment], title: str, path: Path) -> bool:
    """A panel for each table with retries. Returns whether there was one."""
    from matplotlib.figure import Figure

    panels: dict[str, list[Experiment]] = {}
    for experiment in experiments:
        if "curve" in experiment.entry and experiment.result:
            panels.setdefault(experiment.entry["table"], []).append(experiment)
    if not panels:
        return False
    columns = min(len(panels), 3)
    figure = Figure(figsize=(max(6, 4.2 * columns), 0.6 + 3.6 * -(-len(panels) // columns)), layout="constrained")
    figure.suptitle(f"{title}\nSolid: ours, with a 95% interval. Dashed: published.", fontsize=10)
    for number, (name, members) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(-(-len(panels) // columns), columns, number)
        longest = max(_draw(axes, experiment, place) for place, experiment in enumerate(members))
        axes.set(xlabel="Trial", ylabel="Solved so far, %", ylim=(-2, 102), xticks=range(longest))
        axes.set_title(name, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=9)
    figure.savefig(path, dpi=120)
    return True


def _draw(axes: "Axes", experiment: Experiment, number: int) -> int:
    assert experiment.result
    row, published = experiment.entry["rows"][-1], experiment.entry["curve"]
    arm = experiment.result["arms"][row.get("arm", "none")]
    curve, total = _curve(arm), arm["total"]
    shares, limits = [100 * solved / total for solved in curve], [share_interval(solved, total) for solved in curve]
    bars = [[abs(100 * pair[side] - share) for share, pair in zip(shares, limits, strict=True)] for side in (0, 1)]
    colour = f"C{number}"
    trials = [trial + 0.06 * number for trial in range(len(curve))]  # Apart, so that none hides another.
    axes.errorbar(trials, shares, bars, fmt="o-", color=colour, markersize=4, elinewidth=0.6, label=row["label"])
    axes.plot([100 * solved / published["of"] for solved in published["solved"]], "--", color=colour, linewidth=1)
    return max(len(curve), len(published["solved"]))
