"""Showing a study's plan: as a summary, as a tree of runs, and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python
from rich.text import Text

from engine.display import format_count
from rqa_console.reports.render.terminal import STATUS_STYLES
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import estimated_steps, estimated_time
from rqa_console.studies.forecast import StudyForecast
from rqa_console.studies.planning import Plan, PlannedRunStatus
from rqa_console.workspace.forecast import TimeEstimate, as_json_keys


def summary(plan: Plan) -> str:
    """The number of runs in each state, such as "21 runs: 0 done, 15 ready, 6 waiting"."""
    counts: Counter[str] = Counter(status.state for status in plan.runs)
    states = dict.fromkeys(["done", *counts])  # "done" comes first, even if no run is.
    parts = [f"{counts[state]:,} {state}" for state in states]
    return f"{format_count(len(plan.runs), 'run')}: {', '.join(parts)}"


def line(status: PlannedRunStatus, estimate: TimeEstimate | None) -> Text:
    """One run's line in the tree: its name, its state, and its estimated steps and time."""
    planned = status.planned_run
    state: str = status.state
    if planned.undecided and state == "waiting":  # Its settings or parents depend on which other run scores best.
        is_later_trial = (planned.trial or 0) > 1
        state += " for earlier trials" if is_later_trial else " for a winner"
    if status.run:
        state += f" (run {status.run})"
    text = Text.assemble(one_line(planned.name), "  ", (state, STATUS_STYLES.get(status.state, "")))

    costs = []
    steps = estimated_steps(estimate)
    if steps:
        costs.append(f"{steps} steps")
    time = estimated_time(estimate)
    if time:
        costs.append(time)
    if costs:
        text.append(f"  {', '.join(costs)}", "dim")
    return text


def tree(plan: Plan, forecast: StudyForecast) -> Text:
    """The study's title, and a line for each run, indented under its parent."""
    lines = [Text(one_line(plan.study.definition.title or plan.study.name), "bold")]
    for branch in branches(plan):
        time_left = forecast.left.get(branch.status.planned_run)
        connectors = branch.lines  # Such as "│ └ ".
        lines.append(Text.assemble((connectors, "dim"), line(branch.status, time_left)))
    return Text("\n").join(lines)


class Branch(NamedTuple):
    """One row of a plan's tree."""

    place: int
    """The run's index in `Plan.runs`."""
    lines: str
    """The indentation and box-drawing characters that come before the run's name."""
    status: PlannedRunStatus


def branches(plan: Plan) -> list[Branch]:
    """The rows of the plan's tree, with each run after its first parent."""
    # Runs are known by their indices in `plan.runs`. The children of None are the roots.
    children: dict[int | None, list[int]] = defaultdict(list)
    index_by_fingerprint: dict[str, int] = {}  # Equal runs have the same fingerprint, and share a row.
    for index, status in enumerate(plan.runs):
        planned = status.planned_run
        parent_index = index_by_fingerprint.get(planned.parents[0].fingerprint) if planned.parents else None
        children[parent_index].append(index)
        index_by_fingerprint.setdefault(planned.fingerprint, index)

    def rows_under(parent_index: int | None, indent: str) -> Iterator[Branch]:
        for index in children[parent_index]:
            if parent_index is None:
                connector, child_indent = "", ""
            elif index == children[parent_index][-1]:
                connector, child_indent = "└ ", "  "
            else:
                connector, child_indent = "├ ", "│ "
            yield Branch(index, indent + connector, plan.runs[index])
            yield from rows_under(index, indent + child_indent)

    return list(rows_under(None, ""))


def as_dict(plan: Plan, forecast: StudyForecast) -> dict[str, Any]:
    """The output of `rqa study plan --json`."""
    return {
        "study": plan.study.name,
        "total": len(plan.runs),
        "done": plan.finished,
        "bytes_needed": plan.bytes_needed(),
        "seconds": forecast.seconds,
        "notes": forecast.notes,
        "runs": [_run_as_dict(status, forecast) for status in plan.runs],
    }


def _run_as_dict(status: PlannedRunStatus, forecast: StudyForecast) -> dict[str, Any]:
    """One run's entry in the output of `rqa study plan --json`."""
    planned = status.planned_run
    return {
        "name": planned.name,
        "stage": planned.stage,
        "recipe": planned.spec.recipe,
        "values": to_jsonable_python(planned.labels),
        "parents": [parent.name for parent in planned.parents],
        "status": status.state,
        "id": status.run,
        # An undecided run's settings await other runs' scores.
        "spec": None if planned.undecided else planned.spec.model_dump(mode="json"),
        **as_json_keys(forecast.left.get(planned)),
    }
