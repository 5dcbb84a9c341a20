"""How long the rest of a study will take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.spec import ReaderSpec
from engine.workload import Workload
from rqa_console.reports.render.text import rough_duration
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.studies.planning import FINISHED, Plan
from rqa_console.workspace.pace import Paces, TimeEstimate, total_seconds

_QUESTIONS_TO_SCORE, _QUESTIONS_TO_TRAIN = 24, 200
_TOKENS_TO_TRAIN, _MAX_STEPS = 30_000, 20
_NOT_IN_A_TIMING = (
    "recipe",
    "model",
    "holdout",
    "group",
    "folds",
    "fold",
    "leave_out",
    "patience",
    "best_by",
    "generated",
)


@dataclass(frozen=True)
class StudyForecast:
    """An estimate for each run that has not finished. None is for one whose data is missing."""

    left: Mapping[PlannedRun, TimeEstimate | None]
    notes: list[str]

    @classmethod
    def of(cls, plan: Plan, paces: Paces, backend: str, active: Mapping[int, TimeEstimate | None]) -> "StudyForecast":
        """`active` has what is left of the runs that are queued or running."""
        left: dict[PlannedRun, TimeEstimate | None] = {}
        shares: dict[str, list[float]] = {}
        for planned in (planned for planned in plan.runs if planned.state not in FINISHED):
            work = workload_of(plan, planned.cell)
            whole = paces.estimate(work, backend) if work else None
            if not isinstance(planned.cell.spec, ReaderSpec):  # Scoring a file takes no time to speak of.
                whole = TimeEstimate(0, 0.0)
            left[planned.cell] = active.get(planned.run or 0) or whole
            if work and whole and work.evaluations > 2:  # Fewer cannot be helped.
                shares.setdefault(planned.cell.stage, []).append(whole.evaluating)
        slow = [f"{stage} ({share:.0%})" for stage, own in shares.items() if (share := sum(own) / len(own)) > 0.5]
        note = f"Evaluating would take most of each run of {', '.join(slow)}. Raise eval_every, or use less val data."
        return cls(left, [note] * bool(slow))

    @property
    def seconds(self) -> float | None:
        """With one run at a time."""
        return total_seconds(self.left.values())

    @property
    def in_words(self) -> str:
        steps = sum(estimate.steps for estimate in self.left.values() if estimate)
        if not self.left or None in self.left.values():
            return ""
        bound = "at most about" if any(getattr(cell.spec, "patience", None) for cell in self.left) else "about"
        if self.seconds is None:
            return f"That is {bound} {steps:,} steps. " * bool(steps) + "`rqa study plan --time` finds the time."
        return f"The rest takes {bound} {rough_duration(self.seconds)}, with one run at a time."


def workload_of(plan: Plan, cell: PlannedRun) -> Workload | None:
    catalog, root = plan.catalog, cell.root

    def encoders_of_parents(child: PlannedRun) -> list[int]:
        return [
            one.spec.encoders(encoders_of_parents(one))
            if isinstance(one, PlannedRun)
            else catalog.encoders.get(one.name, 1)
            for one in child.starts
        ]

    if not isinstance(root.spec, ReaderSpec):
        return None
    model = catalog.model_of(root.spec)
    name = model.name if model else catalog.first_models.get(root.existing_parents[0].name, "")
    return catalog.workload(cell.spec, name, encoders_of_parents(cell))


def timing_runs(plan: Plan) -> list[tuple[str, list[int], dict[str, Any]]]:
    """For each model and precision, a short run that scores and one that trains: their recipes, parents and fields."""
    found: dict[tuple[str, str, bool], tuple[str, list[int], dict[str, Any]]] = {}
    for cell in (planned.cell for planned in plan.runs if planned.state not in FINISHED):
        if not (work := workload_of(plan, cell)):
            continue
        spec, root = cell.spec, cell.root
        parents = [start.run for start in root.existing_parents[:1] if start.run]
        start = {} if parents else {"model": root.spec.model}
        if scored := spec.val or spec.test:
            shared = {name: getattr(spec, name) for name in ("max_length", "overlap", "precision")}
            own: dict[str, Any] = {
                "val": scored,
                "holdout": None,
                "limit": min(_QUESTIONS_TO_SCORE, spec.limit or _QUESTIONS_TO_SCORE),
            }
            found.setdefault((work.model, work.precision, False), ("eval", parents, start | shared | own))
        if work.steps:
            steps = min(_MAX_STEPS, max(2, _TOKENS_TO_TRAIN // max(1, work.tokens_per_step)))
            own = {"val": (), "test": (), "keep": "last", "max_steps": steps, "epochs": steps}
            own["limit"] = min(_QUESTIONS_TO_TRAIN, spec.limit or _QUESTIONS_TO_TRAIN)
            fields = {name: value for name, value in spec.changed_fields().items() if name not in _NOT_IN_A_TIMING}
            # The runs that it reads do not exist yet, and its own start will do for them.
            fields |= dict.fromkeys(cell.reads.keys() & fields.keys(), root.spec.model or str(parents[0]))
            found.setdefault((work.model, work.precision, True), (spec.recipe, parents, fields | start | own))
    return list(found.values())
