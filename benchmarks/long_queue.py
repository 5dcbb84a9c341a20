"""What a long queue costs: `python -m benchmarks.long_queue`. No run in it starts, since another holds the CPU."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from engine.events import Started
from rqa_console.lab import Lab
from rqa_console.studies.demo_data import write_demo_data
from tests.support.models import save_model
from tests.support.processes import kill_all, processes_of, spawn
from tests.support.runs import add, queued_run

IDLE_SECONDS = 180
SECONDS_TO_SETTLE = 30


def timed(root: Path, *arguments: object) -> float:
    """The seconds that an rqa command takes in the workspace `root`."""
    began = time.perf_counter()
    if spawn("--workspace", root, *arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait():
        raise SystemExit(f"rqa {arguments[0]} failed.")
    return time.perf_counter() - began


def measure(root: Path, runs: int, with_idle: bool) -> float:
    """Return the seconds that queueing `runs` runs takes. `with_idle` also prints what the waiting queue costs."""
    write_demo_data(root / "datasets")
    holder = add(queued_run(Lab(root).workspace), Started(0, "here", os.getpid()))
    lease = holder.lease()
    lease.acquire()
    lease.start_heartbeat()
    flags = [
        "--model",
        save_model(root / "model", "bert"),
        "--train",
        "demo/cooking_train",
        "--val",
        "demo/cooking_val",
    ]
    try:
        seconds = timed(root, "run", "finetune", *flags, "--seed", ",".join(map(str, range(runs))), "--detach")
        print(f"Queueing {runs:,} runs: {seconds:.1f} s", flush=True)
        if with_idle:
            time.sleep(SECONDS_TO_SETTLE)
            print(f"rqa ls: {statistics.median(timed(root, 'ls') for _ in range(5)):.2f} s, the median of 5")
            (dispatcher,) = processes_of(root, "dispatcher")
            print(f"The dispatcher: {dispatcher.cpu_percent(IDLE_SECONDS):.1f}% of a core, over {IDLE_SECONDS} s")
    finally:
        kill_all(root)
        lease.release()
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "XDG_CONFIG_HOME": folder}
        few = measure(Path(folder, "1000").resolve(), 1000, with_idle=False)
        many = measure(Path(folder, "10000").resolve(), 10_000, with_idle=True)
    print(f"Ten times the runs took {many / few:.1f} times as long.")
