"""The environment of a new process: what is noted when a run is submitted, and how it is applied later."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from rqa_console.workspace.endpoints import KEY_ID, key_id
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import BackendName, LaunchEnvironment

# The variables that a run takes from its submitter. They are written to run.json, so none may hold a secret.
_RECORDED_VARIABLES = (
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
    """This process's interpreter, folder and variables, to be stored with a run that it submits."""
    variables = {name: os.environ[name] for name in _RECORDED_VARIABLES if name in os.environ}
    api_key_id = key_id(workspace)
    if api_key_id:
        variables[KEY_ID] = api_key_id
    return LaunchEnvironment(
        interpreter=workspace.portable(sys.executable),
        working_folder=workspace.portable(Path.cwd()),
        environment=variables,
        visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        backend=backend,
    )


def environment_for(launch_env: LaunchEnvironment, visible_devices: str | None) -> dict[str, str]:
    """The variables for a run's process: this process's, except for those that were recorded at submission.

    `visible_devices` becomes CUDA_VISIBLE_DEVICES, which None leaves unset.
    """
    replaced = (*_RECORDED_VARIABLES, "CUDA_VISIBLE_DEVICES")
    environment = {name: value for name, value in os.environ.items() if name not in replaced}
    for name, value in launch_env.environment.items():
        if name in _RECORDED_VARIABLES:  # An edited record must not set any other variable.
            environment[name] = value
    if visible_devices is not None:
        environment["CUDA_VISIBLE_DEVICES"] = visible_devices
    return environment


def with_rqa_importable(environment: Mapping[str, str]) -> dict[str, str]:
    """A copy of the environment in which a child process can import rqa, even from a checkout that is not installed."""
    source_root = Path(__file__).parents[2]
    python_path = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
    is_checkout = (source_root / "pyproject.toml").exists()
    if not is_checkout or str(source_root) in python_path:
        return dict(environment)
    return {**environment, "PYTHONPATH": os.pathsep.join([*python_path, str(source_root)])}


def hides_all_gpus(visible_devices: str | None) -> bool:
    """Whether a value of CUDA_VISIBLE_DEVICES means no GPU, as an empty one, -1 and NoDevFiles all do."""
    if visible_devices is None:
        return False
    starts_with_index_or_uuid = re.match(r"\s*(\d|GPU-|MIG-)", visible_devices)
    return not starts_with_index_or_uuid
