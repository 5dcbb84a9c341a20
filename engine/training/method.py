"""What a training method is given, and what the loop needs from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from torch import Tensor

from engine.data.windows import Windows
from engine.file_cache import FileCache
from engine.model.reader import Reader
from engine.monitor import Monitor
from engine.training.backprop import Backprop


@dataclass(frozen=True)
class Setup:
    """What a training method is given beside its spec: the model, the backward pass and the data."""

    reader: Reader
    backprop: Backprop
    train: Mapping[str, Windows]
    """The training windows, by data set."""
    inputs: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """The folders and files that the spec declared, by role. On a resume, `start` is the run's own weights."""
    monitor: Monitor = field(default_factory=lambda: Monitor(lambda event: None))
    """Where a method sends warnings, and its progress if it takes long to set up."""
    logit_cache: FileCache | None = None
    """For the logits of other models, such as a teacher."""


@dataclass(frozen=True)
class StepResult:
    """What one training step reports: its metrics, and the number of tokens that it trained on."""

    metrics: dict[str, Tensor | float]
    """Single numbers to log, with `loss` among them. Leave tensors on the device, because reading one waits for it."""
    tokens: int


class Method(Protocol):
    """A way to train. It is made from a spec and a `Setup`, and the loop calls `step` until the steps are done."""

    @property
    def total_steps(self) -> int: ...

    def step(self, steps_done: int) -> StepResult:
        """Update the weights once. Random draws must depend only on the seed and `steps_done`."""

    def state_dict(self) -> dict[str, Tensor]:
        """All that a resume needs beside the model's weights, such as the optimizer's state."""

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore what `state_dict` returned."""


def add_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename each tensor to `prefix.name`, so that several state dicts can be merged into one."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def select_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors that are called `prefix.name`, by `name` alone. This undoes `add_prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
