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
    """While it is, the dispatcher queues each run whose turn has come."""
    runs: list[int] = field(default_factory=list)
    keeps_weights_of: list[int] = field(default_factory=list)
    not_queued: int = 0
    error: str | None = None
    damaged: bool = False
    """The file cannot be read, and `error` says so."""
    complete: bool = False
    """Every run has its result. Of a search, some may have diverged."""
    stopped_runs: list[int] = field(default_factory=list)
    """Those that failed, or were cancelled or interrupted. Cancelling the study clears this, `blocked` and `error`."""
    blocked: int = 0
    """How many runs cannot be queued, because one that they need has stopped or diverged."""


def read_progress(workspace: Workspace, study: str) -> StudyProgress:
    try:
        return read_stored(StudyProgress, _path(workspace, study).read_bytes(), _path(workspace, study))
    except FileNotFoundError:
        return StudyProgress()
    except (InputError, OSError) as error:
        return StudyProgress(error=f"{error} `rqa study run {study}` writes it anew.", damaged=True)


def write_progress(workspace: Workspace, study: str, progress: StudyProgress) -> None:
    write_small_file(_path(workspace, study), json.dumps(asdict(progress)))


def started_studies(workspace: Workspace) -> dict[str, StudyProgress]:
    names = sorted(path.name.removesuffix(_SUFFIX) for path in workspace.studies.glob(f"*{_SUFFIX}"))
    return {name: read_progress(workspace, name) for name in names}


def active_studies(workspace: Workspace) -> dict[str, StudyProgress]:
    return {name: progress for name, progress in started_studies(workspace).items() if progress.active}


def _path(workspace: Workspace, study: str) -> Path:
    return workspace.studies / f"{study}{_SUFFIX}"
