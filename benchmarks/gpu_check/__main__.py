"""Runs the GPU tests, training through the queue, and the benchmark, and writes one Markdown report.

It needs no network, and no installed rqa. Without a card it takes the same steps, small, on the CPU.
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
from rqa_console.machine.torch_check import judge_torch, probe_in_a_process

PROJECT = Path(__file__).parents[2]
_PATIENCE_SECONDS = 480


@dataclass(frozen=True)
class Bench:
    """What the steps work with."""

    scratch: Path
    on_card: bool

    @property
    def model(self) -> Path:
        return self.scratch / "distilbert-with-random-weights"

    @property
    def data(self) -> Path:
        return self.scratch / "data"


def python(*arguments: object) -> str:
    command = [sys.executable, "-m", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=PROJECT, text=True, process_group=0, **pipes) as process:
        try:
            output, messages = process.communicate(timeout=_PATIENCE_SECONDS)
        finally:
            with suppress(ProcessLookupError):  # Its children would go on holding the card.
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise CheckFailed(f"{output[-20_000:]}\n{messages[-4000:]}")
    return output


def tests(bench: Bench) -> str:
    chosen = ["tests/engine/gpu", "-m", "gpu" if bench.on_card else "not gpu"]
    chosen += [] if bench.on_card else ["-k", "reading_on_a_card"]  # `make test` has the rest.
    summary = python("pytest", *chosen, "-q", "--tb=short", "-p", "no:cacheprovider").strip().rpartition("\n")[2]
    if "passed" not in summary:
        raise CheckFailed(f"No test ran: {summary}")
    return f"On the {'card' if bench.on_card else 'pretend card'}: {summary}."


def queue(bench: Bench) -> str:
    rows = train_kill_and_resume(bench.scratch / "workspace", bench.model, bench.data, bench.on_card)
    return "\n".join(f"| {what} | {seen} |" for what, seen in [("What", "Seen"), ("---", "---"), *rows])


def benchmark(bench: Bench) -> str:
    parts = [word for part in ("training", "evaluation", "reptile") for word in ("--only", part)]
    length = ["--seconds", 75] if bench.on_card else ["--rounds", 1]
    printed = python("benchmarks.speed", "--model", bench.model, "--data", bench.data, *length, *parts)
    return printed.replace(f"{bench.scratch}{os.sep}", "").strip()


STEPS: dict[str, Callable[[Bench], str]] = {"tests": tests, "queue": queue, "benchmark": benchmark}


def attempt(name: str, bench: Bench) -> tuple[bool, str]:
    """Whether the step passed, and its section of the report. A failure does not keep the others from running."""
    print(f"{name}...", file=sys.stderr, flush=True)
    began = time.monotonic()
    try:
        passed, text = True, STEPS[name](bench)
    except Exception as error:
        passed, text = False, f"```\n{str(error) if isinstance(error, CheckFailed) else traceback.format_exc()}\n```"
    return (
        passed,
        f"## {name.title()}: {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s\n\n{text}",
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--report", type=Path, default="gpu-report.md", help="the file to write")
    parser.add_argument("--only", action="append", choices=STEPS, help="take this step alone; repeatable")
    arguments, began = parser.parse_args(), time.monotonic()
    os.environ["HF_HUB_OFFLINE"] = "1"
    probed = probe_in_a_process()
    finding = judge_torch(probed, read_driver(), os.environ.get("CUDA_VISIBLE_DEVICES"))
    on_card, failed = probed.get("kind") == "cuda", ["torch"] * (finding.state == "problem")
    sections = [
        "# GPU check",
        f"{finding.found} {finding.mend or ''}".strip(),
        f"Python {platform.python_version()}, transformers {version('transformers')}, {os.cpu_count()} processors.",
        *["**No GPU was measured.** The model is tiny, and its speeds mean nothing."] * (not on_card and not failed),
    ]

    def write(*more: str) -> None:
        """After each step, so that a check that is cut off leaves what it has found."""
        sections.extend(more)
        arguments.report.write_text("\n\n".join(sections) + "\n", encoding="utf-8")

    write()
    if not failed:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch).resolve(), on_card)
            in_fresh_process("benchmarks.gpu_check.made_up:write_model_and_data", bench.model, bench.data, not on_card)
            for name in arguments.only or STEPS:
                passed, section = attempt(name, bench)
                failed += [name] * (not passed)
                write(section)
    verdict = f"FAILED: {', '.join(failed)}." if failed else "Every step passed."
    write(f"**{verdict}** The check took {(time.monotonic() - began) / 60:.1f} minutes.")
    print(*sections, sep="\n\n")
    print(f"Wrote {arguments.report}.", file=sys.stderr)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
