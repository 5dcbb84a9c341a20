"""Putting runs in the queue: making a new run's record and folder, and queueing a stopped run again."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from engine.data.io.formats import READER_VERSION
from engine.errors import InputError
from engine.events import ACTIVE, Queued
from engine.files import atomic_write, flush_to_disk, flush_with_permissions
from engine.plugins import active_plugins
from engine.spec import Lineage, Spec, plugins_of
from rqa_console.jobs.notifications import Notification
from rqa_console.machine.environment import current_environment
from rqa_console.store import queries
from rqa_console.store.database import open_store
from rqa_console.studies.catalog import Catalog
from rqa_console.workspace import journal
from rqa_console.workspace.ancestry import base_model_of, lineage_of
from rqa_console.workspace.endpoints import endpoint_host, require_own_endpoint
from rqa_console.workspace.inputs import inputs_of
from rqa_console.workspace.paths import STAGED, STAGING, Workspace, folder_name
from rqa_console.workspace.pinned_plugins import pin_plugin
from rqa_console.workspace.record import (
    PLUGIN,
    RECORD,
    BackendName,
    Input,
    LaunchEnvironment,
    Parent,
    RunRecord,
    StudyPlacement,
)
from rqa_console.workspace.run_folder import SIGNATURE, RunFolder, find_run, signed_content
from rqa_console.workspace.signature import signature_of

# With more runs than this, indenting their JSON and flushing each file would take most of the time.
_MANY_RUNS = 100


def new_run_lineage(workspace: Workspace, spec: Spec, parents: Sequence[RunFolder], catalog: Catalog) -> Lineage[Input]:
    """The models and runs that a new run descends from, through its spec's model or else through its parents."""
    model = catalog.model_of(catalog.resolve(spec))
    if model:
        return lineage_of(workspace, [Input.of_model(model)])
    if parents:
        return lineage_of(workspace, [Input("run", parent.record.uuid, run=parent.id) for parent in parents])
    # A run that only scores a file of predictions has no model, so a nameless one fills the place.
    return Lineage(starts=[], parents_starts=[], first_model=Input("hub", ""))


def new_record(
    workspace: Workspace,
    name: str,
    spec: Spec,
    resolved: Mapping[str, str],
    parents: Sequence[RunFolder],
    catalog: Catalog,
    launch_env: LaunchEnvironment,
    study: StudyPlacement | None = None,
    sweep: str | None = None,
) -> RunRecord:
    """Build a new run's record, with the exact versions of its data, model and plug-ins.

    `catalog` must already have the hashes of the spec's data and model. Plug-in files are copied into the workspace.
    `resolved` has the fields that rqa chose, each with its reason. `sweep` is a label shared by runs queued together.
    """
    lineage = new_run_lineage(workspace, spec, parents, catalog)  # Its parents, grandparents and base model.
    inputs = dict(spec.inputs(lineage, catalog.input_named))
    plugins = [pin_plugin(workspace, plugin) for plugin in plugins_of(spec)]
    if plugins:
        inputs[PLUGIN] = plugins
    if spec.remote_host:  # Waiting for replies needs no cluster.
        launch_env = replace(launch_env, backend="local")
    base_model = base_model_of(workspace, parents[0]) if parents else lineage.first_model.name
    return RunRecord(
        name=name,
        spec=spec.model_dump(mode="json"),
        fingerprint=catalog.fingerprint(spec, [parent.record.fingerprint for parent in parents]),
        parents=[Parent(parent.record.uuid, parent.id) for parent in parents],
        model=catalog.model_of(spec),
        data=catalog.data_of(spec),
        launch_env=launch_env,
        study=study,
        sweep=sweep,
        resolved=dict(resolved),
        inputs=inputs,
        reader_version=READER_VERSION,  # The version of the code that reads data files.
        # The amount of work, for time estimates. `encoders` is a parent's number of encoder passes per token.
        workload=catalog.workload(spec, base_model, [parent.record.encoders for parent in parents]),
        is_small=all(_is_small(workspace, source, parents, catalog) for source in chain(*inputs.values())),
    )


def _is_small(workspace: Workspace, source: Input, parents: Sequence[RunFolder], catalog: Catalog) -> bool:
    """Whether one of a new run's inputs is a small model, a run of small models, or no model at all."""
    if source.kind == "run":
        parent = next((parent for parent in parents if parent.record.uuid == source.name), None)
        run = parent or find_run(workspace, source)
        return run is not None and run.record.is_small
    return source.kind == "file" or source.revision in catalog.small_models


def enqueue_all(workspace: Workspace, records: Sequence[RunRecord]) -> list[RunFolder]:
    """Create a queued run for each record, signed as this user's. This does not start a dispatcher."""

    def mark_as_queued(record: RunRecord, folder: Path) -> None:
        (folder / journal.JOURNAL).write_bytes(journal.line_of(Queued()))
        # The signature covers all that decides what the run executes. A dispatcher starts no run without one.
        (folder / SIGNATURE).write_bytes(signature_of(workspace, signed_content(record)))

    return create_run_folders(workspace, records, mark_as_queued)


def requeue(workspace: Workspace, run: RunFolder, backend: BackendName | None = None) -> bool:
    """Queue a run again, with this shell's GPUs, and return whether that was done.

    The run must have stopped, or be stuck in the queue because this user did not queue it here. `backend` moves it to
    another back end.
    """
    if not _can_requeue(workspace, run):
        return False
    with run.leased(wait_seconds=10) as got_lock:  # The run's lock, which a worker that is exiting may still hold.
        run = RunFolder(run.id, run.path)  # A new object, since the cached record may have changed during the wait.
        if not got_lock or not _can_requeue(workspace, run):
            return False
        current_env = current_environment(workspace, backend or run.record.launch_env.backend)
        require_own_endpoint(workspace, run, run.record.spec)
        if endpoint_host(run.record.spec):  # It takes this shell's key, in case that was what stopped it.
            record = replace(run.record, launch_env=replace(current_env, backend="local"))
        elif run.is_signed(workspace):  # This user queued it, in this workspace.
            record = _update_own_record(run.record, current_env)
        else:
            record = _adopt_foreign_record(workspace, run, current_env)
        # The run is queued last, so that a dispatcher that sees it queued also finds its new record signed.
        record.write(run.path)
        RunFolder(run.id, run.path).sign(workspace)  # A new object again, so that the new record is what is signed.
        run.queue_again()
        Notification.for_run(workspace, run.id, record).rearm()  # Its --notify command is to run again.
        return True


def _can_requeue(workspace: Workspace, run: RunFolder) -> bool:
    """Whether a run has stopped unfinished, or is stuck in the queue because this user did not queue it here."""
    has_stopped = run.status() not in (*ACTIVE, "done")
    return has_stopped or run.is_stranded(workspace)


def _update_own_record(record: RunRecord, current_env: LaunchEnvironment) -> RunRecord:
    """The record with the current back end, and with this shell's CUDA_VISIBLE_DEVICES if that is set."""
    launch_env = replace(record.launch_env, backend=current_env.backend)
    if current_env.visible_devices is not None:
        launch_env = replace(launch_env, visible_devices=current_env.visible_devices)
    return replace(record, launch_env=launch_env)


def _adopt_foreign_record(workspace: Workspace, run: RunFolder, current_env: LaunchEnvironment) -> RunRecord:
    """The record of a run that this user did not queue, changed so that the run's files cannot choose what executes.

    The run gets this user's interpreter and environment, and may use only plug-ins that this user has enabled.
    """
    inputs = dict(inputs_of(workspace, run.record))
    enabled_by_hash = {plugin.sha256: plugin for plugin in active_plugins()}
    for source in inputs.get(PLUGIN, ()):
        if source.revision not in enabled_by_hash:  # A plug-in's `revision` is the hash of its code.
            cause = f"Run {run.id} needs the plug-in {source.name} as it was when the run was queued."
            if source.kind == "file":
                cause += f" A copy of it is in {workspace.plugins / source.revision}.py."
            raise InputError(
                cause, "If you trust it, install the plug-in or list its file in RQA_PLUGINS. Then resume the run."
            )
    if PLUGIN in inputs:
        inputs[PLUGIN] = [pin_plugin(workspace, enabled_by_hash[source.revision]) for source in inputs[PLUGIN]]
    return replace(run.record, launch_env=current_env, inputs=inputs)


def create_run_folders(
    workspace: Workspace, records: Sequence[RunRecord], write_files: Callable[[RunRecord, Path], None]
) -> list[RunFolder]:
    """Give each record the next id and a folder. `write_files` writes what the folder holds beside the record.

    Even after a crash, either all of the runs exist or none does.
    """
    if not records:
        return []
    with workspace.locked():
        first_id = update_id_counter(workspace) + 1
        names = [folder_name(run_id, record.name) for run_id, record in enumerate(records, first_id)]
        has_many_runs = len(records) > _MANY_RUNS
        indent = None if has_many_runs else 2  # Indenting the JSON of many records is slow.

        # The folders are written under STAGING, which is renamed to STAGED once they are all complete.
        staging = workspace.runs / STAGING
        shutil.rmtree(staging, ignore_errors=True)
        try:
            for name, record in zip(names, records, strict=True):
                (staging / name).mkdir(parents=True)
                (staging / name / RECORD).write_text(record.to_json(indent=indent) + "\n")
                write_files(record, staging / name)
            # The files reach the disk and the ids are reserved before the rename, which commits all the runs at once.
            if has_many_runs:
                os.sync()  # Quicker than flushing each file.
            else:
                flush_with_permissions(staging)
            update_id_counter(workspace, at_least=first_id + len(records) - 1)
            staging.rename(workspace.runs / STAGED)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        workspace.finish_queueing()  # Moves the folders into runs/. After a crash, the next command finishes that.
        flush_to_disk(workspace.runs)
    return [RunFolder(run_id, workspace.runs / name) for run_id, name in enumerate(names, first_id)]


def update_id_counter(workspace: Workspace, at_least: int = 0) -> int:
    """Store and return the highest run id that was ever given, or `at_least` if that is higher.

    The counter has a file of its own, because runs and the database can both be deleted.
    """
    used_ids = [at_least, _highest_id_on_disk(workspace)]
    counter = workspace.last_id()
    if counter is not None:
        used_ids.append(counter)
    elif workspace.database.exists():
        with open_store(workspace.database) as store:
            used_ids.extend(queries.ingest_states(store).keys())
    highest_id = max(used_ids)
    with atomic_write(workspace.id_counter) as partial:
        partial.write_text(f"{highest_id}\n")
    return highest_id


def _highest_id_on_disk(workspace: Workspace) -> int:
    """The highest id among the folders in runs/ that hold a record or a journal, or 0 if there is none."""
    for run_id, name in reversed(workspace.folder_names()):
        folder = workspace.runs / name
        if (folder / RECORD).exists() or (folder / journal.JOURNAL).exists():
            return run_id
    return 0
