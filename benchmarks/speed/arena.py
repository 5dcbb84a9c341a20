"""Timing contenders in turn, each in a process of its own, so that peak memory and allocator settings are its own.

Nothing here imports torch: on Linux a child's peak memory starts from its parent's.
"""

import multiprocessing
import os
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from unittest.mock import patch

from engine.model.cpu_memory import CPU_WORKER_ENVIRONMENT

MIN_ROUNDS = 2
MAX_ROUNDS = 9


@dataclass(frozen=True)
class BenchmarkConfig:
    """The model, the data and the options that every contender works with."""

    model: Path
    data: Path
    scratch: Path
    rounds: int | None = None
    """None for as many as fit a contest's budget."""
    precision: str = "fp32"
    """Of every contender: fp32, bf16 or fp16."""
    on_cpu: bool = True
    contest_seconds: float | None = None


class Lap(NamedTuple):
    """One contender's work in one round: the tokens without padding, and the time that they took."""

    tokens: int
    seconds: float


class Contender(Protocol):
    """An implementation whose speed is measured."""

    def warm_up(self) -> None: ...

    def lap(self, number: int) -> Lap:
        """Do and time one round's work. Training has new batches in each, so no shape is seen twice."""


@dataclass
class ContenderResult:
    """A contender's laps, and its peak memory."""

    laps: list[Lap] = field(default_factory=list)
    peak_gb: float = 0.0

    @property
    def speeds(self) -> list[float]:
        return [lap.tokens / lap.seconds for lap in self.laps]

    def times_as_fast_as(self, other: "ContenderResult") -> list[float]:
        """The ratio of this speed to the other's in each round, since a shared machine's speed drifts."""
        return [mine / theirs for mine, theirs in zip(self.speeds, other.speeds, strict=True)]


def run_contest(
    contenders: Mapping[str, str], config: BenchmarkConfig, budget_seconds: float
) -> dict[str, ContenderResult]:
    """Time the contenders, each given as `module:class`, in turns, for as many rounds as fit the budget."""
    results = {name: ContenderResult() for name in contenders}
    deadline = time.monotonic() + budget_seconds
    with ExitStack() as stack:
        processes = {name: stack.enter_context(fresh_process()) for name in contenders}
        entered = []
        for name, path in contenders.items():  # A pool starts its process when it is first given work.
            as_a_worker = config.on_cpu and path.startswith("benchmarks.speed.ours:")
            with patch.dict(os.environ, CPU_WORKER_ENVIRONMENT if as_a_worker else {}):
                entered.append(processes[name].submit(_create_contender, path, config))
        for entry in entered:
            entry.result()
        for process in processes.values():
            process.submit(_warm_up).result()
        for done in range(1, (config.rounds or MAX_ROUNDS) + 1):
            began = time.monotonic()
            names = list(contenders)
            if done % 2 == 0:  # So that no contender always goes first.
                names.reverse()
            for name in names:
                lap, results[name].peak_gb = processes[name].submit(_lap, done).result()
                results[name].laps.append(lap)
                print(f"  {name}: {lap.tokens / lap.seconds:,.0f} tokens a second", file=sys.stderr)
            now = time.monotonic()
            next_round_end = now + (now - began)
            if not config.rounds and done >= MIN_ROUNDS and next_round_end > deadline:
                break
    if len({tuple(lap.tokens for lap in result.laps) for result in results.values()}) != 1:
        raise RuntimeError(f"The contenders did not work on the same tokens: {results}")
    return results


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def call(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(function)(*arguments)


def in_fresh_process(function: str, *arguments: object) -> Any:
    """Call a function, given as `module:name`, in a new process, and return its result."""
    with fresh_process() as process:
        return process.submit(call, function, *arguments).result()


def peak_host_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def format_spread(values: list[float], number_format: str) -> str:
    """The values as `median (lowest to highest)`."""
    middle, low, high = (format(pick(values), number_format) for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


_contender: Contender
"""In a contender's own process, that contender."""


def _create_contender(path: str, config: BenchmarkConfig) -> None:
    global _contender
    _contender = call(path, config)


def _warm_up() -> None:
    _contender.warm_up()


def _lap(number: int) -> tuple[Lap, float]:
    """Run a lap of this process's contender. Also returns its peak memory in GB, on the GPU if there is one."""
    import torch

    lap = _contender.lap(number)
    if torch.cuda.is_available():
        return lap, torch.cuda.max_memory_allocated() / 1e9
    return lap, peak_host_gb()
