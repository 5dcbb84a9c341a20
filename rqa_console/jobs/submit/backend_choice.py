"""Which back end a submission goes to, and whether it can."""

import os
import shutil
from importlib.util import find_spec
from typing import get_args

from engine.errors import InputError
from rqa_console.workspace.config import read_config
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName


def backend_named(workspace: Workspace, typed: str | None) -> BackendName:
    default = read_config(workspace.config).backend
    name = next((name for name in get_args(BackendName) if name == (typed or default).strip().lower()), None)
    if name is None:
        raise InputError(f"There is no back end {typed!r}. Choose one of: {', '.join(get_args(BackendName))}.")
    return name  # type: ignore[no-any-return]


def choose_backend(workspace: Workspace, typed: str | None) -> BackendName:
    if (name := backend_named(workspace, typed)) == "slurm":
        require_slurm(workspace)
    return name


def require_slurm(workspace: Workspace) -> None:
    if missing := [command for command in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(command)]:
        raise InputError(f"Slurm's {missing[0]} is not on the PATH.", "Work on a login node, or use --backend local.")
    if os.environ.get("SLURM_CLUSTERS"):
        raise InputError("SLURM_CLUSTERS is set, but rqa follows jobs on this cluster only.", "Unset it.")
    if not find_spec("submitit"):
        raise InputError("The slurm back end needs the extra slurm.", "Add it with: pip install submitit")
    if {"%", "\\", "'", "\n"} & set(str(workspace.root)):
        raise InputError(
            f"Slurm cannot write under {workspace.root}.", "Use a workspace with no % \\ or ' in its path."
        )
