"""A plan as a tree of runs, and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python
from rich.text import Text

from rqa_console.reports.render.terminal import STATUS_STYLES
from rqa_console.reports.render.text import counted, one_line
from rqa_console.reports.runs import estimated_steps, estimated_time
from rqa_console.studies.forecast import StudyForecast
from rqa_console.studies.planning import Plan, PlannedRunStatus
from rqa_console.workspace.pace import TimeEstimate, as_json_keys


def summary(plan: Plan) -> str:
    counts: Counter[str] = Counter(planned.state for planned in plan.runs)
    states = [f"{counts[state]:,} {state}" for state in dict.fromkeys(["done", *counts])]
    return f"{counted(len(plan.runs), 'run')}: {', '.join(states)}"


def line(planned: PlannedRunStatus, estimate: TimeEstimate | None) -> Text:
    awaited = " for earlier trials" if (planned.cell.trial or 0) > 1 else " for a winner"
    state = planned.state + awaited * (planned.cell.undecided and planned.state == "waiting")
    steps = estimated_steps(estimate)
    cost = ", ".join(filter(None, [steps and f"{steps} steps", estimated_time(estimate)]))
    run = f" (run {planned.run})" if planned.run else ""
    return Text.assemble(
        one_line(planned.cell.name),
        "  ",
        (state + run, STATUS_STYLES.get(planned.state, "")),
        (cost and f"  {cost}", "dim"),
    )


def tree(plan: Plan, forecast: StudyForecast) -> Text:
    """Each run under its parent."""
    title = Text(one_line(plan.study.definition.title or plan.study.name), "bold")
    rows = (Text.assemble((lines, "dim"), line(one, forecast.left.get(one.cell))) for _, lines, one in branches(plan))
    return Text("\n").join([title, *rows])


class Branch(NamedTuple):
    place: int
    lines: str
    planned: PlannedRunStatus


def branches(plan: Plan) -> list[Branch]:
    """The tree as rows."""
    children: dict[int | None, list[int]] = defaultdict(list)
    places: dict[str, int] = {}
    for place, planned in enumerate(plan.runs):
        children[places.get(planned.cell.parents[0].fingerprint) if planned.cell.parents else None].append(place)
        places.setdefault(planned.cell.fingerprint, place)

    def under(parent: int | None, indent: str) -> Iterator[Branch]:
        for place in children[parent]:
            own, deeper = (
                ("", "") if parent is None else ("└ ", "  ") if place == children[parent][-1] else ("├ ", "│ ")
            )
            yield Branch(place, indent + own, plan.runs[place])
            yield from under(place, indent + deeper)

    return list(under(None, ""))


def as_dict(plan: Plan, forecast: StudyForecast) -> dict[str, Any]:
    runs = [
        {
            "name": planned.cell.name,
            "stage": planned.cell.stage,
            "recipe": planned.cell.spec.recipe,
            "values": to_jsonable_python(planned.cell.labels),
            "parents": [parent.name for parent in planned.cell.parents],
            "status": planned.state,
            "id": planned.run,
            "spec": None if planned.cell.undecided else planned.cell.spec.model_dump(mode="json"),
            **as_json_keys(forecast.left.get(planned.cell)),
        }
        for planned in plan.runs
    ]
    totals = {"total": len(plan.runs), "done": plan.finished, "bytes_needed": plan.bytes_needed()}
    return {"study": plan.study.name, **totals, "seconds": forecast.seconds, "notes": forecast.notes, "runs": runs}
