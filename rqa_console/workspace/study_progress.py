"""How far each started study has come, in a small file that the console can read often."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from engine.errors import InputError
from engine.files import write_small_file
from engine.validation import read_stored
from rqa_console.workspace.paths import Workspace

_SUFFIX = ".progress.json"


@dataclass(frozen=True)
class StudyProgress:
    """The content of a study's progress file."""

    active: bool = False
    """Whether the dispatcher goes on queueing the study's runs as they become ready."""
    runs: list[int] = field(default_factory=list)
    keeps_weights_of: list[int] = field(default_factory=list)
    """The runs whose weights the study still needs."""
    not_queued: int = 0
    """How many planned runs wait for earlier ones before they can be queued."""
    error: str | None = None
    damaged: bool = False
    """Whether the file could not be read. `error` then says why."""
    complete: bool = False
    """Whether every run has its result. In a search, some trials may have diverged."""
    stopped_runs: list[int] = field(default_factory=list)
    """The failed, cancelled and interrupted runs. Cancelling the study clears this, `blocked` and `error`."""
    blocked: int = 0
    """How many runs cannot be queued, because one that they need has stopped or diverged."""


def read_progress(workspace: Workspace, study: str) -> StudyProgress:
    """Read a study's progress. A missing file means not started, and an unreadable one is marked as `damaged`."""
    path = _progress_path(workspace, study)
    try:
        return read_stored(StudyProgress, path.read_bytes(), path)
    except FileNotFoundError:
        return StudyProgress()
    except (InputError, OSError) as error:
        return StudyProgress(error=f"{error} `rqa study run {study}` rewrites it.", damaged=True)


def write_progress(workspace: Workspace, study: str, progress: StudyProgress) -> None:
    write_small_file(_progress_path(workspace, study), json.dumps(asdict(progress)))


def started_studies(workspace: Workspace) -> dict[str, StudyProgress]:
    """The progress of every study that has been started in the workspace, by name."""
    names = sorted(path.name.removesuffix(_SUFFIX) for path in workspace.studies.glob(f"*{_SUFFIX}"))
    return {name: read_progress(workspace, name) for name in names}


def active_studies(workspace: Workspace) -> dict[str, StudyProgress]:
    return {name: progress for name, progress in started_studies(workspace).items() if progress.active}


def _progress_path(workspace: Workspace, study: str) -> Path:
    return workspace.studies / f"{study}{_SUFFIX}"
