"""Finding what is damaged in a workspace, each with its mend. It changes nothing."""

from collections.abc import Iterator
from pathlib import Path

from engine.checksums import verify, verify_checkpoint
from engine.errors import InputError, RqaError
from engine.run_files import CHECKPOINT, WEIGHTS, read_checkpoint_info
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import RunRecord
from rqa_console.workspace.study_progress import started_studies


def damaged_state(workspace: Workspace) -> list[str]:
    """Of the small files outside the run folders. This is quick enough for every command."""
    found = [progress.error or "" for progress in started_studies(workspace).values() if progress.damaged]
    if workspace.id_counter.exists() and workspace.last_id() is None:
        found.append(f"{workspace.id_counter} is damaged. The next run that is queued writes it anew.")
    return found


def check_run_folder(folder: Path) -> RunRecord:
    """Raises the first thing that is wrong with its record, its journal, its checkpoint or its weights."""
    try:
        record = RunRecord.read(folder)
    except InputError as error:
        raise InputError(str(error), "Restore it from a copy, or move the folder out of runs/.") from None
    path = folder / journal.JOURNAL
    if not path.is_file():
        raise InputError(f"{folder} has no {journal.JOURNAL}.", "Copy the whole run folder.")
    if journal.is_damaged(path) or not next(journal.newest_first(path), None):
        raise InputError(f"{path} is damaged.", "Restore it from a copy, or repeat the run.")
    if read_checkpoint_info(folder):
        verify_checkpoint(folder / CHECKPOINT)
    verify(folder / WEIGHTS)
    return record


def damaged_runs(workspace: Workspace) -> Iterator[RqaError]:
    for _, name in workspace.folder_names():
        try:
            check_run_folder(workspace.runs / name)
        except RqaError as error:
            yield error
        except OSError as error:
            yield InputError(f"{error.filename} cannot be read ({error.strerror}).", "See to its permissions.")
