"""A plan as a tree of runs, and as JSON."""

from collections import Counter
from typing import Any

from pydantic_core import to_jsonable_python
from rich.text import Text
from rich.tree import Tree

from rqa_console.reports.terminal import STATUS_STYLES
from rqa_console.reports.text import counted, one_line
from rqa_console.studies.planning import Plan, Planned


def summary(plan: Plan) -> str:
    counts: Counter[str] = Counter(planned.state for planned in plan.runs)
    states = [f"{counts[state]:,} {state}" for state in dict.fromkeys(["done", *counts])]
    return f"{counted(len(plan.runs), 'run')}: {', '.join(states)}"


def line(planned: Planned) -> Text:
    state = planned.state + (" for a winner" if planned.cell.undecided and planned.state == "waiting" else "")
    run = f" (run {planned.run})" if planned.run else ""
    return Text.assemble(one_line(planned.cell.name), "  ", (state + run, STATUS_STYLES.get(planned.state, "")))


def tree(plan: Plan) -> Tree:
    """Each run under its parent."""
    root = Tree(Text(one_line(plan.study.definition.title or plan.study.name), "bold"), guide_style="dim")
    nodes: dict[str, Tree] = {}
    for planned in plan.runs:
        above = nodes.get(planned.cell.parents[0].fingerprint, root) if planned.cell.parents else root
        nodes.setdefault(planned.cell.fingerprint, above.add(line(planned)))
    return root


def as_dict(plan: Plan) -> dict[str, Any]:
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
        }
        for planned in plan.runs
    ]
    totals = {"total": len(plan.runs), "done": len(plan.having("done")), "bytes_needed": plan.bytes_needed()}
    return {"study": plan.study.name, **totals, "runs": runs}
