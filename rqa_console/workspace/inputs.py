"""A run's inputs by role: which it has, which it still needs, and where they are on this machine."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.checksums import verify
from engine.errors import InputError
from engine.files import sha256_of
from engine.model.inference_config import read_inference_config, reading_fields
from engine.model.source import find_model, is_folder
from engine.run_files import IN_CHECKPOINT, WEIGHTS
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input, RunRecord
from rqa_console.workspace.run_folder import RunFolder, find_run, weights_removed

if TYPE_CHECKING:
    from engine.spec import Lineage, Reads


def lineage_of(workspace: Workspace, starts: list[Input]) -> "Lineage[Input]":
    """Where an ancestor has been removed, the first start stands in for the first model."""
    from engine.spec import Lineage

    def earlier(source: Input) -> list[Input]:
        return run.record.starts if (run := find_run(workspace, source)) else []

    line = starts[:1]
    while (before := earlier(line[-1])) and before[0] not in line:
        line.append(before[0])
    return Lineage(starts, earlier(starts[0]), starts[0] if line[-1].kind == "run" else line[-1])


def first_model_of(workspace: Workspace, run: RunFolder) -> str:
    """The name of the model that its line began with. A record remembers it when the ancestors are gone."""
    record = run.record
    return record.workload.model if record.workload else lineage_of(workspace, record.starts).first_model.name


def inputs_of(workspace: Workspace, record: RunRecord) -> dict[str, list[Input]]:
    """A record from before inputs were stored gets them from its spec. What its fields name was never pinned."""
    if record.inputs is not None:
        return record.inputs
    from engine.spec import stored_spec

    def named(mark: "Reads", typed: str) -> Input:
        path = workspace.root / record.launch_env.working_folder / Path(typed).expanduser()
        return Input("folder", workspace.portable(path)) if is_folder(str(path)) else Input("hub", typed)

    return stored_spec(record.spec).inputs(lineage_of(workspace, record.starts), named)


def needed_inputs(workspace: Workspace, run: RunFolder) -> dict[str, list[Input]]:
    """What an unfinished run reads when it next starts. This one rule decides what is waited for, fetched and kept."""
    inputs, in_checkpoint = inputs_of(workspace, run.record), IN_CHECKPOINT if run.has_checkpoint else ()
    return {role: sources for role, sources in inputs.items() if role not in in_checkpoint}


def needed_runs(workspace: Workspace, unfinished: Iterable[RunFolder]) -> dict[int, int]:
    """For each run whose weights one of the `unfinished` needs, be it as a run or by its folder, the id of one such."""
    needed = {}
    for run in unfinished:
        for source in chain(*needed_inputs(workspace, run).values()):
            if owner := workspace.run_holding(source.name) if source.kind == "folder" else source.run:
                needed[owner] = run.id
    return needed


def data_files_of(workspace: Workspace, record: RunRecord) -> dict[str, dict[str, Path]]:
    """For each split, the run's files by data set name. Raises if one has changed since the run was submitted."""
    return {
        split: {file.name: locate(workspace, Input("file", file.path, file.sha256)) for file in files}
        for split, files in record.data.items()
    }


def reading_settings(run: RunFolder) -> dict[str, Any]:
    """The settings with which a run's model answers, and by which it was scored."""
    settings = reading_fields(run.record.spec)
    if "decoder" in settings and settings.get("no_answer", "auto") == "auto":
        # Up to 0.2, `auto` was stored as it is. It meant abstaining on data that has unanswerable questions.
        in_data = any(file.has_unanswerable for files in run.record.data.values() for file in files)
        in_weights = False
        with suppress(OSError, InputError):  # The weights may have been removed.
            in_weights = read_inference_config(run.path / WEIGHTS).get("no_answer") == "on"
        settings["no_answer"] = "on" if in_data or in_weights else "off"
    return settings


def locate(workspace: Workspace, source: Input) -> Path:
    """The input's folder or file, once it is known to be what was pinned. A model is downloaded if it has to be."""
    if source.kind == "hub":
        return find_model(source.name, source.revision or None).folder
    if source.kind == "run":
        if (run := find_run(workspace, source)) is None or not run.has_weights:
            raise weights_removed(source.run or source.name)
        verify(run.path / WEIGHTS)
        return run.path / WEIGHTS
    path = workspace.root / source.name
    revision = find_model(str(path)).revision if source.kind == "folder" else path.is_file() and sha256_of(path)
    if source.revision and revision != source.revision:
        raise InputError(
            f"{path} {'has changed' if revision else 'has gone'} since the run was submitted. "
            "Put it back and resume the run, or start a new one."
        )
    return path
