"""Installs the build of torch that suits this machine into the running Python's environment.

    python -m rqa_console.machine.install_torch ["PIP ARGUMENTS"]

PIP ARGUMENTS override the automatic choice, in this call and in later ones. The script does nothing if the right build
is already installed, and it needs only the standard library.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from rqa_console.machine.torch_builds import DEFAULT_BUILD, choose_build, why_no_build

LAST_INSTALL_FILE = Path(sys.prefix) / "torch-build.json"
"""What was last installed, and whether the user chose it."""
_CPU_BUILD = "torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu"
_NVIDIA_SMI_SECONDS = 60


def build_for_this_machine() -> str | None:
    """pip's arguments for the build that suits the GPUs that nvidia-smi lists, or None if it lists none."""
    driver_versions = re.findall(r"^\d+\.[\d.]+$", _query_gpus("driver_version"), re.MULTILINE)
    if not driver_versions:
        return None
    driver_version = driver_versions[0]
    # A query of its own, since an old driver refuses any query that names this field.
    listed = re.findall(r"^(\d+)\.(\d+)$", _query_gpus("compute_cap"), re.MULTILINE)
    capabilities = [(int(major), int(minor)) for major, minor in listed]
    build = choose_build(driver_version, capabilities)
    if build is None:
        sys.exit(f'{why_no_build(driver_version, capabilities)}\nTo use the CPU: make demo TORCH="{_CPU_BUILD}"')
    return build.pip_arguments


def _query_gpus(field: str) -> str:
    """Ask nvidia-smi for a field. Returns a line for each GPU, its error message, or "" if it is absent or hangs."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_NVIDIA_SMI_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def install(user_arguments: str) -> None:
    """Install torch unless the wanted build is there. `user_arguments` are the user's own for pip, or are empty."""
    previous = json.loads(LAST_INSTALL_FILE.read_text()) if LAST_INSTALL_FILE.exists() else {}
    user_chose_earlier = previous.get("given")  # Whether the last install's arguments were the user's.
    if user_chose_earlier and not user_arguments:
        return
    # A cluster's login node has no GPU, and must not undo the choice that was made on a node that has one.
    wanted = user_arguments or build_for_this_machine() or previous.get("arguments") or DEFAULT_BUILD.pip_arguments
    if wanted != previous.get("arguments"):
        print(f"Installing {wanted}", flush=True)
        # The reinstall is forced because, to pip, every build of one version is the same package.
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--force-reinstall", *shlex.split(wanted)]
        status = subprocess.run(pip).returncode
        if status:
            sys.exit(status)
    record = {"arguments": wanted, "given": bool(user_arguments)}
    if record != previous:
        LAST_INSTALL_FILE.write_text(json.dumps(record))


if __name__ == "__main__":
    install(" ".join(sys.argv[1:]).strip())
