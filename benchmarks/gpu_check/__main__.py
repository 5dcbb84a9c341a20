"""Runs the GPU tests, training through the queue, and the benchmark, and writes one Markdown report.

It needs no network, and no installed rqa. Without a GPU it takes the same steps, small, on the CPU.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from benchmarks.gpu_check.breaking import CheckFailed, train_kill_and_resume
from benchmarks.speed.arena import in_fresh_process
from rqa_console.machine.gpus import read_driver
from rqa_console.machine.torch_check import judge_torch, try_torch_in_child_process

PROJECT = Path(__file__).parents[2]
_TIMEOUT_SECONDS = 480


@dataclass(frozen=True)
class Bench:
    """What the steps work with: a temporary folder for the model and the data, and whether there is a GPU."""

    scratch: Path
    on_gpu: bool

    @property
    def model(self) -> Path:
        return self.scratch / "distilbert-with-random-weights"

    @property
    def data(self) -> Path:
        return self.scratch / "data"


def run_module(*arguments: object) -> str:
    """Run `python -m` with these arguments, and return its output. Raises `CheckFailed` if it fails."""
    command = [sys.executable, "-m", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=PROJECT, text=True, process_group=0, **pipes) as process:
        try:
            output, messages = process.communicate(timeout=_TIMEOUT_SECONDS)
        finally:
            with suppress(ProcessLookupError):  # Its children would go on holding the GPU.
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise CheckFailed(f"{output[-20_000:]}\n{messages[-4000:]}")
    return output


def run_tests(bench: Bench) -> str:
    """Run the GPU tests, and return pytest's summary."""
    if bench.on_gpu:
        selection = ["-m", "gpu"]
        device = "GPU"
    else:
        selection = ["-m", "not gpu", "-k", "model_on_a_gpu"]  # `make test` has the rest.
        device = "pretend GPU"
    output = run_module("pytest", "tests/engine/gpu", *selection, "-q", "--tb=short", "-p", "no:cacheprovider")
    summary = output.strip().rpartition("\n")[2]
    if "passed" not in summary:
        raise CheckFailed(f"No test ran: {summary}")
    return f"On the {device}: {summary}."


def run_queue(bench: Bench) -> str:
    """Train, kill and resume through the real queue, and return what was seen as a Markdown table."""
    rows = train_kill_and_resume(bench.scratch / "workspace", bench.model, bench.data, bench.on_gpu)
    return "\n".join(f"| {what} | {seen} |" for what, seen in [("What", "Seen"), ("---", "---"), *rows])


def run_benchmark(bench: Bench) -> str:
    """Run the speed benchmark's three contests, and return its tables."""
    parts = ["--only", "training", "--only", "evaluation", "--only", "reptile"]
    length = ["--seconds", 75] if bench.on_gpu else ["--rounds", 1]
    printed = run_module("benchmarks.speed", "--model", bench.model, "--data", bench.data, *length, *parts)
    return printed.replace(f"{bench.scratch}{os.sep}", "").strip()


STEPS: dict[str, Callable[[Bench], str]] = {"tests": run_tests, "queue": run_queue, "benchmark": run_benchmark}


def attempt(name: str, bench: Bench) -> tuple[bool, str]:
    """Whether the step passed, and its section of the report. A failure does not keep the others from running."""
    print(f"{name}...", file=sys.stderr, flush=True)
    began = time.monotonic()
    passed = False
    try:
        text = STEPS[name](bench)
        passed = True
    except CheckFailed as error:
        text = f"```\n{error}\n```"
    except Exception:
        text = f"```\n{traceback.format_exc()}\n```"
    outcome = "passed" if passed else "FAILED"
    return passed, f"## {name.title()}: {outcome} in {time.monotonic() - began:.0f} s\n\n{text}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--report", type=Path, default="gpu-report.md", help="the file to write")
    parser.add_argument("--only", action="append", choices=STEPS, help="take this step alone; repeatable")
    arguments = parser.parse_args()
    began = time.monotonic()
    os.environ["HF_HUB_OFFLINE"] = "1"
    probed = try_torch_in_child_process()
    finding = judge_torch(probed, read_driver(), os.environ.get("CUDA_VISIBLE_DEVICES"))
    on_gpu = probed.get("kind") == "cuda"
    sections = [
        "# GPU check",
        f"{finding.found} {finding.mend or ''}".strip(),
        f"Python {platform.python_version()}, transformers {version('transformers')}, {os.cpu_count()} processors.",
    ]
    failed = []
    if finding.state == "problem":
        failed.append("torch")
    elif not on_gpu:
        sections.append("**No GPU was measured.** The model is tiny, and its speeds mean nothing.")

    def write_report(*new_sections: str) -> None:
        """Rewrite the report. This follows each step, so that a check that is cut off leaves what it has found."""
        sections.extend(new_sections)
        arguments.report.write_text("\n\n".join(sections) + "\n", encoding="utf-8")

    write_report()
    if not failed:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch).resolve(), on_gpu)
            in_fresh_process("benchmarks.gpu_check.made_up:write_model_and_data", bench.model, bench.data, not on_gpu)
            for name in arguments.only or STEPS:
                passed, section = attempt(name, bench)
                if not passed:
                    failed.append(name)
                write_report(section)
    verdict = f"FAILED: {', '.join(failed)}." if failed else "Every step passed."
    write_report(f"**{verdict}** The check took {(time.monotonic() - began) / 60:.1f} minutes.")
    print(*sections, sep="\n\n")
    print(f"Wrote {arguments.report}.", file=sys.stderr)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
