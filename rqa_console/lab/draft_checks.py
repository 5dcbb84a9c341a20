"""Checking a draft of a run and estimating its cost, quickly enough to do so while the user types."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from engine.errors import InputError
from engine.model.source import is_folder
from engine.spec import SPLITS, Spec, field_problem, spec_class
from rqa_console.datasets.files import data_paths
from rqa_console.jobs.submit.backend_choice import choose_backend, resolve_backend_name
from rqa_console.jobs.submit.checks import SpecChecker
from rqa_console.jobs.submit.sweeps import pin_and_expand_sweep, sweep_planned_runs
from rqa_console.lab.drafts import BACKEND, FROM, NAME, Draft, Review
from rqa_console.reports.render.text import rough_duration
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.ancestry import base_model_of
from rqa_console.workspace.endpoints import describe_sending
from rqa_console.workspace.forecast import Forecaster, TimeEstimate, total_seconds
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input, checked_name
from rqa_console.workspace.run_folder import RunFolder

_WHOLE_FORM = ""
_MAX_SHARE_SPENT_EVALUATING = 0.5
_FEW_STEPS = 20


def check_draft(
    workspace: Workspace, draft: Draft, find_runs: Callable[[Sequence[str]], Sequence[RunFolder]]
) -> Review:
    """Find the errors in a draft (the form for a new run) that show without reading its data or fetching its model.

    `find_runs` turns the ids or names of the draft's parents into runs.
    """
    spec_type = spec_class(draft.recipe)
    axes = draft.axes  # The list of typed values for each field. Several values make a sweep.
    errors: dict[str, str] = {}

    @contextmanager
    def noting_error_in(box: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            errors[box] = str(error)

    for name, values in axes.items():
        for value in values:
            problem = field_problem(spec_type, name, value)
            if problem:
                errors[name] = problem
                break
    if draft.lacks_a_model:
        errors["model"] = f"Choose a model, or a run in the field `{FROM}`. Press Enter for a list."

    checker = SpecChecker(workspace, on_task=lambda task: None)
    parents: list[Input] = []
    with noting_error_in(FROM):
        # `pin_parent` checks that the run has a model, and notes the settings that a new run inherits from it.
        parents = [checker.pin_parent(run) for run in find_runs(draft.parents)]
    with noting_error_in(NAME):
        checked_name(draft.text(NAME) or draft.recipe)
    with noting_error_in(BACKEND):
        choose_backend(workspace, draft.text(BACKEND))

    planned_runs: list[PlannedRun] = []
    if not errors:
        with noting_error_in(_WHOLE_FORM):
            planned_runs = sweep_planned_runs(draft.recipe, axes, checker.catalog, parents, None)
    for split in spec_type.model_fields.keys() & SPLITS:
        typed_entries = axes.get(split, [()])[0]  # Data is never swept, so there is one value: a list of files.
        # A planned run's spec has the default data too. Without one, only what was typed can be checked.
        entries = planned_runs[0].spec.data[split] if planned_runs else typed_entries
        with noting_error_in(split):
            data_paths(workspace, entries)
    return Review(errors, runs=0 if errors else len(planned_runs))


def describe_cost(workspace: Workspace, draft: Draft, parents: Sequence[RunFolder], forecaster: Forecaster) -> str:
    """Say how many steps and how much time a draft's runs would take, or return "" if their work is not known."""
    checker = SpecChecker(workspace, on_task=lambda task: None)
    # This reads the data for its size, and gives a planned run for each combination of the typed values.
    planned_runs = pin_and_expand_sweep(checker, draft.recipe, draft.axes, parents, with_models=False)
    backend = resolve_backend_name(workspace, draft.text(BACKEND))
    # How many encoder passes each parent's model makes per token, which is more than 1 for an ensemble.
    parent_encoders = [parent.record.encoders for parent in parents]
    estimates = []
    specs_and_workloads = []
    are_steps_exact = True
    for planned in planned_runs:
        model = _base_model_name(workspace, planned.spec, parents)
        # A workload is how much a run has to compute. The forecaster turns it into a time, from earlier runs' speed.
        workload = checker.catalog.workload(planned.spec, model, parent_encoders)
        if not workload:
            return ""
        specs_and_workloads.append((vars(planned.spec), workload))
        estimates.append(forecaster.estimate(workload, backend))
        # Steps count windows, and only a tokenizer can tell how many there are. A run that `max_steps` ends is exact.
        if workload.steps and workload.steps != getattr(planned.spec, "max_steps", None):
            are_steps_exact = False
    return " ".join([*describe_sending(specs_and_workloads), _describe_estimates(estimates, are_steps_exact)])


def _base_model_name(workspace: Workspace, spec: Spec, parents: Sequence[RunFolder]) -> str:
    """The name under which the speed of a run's base model is stored. The model itself is not fetched."""
    if parents:
        return base_model_of(workspace, parents[0])
    without_revision = (spec.model or "").partition("@")[0]  # A Hub model may be given as NAME@COMMIT.
    if is_folder(without_revision):
        return workspace.portable(Path(without_revision).expanduser())  # Relative, if it is inside the workspace.
    return without_revision


def _round_steps(steps: int) -> int:
    """Round an estimate of steps to tens, and to two significant digits at most: 96 to 100, and 1,234 to 1,200."""
    if steps < _FEW_STEPS:
        return steps
    zeros = max(1, len(str(steps)) - 2)
    return round(steps, -zeros)


def _describe_estimates(estimates: Sequence[TimeEstimate], are_steps_exact: bool) -> str:
    """The total steps and time of some runs, in a sentence or two."""
    steps = sum(estimate.steps for estimate in estimates)
    if not are_steps_exact:
        steps = _round_steps(steps)
    seconds = total_seconds(estimates)
    amounts = []
    if steps:
        amounts.append(f"{steps:,} steps")
    if seconds:
        amounts.append(rough_duration(seconds))

    sentences = []
    if amounts:
        scope = " in all" if len(estimates) > 1 else ""
        sentences.append(f"About {' and '.join(amounts)}{scope}.")
    if seconds is None:
        sentences.append("The time is unknown, since no run of this model has been timed in this workspace.")
    # `evaluating` is the fraction of a run's time that goes to evaluation.
    if steps and estimates[0].evaluating > _MAX_SHARE_SPENT_EVALUATING:
        sentences.append("Most of that time goes to evaluation. Raise eval_every to evaluate less often.")
    if not are_steps_exact:
        sentences.append("Steps are rounded, since they depend on the tokenizer.")
    return " ".join(sentences)
