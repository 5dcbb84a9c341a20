"""Queueing what `rqa run` asks for: one run, or one for each combination of some fields' values."""

import os
from collections.abc import Callable, Mapping, Sequence

from engine.errors import InputError
from engine.spec import SPLITS, needs_of, parse_spec
from rqa_console.datasets.in_memory import entries_of
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.jobs.submit.backend_choice import choose_backend
from rqa_console.jobs.submit.checks import Checker
from rqa_console.jobs.submit.enqueue import enqueue_all, lineage_for, new_record
from rqa_console.machine.environment import current_environment
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Axes, Definition, Stage, Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input, checked_name
from rqa_console.workspace.run_folder import RunFolder


def sweep_cells(
    recipe: str, axes: Axes, catalog: Catalog, parents: Sequence[Input], name: str | None
) -> list[PlannedRun]:
    """A sweep is a study of one stage. Its specs are complete as far as the catalog knows their data and model."""
    base = checked_name(recipe if name is None else name)
    for field, values in axes.items():
        if not values:
            raise InputError(f"{field} has no values, so there would be no runs.")
    # A study's stage passes over the fields that it lacks, but here one is a mistake.
    parse_spec({**{field: values[0] for field, values in axes.items()}, "recipe": recipe}, len(parents))
    study = Study(base, Definition(stages={base: Stage(recipe=recipe)}), axes)
    cells = Expansion(study, catalog, outside_parents=parents).cells
    return list({cell.spec: cell for cell in cells}.values())


def pinned_sweep_cells(
    checker: Checker,
    recipe: str,
    axes: Axes,
    parents: Sequence[RunFolder],
    name: str | None = None,
    with_models: bool = True,
) -> list[PlannedRun]:
    """Read the data that a sweep names and, `with_models`, fetch its models. Then complete its specs from them."""
    starts = [checker.pin_parent(parent) for parent in parents]
    find_problems = checker.problems if with_models else checker.data_problems
    for cell in sweep_cells(recipe, axes, checker.catalog, starts, name):
        problems = find_problems(cell.spec)
        if problems:
            raise InputError(problems[0])
    return sweep_cells(recipe, axes, checker.catalog, starts, name)


def submit_sweep(
    workspace: Workspace,
    recipe: str,
    axes: Axes,
    parents: Sequence[RunFolder],
    name: str | None,
    backend: str | None,
    on_task: Callable[[str], None],
    warn: Callable[[str], None],
    reused: Mapping[str, RunFolder] | None = None,
) -> list[RunFolder]:
    """`reused` has, by fingerprint, runs that stand in for equal new ones."""
    setting = current_environment(workspace, choose_backend(workspace, backend))
    for field in (
        field
        for field, values in axes.items()
        if isinstance(values, str) or not hasattr(values, "__len__") or hasattr(values, "columns")
    ):
        raise InputError(f"A sweep takes a list of values for {field}, even if there is only one.")
    axes = {
        f: [entries_of(workspace, v) for v in values] if f in SPLITS else list(values) for f, values in axes.items()
    }
    checker = Checker(workspace, on_task)
    catalog = checker.catalog
    cells = pinned_sweep_cells(checker, recipe, axes, parents, name)
    for field in axes:
        if not any(cell.spec.uses(field) for cell in cells):
            needs = needs_of(type(cells[0].spec), field) or "holdout or folds"
            warn(f"{field} has no effect without {needs}.")
    with workspace.locked():  # So that `rm` and `gc` see these runs before they take an input away.
        found = [reused and reused.get(cell.fingerprint) for cell in cells]
        new = [cell for cell, old in zip(cells, found, strict=True) if not old]
        for cell in new:
            checker.check_inputs(cell.spec, lineage_for(workspace, cell.spec, parents, catalog))
        sweep = f"{cells[0].stage}#{os.urandom(4).hex()}" if len(new) > 1 else None
        records = [
            new_record(workspace, cell.name, cell.spec, cell.resolved, parents, catalog, setting, sweep=sweep)
            for cell in new
        ]
        queued = iter(enqueue_all(workspace, records))
    ensure_dispatcher(workspace)
    return [old or next(queued) for old in found]
