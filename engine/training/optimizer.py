"""AdamW as a spec describes it, its schedule, and optimizer state as plain tensors."""

from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor
from torch.optim import AdamW, Optimizer

from engine.spec import TrainingSpec

FIXED_RATE = "fixed_rate"
"""Marks a group of weights that `set_rate` leaves alone."""


def can_fuse(weights: Sequence[Tensor]) -> bool:
    return weights[0].device.type in ("cpu", "cuda")


def make_adamw(weights: Iterable[Tensor], lr: float, weight_decay: float) -> AdamW:
    weights = list(weights)
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": weight_decay},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    return AdamW(groups, lr=lr, fused=can_fuse(weights))


def schedule(spec: TrainingSpec, steps_done: int, total_steps: int) -> float:
    """The share of the full learning rate that the next step uses."""
    warmup_steps = round(spec.warmup * total_steps)
    if steps_done < warmup_steps:
        return (steps_done + 1) / warmup_steps
    return (total_steps - steps_done) / (total_steps - warmup_steps) if spec.decay == "linear" else 1.0


def set_rate(optimizer: Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["lr"] if group.get(FIXED_RATE) else rate


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{index}.{name}": value for index in state for name, value in state[index].items() if value is not None}


def load_optimizer_tensors(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = tensor.clone()  # Do not keep the checkpoint's file mapped.
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
