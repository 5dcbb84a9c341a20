"""The spec of the recipe `reptile`."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from engine.errors import InputError
from engine.spec.base import Epochs
from engine.spec.marks import Flag, Needs
from engine.spec.recipes import TrainingSpec
from engine.workload import Portion

MetaLayers = Literal["all", "embeddings", "attention", "top", "head"]


class ReptileSpec(TrainingSpec):
    """Meta-learn a start for fine-tuning, on the in-domain data."""

    recipe: Literal["reptile"] = "reptile"
    epochs: Epochs = 5
    lr: Annotated[float, Flag("RATE"), Needs("outer_update", ("adamw",))] = Field(
        3e-5, ge=0, description="Learning rate of the outer AdamW."
    )
    weight_decay: Annotated[float, Needs("outer_update", ("adamw",))] = Field(
        0.0, ge=0, description="Weight decay of the outer AdamW, on matrices only."
    )
    split: Annotated[Literal["even", "separated", "by-task"], Flag()] = Field(
        "even", description="A task mixes all data sets, mixes all but the held-out one, or takes one in turn."
    )
    held_out: Annotated[str, Flag("DATA_SET"), Needs("split", ("separated",))] = Field(
        "nat_questions", description="The training data set that is kept for meta-validation."
    )
    feeding: Annotated[Literal["repeated", "different"], Flag()] = Field(
        "repeated", description="Whether a task's inner steps see the same windows or new ones."
    )
    batch_size: Annotated[int, Flag("WINDOWS")] = Field(18, ge=1, description="Windows in an inner step.")
    outer_update: Annotated[Literal["adamw", "interpolate"], Flag()] = Field(
        "adamw", description="Give AdamW w - w' as its gradient, or move eps of the way from w to w'."
    )
    eps: Annotated[float, Needs("outer_update", ("interpolate",))] = Field(
        0.1, ge=0, le=1, description="Share of the way that the weights move."
    )
    meta_gradient: Annotated[Literal["reptile", "fomaml"], Flag()] = Field(
        "reptile", description="The outer gradient: w - w', or first-order MAML's, at w' on new windows of the task."
    )
    meta_layers: Annotated[MetaLayers, Flag()] = Field(
        "all", description="What the inner steps adapt. The rest learns from its gradient at w'."
    )
    inner_steps: int = Field(5, ge=1, le=10_000, description="Steps on each task.")
    inner_optimizer: Literal["sgd", "adam"] = Field("sgd", description="SGD, or Adam with beta1 = 0.")
    inner_lr: float = Field(0.1, ge=0, description="The inner learning rate. For adam the default is 3e-5.")
    tasks_per_round: Annotated[int, Needs("split", ("even", "separated"))] = Field(
        21, ge=1, le=100_000, description="Tasks over which the meta-validation loss is averaged."
    )

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        own = {"inner_lr": 3e-5} if fields.get("inner_optimizer") == "adam" else {}
        return super().dependent_defaults(fields) | own

    @model_validator(mode="after")
    def _gradients_have_an_optimizer(self) -> Self:
        if self.takes_outer_batch and self.outer_update != "adamw":
            chosen = "meta_gradient=fomaml" if self.meta_gradient == "fomaml" else f"meta_layers={self.meta_layers}"
            raise ValueError(f"{chosen} needs the outer AdamW, and cannot go with outer_update=interpolate")
        return self

    @property
    def takes_outer_batch(self) -> bool:
        """Whether some weights learn from a gradient at w', on new windows of the task."""
        return self.meta_gradient == "fomaml" or self.meta_layers != "all"

    def epoch(self, train: Mapping[str, Portion]) -> tuple[int, float]:
        parts = [part for name, part in train.items() if self.split != "separated" or name != self.held_out]
        if not parts:
            return 0, 0
        groups, mixed = (len(parts), 1) if self.split == "by-task" else (1, len(parts))
        from_each = self.batch_size / mixed * (self.inner_steps if self.feeding == "different" else 1)
        held_back = 0 if self.split == "separated" else self.batch_size / mixed
        steps = math.ceil(max(1, min(part.windows for part in parts) - held_back) / from_each) * groups
        batches = self.inner_steps + self.takes_outer_batch + 1 / 3  # Meta-validation has no backward pass.
        return steps, batches * self.batch_size * sum(part.tokens / part.windows for part in parts) / len(parts)

    def check_training_sets(self, names: Sequence[str]) -> None:
        if self.split != "even" and len(names) < 2:
            raise InputError(
                f"The split {self.split} needs 2 or more training data sets, and has 1. Add one with --train."
            )
        if self.split == "separated" and self.held_out not in names:
            raise InputError(
                f"The split separated holds out {self.held_out!r}, which is not among the training data sets. "
                f"Give --held-out one of: {', '.join(names)}."
            )
