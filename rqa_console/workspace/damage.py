"""Finding damaged files in a workspace, each with a hint on how to fix it. Nothing here changes a file."""

from collections.abc import Iterator
from pathlib import Path

from engine.checksums import verify, verify_checkpoint
from engine.errors import InputError, RqaError
from engine.run_files import CHECKPOINT, WEIGHTS, read_checkpoint_info
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.queue_settings import has_damaged_queue_settings
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.study_progress import started_studies


def damaged_state(workspace: Workspace) -> list[str]:
    """A message for each damaged file outside the run folders. These files are small, so every command checks them."""
    messages = [progress.error or "" for progress in started_studies(workspace).values() if progress.damaged]
    if workspace.id_counter.exists() and workspace.last_id() is None:
        messages.append(f"{workspace.id_counter} is damaged. It will be rewritten when the next run is queued.")
    if has_damaged_queue_settings(workspace):
        messages.append(
            f"{workspace.queue_settings} is damaged, so the queue is not paused and has its default order. "
            "`rqa queue resume` or `rqa queue pause` rewrites the file."
        )
    return messages


def check_run_folder(folder: Path) -> RunRecord:
    """Check a run's record, journal, checkpoint and weights. Return the record, or raise the first problem."""
    try:
        record = RunRecord.read(folder)
    except InputError as error:
        raise InputError(str(error), "Restore it from a copy, or move the folder out of runs/.") from None
    path = folder / journal.JOURNAL
    if not path.is_file():
        raise InputError(f"{folder} has no {journal.JOURNAL}.", "Copy the whole run folder.")
    if journal.is_damaged(path) or next(journal.newest_first(path), None) is None:
        raise InputError(f"{path} is damaged.", "Restore it from a copy, or repeat the run.")
    if read_checkpoint_info(folder):
        verify_checkpoint(folder / CHECKPOINT)
    verify(folder / WEIGHTS)
    return record


def damaged_runs(workspace: Workspace) -> Iterator[RqaError]:
    """An error for each run folder that is damaged or cannot be read."""
    for _, name in workspace.folder_names():
        try:
            check_run_folder(workspace.runs / name)
        except RqaError as error:
            yield error
        except OSError as error:
            yield InputError(f"{error.filename} cannot be read ({error.strerror}).", "Check its permissions.")
