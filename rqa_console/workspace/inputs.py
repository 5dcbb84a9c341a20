"""The model folders that a run starts from, and those further back in its line."""

from pathlib import Path

from engine.errors import RunError
from engine.model.source import find_model
from engine.run_files import WEIGHTS
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import ModelOrigin
from rqa_console.workspace.run_folder import RunFolder, parent_folders


def starts_of(workspace: Workspace, run: RunFolder) -> list[Path]:
    """Its model, or each parent's weights."""
    if run.record.model:
        return [_found(workspace, run.record.model)]
    parents = parent_folders(workspace, run.record)
    if not all(parent and parent.has_weights for parent in parents):
        raise RunError(
            f"The weights of run {run.id}'s parent have been removed. Run the parent again, and start from that."
        )
    return [parent.path / WEIGHTS for parent in parents if parent]


def members_of(workspace: Workspace, run: RunFolder) -> list[Path]:
    """A lone parent is combined with what it started from, which comes first."""
    members, parents = starts_of(workspace, run), parent_folders(workspace, run.record)
    return [*starts_of(workspace, parents[0]), *members] if len(parents) == 1 and parents[0] else members


def first_model_of(workspace: Workspace, run: RunFolder) -> Path:
    """Where an ancestor has been removed, the run's own weights or its start stand in."""
    ancestor: RunFolder | None = run
    while ancestor and not ancestor.record.model:
        ancestor = parent_folders(workspace, ancestor.record)[0]
    if ancestor and ancestor.record.model:
        return _found(workspace, ancestor.record.model)
    return run.path / WEIGHTS if run.has_weights else starts_of(workspace, run)[0]


def _found(workspace: Workspace, origin: ModelOrigin) -> Path:
    if not origin.is_folder:
        return find_model(origin.name, origin.revision).folder
    found = find_model(str(workspace.root / origin.name))
    if found.revision != origin.revision:
        raise RunError(f"The model in {found.folder} has changed since the run was submitted. Start a new run.")
    return found.folder
