"""AdamW, the learning-rate schedule, and an optimizer's state as plain tensors."""

from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor
from torch.optim import AdamW, Optimizer

from engine.spec import TrainingSpec

FIXED_LR = "fixed_rate"
"""The key that marks a parameter group whose learning rate `set_lr` leaves alone."""


def can_fuse(weights: Sequence[Tensor]) -> bool:
    """Whether the weights are on a device where torch's fused optimizers are used."""
    return weights[0].device.type in ("cpu", "cuda")


def make_adamw(weights: Iterable[Tensor], lr: float, weight_decay: float) -> AdamW:
    """AdamW with weight decay on the matrices only, and not on biases and layer norms."""
    weights = list(weights)
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": weight_decay},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    return AdamW(groups, lr=lr, fused=can_fuse(weights))


def lr_multiplier(spec: TrainingSpec, steps_done: int, total_steps: int) -> float:
    """The share of the full learning rate that the next step uses: a linear warm-up, then a linear decay or none."""
    warmup_steps = round(spec.warmup * total_steps)
    if steps_done < warmup_steps:
        return (steps_done + 1) / warmup_steps
    if spec.decay == "linear":
        return (total_steps - steps_done) / (total_steps - warmup_steps)
    return 1.0


def set_lr(optimizer: Optimizer, lr: float) -> None:
    """Set the learning rate of every parameter group, except those that are marked as having a fixed rate."""
    for group in optimizer.param_groups:
        if not group.get(FIXED_LR):
            group["lr"] = lr


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    """An optimizer's state as a flat dict for a checkpoint, with keys such as `3.exp_avg` for its fourth weight."""
    tensors = {}
    for index, weight_state in optimizer.state_dict()["state"].items():
        for name, value in weight_state.items():
            if value is not None:
                tensors[f"{index}.{name}"] = value
    return tensors


def load_optimizer_tensors(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    """Restore the state that `optimizer_tensors` returned. The optimizer's hyperparameters stay as they are."""
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, name = key.split(".")
        weight_state = state.setdefault(int(index), {})
        weight_state[name] = tensor.clone()  # Do not keep the checkpoint's file mapped.
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
