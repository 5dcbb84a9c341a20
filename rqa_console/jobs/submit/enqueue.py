"""Putting runs in the queue: making a new run's record and folder, and queueing a stopped run again."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from engine.errors import InputError
from engine.events import ACTIVE, Queued
from engine.files import flush_to_disk, replacing, settle_on_disk
from engine.plugins import active_plugins
from engine.spec import Lineage, Spec, plugins_of
from rqa_console.jobs.notifications import Notification
from rqa_console.machine.environment import current_environment
from rqa_console.store import queries
from rqa_console.store.database import open_store
from rqa_console.studies.catalog import Catalog
from rqa_console.workspace import journal
from rqa_console.workspace.inputs import first_model_of, inputs_of, lineage_of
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
from rqa_console.workspace.run_folder import SIGNATURE, RunFolder, executed_by
from rqa_console.workspace.signature import signature_of

_LARGE_BATCH = 100


def lineage_for(workspace: Workspace, spec: Spec, parents: Sequence[RunFolder], catalog: Catalog) -> Lineage[Input]:
    model = catalog.model_of(catalog.resolve(spec))
    if not model and not parents:  # A run of outside predictions descends from nothing.
        return Lineage([], [], Input("hub", ""))
    return lineage_of(
        workspace, [Input.of_model(model)] if model else [Input("run", p.record.uuid, run=p.id) for p in parents]
    )


def new_record(
    workspace: Workspace,
    name: str,
    spec: Spec,
    resolved: Mapping[str, str],
    parents: Sequence[RunFolder],
    catalog: Catalog,
    setting: LaunchEnvironment,
    study: StudyPlacement | None = None,
    sweep: str | None = None,
) -> RunRecord:
    lineage = lineage_for(workspace, spec, parents, catalog)
    inputs = spec.inputs(lineage, catalog.input_named)
    plugins = [pin_plugin(workspace, plugin) for plugin in plugins_of(spec)]
    first_model = first_model_of(workspace, parents[0]) if parents else lineage.first_model.name
    return RunRecord(
        name=name,
        spec=spec.model_dump(mode="json"),
        fingerprint=catalog.fingerprint(spec, [parent.record.fingerprint for parent in parents]),
        parents=[Parent(parent.record.uuid, parent.id) for parent in parents],
        model=catalog.model_of(spec),
        data=catalog.data_of(spec),
        launch_env=setting,
        study=study,
        sweep=sweep,
        resolved=dict(resolved),
        inputs=inputs | ({PLUGIN: plugins} if plugins else {}),
        workload=catalog.workload(spec, first_model, [parent.record.encoders for parent in parents]),
    )


def enqueue(workspace: Workspace, record: RunRecord) -> RunFolder:
    return enqueue_all(workspace, [record])[0]


def enqueue_all(workspace: Workspace, records: Sequence[RunRecord]) -> list[RunFolder]:
    def fill(record: RunRecord, folder: Path) -> None:
        (folder / journal.JOURNAL).write_bytes(journal.line_of(Queued()))
        (folder / SIGNATURE).write_bytes(signature_of(workspace, executed_by(record)))

    return add_folders(workspace, records, fill)


def requeue(workspace: Workspace, run: RunFolder, backend: BackendName | None = None) -> bool:
    """Queue a stopped or stranded run again, with this shell's GPUs. Returns False for any other run."""

    def can_be_queued(run: RunFolder) -> bool:
        return run.status() not in (*ACTIVE, "done") or run.is_stranded(workspace)

    if not can_be_queued(run):
        return False
    with run.leased(wait_seconds=10) as held:
        if not held or not can_be_queued(run := RunFolder(run.id, run.path)):
            return False
        record, here = run.record, current_environment(workspace, backend or run.record.launch_env.backend)
        if run.is_signed(workspace):
            devices = record.launch_env.visible_devices if here.visible_devices is None else here.visible_devices
            record = replace(
                record, launch_env=replace(record.launch_env, backend=here.backend, visible_devices=devices)
            )
        else:
            record = _adopted(workspace, run, here)
        record.write(run.path)
        RunFolder(run.id, run.path).sign(workspace)
        run.queue_again()
        Notification.for_run(workspace, run.id, record).ask_again()
        return True


def _adopted(workspace: Workspace, run: RunFolder, here: LaunchEnvironment) -> RunRecord:
    """The record of a run that this user did not queue, with nothing left in it that its files alone could choose."""
    inputs, ours = dict(inputs_of(workspace, run.record)), {plugin.sha256: plugin for plugin in active_plugins()}
    for source in inputs.get(PLUGIN, ()):
        if source.revision not in ours:
            copy = f" Its copy is {workspace.plugins / source.revision}.py." * (source.kind == "file")
            raise InputError(
                f"Run {run.id} needs the plug-in {source.name} as it was when the run was queued.{copy}",
                "If you trust it, install it or list it in RQA_PLUGINS, and resume the run again.",
            )
    inputs |= {PLUGIN: [pin_plugin(workspace, ours[s.revision]) for s in inputs[PLUGIN]]} if PLUGIN in inputs else {}
    return replace(run.record, launch_env=here, inputs=inputs)


def add_folders(
    workspace: Workspace, records: Sequence[RunRecord], fill: Callable[[RunRecord, Path], None]
) -> list[RunFolder]:
    """All or none: they are written out of sight, and one rename decides."""
    if not records:
        return []
    with workspace.locked():
        staging, first = workspace.runs / STAGING, remember_ids(workspace) + 1
        names = [folder_name(run_id, record.name) for run_id, record in enumerate(records, first)]
        is_large = (
            len(records) > _LARGE_BATCH
        )  # Indenting JSON and flushing each file would then take most of the time.
        shutil.rmtree(staging, ignore_errors=True)
        try:
            for name, record in zip(names, records, strict=True):
                (staging / name).mkdir(parents=True)
                (staging / name / RECORD).write_text(record.to_json(indent=None if is_large else 2) + "\n")
                fill(record, staging / name)
            os.sync() if is_large else settle_on_disk(staging)
            remember_ids(workspace, first + len(records) - 1)
            staging.rename(workspace.runs / STAGED)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        workspace.finish_queueing()
        flush_to_disk(workspace.runs)
    return [RunFolder(run_id, workspace.runs / name) for run_id, name in enumerate(names, first)]


def remember_ids(workspace: Workspace, at_least: int = 0) -> int:
    """The highest id ever given. It has a file of its own, because runs and the database can both be deleted."""
    folders = ((run_id, workspace.runs / name) for run_id, name in reversed(workspace.folder_names()))
    used = [
        at_least,
        next((i for i, path in folders if (path / RECORD).exists() or (path / journal.JOURNAL).exists()), 0),
    ]
    if (stored := workspace.last_id()) is not None:
        used.append(stored)
    elif workspace.database.exists():
        with open_store(workspace.database) as store:
            used += queries.indexed(store)
    with replacing(workspace.id_counter) as partial:
        partial.write_text(f"{max(used)}\n")
    return max(used)
