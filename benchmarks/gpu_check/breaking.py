"""Training through the real queue: once unbroken, and once cancelled, killed and resumed."""

import json
import os
import signal
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from engine.events import Checkpointed, Ended, Evaluated, Event, Prepared, Started, Stepped
from engine.files import sha256_of
from rqa_console.workspace import journal
from rqa_console.workspace.run_folder import RunFolder
from tests.support.processes import kill_all, spawn

_LEAST_GAIN_IN_F1 = 50
_TIMEOUT_SECONDS = 300


class CheckFailed(Exception):
    """A step of the check found a problem."""


def train_kill_and_resume(workspace: Path, model: Path, data: Path, on_gpu: bool) -> list[tuple[str, str]]:
    """Train one run straight through and another with a cancel and a kill. Returns the findings as table rows."""
    steps, rate = (400, 1e-4) if on_gpu else (100, 5e-3)
    flags = ["--model", model, "--train", data / "oodomain_train", "--val", data / "oodomain_val", "--lr", rate]
    flags += ["--precision", "fast", "--epochs", steps, "--max-steps", steps, "--eval-every", steps // 2]
    flags += ["--set", "warmup=0.1", "--set", "clip=1", "--set", "keep=best"]
    if not on_gpu:
        flags += ["--limit", 30, "--batch-size", 8]

    def rqa(*arguments: object) -> Any:
        command = spawn("--workspace", workspace, *arguments, "--json")
        output, messages = command.communicate(timeout=_TIMEOUT_SECONDS)
        if command.returncode:
            raise CheckFailed(f"`rqa {arguments[0]}` ended with status {command.returncode}:\n{messages[-2000:]}")
        return json.loads(output)

    try:
        unbroken = Path(rqa("run", "finetune", *flags)["folder"])
        broken = Path(rqa("run", "finetune", *flags, "--detach")["folder"])
        _wait_for_a_step(broken, attempt=1)
        run = RunFolder(2, broken)
        run.request_cancel()  # A fast GPU would be done before `rqa cancel` had started.
        _wait_until(lambda: run.status() == "cancelled", "stop when it was cancelled")
        rqa("resume", 2, "--detach")
        os.kill(_wait_for_a_step(broken, attempt=2).pid, signal.SIGKILL)
        _wait_until(lambda: rqa("show", 2)["status"] == "interrupted", "show as interrupted")
        rqa("resume", 2)
    finally:
        kill_all(workspace)
    return _compare_runs(unbroken, broken, on_gpu)


def _events(folder: Path, *kinds: type[Event]) -> list[Any]:
    """A run's events of these kinds, oldest first."""
    return [event for event in journal.newest_first(folder / journal.JOURNAL) if isinstance(event, kinds)][::-1]


def _wait_until(condition: Callable[[], Any], what: str) -> Any:
    """Poll `condition`, and return its first true value. `what` is what the run should do, for the error."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise CheckFailed(f"In {_TIMEOUT_SECONDS} seconds, the run did not {what}.")
        time.sleep(0.02)
    return value


def _wait_for_a_step(folder: Path, attempt: int) -> Started:
    """Wait until the run has taken a step in its nth attempt, and return the event that began that attempt."""

    def has_stepped() -> Started | None:
        seen = _events(folder, Started, Stepped, Ended)
        ends = [event for event in seen if isinstance(event, Ended)]
        if len(ends) >= attempt:
            raise CheckFailed(f"The run ended before it could be stopped: {ends[-1]}")
        starts = [event for event in seen if isinstance(event, Started)]
        if len(starts) == attempt and isinstance(seen[-1], Stepped):
            return starts[-1]
        return None

    return _wait_until(has_stepped, "take a step")


def _compare_runs(unbroken: Path, broken: Path, on_gpu: bool) -> list[tuple[str, str]]:
    """Check that both runs learned and that the broken one resumed from its checkpoint. Returns table rows."""
    (prepared,) = _events(unbroken, Prepared)
    checkpoint = _events(broken, Checkpointed)[0]
    resumed_from = _events(broken, Started)[-1].step
    curves = [[event.scores[0]["f1"] for event in _events(folder, Evaluated)] for folder in (unbroken, broken)]
    identical = len({sha256_of(folder / "best/model.safetensors") for folder in (unbroken, broken)}) == 1
    if on_gpu and any(event.device == "CPU" for folder in (unbroken, broken) for event in _events(folder, Prepared)):
        raise CheckFailed("A run trained on the CPU.")
    if not 0 < checkpoint.step == resumed_from:
        raise CheckFailed(f"The run resumed from step {resumed_from}, and its checkpoint is of step {checkpoint.step}.")
    if any(curve[-1] < curve[0] + _LEAST_GAIN_IN_F1 for curve in curves):
        raise CheckFailed(f"A run did not learn. Its F1, unbroken and resumed: {curves}")
    if not on_gpu and not identical:  # A GPU's kernels need not be deterministic.
        raise CheckFailed("The resumed run's weights are not the unbroken run's.")
    speed = statistics.median(event.tokens_per_second for event in _events(unbroken, Stepped))
    return [
        ("Device", f"{prepared.device}, {prepared.precision}"),
        (f"Real tokens a second, median of {prepared.total_steps} steps", f"{speed:,.0f}"),
        ("F1 of the unbroken run", f"{curves[0][0]:.1f} to {curves[0][-1]:.1f}"),
        (f"F1 after a cancel at step {resumed_from}, a `kill -9` and two resumes", f"{curves[1][-1]:.1f}"),
        ("Their kept weights", "identical" if identical else "not identical"),
    ]
