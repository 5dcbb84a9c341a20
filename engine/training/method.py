"""What the loop needs from a training method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class StepResult:
    """Losses stay on the device, because reading one waits for it."""

    loss: Tensor
    tokens: int
    lr: float
    meta_val_loss: Tensor | None = None


class Method(Protocol):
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
