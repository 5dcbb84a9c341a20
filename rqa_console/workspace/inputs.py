"""A run's inputs by role: which it has, which it still needs, and where they are on this machine."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.checksums import verify
from engine.errors import InputError
from engine.files import sha256_of
from engine.model.inference_config import inference_fields, read_inference_config
from engine.model.source import find_model, is_folder
from engine.run_files import IN_CHECKPOINT, WEIGHTS
from rqa_console.workspace.ancestry import lineage_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input, RunRecord
from rqa_console.workspace.run_folder import RunFolder, find_run, weights_removed

if TYPE_CHECKING:
    from engine.spec import Reads


def inputs_of(workspace: Workspace, record: RunRecord) -> dict[str, list[Input]]:
    """The models, runs and files that a run reads besides its data, by role, such as `start` or `teacher`.

    An old record did not store them, so they are worked out from its spec. A model that a field such as `teacher`
    names is then known only by its name, with no Hub commit or hash to check it against.
    """
    if record.inputs is not None:
        return record.inputs
    from engine.spec import stored_spec

    def model_without_revision(_annotation: "Reads", name: str) -> Input:
        path = workspace.root / record.launch_env.working_folder / Path(name).expanduser()
        if is_folder(str(path)):
            return Input("folder", workspace.portable(path))
        return Input("hub", name)

    return stored_spec(record.spec).inputs(lineage_of(workspace, record.starts), model_without_revision)


def needed_inputs(workspace: Workspace, run: RunFolder) -> dict[str, list[Input]]:
    """The models, runs and files that an unfinished run reads when it next starts, by role, such as `teacher`.

    A run that resumes from a checkpoint has its starting weights there, so the inputs that gave those are left out.
    """
    inputs = inputs_of(workspace, run.record)
    replaced_roles = IN_CHECKPOINT if run.has_checkpoint else ()
    return {role: sources for role, sources in inputs.items() if role not in replaced_roles}


def needed_runs(workspace: Workspace, unfinished: Iterable[RunFolder]) -> dict[int, int]:
    """Map the id of each run whose weights are still needed to the id of an `unfinished` run that needs them."""
    needed_by = {}
    for run in unfinished:
        for source in chain(*needed_inputs(workspace, run).values()):
            owner_id = source.run
            if source.kind == "folder":  # The folder may be some run's weights.
                owner_id = workspace.id_of_run_containing(source.name)
            if owner_id:
                needed_by[owner_id] = run.id
    return needed_by


def data_files_of(workspace: Workspace, record: RunRecord) -> dict[str, dict[str, Path]]:
    """For each split, the run's files by data set name. Raises if one has changed since the run was submitted."""
    return {
        split: {file.name: locate(workspace, Input("file", file.path, file.sha256)) for file in files}
        for split, files in record.data.items()
    }


def inference_settings_of(run: RunFolder) -> dict[str, Any]:
    """The inference settings with which a run's model answers, and with which it was scored."""
    settings = inference_fields(run.record.spec)
    has_model = "decoder" in settings  # A run that only scored a file of predictions has no decoder.
    if has_model and settings.get("no_answer", "auto") == "auto":
        # `no_answer` says whether the model may abstain. Up to rqa 0.2, runs stored "auto" and not what it came to:
        # "on" if the data has unanswerable questions, or if the saved model says so.
        data_has_unanswerable = any(file.has_unanswerable for files in run.record.data.values() for file in files)
        model_abstains = False
        with suppress(OSError, InputError):  # The weights may have been removed.
            model_abstains = read_inference_config(run.path / WEIGHTS).get("no_answer") == "on"
        settings["no_answer"] = "on" if data_has_unanswerable or model_abstains else "off"
    return settings


def locate(workspace: Workspace, source: Input) -> Path:
    """An input's folder or file, after checking that it has not changed since the run was submitted.

    A Hub model is downloaded if need be.
    """
    if source.kind == "hub":
        return find_model(source.name, source.revision or None).folder
    if source.kind == "run":
        run = find_run(workspace, source)
        if run is None or not run.has_weights:
            raise weights_removed(source.run or source.name)
        verify(run.path / WEIGHTS)
        return run.path / WEIGHTS

    # What remains is a model's folder or a file. Its revision is a hash of its content, and stays None for a lost file.
    path = workspace.root / source.name
    revision = None
    if source.kind == "folder":
        revision = find_model(str(path)).revision
    elif path.is_file():
        revision = sha256_of(path)
    if source.revision and revision != source.revision:
        what_happened = "has changed" if revision else "has gone"
        raise InputError(
            f"{path} {what_happened} since the run was submitted. Put it back and resume the run, or start a new one."
        )
    return path
