"""The spec of the recipe `reptile`, which meta-learns weights that adapt quickly.

Each outer step copies the weights, adapts the copy to one task with a few inner steps, and then updates the original.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from engine.errors import InputError
from engine.spec.marks import Flag, Needs
from engine.spec.training import Epochs, TrainingSpec
from engine.workload import Portion

MetaLayers = Literal["all", "embeddings", "attention", "top", "head"]
_DEFAULT_INNER_LR_FOR_ADAM = 3e-5
_VALIDATION_BATCH_RELATIVE_COST = 1 / 3
"""The cost of a meta-validation batch relative to a training batch. It has no backward pass."""


class ReptileSpec(TrainingSpec):
    """Meta-learn weights that fine-tune well on a new domain, with Reptile."""

    recipe: Literal["reptile"] = "reptile"
    epochs: Epochs = 5
    lr: Annotated[float, Flag("RATE"), Needs("outer_update", ("adamw",))] = Field(
        3e-5, ge=0, description="Learning rate of the outer AdamW."
    )
    weight_decay: Annotated[float, Needs("outer_update", ("adamw",))] = Field(
        0.0, ge=0, description="Weight decay of the outer AdamW. It applies to weight matrices only."
    )
    split: Annotated[Literal["even", "separated", "by-task"], Flag()] = Field(
        "even",
        description="Where a task's windows come from: all data sets (even), all but the held-out one (separated), "
        "or one data set at a time (by-task).",
    )
    held_out: Annotated[str, Flag("DATA_SET"), Needs("split", ("separated",))] = Field(
        "nat_questions",
        description="The training data set that no task trains on. It measures the adapted weights (meta-validation).",
    )
    feeding: Annotated[Literal["repeated", "different"], Flag()] = Field(
        "repeated", description="Whether each of a task's inner steps sees the same windows, or new ones."
    )
    batch_size: Annotated[int, Flag("WINDOWS")] = Field(18, ge=1, description="Windows in each inner step.")
    outer_update: Annotated[Literal["adamw", "interpolate"], Flag()] = Field(
        "adamw",
        description="How the weights are updated after a task: by AdamW on the meta-gradient, or by moving a share "
        "eps of the way to the adapted weights.",
    )
    eps: Annotated[float, Needs("outer_update", ("interpolate",))] = Field(
        0.1, ge=0, le=1, description="How far each outer step moves toward the adapted weights, from 0 to 1."
    )
    meta_gradient: Annotated[Literal["reptile", "fomaml"], Flag()] = Field(
        "reptile",
        description="reptile uses the weights minus the adapted weights. fomaml (first-order MAML) uses the adapted "
        "model's gradient on new windows of the task.",
    )
    meta_layers: Annotated[MetaLayers, Flag()] = Field(
        "all",
        description="The layers that the inner steps adapt. The others learn from the adapted model's gradient.",
    )
    inner_steps: int = Field(5, ge=1, le=10_000, description="Training steps on each task.")
    inner_optimizer: Literal["sgd", "adam"] = Field(
        "sgd", description="Optimizer of the inner steps: SGD, or Adam with beta1 = 0."
    )
    inner_lr: float = Field(0.1, ge=0, description="Learning rate of the inner steps. With adam, the default is 3e-5.")
    tasks_per_round: Annotated[int, Needs("split", ("even", "separated"))] = Field(
        21,
        ge=1,
        le=100_000,
        description="Number of tasks over which the meta-validation loss, that of the adapted weights on held-back "
        "windows, is averaged.",
    )

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        defaults = super().dependent_defaults(fields)
        if fields.get("inner_optimizer") == "adam":
            defaults["inner_lr"] = _DEFAULT_INNER_LR_FOR_ADAM
        return defaults

    @model_validator(mode="after")
    def _check_outer_update(self) -> Self:
        """Reject `outer_update=interpolate` if some weights must learn from the adapted model's gradient.

        They must with first-order MAML (`fomaml`), or if only some layers adapt. Interpolation only moves the weights
        toward the adapted ones, so it cannot apply a gradient.
        """
        if self.takes_outer_batch and self.outer_update != "adamw":
            setting = "meta_gradient=fomaml" if self.meta_gradient == "fomaml" else f"meta_layers={self.meta_layers}"
            raise ValueError(f"{setting} needs the outer AdamW, so it cannot be combined with outer_update=interpolate")
        return self

    @property
    def takes_outer_batch(self) -> bool:
        """Whether some weights learn from the adapted model's gradient, which takes one more batch of the task."""
        return self.meta_gradient == "fomaml" or self.meta_layers != "all"

    @property
    def distinct_inner_batches(self) -> int:
        """The number of different batches among the inner steps on one task. They may all repeat the same batch."""
        return self.inner_steps if self.feeding == "different" else 1

    def task_groups(self, names: Sequence[str]) -> list[list[str]]:
        """Divide the named data sets into groups. A task's batches mix one group, and tasks take the groups in turn."""
        if self.split == "by-task":
            return [[name] for name in names]
        if self.split == "separated":
            return [[name for name in names if name != self.held_out]]
        return [list(names)]

    def count_epoch_steps(self, groups: Sequence[Sequence[str]], fewest_windows: float) -> int:
        """The tasks that it takes to draw once through the smallest data set, which has `fewest_windows` to train on.

        A task is one outer step. It draws on one of the `groups` of data sets, and tasks take the groups in turn.
        Training and the time estimate both count the steps here.
        """
        windows_per_task = self.batch_size * self.distinct_inner_batches / len(groups[0])  # From each data set.
        return math.ceil(fewest_windows / windows_per_task) * len(groups)

    def epoch(self, train: Mapping[str, Portion]) -> tuple[int, float]:
        """Estimate the outer steps in an epoch, which ends with the smallest data set, and the tokens in a step."""
        groups = self.task_groups(list(train))
        portions = [train[name] for group in groups for name in group]
        if not portions:
            return 0, 0
        fewest_windows = min(portion.windows for portion in portions)
        # Each data set holds back its share of one batch for meta-validation, unless a separate data set serves for it.
        if self.split != "separated":
            fewest_windows -= self.batch_size / len(groups[0])
        steps = self.count_epoch_steps(groups, max(1, fewest_windows))

        batches_per_step = self.inner_steps + int(self.takes_outer_batch) + _VALIDATION_BATCH_RELATIVE_COST
        window_lengths = [portion.tokens / portion.windows for portion in portions]
        return steps, batches_per_step * self.batch_size * sum(window_lengths) / len(window_lengths)

    def check_training_sets(self, names: Sequence[str]) -> None:
        """Raise an InputError unless the named data sets can be divided among Reptile's tasks as `split` asks."""
        if self.split != "even" and len(names) < 2:
            raise InputError(
                f"--split {self.split} needs 2 or more training data sets, but there is 1. Add one with --train."
            )
        if self.split == "separated" and self.held_out not in names:
            raise InputError(
                f"--split separated holds out {self.held_out!r}, which is not among the training data sets. "
                f"Give --held-out one of: {', '.join(names)}."
            )
