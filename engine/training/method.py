"""What a training method is given, and what the loop needs from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from torch import Tensor

from engine.data.windows import Windows
from engine.model.reader import Reader
from engine.monitor import Monitor
from engine.training.backprop import Backprop


@dataclass(frozen=True)
class Setup:
    """What a method is given beside its spec."""

    reader: Reader
    backprop: Backprop
    train: Mapping[str, Windows]
    """The training windows, by data set."""
    inputs: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """The folders and files that the spec declared, by role. On a resume, `start` is the run's own weights."""
    monitor: Monitor = field(default_factory=lambda: Monitor(lambda event: None))
    """For a method that takes long to get ready."""
    cache: Path | None = None
    """A folder that runs share, for what can be worked out again."""


@dataclass(frozen=True)
class StepResult:
    """What one step reports."""

    metrics: dict[str, Tensor | float]
    """Single numbers to log, with `loss` among them. Leave tensors on the device, because reading one waits for it."""
    tokens: int


class Method(Protocol):
    """A way to train. It is made from a spec and a `Setup`, and the loop calls `step` until the steps are done."""

    @property
    def total_steps(self) -> int: ...

    def step(self, steps_done: int) -> StepResult:
        """Update the weights once. What it draws must depend only on the seed and `steps_done`."""

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None: ...


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
