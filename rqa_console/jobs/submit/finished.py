"""Storing a run whose work the command has already done, so that it need not wait in the queue."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.events import Event, Queued
from rqa_console.event_log import Narrator
from rqa_console.jobs.submit.checks import Checker
from rqa_console.jobs.submit.enqueue import add_folders, new_record
from rqa_console.jobs.submit.sweeps import pinned_sweep_cells
from rqa_console.machine.environment import current_environment
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.run_folder import LOG, RunFolder


def store_finished_run(
    workspace: Workspace,
    recipe: str,
    fields: Mapping[str, Any],
    name: str,
    events: Sequence[Event],
    on_task: Callable[[str], None],
) -> RunFolder:
    """Its record is the one that queueing it would give, so a study that asks for the same run reuses it."""

    def write_journal(record: RunRecord, folder: Path) -> None:
        lines = map(journal.line_of, [Queued(time=events[0].time), *events])
        (folder / journal.JOURNAL).write_bytes(b"".join(lines))
        told = filter(None, map(Narrator().tell, events[1:]))
        (folder / LOG).write_text("".join(f"{line}\n" for line in told), encoding="utf-8")

    checker = Checker(workspace, on_task)
    (cell,) = pinned_sweep_cells(checker, recipe, {field: [value] for field, value in fields.items()}, [], name)
    setting = current_environment(workspace, "local")
    record = new_record(workspace, cell.name, cell.spec, cell.resolved, [], checker.catalog, setting)
    return add_folders(workspace, [record], write_journal)[0]
