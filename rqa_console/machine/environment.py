"""The environment of a new process: what is noted when a run is submitted, and how it is applied later."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName, LaunchEnvironment

# These are written to run.json, so nothing that can hold a secret belongs here.
_CARRIED = (
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_ORDER",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_HUB_OFFLINE",
    "LD_LIBRARY_PATH",
    "MKL_NUM_THREADS",
    "NLTK_DATA",
    "OMP_NUM_THREADS",
    "PYTHONPATH",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "RAYON_NUM_THREADS",
    "RQA_MPS",
    "TMPDIR",
    "TOKENIZERS_PARALLELISM",
    "WNSEARCHDIR",
    "XDG_CACHE_HOME",
)


def current_environment(workspace: Workspace, backend: BackendName = "local") -> LaunchEnvironment:
    return LaunchEnvironment(
        interpreter=workspace.portable(sys.executable),
        working_folder=workspace.portable(Path.cwd()),
        environment={name: os.environ[name] for name in _CARRIED if name in os.environ},
        visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        backend=backend,
    )


def environment_for(setting: LaunchEnvironment, devices: str | None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in (*_CARRIED, "CUDA_VISIBLE_DEVICES")}
    carried = {name: value for name, value in setting.environment.items() if name in _CARRIED}
    return inherited | carried | ({} if devices is None else {"CUDA_VISIBLE_DEVICES": devices})


def finding_rqa(environment: Mapping[str, str]) -> dict[str, str]:
    """In a checkout rqa need not be installed, so a process of this interpreter is told where the source is."""
    source = Path(__file__).parents[2]
    paths = list(filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))
    if str(source) in paths or not (source / "pyproject.toml").exists():
        return dict(environment)
    return {**environment, "PYTHONPATH": os.pathsep.join([*paths, str(source)])}


def hides_all_cards(visible_devices: str | None) -> bool:
    """Whether a value of CUDA_VISIBLE_DEVICES means no GPU, as an empty one, -1 and NoDevFiles all do."""
    return visible_devices is not None and not re.match(r"\s*(\d|GPU-|MIG-)", visible_devices)
