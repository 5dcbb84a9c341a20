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

MIN_ROUNDS, MAX_ROUNDS = 2, 9


@dataclass(frozen=True)
class Setting:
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
    tokens: int
    seconds: float


class Contender(Protocol):
    def warm_up(self) -> None: ...

    def lap(self, number: int) -> Lap:
        """Training meets other batches in each lap, so that no contender gains by having seen their shapes."""


@dataclass
class Result:
    laps: list[Lap] = field(default_factory=list)
    peak_gb: float = 0.0

    @property
    def speeds(self) -> list[float]:
        return [lap.tokens / lap.seconds for lap in self.laps]

    def times_as_fast_as(self, other: "Result") -> list[float]:
        """Round by round, since a shared machine's speed drifts."""
        return [mine / theirs for mine, theirs in zip(self.speeds, other.speeds, strict=True)]


def contest(contenders: Mapping[str, str], setting: Setting, budget_seconds: float) -> dict[str, Result]:
    """`contenders` gives each one's class as `module:name`. Rounds go on while another fits the budget."""
    results, deadline = {name: Result() for name in contenders}, time.monotonic() + budget_seconds
    with ExitStack() as stack:
        processes = {name: stack.enter_context(fresh_process()) for name in contenders}
        entered = []
        for name, path in contenders.items():  # A pool starts its process when it is first given work.
            as_a_worker = setting.on_cpu and path.startswith("benchmarks.speed.ours:")
            with patch.dict(os.environ, CPU_WORKER_ENVIRONMENT if as_a_worker else {}):
                entered.append(processes[name].submit(_enter, path, setting))
        for entry in entered:
            entry.result()
        for process in processes.values():
            process.submit(_warm_up).result()
        for done in range(1, (setting.rounds or MAX_ROUNDS) + 1):
            began = time.monotonic()
            for name in list(contenders)[:: 1 if done % 2 else -1]:
                lap, results[name].peak_gb = processes[name].submit(_lap, done).result()
                results[name].laps.append(lap)
                print(f"  {name}: {lap.tokens / lap.seconds:,.0f} tokens a second", file=sys.stderr)
            if not setting.rounds and done >= MIN_ROUNDS and 2 * time.monotonic() - began > deadline:
                break
    if len({tuple(lap.tokens for lap in result.laps) for result in results.values()}) != 1:
        raise RuntimeError(f"The contenders did not work on the same tokens: {results}")
    return results


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def call(function: str, *arguments: object) -> Any:
    return pkgutil.resolve_name(function)(*arguments)


def in_fresh_process(function: str, *arguments: object) -> Any:
    with fresh_process() as process:
        return process.submit(call, function, *arguments).result()


def peak_host_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def spread(values: list[float], number_format: str) -> str:
    middle, low, high = (format(pick(values), number_format) for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


_contender: Contender


def _enter(path: str, setting: Setting) -> None:
    global _contender
    _contender = call(path, setting)


def _warm_up() -> None:
    _contender.warm_up()


def _lap(number: int) -> tuple[Lap, float]:
    import torch

    lap = _contender.lap(number)
    return lap, torch.cuda.max_memory_allocated() / 1e9 if torch.cuda.is_available() else peak_host_gb()
