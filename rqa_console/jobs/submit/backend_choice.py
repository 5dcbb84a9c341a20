"""Which back end a submission goes to, and whether that back end can be used."""

import os
import shutil
from importlib.util import find_spec
from typing import get_args

from engine.errors import InputError
from rqa_console.workspace.config import read_config
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName

_BACKEND_NAMES: tuple[BackendName, ...] = get_args(BackendName)
_SLURM_COMMANDS = ("sbatch", "srun", "squeue", "scancel")
_CHARACTERS_THAT_BREAK_SLURM_PATHS = "%\\'\n"


def resolve_backend_name(workspace: Workspace, requested: str | None) -> BackendName:
    """The back end that the user asked for, or else the one in rqa.toml. It is not checked for being usable."""
    default = read_config(workspace.config).backend
    wanted = (requested or default).strip().lower()
    for name in _BACKEND_NAMES:
        if name == wanted:
            return name
    raise InputError(f"There is no back end {requested!r}. Choose one of: {', '.join(_BACKEND_NAMES)}.")


def choose_backend(workspace: Workspace, requested: str | None) -> BackendName:
    """The back end that the user asked for, or else the one in rqa.toml. Raises an InputError if it cannot be used."""
    name = resolve_backend_name(workspace, requested)
    if name == "slurm":
        require_slurm(workspace)
    return name


def require_slurm(workspace: Workspace) -> None:
    """Raise an InputError unless jobs for this workspace can be submitted to Slurm from here."""
    for command in _SLURM_COMMANDS:
        if not shutil.which(command):
            raise InputError(f"Slurm's {command} is not on the PATH.", "Work on a login node, or use --backend local.")
    if os.environ.get("SLURM_CLUSTERS"):
        raise InputError("SLURM_CLUSTERS is set, but rqa can track jobs on this cluster only.", "Unset it.")
    if not find_spec("submitit"):
        raise InputError("The slurm back end needs the package submitit.", "Add it with: pip install submitit")
    if any(character in str(workspace.root) for character in _CHARACTERS_THAT_BREAK_SLURM_PATHS):
        raise InputError(
            f"Slurm cannot write under {workspace.root}.",
            "Use a workspace whose path has none of the characters % \\ and '.",
        )
