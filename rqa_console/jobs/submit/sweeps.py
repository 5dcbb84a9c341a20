"""Queueing what `rqa run` asks for: one run, or a sweep with a run for each combination of some fields' values."""

import os
from collections.abc import Callable, Mapping, Sequence

from engine.errors import InputError
from engine.spec import SPLITS, parse_spec, prerequisite_of
from rqa_console.datasets.in_memory import as_data_paths
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.jobs.submit.backend_choice import choose_backend
from rqa_console.jobs.submit.checks import SpecChecker
from rqa_console.jobs.submit.enqueue import enqueue_all, new_record, new_run_lineage
from rqa_console.machine.environment import current_environment
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Axes, Definition, Stage, Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.endpoints import describe_sending
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input, checked_name
from rqa_console.workspace.run_folder import RunFolder


def sweep_planned_runs(
    recipe: str, axes: Axes, catalog: Catalog, parents: Sequence[Input], name: str | None
) -> list[PlannedRun]:
    """Plan a run for each distinct combination of the values in `axes`, which has a list of values for each field.

    A sweep is planned as a study of one stage. The specs are complete as far as `catalog` knows their data and model.
    """
    base_name = checked_name(recipe if name is None else name)
    for field, values in axes.items():
        if not values:
            raise InputError(f"{field} has no values, so there would be no runs.")
    # A study's stage ignores fields that its recipe lacks. In a sweep they are mistakes, which parsing reports.
    first_values = {field: values[0] for field, values in axes.items()}
    parse_spec({**first_values, "recipe": recipe}, len(parents))

    study = Study(base_name, Definition(stages={base_name: Stage(recipe=recipe)}), axes)
    planned_runs = Expansion(study, catalog, outside_parents=parents).planned_runs
    one_per_spec = {planned.spec: planned for planned in planned_runs}
    return list(one_per_spec.values())


def pin_and_expand_sweep(
    checker: SpecChecker,
    recipe: str,
    axes: Axes,
    parents: Sequence[RunFolder],
    name: str | None = None,
    with_models: bool = True,
) -> list[PlannedRun]:
    """Read and hash a sweep's data and, if `with_models`, fetch its models. Returns its runs, with complete specs.

    `axes` has a list of values for each field. To pin an input is to record its exact version in `checker.catalog`.
    """
    parent_inputs = [checker.pin_parent(parent) for parent in parents]
    pin = checker.pin_spec if with_models else checker.pin_data
    for planned in sweep_planned_runs(recipe, axes, checker.catalog, parent_inputs, name):
        problems = pin(planned.spec)
        if problems:
            raise InputError(problems[0])
    # The sweep is expanded again, since the settings that it does not give depend on the data and models just read.
    return sweep_planned_runs(recipe, axes, checker.catalog, parent_inputs, name)


def submit_sweep(
    workspace: Workspace,
    recipe: str,
    axes: Axes,
    parents: Sequence[RunFolder],
    name: str | None,
    backend: str | None,
    on_task: Callable[[str], None],
    warn: Callable[[str], None],
    reusable: Mapping[str, RunFolder] | None = None,
) -> list[RunFolder]:
    """Check and queue a run for each combination of the values in `axes`, or none if any has a problem.

    `reusable` has existing runs by fingerprint, the hash of their settings and inputs. One that equals a run of the
    sweep is returned in its place.
    """
    reusable = reusable or {}
    launch_env = current_environment(workspace, choose_backend(workspace, backend))
    axes = _normalize_axes(workspace, axes)
    checker = SpecChecker(workspace, on_task)
    catalog = checker.catalog
    planned_runs = pin_and_expand_sweep(checker, recipe, axes, parents, name)
    _warn_of_unused_fields(axes, planned_runs, warn)

    # Checking and queueing share one lock, so that `rm` and `gc` cannot delete an input in between.
    with workspace.locked():
        new_runs = [planned for planned in planned_runs if planned.fingerprint not in reusable]
        for planned in new_runs:
            checker.check_inputs(planned.spec, new_run_lineage(workspace, planned.spec, parents, catalog))
        sweep_label = None
        if len(new_runs) > 1:  # The runs share a unique label. `stage` is the sweep's name.
            sweep_label = f"{planned_runs[0].stage}#{os.urandom(4).hex()}"
        records = [
            new_record(
                workspace, planned.name, planned.spec, planned.resolved, parents, catalog, launch_env, sweep=sweep_label
            )
            for planned in new_runs
        ]
        for sentence in describe_sending((record.spec, record.workload) for record in records):
            warn(sentence)
        queued = iter(enqueue_all(workspace, records))
    ensure_dispatcher(workspace, with_own_key=any(planned.spec.remote_host for planned in new_runs))
    return [reusable.get(planned.fingerprint) or next(queued) for planned in planned_runs]


def _normalize_axes(workspace: Workspace, axes: Axes) -> Axes:
    """Make each field's values a list, and save data that is given as a Python object to a file in the workspace."""
    for field, values in axes.items():
        is_table = hasattr(values, "columns")  # A DataFrame has a length, but is one value: a data set.
        if isinstance(values, str) or is_table or not hasattr(values, "__len__"):
            raise InputError(f"A sweep takes a list of values for {field}, even if there is only one.")
    normalized = {}
    for field, values in axes.items():
        if field in SPLITS:
            normalized[field] = [as_data_paths(workspace, data) for data in values]
        else:
            normalized[field] = list(values)
    return normalized


def _warn_of_unused_fields(axes: Axes, planned_runs: Sequence[PlannedRun], warn: Callable[[str], None]) -> None:
    """Warn of each given field that has no effect in any run, and name the setting that would give it one."""
    first_spec = planned_runs[0].spec
    for field in axes:
        if field in first_spec.unused_fields:
            warn(f"{field} has no effect in the recipe {first_spec.recipe}.")
        elif not any(planned.spec.uses(field) for planned in planned_runs):
            # The fallback is for `group`, which declares no prerequisite, and applies only if the val data is divided.
            prerequisite = prerequisite_of(type(first_spec), field) or "holdout or folds"
            warn(f"{field} has no effect without {prerequisite}.")
