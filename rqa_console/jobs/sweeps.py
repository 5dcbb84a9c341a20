"""Queueing what `rqa run` asks for: one run, or one for each combination of some fields' values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from engine.spec import needs_of, parse_spec
from rqa_console.jobs.checks import Checker
from rqa_console.jobs.launch import current_setting, ensure_dispatcher
from rqa_console.jobs.run_folder import RunFolder
from rqa_console.jobs.submission import draft, enqueue
from rqa_console.studies.grid import cell_name, expand
from rqa_console.workspace.config import read_config
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import checked_name


def submit_sweep(
    workspace: Workspace,
    recipe: str,
    axes: Mapping[str, Sequence[Any]],
    parents: Sequence[RunFolder],
    name: str | None,
    on_task: Callable[[str], None],
    warn: Callable[[str], None],
) -> list[RunFolder]:
    read_config(workspace.config)
    base = checked_name(recipe if name is None else name)
    swept = [field for field, values in axes.items() if len(values) > 1]
    specs = list(dict.fromkeys(parse_spec({**cell, "recipe": recipe}, len(parents)) for cell in expand(axes)))
    for field in axes:
        if not any(spec.uses(field) for spec in specs):
            warn(f"{field} has no effect without {needs_of(type(specs[0]), field)}.")
    checker = Checker(workspace, on_task)
    specs = [checker.check(spec) for spec in specs]
    setting = current_setting(workspace)
    names = [cell_name(base, {field: getattr(spec, field) for field in swept}) for spec in specs]
    with workspace.locked():  # So that `rm` and `gc` see these runs before they take a parent away.
        for parent in parents:
            checker.check_parent(max(specs, key=lambda spec: spec.max_length), parent)
        records = [draft(*run, parents, checker.catalog, setting) for run in zip(names, specs, strict=True)]
        queued = [enqueue(workspace, record) for record in records]
    ensure_dispatcher(workspace)
    return queued
