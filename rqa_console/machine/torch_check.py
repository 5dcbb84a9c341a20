"""Whether torch can use this machine's GPU, and the mend if it cannot. `doctor` and workers give the same advice."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from engine.errors import RunError
from rqa_console.machine.environment import finding_rqa, hides_all_cards
from rqa_console.machine.gpus import CHECK_THE_DRIVER, USE_THE_CPU, Driver, read_driver
from rqa_console.machine.torch_builds import DEFAULT_BUILD, choose_build, why_no_build
from rqa_console.machine.torch_probe import probe

_PROBE_SECONDS = 180


class CheckResult(NamedTuple):
    check: str
    state: Literal["ok", "warning", "problem"]
    """A warning holds up only some runs."""
    found: str
    mend: str | None = None


def probe_in_a_process() -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "rqa_console.machine.torch_probe"]
    try:
        done = subprocess.run(
            command,
            env=finding_rqa(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return {"error": f"it gave no answer in {_PROBE_SECONDS} seconds."}
    if done.returncode:
        return {"error": done.stderr.strip().rpartition("\n")[2] or f"it ended with status {done.returncode}."}
    return dict(json.loads(done.stdout.splitlines()[-1]))


def judge_torch(
    probed: Mapping[str, Any], driver: Driver | None, visible_devices: str | None, expect_card: bool = False
) -> CheckResult:
    if "version" not in probed:
        return CheckResult("torch", "problem", f"It cannot be loaded: {probed['error']}", _install_advice(driver))
    torch, on_driver = f"torch {probed['version']}", f", driver {driver.version}" if driver else ""
    if driver and "capability" in probed:  # Of several kinds of GPU, this is the one that the build lacks.
        driver = driver._replace(capabilities=(tuple(probed["capability"]),))
    pick_a_build = _install_advice(driver)
    if "error" in probed:
        mend = pick_a_build if "capability" in probed else probed.get("mend", CHECK_THE_DRIVER)
        return CheckResult("torch", "problem", f"{torch}{on_driver}: {probed['error']}", mend)
    if probed["kind"] != "cpu":
        found = f"{torch} computes on the {probed['device']} in {probed['precision']}{on_driver}."
        return CheckResult("torch", "ok", found)
    if driver is None and not expect_card:
        found = f"{torch} computes on the CPU. There is no NVIDIA driver."
        return CheckResult("torch", "ok", " ".join([found, *probed.get("tips", ())]))
    if probed["cuda"] is None:
        found = f"{torch} is built for CPUs only, and this machine has a GPU{on_driver}."
        return CheckResult("torch", "problem", found, pick_a_build)
    if driver and int(probed["cuda"].split(".")[0]) > int(driver.cuda.split(".")[0]):
        found = f"{torch} needs CUDA {probed['cuda']}, and driver {driver.version} goes up to {driver.cuda}."
        return CheckResult("torch", "problem", found, pick_a_build)
    if visible_devices is not None and not expect_card:
        found = f"{torch} sees no GPU, with CUDA_VISIBLE_DEVICES={visible_devices!r}."
        return CheckResult("torch", "warning", found, "unset CUDA_VISIBLE_DEVICES")
    return CheckResult("torch", "problem", f"{torch} sees no GPU{on_driver}.", CHECK_THE_DRIVER)


def _install_advice(driver: Driver | None) -> str:
    """The command that installs the right build of torch into this environment, or why there is no such build."""
    build = DEFAULT_BUILD
    if driver:
        suitable = choose_build(driver.version, driver.capabilities)
        if suitable is None:
            return why_no_build(driver.version, driver.capabilities)
        build = suitable
    return f"{shlex.quote(sys.executable)} -m pip install --force-reinstall {build.pip_arguments}"


def require_given_card(visible_devices: str | None, in_slurm_job: bool) -> None:
    """A worker that was given a card must not train on the CPU in its place. This loads torch."""
    if visible_devices is None or hides_all_cards(visible_devices):
        return
    finding = judge_torch(probe(), read_driver(), visible_devices, expect_card=True)
    if finding.state != "ok":
        on_cpu = "For the CPU, set gpus = 0 under [slurm] in rqa.toml." if in_slurm_job else USE_THE_CPU
        raise RunError(f"The run cannot use its GPU: {finding.found} {on_cpu} For the GPU: {finding.mend}")
