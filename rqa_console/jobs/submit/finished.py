"""Storing a run whose work the command has already done, so that it need not wait in the queue."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.events import Event, Queued
from rqa_console.event_log import EventDescriber
from rqa_console.jobs.submit.checks import SpecChecker
from rqa_console.jobs.submit.enqueue import create_run_folders, new_record
from rqa_console.jobs.submit.sweeps import pin_and_expand_sweep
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
    """Create a run whose journal already holds `events`, from its start to its end.

    The run's record is the one that queueing it would give, so a study that asks for the same run reuses it.
    """

    def write_journal_and_log(record: RunRecord, folder: Path) -> None:
        all_events = [Queued(time=events[0].time), *events]
        (folder / journal.JOURNAL).write_bytes(b"".join(journal.line_of(event) for event in all_events))
        describer = EventDescriber()
        # The first event is the start, which is not logged since no worker started.
        log_lines = [describer.describe(event) for event in events[1:]]
        (folder / LOG).write_text("".join(f"{line}\n" for line in log_lines if line), encoding="utf-8")

    checker = SpecChecker(workspace, on_task)
    # Check the fields and hash the files that they name, as for a sweep with one value of each field.
    axes = {field: [value] for field, value in fields.items()}
    (planned,) = pin_and_expand_sweep(checker, recipe, axes, parents=[], name=name)
    launch_env = current_environment(workspace, "local")
    record = new_record(workspace, planned.name, planned.spec, planned.resolved, [], checker.catalog, launch_env)
    return create_run_folders(workspace, [record], write_journal_and_log)[0]
