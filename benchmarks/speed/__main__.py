"""Runs the parts of the benchmark, and prints their results as Markdown. Progress goes to standard error."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from benchmarks.speed import arena
from benchmarks.speed.arena import BenchmarkConfig, format_spread
from engine.errors import InputError
from engine.model.source import find_model
from engine.spec import Precision

OURS = "rqa"
FLOAT32 = "rqa in float32"
PADDED = "Padded to full length"
LIMIT = "The limit: matrix products alone"
FOLDERS = ("oodomain_train", "oodomain_val", "indomain_train")


def in_fresh_process(function: str, *arguments: object) -> Any:
    """Call a function of this package, given as `module:name`, in a new process."""
    return arena.in_fresh_process(f"benchmarks.speed.{function}", *arguments)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print("\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), end="\n\n", flush=True)


def race(title: str, contenders: dict[str, str], budget_seconds: float, config: BenchmarkConfig) -> None:
    """Time the contenders, each given as `module:class`, and print a table of their speeds against rqa's."""
    classes = {name: f"benchmarks.speed.{path}" for name, path in contenders.items()}
    if config.precision == "fp32":
        classes.pop(FLOAT32, None)
    results = arena.run_contest(classes, config, config.contest_seconds or budget_seconds)
    rows = []
    for name, result in results.items():
        speed_ratio = ""
        if name != OURS:
            ratio_format = ".0%" if name == LIMIT else ".2f"
            speed_ratio = format_spread(results[OURS].times_as_fast_as(result), ratio_format)
        peak_gb = "" if name == LIMIT else f"{result.peak_gb:.2f}"
        rows.append([name, format_spread(result.speeds, ",.0f"), speed_ratio, peak_gb])
    print_table([f"{title}, {len(results[OURS].laps)} rounds", "Tokens a second", "rqa against it", "Peak GB"], rows)


def preparing(config: BenchmarkConfig) -> None:
    """Print how long it takes to turn data files into windows, the first time and from the cache."""
    rows = []
    for questions in (15_000, 150_000):
        folder = config.scratch / f"questions-{questions}"
        in_fresh_process("preparing:write_repeated", config, folder, questions)
        first, second = (in_fresh_process("preparing:prepare", folder) for _ in range(2))
        counts = [f"{first.questions:,}", f"{first.windows:,}"]
        rows.append([*counts, f"{first.seconds:.1f} s", f"{first.peak_gb:.2f}", f"{second.seconds:.1f} s"])
    print_table(["Questions", "Windows", "The first time", "Peak GB", "The second time"], rows)


def whole_run(config: BenchmarkConfig) -> None:
    """Print where the time of a short fine-tuning run goes."""
    from benchmarks.speed.whole_run import STEPS, short_finetune

    run = short_finetune(config)
    event = in_fresh_process("whole_run:seconds_per_event", config)
    step = run.training_seconds / STEPS

    def of_a_step(seconds: float) -> str:
        return f"{seconds * 1000:,.2f} ms, or {seconds / step:.3%} of a step"

    rows = [
        ["From command to result", f"{run.seconds:.1f} s"],
        ["Of that, starting up", f"{run.starting_seconds:.1f} s"],
        [f"{STEPS} steps", f"{run.training_seconds:.1f} s"],
        ["Two evaluations", f"{run.evaluating_seconds:.1f} s"],
        ["A step's event and journal line, in the worker", of_a_step(event)],
        ["The dispatcher, the store and the follower, in processor time", of_a_step(run.monitoring_seconds_per_step)],
    ]
    print_table(["A short `finetune`", "Time"], rows)


PARTS: dict[str, Callable[[BenchmarkConfig], None]] = {
    "training": partial(
        race,
        "Training",
        {
            LIMIT: "limit:MatrixProducts",
            OURS: "ours:RqaTraining",
            FLOAT32: "ours:training_in_float32",
            "`Trainer`": "trainer:TrainerTraining",
            PADDED: "padded:PaddedTraining",
        },
        480,
    ),
    "evaluation": partial(
        race,
        "Evaluation",
        {OURS: "ours:RqaEvaluation", FLOAT32: "ours:evaluation_in_float32", PADDED: "padded:PaddedEvaluation"},
        150,
    ),
    "reptile": partial(
        race, "A Reptile step", {OURS: "ours:RqaReptileSteps", "Textbook": "padded:PaddedReptileSteps"}, 330
    ),
    "preparing": preparing,
    "run": whole_run,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data", type=Path, default="datasets", help=f"a folder that holds {', '.join(FOLDERS)}")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased-distilled-squad")
    parser.add_argument("--precision", choices=get_args(Precision), default="fast", help="of every contender")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part alone; repeatable")
    parser.add_argument("--rounds", type=int, help="of each contest; default: as many as fit its time, from 2 to 9")
    parser.add_argument("--seconds", type=float, help="the time of each contest; default: 16 minutes in all")
    arguments = parser.parse_args()
    missing = [folder for folder in FOLDERS if not (arguments.data / folder).is_dir()]
    if missing:
        parser.error(f"{arguments.data} has no {missing[0]}. Name the data with `make bench DATA=FOLDER`.")
    try:
        model = find_model(arguments.model).folder
    except InputError as error:
        parser.error(str(error))
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        precision, on_cpu = in_fresh_process("workload:resolve_precision", arguments.precision)
        folders = model.resolve(), arguments.data.resolve(), Path(scratch).resolve()
        config = BenchmarkConfig(*folders, arguments.rounds, precision, on_cpu, contest_seconds=arguments.seconds)
        if not on_cpu:  # Trainer would spread larger batches over all the GPUs.
            os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        print(f"{arguments.model} on {in_fresh_process('workload:describe', config)}\n", flush=True)
        for part in arguments.only or PARTS:
            print(f"{part}, from minute {(time.monotonic() - began) / 60:.1f}", file=sys.stderr)
            PARTS[part](config)
    print(f"The benchmark took {(time.monotonic() - began) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
