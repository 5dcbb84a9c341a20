"""Queueing what `rqa run` asks for: one run, or one for each combination of some fields' values."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from engine.data.io.sources import names_the_benchmark
from engine.errors import InputError
from engine.spec import SPLITS, Spec, needs_of, parse_spec
from rqa_console.datasets.in_memory import entries_of
from rqa_console.jobs.launch import ensure_dispatcher
from rqa_console.jobs.submit.backend_choice import choose_backend
from rqa_console.jobs.submit.checks import Checker
from rqa_console.jobs.submit.enqueue import enqueue_all, lineage_for, new_record
from rqa_console.machine.environment import current_environment
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.cells import Cell
from rqa_console.studies.definition import Axes, Definition, Stage, Study
from rqa_console.studies.expansion import Expansion
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import checked_name
from rqa_console.workspace.run_folder import RunFolder


def sweep_cells(recipe: str, axes: Axes, parents: int, name: str | None = None) -> list[Cell]:
    """A sweep is a study of one stage."""
    base = checked_name(recipe if name is None else name)
    for field in (field for field, values in axes.items() if not values):
        raise InputError(f"{field} has no values, so there would be no runs.")
    # A study's stage passes over the fields that it lacks, but here one is a mistake.
    parse_spec({**{field: values[0] for field, values in axes.items()}, "recipe": recipe}, parents)
    study = Study(base, Definition(stages={base: Stage(recipe=recipe)}), axes)
    return list(
        {cell.spec: cell for cell in Expansion(study, Catalog(), outside_parents=[""] * parents).cells}.values()
    )


def _meets_other_folds(spec: Spec, parent: Mapping[str, Any]) -> bool:
    if not parent.get("folds") or not {*spec.val} & {*parent["val"]}:
        return False
    return (spec.folds, spec.fold) != (parent["folds"], parent["fold"])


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
    cells = sweep_cells(recipe, axes, len(parents), name)
    for field in axes:
        if not any(cell.spec.uses(field) for cell in cells):
            warn(f"{field} has no effect without {needs_of(type(cells[0].spec), field)}.")
    first = cells[0].spec
    own_data = "train" in axes and not any(map(names_the_benchmark, first.data["train"]))
    if own_data and "val" not in axes and not first.folds and first.is_scored:
        warn(f"With no --val, it validates on the benchmark's {first.val[0]}. --folds uses your own data instead.")
    checker = Checker(workspace, on_task)
    for problem in (problem for cell in cells for problem in checker.problems(cell.spec)):
        raise InputError(problem)
    catalog = checker.catalog
    specs = [catalog.resolve(cell.spec) for cell in cells]
    for parent in parents:
        if (language := parent.record.spec.get("language")) and "language" not in axes:
            warn(f"Run {parent.id} was scored with --language {language}, which this run does not inherit.")
        if any(_meets_other_folds(spec, parent.record.spec) for spec in specs):
            own = "--folds {folds} --fold {fold}".format_map(parent.record.spec)
            warn(f"Run {parent.id} is one fold's, and may have trained on these val questions. {own} leaves those out.")
    with workspace.locked():  # So that `rm` and `gc` see these runs before they take an input away.
        starts = [parent.record.fingerprint for parent in parents]
        found = [reused and reused.get(catalog.fingerprint(spec, starts)) for spec in specs]
        new = [(cell.name, spec) for cell, spec, old in zip(cells, specs, found, strict=True) if not old]
        for _, spec in new:
            checker.check_inputs(spec, lineage_for(workspace, spec, parents, catalog))
        sweep = f"{cells[0].stage}#{os.urandom(4).hex()}" if len(new) > 1 else None
        records = [new_record(workspace, *run, parents, catalog, setting, sweep=sweep) for run in new]
        queued = iter(enqueue_all(workspace, records))
    ensure_dispatcher(workspace)
    return [old or next(queued) for old in found]
