"""Putting runs in the queue: making a new run's record and folder, and queueing a stopped run again."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.errors import InputError
from engine.events import ACTIVE, Queued
from engine.files import flush_to_disk, replacing
from engine.plugins import active_plugins
from engine.spec import Lineage, Spec, plugins_of
from rqa_console.machine.environment import current_environment
from rqa_console.store import queries
from rqa_console.store.database import open_store
from rqa_console.studies.catalog import Catalog
from rqa_console.workspace import journal
from rqa_console.workspace.inputs import inputs_of, lineage_of
from rqa_console.workspace.paths import Workspace, folder_name
from rqa_console.workspace.pinned_plugins import pin_plugin
from rqa_console.workspace.record import PLUGIN, BackendName, Input, LaunchEnvironment, Parent, RunRecord, StudyCell
from rqa_console.workspace.run_folder import RunFolder


def lineage_for(workspace: Workspace, spec: Spec, parents: Sequence[RunFolder], catalog: Catalog) -> Lineage[Input]:
    model = catalog.model_of(catalog.resolve(spec))
    return lineage_of(
        workspace, [Input.of_model(model)] if model else [Input("run", p.record.uuid, run=p.id) for p in parents]
    )


def new_record(
    workspace: Workspace,
    name: str,
    spec: Spec,
    parents: Sequence[RunFolder],
    catalog: Catalog,
    setting: LaunchEnvironment,
    study: StudyCell | None = None,
) -> RunRecord:
    inputs = spec.inputs(lineage_for(workspace, spec, parents, catalog), catalog.input_named)
    plugins = [pin_plugin(workspace, plugin) for plugin in plugins_of(spec)]
    return RunRecord(
        name=name,
        spec=spec.model_dump(mode="json"),
        fingerprint=catalog.fingerprint(spec, [parent.record.fingerprint for parent in parents]),
        parents=[Parent(parent.record.uuid, parent.id) for parent in parents],
        model=catalog.model_of(spec),
        data=catalog.data_of(spec),
        setting=setting,
        study=study,
        inputs=inputs | ({PLUGIN: plugins} if plugins else {}),
    )


def enqueue(workspace: Workspace, record: RunRecord) -> RunFolder:
    def fill(folder: Path) -> None:
        journal.append(folder / journal.JOURNAL, Queued())
        RunFolder(0, folder).sign(workspace)

    return add_folder(workspace, record, fill)


def requeue(workspace: Workspace, run: RunFolder, backend: BackendName | None = None) -> bool:
    """Queue a stopped or stranded run again, with this shell's GPUs. Returns False for any other run."""

    def can_be_queued(run: RunFolder) -> bool:
        return run.status() not in (*ACTIVE, "done") or run.is_stranded(workspace)

    if not can_be_queued(run):
        return False
    with run.claimed(wait_seconds=10) as held:
        if not held or not can_be_queued(run := RunFolder(run.id, run.path)):
            return False
        record, here = run.record, current_environment(workspace, backend or run.record.setting.backend)
        if run.is_signed(workspace):
            devices = record.setting.visible_devices if here.visible_devices is None else here.visible_devices
            record = replace(record, setting=replace(record.setting, backend=here.backend, visible_devices=devices))
        else:
            record = _adopted(workspace, run, here)
        record.write(run.path)
        RunFolder(run.id, run.path).sign(workspace)
        run.queue_again()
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
    return replace(run.record, setting=here, inputs=inputs)


def add_folder(workspace: Workspace, record: RunRecord, fill: Callable[[Path], None]) -> RunFolder:
    """The folder is made under another name and then renamed, so that nobody sees half of it."""
    with workspace.locked():
        staging = workspace.runs / ".staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            record.write(staging)
            fill(staging)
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
