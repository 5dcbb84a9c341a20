"""Adding run folders to a workspace."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from engine.events import Queued
from engine.files import flush_to_disk, replacing
from engine.spec import Spec
from rqa_console.store import queries
from rqa_console.store.database import open_store
from rqa_console.studies.catalog import Catalog
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace, folder_name
from rqa_console.workspace.record import LaunchEnvironment, Parent, RunRecord, StudyCell
from rqa_console.workspace.run_folder import RunFolder


def draft(
    name: str,
    spec: Spec,
    parents: Sequence[RunFolder],
    catalog: Catalog,
    setting: LaunchEnvironment,
    study: StudyCell | None = None,
) -> RunRecord:
    return RunRecord(
        name=name,
        spec=spec.model_dump(mode="json"),
        fingerprint=catalog.fingerprint(spec, [parent.record.fingerprint for parent in parents]),
        parents=[Parent(parent.record.uuid, parent.id) for parent in parents],
        model=catalog.model_of(spec),
        data=catalog.data_of(spec),
        setting=setting,
        study=study,
    )


def enqueue(workspace: Workspace, record: RunRecord) -> RunFolder:
    return add_folder(workspace, record, lambda folder: journal.append(folder / journal.JOURNAL, Queued()))


def add_folder(workspace: Workspace, record: RunRecord, fill: Callable[[Path], None]) -> RunFolder:
    """The folder is made under another name and then renamed, so that nobody sees half of it."""
    with workspace.locked():
        staging = workspace.runs / ".staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            fill(staging)
            record.write(staging)
            run_id = _next_id(workspace)
            folder = staging.rename(workspace.runs / folder_name(run_id, record.name))
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        flush_to_disk(workspace.runs)
    return RunFolder(run_id, folder)


def remember_ids(workspace: Workspace, at_least: int = 0) -> int:
    """The highest id ever given. It has a file of its own, because runs and the database can both be deleted."""
    counter = workspace.internal / "last-id"
    used = [at_least, *(run_id for run_id, _ in workspace.folder_names()[-1:])]
    if counter.exists():
        used.append(int(counter.read_text()))
    elif workspace.database.exists():
        with open_store(workspace.database) as store:
            used += queries.indexed(store)
    with replacing(counter) as partial:
        partial.write_text(f"{max(used)}\n")
    return max(used)


def _next_id(workspace: Workspace) -> int:
    return remember_ids(workspace, remember_ids(workspace) + 1)
