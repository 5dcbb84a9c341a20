"""Applying the time forecast to a study: the workload of each planned run, and the short runs that time them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.spec import ReaderSpec, ScoreSpec
from engine.workload import Workload
from rqa_console.reports.render.text import rough_duration
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.studies.planning import FINISHED, Plan
from rqa_console.workspace.forecast import Forecaster, TimeEstimate, total_seconds

# The size of the short runs that `rqa study plan --time` makes.
_QUESTIONS_TO_SCORE = 24
_QUESTIONS_TO_TRAIN = 200
_TOKENS_TO_TRAIN = 30_000
_MIN_STEPS = 2
_MAX_STEPS = 20
_FIELDS_NOT_COPIED_TO_TIMING_RUNS = (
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
# A run evaluates at its start and at its end anyway, so only more evaluations than this are worth a note.
_UNAVOIDABLE_EVALUATIONS = 2


@dataclass(frozen=True)
class StudyForecast:
    """The estimated steps and time of a study's unfinished runs."""

    left: Mapping[PlannedRun, TimeEstimate | None]
    """What is left of each unfinished run, or None if its data is missing."""
    notes: list[str]

    @classmethod
    def of(cls, plan: Plan, forecaster: Forecaster, backend: str) -> "StudyForecast":
        """Estimate a plan's unfinished runs on this back end. Of a run that has begun, only what is left counts."""
        remaining_by_run_id = forecaster.remaining_by_run()
        left: dict[PlannedRun, TimeEstimate | None] = {}
        evaluation_shares: dict[str, list[float]] = {}
        for status in plan.runs:
            if status.state in FINISHED:
                continue
            planned = status.planned_run
            workload = planned_workload(plan, planned)
            estimate = forecaster.estimate(workload, backend) if workload else None
            if isinstance(planned.spec, ScoreSpec):  # Scoring a file of predictions takes almost no time.
                estimate = TimeEstimate(0, 0.0)
            left[planned] = remaining_by_run_id.get(status.run or 0) or estimate
            # Every run evaluates at its start and its end, so only a run that does so more often could save time there.
            if workload and estimate and workload.evaluations > _UNAVOIDABLE_EVALUATIONS:
                share_spent_evaluating = estimate.evaluating
                evaluation_shares.setdefault(planned.stage, []).append(share_spent_evaluating)
        return cls(left, _slow_evaluation_notes(evaluation_shares))

    @property
    def seconds(self) -> float | None:
        """The time for all the unfinished runs, one after another. None if any run's time is unknown."""
        return total_seconds(self.left.values())

    @property
    def in_words(self) -> str:
        """The forecast as a sentence. It is empty if nothing is left, or if some run's data is missing."""
        if not self.left or None in self.left.values():
            return ""
        may_stop_early = any(getattr(planned.spec, "patience", None) for planned in self.left)
        about = "at most about" if may_stop_early else "about"
        if self.seconds is not None:
            return f"The rest takes {about} {rough_duration(self.seconds)}, with one run at a time."

        hint = "`rqa study plan --time` estimates the time."
        steps = sum(estimate.steps for estimate in self.left.values() if estimate)
        if steps:
            return f"That is {about} {steps:,} steps. {hint}"
        return hint


def _slow_evaluation_notes(evaluation_shares: Mapping[str, list[float]]) -> list[str]:
    """A note on the stages that spend most of their time evaluating, given that share for each run of each stage."""
    slow_stages = []
    for stage, shares in evaluation_shares.items():
        mean_share = sum(shares) / len(shares)
        if mean_share > 0.5:
            slow_stages.append(f"{stage} ({mean_share:.0%})")
    if not slow_stages:
        return []
    stages = ", ".join(slow_stages)
    return [f"Evaluating would take most of each run of {stages}. Raise eval_every, or use less val data."]


def planned_workload(plan: Plan, planned: PlannedRun) -> Workload | None:
    """The steps and tokens that a planned run will take. None if it uses no model, or if its data is missing."""
    catalog = plan.catalog
    root = planned.root  # Its earliest ancestor in the study, which starts from a model or from an existing run.
    if isinstance(root.spec, ScoreSpec):
        return None
    model = catalog.model_of(root.spec)
    if model:
        base_model = model.name
    else:
        parent_uuid = root.existing_parents[0].name
        base_model = catalog.first_models.get(parent_uuid, "")
    parent_ensemble_sizes = _parent_encoder_counts(plan, planned)
    return catalog.workload(planned.spec, base_model, parent_ensemble_sizes)


def _parent_encoder_counts(plan: Plan, planned: PlannedRun) -> list[int]:
    """For each of a run's parents, its encoder passes per token, which is more than 1 for an ensemble."""
    counts = []
    for parent in planned.starts:
        if isinstance(parent, PlannedRun):
            counts.append(parent.spec.encoders(_parent_encoder_counts(plan, parent)))
        else:
            counts.append(plan.catalog.encoders.get(parent.name, 1))
    return counts


def timing_runs(plan: Plan) -> list[tuple[str, list[int], dict[str, Any]]]:
    """The short runs that measure a study's speed: for each model and precision, one that scores and one that trains.

    Each is given as its recipe, its parents' ids and its fields.
    """
    runs: dict[tuple[str, str, str], tuple[str, list[int], dict[str, Any]]] = {}
    for status in plan.runs:
        if status.state in FINISHED:
            continue
        planned = status.planned_run
        workload = planned_workload(plan, planned)
        if not workload or not isinstance(planned.spec, ReaderSpec):  # Timing an endpoint would send it data.
            continue
        # The run's parents may not exist yet, so the short run starts where its earliest ancestor in the study does.
        root = planned.root
        parent_ids = [parent.run for parent in root.existing_parents[:1] if parent.run]
        model_field = {} if parent_ids else {"model": root.spec.model}

        if planned.spec.val or planned.spec.test:
            fields = model_field | _scoring_fields(planned)
            runs.setdefault((workload.model, workload.precision, "score"), ("eval", parent_ids, fields))
        if workload.steps:
            fields = _training_fields(planned, workload, parent_ids) | model_field
            runs.setdefault((workload.model, workload.precision, "train"), (planned.spec.recipe, parent_ids, fields))
    return list(runs.values())


def _scoring_fields(planned: PlannedRun) -> dict[str, Any]:
    """The fields of an `eval` run that scores a few of a planned run's questions in the same way."""
    spec = planned.spec
    fields = {name: getattr(spec, name) for name in ("max_length", "overlap", "precision")}
    limit = min(_QUESTIONS_TO_SCORE, spec.limit or _QUESTIONS_TO_SCORE)
    return fields | {"val": spec.val or spec.test, "holdout": None, "limit": limit}


def _training_fields(planned: PlannedRun, workload: Workload, parent_ids: list[int]) -> dict[str, Any]:
    """The fields of a run that takes a few of a planned run's training steps, and scores nothing."""
    spec = planned.spec
    fields = {
        name: value for name, value in spec.changed_fields().items() if name not in _FIELDS_NOT_COPIED_TO_TIMING_RUNS
    }
    # Inputs such as a teacher do not exist yet, so the base model or the existing parent stands in for them.
    stand_in = planned.root.spec.model or str(parent_ids[0])
    fields_naming_planned_runs = planned.reads.keys() & fields.keys()
    fields |= dict.fromkeys(fields_naming_planned_runs, stand_in)

    steps = _TOKENS_TO_TRAIN // max(1, workload.tokens_per_step)
    steps = min(_MAX_STEPS, max(_MIN_STEPS, steps))
    limit = min(_QUESTIONS_TO_TRAIN, spec.limit or _QUESTIONS_TO_TRAIN)
    # An epoch has at least one step, so with as many epochs as steps, it is `max_steps` that ends the run.
    return fields | {"val": (), "test": (), "keep": "last", "max_steps": steps, "epochs": steps, "limit": limit}
