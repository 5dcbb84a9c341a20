"""Whether torch can use this machine's GPU, and how to fix it if not. `doctor` and workers give the same advice."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from engine.errors import RunError
from rqa_console.machine.environment import hides_all_gpus, with_rqa_importable
from rqa_console.machine.gpus import CHECK_THE_DRIVER, USE_THE_CPU, Driver, read_driver
from rqa_console.machine.torch_builds import DEFAULT_BUILD, choose_build, why_no_build
from rqa_console.machine.torch_probe import try_torch

_PROBE_SECONDS = 180


class CheckResult(NamedTuple):
    """The result of one check by `rqa doctor`. The field names are keys of its JSON."""

    check: str
    state: Literal["ok", "warning", "problem"]
    """A warning affects only some runs."""
    found: str
    """What the check found, as a sentence."""
    mend: str | None = None
    """How to fix it."""


def try_torch_in_child_process() -> dict[str, Any]:
    """Try a small computation with torch in a child process, and return the report of `torch_probe.try_torch`.

    If the process crashed or hung, the report has only an `error`.
    """
    command = [sys.executable, "-P", "-m", "rqa_console.machine.torch_probe"]
    try:
        child = subprocess.run(
            command,
            env=with_rqa_importable(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return {"error": f"it gave no answer in {_PROBE_SECONDS} seconds."}
    if child.returncode:
        last_error_line = child.stderr.strip().rpartition("\n")[2]
        return {"error": last_error_line or f"it ended with status {child.returncode}."}
    return dict(json.loads(child.stdout.splitlines()[-1]))


def judge_torch(
    report: Mapping[str, Any], driver: Driver | None, visible_devices: str | None, expect_gpu: bool = False
) -> CheckResult:
    """Say whether torch works as it should here, and how to fix it if not.

    `report` is from `torch_probe.try_torch`, which tries a small computation. `driver` is None if there is no NVIDIA
    driver. With `expect_gpu`, computing on the CPU is always a problem.
    """
    if "version" not in report:
        return CheckResult("torch", "problem", f"torch cannot be loaded: {report['error']}", _install_advice(driver))
    torch = f"torch {report['version']}"

    if "error" in report:
        hint = report.get("hint", CHECK_THE_DRIVER)
        if "capability" in report:  # Given only if torch has no kernels for this GPU. Advise a build that has.
            if driver:
                driver = driver._replace(capabilities=(tuple(report["capability"]),))
            hint = _install_advice(driver)
        return CheckResult("torch", "problem", f"{torch}{_driver_suffix(driver)}: {report['error']}", hint)
    device_kind = report["kind"]
    if device_kind != "cpu":
        finding = f"{torch} computes on the {report['device']} in {report['precision']}{_driver_suffix(driver)}."
        return CheckResult("torch", "ok", finding)
    if driver is None and not expect_gpu:
        finding = f"{torch} computes on the CPU. There is no NVIDIA driver."
        return CheckResult("torch", "ok", " ".join([finding, *report.get("tips", ())]))

    # torch computes on the CPU although there should be a GPU.
    if report["cuda"] is None:
        finding = f"{torch} is built for CPUs only, and this machine has a GPU{_driver_suffix(driver)}."
        return CheckResult("torch", "problem", finding, _install_advice(driver))
    if driver and _major_version(report["cuda"]) > _major_version(driver.cuda):
        finding = (
            f"{torch} needs CUDA {report['cuda']}, and driver {driver.version} supports only up to CUDA {driver.cuda}."
        )
        return CheckResult("torch", "problem", finding, _install_advice(driver))
    if visible_devices is not None and not expect_gpu:
        finding = f"{torch} sees no GPU, with CUDA_VISIBLE_DEVICES={visible_devices!r}."
        return CheckResult("torch", "warning", finding, "unset CUDA_VISIBLE_DEVICES")
    return CheckResult("torch", "problem", f"{torch} sees no GPU{_driver_suffix(driver)}.", CHECK_THE_DRIVER)


def _driver_suffix(driver: Driver | None) -> str:
    return f", driver {driver.version}" if driver else ""


def _major_version(version: str) -> int:
    return int(version.split(".")[0])


def _install_advice(driver: Driver | None) -> str:
    """The command that installs the right build of torch into this environment, or why there is no such build."""
    build = DEFAULT_BUILD
    if driver:
        suitable = choose_build(driver.version, driver.capabilities)
        if suitable is None:
            return why_no_build(driver.version, driver.capabilities)
        build = suitable
    return f"{shlex.quote(sys.executable)} -m pip install --force-reinstall {build.pip_arguments}"


def require_assigned_gpu(visible_devices: str | None, in_slurm_job: bool) -> None:
    """Raise a RunError if a worker was given a GPU that torch cannot use, so that it does not train on the CPU instead.

    This loads torch.
    """
    if visible_devices is None or hides_all_gpus(visible_devices):
        return
    trial_report = try_torch()  # From a small computation on the device that the run would use.
    result = judge_torch(trial_report, read_driver(), visible_devices, expect_gpu=True)
    if result.state == "ok":
        return
    cpu_hint = "To run on the CPU instead, set gpus = 0 under [slurm] in rqa.toml." if in_slurm_job else USE_THE_CPU
    raise RunError(f"The run cannot use its GPU: {result.found} {cpu_hint} To fix the GPU: {result.mend}")
