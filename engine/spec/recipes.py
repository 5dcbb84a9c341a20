"""A spec class for each recipe. `registry.py` joins each to its method."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from engine.augment import Augmenter
from engine.augment.operations import augmentation_names, parse_operations
from engine.augment.probes import probes
from engine.augment.scope import EditPlace, EditWords
from engine.errors import InputError
from engine.model.combination import MAX_MEMBERS, read_combination
from engine.model.language_head import find_language_head
from engine.model.source import DEFAULT_ENCODER
from engine.plugins import ELSE_A_PLUGIN, extended
from engine.run_files import GENERATED, MEMBER, START, TEACHER
from engine.spec.base import MAX_COPIES, Epochs, EvalEvery, Lineage, Model, Spec, T, Train, Val
from engine.spec.marks import Flag, Needs, Reads
from engine.training.mixing import parse_mix, weights_of
from engine.workload import DataSize, Portion, Workload

SEVERAL_MODELS = "An ensemble or a set of experts cannot be trained further. Train its members, or average them."

MetaLayers = Literal["all", "embeddings", "attention", "top", "head"]
Keep = Annotated[Literal["best", "last"], Field(description="Keep the weights with the best validation F1, or last.")]


def loss_names() -> list[str]:
    return list(extended("LOSSES", dict.fromkeys(["window", "mentions"])))


class ScoringSpec(Spec):
    """A recipe that does not train. Given test data, it needs no val data."""

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {"val": ()} if fields.get("test") and not fields.get("folds") else super().dependent_defaults(fields)


class EvalSpec(ScoringSpec):
    """Score a run or a model, with no training."""

    recipe: Literal["eval"] = "eval"
    probe: Annotated[str | None, Flag(choices=probes)] = Field(
        None, description="Change the questions or passages first. `rqa probe` tries them all. It keeps no weights."
    )

    @field_validator("probe")
    @classmethod
    def _known_probe(cls, typed: str | None) -> str | None:
        if (name := typed and typed.strip().lower()) and name not in probes():
            raise ValueError(f"choose from {', '.join(probes())}. {ELSE_A_PLUGIN[:-1]}")
        return name

    @property
    def chosen_by_name(self) -> dict[str, Sequence[str]]:
        return super().chosen_by_name | {"PROBES": [self.probe or ""]}

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.val and not self.test:
            raise ValueError("there is nothing to score; give val or test data")
        return self


class TrainingSpec(Spec):
    """A recipe that takes steps."""

    model: Model = DEFAULT_ENCODER
    train: Train = ("indomain_train",)
    val: Val = ("indomain_val",)
    epochs: Epochs
    max_steps: Annotated[int | None, Flag("STEPS")] = Field(None, ge=0, description="Stop after this many steps.")
    shots: Annotated[int | None, Flag("N")] = Field(
        None, ge=0, description="Train on only N questions of each data set, which the seed draws. 0 takes no step."
    )
    lr: Annotated[float, Flag("RATE")] = Field(3e-5, ge=0, description="AdamW's learning rate.")
    eval_every: EvalEvery
    eval_at_start: bool = Field(True, description="Evaluate at step 0 too.")
    keep: Keep = "best"
    best_by: Annotated[
        Literal["f1", "em", "has_answer_f1", "no_answer_f1", "balanced_f1"], Needs("keep", ("best",))
    ] = Field("f1", description="The figure that chooses the best weights. balanced_f1 is the mean of the two halves.")
    patience: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="End the run after N evaluations with no new best."
    )
    warmup: float = Field(0.0, ge=0, le=1, description="Share of the steps over which the learning rate rises.")
    decay: Literal["none", "linear"] = Field("none", description="Whether the learning rate then falls to 0.")
    weight_decay: float = Field(0.0, ge=0, description="AdamW's weight decay, on matrices only.")
    clip: float | None = Field(None, gt=0, description="Clip the gradient to this norm.")
    checkpoint_seconds: float = Field(600.0, ge=0, description="Seconds between checkpoints.")

    @model_validator(mode="after")
    def _can_choose_weights(self) -> Self:
        if self.keep == "best" and not self.val:
            raise ValueError("keep=best needs validation data; give some, or set keep=last")
        if self.patience and not self.val:
            raise ValueError("patience needs validation data")
        return self

    def shots_of(self, split: str) -> int | None:
        return (self.shots or None) if split == "train" else None

    def total_steps(self, per_epoch: int) -> int:
        steps = 0 if self.shots == 0 else self.epochs * per_epoch
        return steps if self.max_steps is None else min(steps, self.max_steps)

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload:
        per_epoch, tokens = self.epoch({name: p for name, p in self.portions("train", sizes).items() if p.windows})
        steps = self.total_steps(per_epoch)
        evaluations = max(1, math.ceil(steps / self.eval_every) + self.eval_at_start) * bool(self.val)
        return replace(
            super().workload(model, sizes), evaluations=evaluations, steps=steps, tokens_per_step=round(tokens)
        )

    def epoch(self, train: Mapping[str, Portion]) -> tuple[int, float]:
        """An estimate of the steps in an epoch, and of the tokens in a step. With no steps, the time is unknown."""
        return 0, 0

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        if any(map(read_combination, inputs[START])):
            raise InputError(SEVERAL_MODELS)

    def check_parent(self, parent: Spec) -> None:
        super().check_parent(parent)
        if parent.makes_several_models:
            raise InputError(SEVERAL_MODELS)


class ShuffledSpec(TrainingSpec):
    """A recipe that trains on shuffled batches, with AdamW."""

    batch_size: Annotated[int, Flag("WINDOWS")] = Field(16, ge=1, description="Windows in a step.")
    mix: Annotated[str | None, Flag("NAME:WEIGHT+...")] = Field(
        None, description="Passes over a data set in an epoch, where not 1: newsqa:0.3+race:2."
    )

    @field_validator("mix")
    @classmethod
    def _weights_in_order(cls, typed: str | None) -> str | None:
        return typed and "+".join(f"{name}:{weight:.10g}" for name, weight in sorted(parse_mix(typed).items()))

    @property
    def share_without_answer(self) -> float:
        return 1.0

    def check_training_sets(self, names: Sequence[str]) -> None:
        weights_of(self.mix, names)

    def epoch(self, train: Mapping[str, Portion]) -> tuple[int, float]:
        drawn = tokens = 0.0
        for part, passes in zip(train.values(), self.passes(list(train)), strict=True):
            windows = part.answer_windows + (part.windows - part.answer_windows) * self.share_without_answer
            drawn += passes * (part.questions if self.draws_questions else windows)
            tokens += passes * part.tokens * windows / part.windows
        steps = math.ceil(drawn / self.batch_size)
        return steps, tokens / max(steps, 1)

    def passes(self, names: Sequence[str]) -> list[float]:
        """Over each data set, in an epoch."""
        return weights_of(self.mix, names) if names else []

    @property
    def draws_questions(self) -> bool:
        """Whether batch_size counts questions, and not windows."""
        return False


class SupervisedSpec(ShuffledSpec):
    """A recipe that trains toward the labelled answers."""

    empty_share: Annotated[float, Flag("SHARE")] = Field(
        1.0, ge=0, le=1, description="Share of the windows that hold no answer to train on in an epoch."
    )
    loss: Annotated[str, Flag(choices=loss_names)] = Field(
        "window",
        description="Train each window toward the labelled place, or all of a question's windows at once toward any "
        "mention of its answer. With `mentions`, batch_size counts questions.",
    )
    frozen_share: Annotated[float, Flag("SHARE")] = Field(
        0.0, ge=0, le=1, description="Share of the layers to leave as they are: the lowest, and the embeddings."
    )
    teacher: Annotated[str | None, Flag("RUN_OR_MODEL"), Reads(TEACHER, "run or model")] = Field(
        None, description="Also match this model's start and end distributions. Questions then need no answers."
    )
    teacher_weight: Annotated[float, Needs("teacher")] = Field(
        0.75, gt=0, le=1, description="The teacher's share of a labelled question's loss."
    )
    temperature: Annotated[float, Needs("teacher")] = Field(
        1.5, ge=0.01, le=100, description="What both models' logits are divided by."
    )
    adversary: Annotated[float | None, Flag("WEIGHT")] = Field(
        None, ge=0, description="Keep a small network from telling the data sets apart. With 0 it only watches."
    )
    adversary_lr: Annotated[float, Needs("adversary")] = Field(1e-3, gt=0, description="That network's learning rate.")
    generated: Annotated[str | None, Reads(GENERATED, "run")] = Field(
        None, description="A run of `generate`, whose questions join the training data as the data set `generated`."
    )
    augment: Annotated[str | None, Flag(choices=augmentation_names)] = Field(
        None,
        description="Add edited copies of the training passages: synonym replacement, or random insertion, swap or "
        "deletion; or a probe. A plus combines: sr+rd. sr and ri are for English only.",
    )
    alpha: Annotated[float, Flag("SHARE"), Needs("augment")] = Field(
        0.1, ge=0, le=1, description="Share of a passage's words to edit."
    )
    n_aug: Annotated[int, Flag("N"), Needs("augment")] = Field(
        1, ge=0, le=MAX_COPIES, description="Edited copies of each question."
    )
    edit_words: Annotated[EditWords, Flag(), Needs("augment")] = Field(
        "any", description="The class of words to edit, by their commonest sense in WordNet, or the stop words."
    )
    edit_place: Annotated[EditPlace, Flag(), Needs("augment")] = Field(
        "any", description="The third of each sentence to edit in; or only, or all but, the answer's sentence."
    )
    clean: Annotated[bool, Needs("augment")] = Field(False, description="Leave only lower-case letters in the copies.")

    @field_validator("augment")
    @classmethod
    def _known_operations(cls, typed: str | None) -> str | None:
        return typed and "+".join(parse_operations(typed))

    @field_validator("loss")
    @classmethod
    def _known_loss(cls, typed: str) -> str:
        if typed not in loss_names():
            raise ValueError(f"choose from {', '.join(loss_names())}. {ELSE_A_PLUGIN[:-1]}")
        return typed

    @model_validator(mode="after")
    def _synonyms_are_english(self) -> Self:
        if self.language not in (None, "en") and self.augmenter and self.augmenter.is_for_english:
            raise ValueError("sr, ri and edit_words are for English only; use rs or rd, on any word")
        return self

    @model_validator(mode="after")
    def _draws_windows_where_it_must(self) -> Self:
        if self.draws_questions and self.adversary is not None:
            raise ValueError("an adversary works on single windows, and so cannot go with loss=mentions")
        return self

    def needs_answers(self, split: str) -> bool:
        return not (split == "train" and self.teacher)

    def check_source(self, role: str, source: Spec) -> None:
        super().check_source(role, source)
        if role == GENERATED and source.recipe != "generate":
            raise InputError(f"generated must name a run of the recipe generate, not of {source.recipe}.")

    def check_training_sets(self, names: Sequence[str]) -> None:
        if self.generated and GENERATED in names:
            raise InputError(f"A training data set is called {GENERATED}, as the run's questions will be. Rename it.")
        super().check_training_sets(names := [*names, *[GENERATED] * bool(self.generated)])
        if self.adversary is not None and sum(map(bool, weights_of(self.mix, names))) < 2:
            raise InputError(
                "An adversary tells data sets apart, and needs 2 or more to train on.",
                "Add one with --train. `rqa data split --by COLUMN` makes a data set of each domain.",
            )

    def epoch(self, train: Mapping[str, Portion]) -> tuple[int, float]:
        return (0, 0) if self.generated else super().epoch(train)

    @property
    def trains_on_words(self) -> bool:
        return super().trains_on_words or self.loss == "mentions"

    @property
    def chosen_by_name(self) -> dict[str, Sequence[str]]:
        edits = (self.augment or "").split("+")
        return super().chosen_by_name | {"LOSSES": [self.loss], "AUGMENTATIONS": edits, "PROBES": edits}

    @property
    def share_without_answer(self) -> float:
        return self.empty_share

    def passes(self, names: Sequence[str]) -> list[float]:
        return [passes * (1 + self.n_aug * bool(self.augment)) for passes in super().passes(names)]

    @property
    def draws_questions(self) -> bool:
        return self.loss == "mentions"

    @property
    def augmenter(self) -> Augmenter | None:
        return self.augmenter_for(self.augment) if self.augment else None

    def augmenter_for(self, operations: str) -> Augmenter:
        settings = self.alpha, self.n_aug, self.clean, self.seed
        return Augmenter(operations, *settings, edit_words=self.edit_words, edit_place=self.edit_place)


class BaselineSpec(SupervisedSpec):
    """Train an encoder on the in-domain data."""

    recipe: Literal["baseline"] = "baseline"
    epochs: Epochs = 3
    eval_every: EvalEvery = 2000


class FinetuneSpec(SupervisedSpec):
    """Go on training a run or a model, on the out-of-domain data."""

    recipe: Literal["finetune"] = "finetune"
    model: Model = None
    train: Train = ("oodomain_train",)
    val: Val = ("oodomain_val",)
    epochs: Epochs = 5
    eval_every: EvalEvery = 10


class ReptileSpec(TrainingSpec):
    """Meta-learn a start for fine-tuning, on the in-domain data."""

    recipe: Literal["reptile"] = "reptile"
    epochs: Epochs = 5
    eval_every: EvalEvery = 1000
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


class MlmSpec(ShuffledSpec):
    """Adapt the encoder to new passages by masked language modelling, as a start for fine-tuning."""

    reads_passages_only: ClassVar[bool] = True

    recipe: Literal["mlm"] = "mlm"
    model: Model = None
    train: Train = ("oodomain_train",)
    val: Val = ("oodomain_val",)
    epochs: Epochs = 3
    eval_every: EvalEvery = 1000
    keep: Keep = "last"
    mask_share: Annotated[float, Flag("SHARE")] = Field(0.15, gt=0, le=1, description="Share of tokens to predict.")
    next_sentence: bool = Field(
        False, description="Also predict whether the second part of a window follows the first, as BERT did."
    )
    head_from: Annotated[str | None, Flag("NAME_OR_FOLDER"), Reads("head")] = Field(
        None, description="Encoder whose language-model head to use, if not the first model's or DistilBERT's."
    )

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        return super().inherited_inputs(lineage) | ({} if self.head_from else {"head": [lineage.first_model]})

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        find_language_head(inputs["head"][0], inputs[START][0], self.head_from)


class CombineSpec(ScoringSpec):
    """Join runs into an ensemble, a weight average or a set of experts, and score that."""

    joins_parents: ClassVar[bool] = True

    recipe: Literal["combine"] = "combine"
    method: Annotated[Literal["ensemble", "average", "experts"], Flag()] = Field(
        "ensemble", description="Mean logits, mean weights, or a run for each data set. A lone run joins its own start."
    )
    shares: Annotated[str | None, Flag("A+B+..."), Needs("method", ("ensemble", "average"))] = Field(
        None, description="Each member's share, if not equal. For two, the second's alone will do: 0.3."
    )
    experts: Annotated[str | None, Flag("NAME+NAME+..."), Needs("method", ("experts",))] = Field(
        None, description="A name for each --from. A data set goes to the expert of its name."
    )
    default_expert: Annotated[str | None, Flag("NAME"), Needs("method", ("experts",))] = Field(
        None, description="The expert for other data, and for `ask`, if not the first."
    )

    @field_validator("shares", mode="before")
    @classmethod
    def _shares_are_numbers(cls, typed: object) -> str | None:
        if str(typed).lower() in ("", "none"):
            return None
        try:
            numbers = [float(part) for part in str(typed).split("+")]
        except ValueError:
            numbers = [math.nan]
        if not all(0 <= n < math.inf for n in numbers) or (numbers[0] > 1 if len(numbers) == 1 else not any(numbers)):
            raise ValueError("give one number from 0 to 1, or a number for each member, as in 2+1+1")
        return "+".join(f"{number:.10g}" for number in numbers)

    @property
    def expert_names(self) -> list[str]:
        return [name.strip().lower() for name in (self.experts or "").split("+")]

    @property
    def default_expert_name(self) -> str:
        return (self.default_expert or self.expert_names[0]).strip().lower()

    def shares_of(self, members: int) -> list[float]:
        numbers = [float(part) for part in self.shares.split("+")] if self.shares else [1.0] * members
        numbers = [1 - numbers[0], *numbers] if len(numbers) == 1 else numbers
        if len(numbers) != members:
            raise InputError(f"shares is for {len(numbers)} members, but there are {members}. Give a number for each.")
        return [number / sum(numbers) for number in numbers]

    @property
    def makes_several_models(self) -> bool:
        return self.method != "average"

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        return {MEMBER: [*lineage.parents_starts, *lineage.starts] if len(lineage.starts) == 1 else lineage.starts}

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        super().check_inputs(inputs)
        self._check_member_count(len(inputs[MEMBER]))

    def check_parent_count(self, count: int) -> None:
        if not 1 <= count <= MAX_MEMBERS:
            raise InputError(f"The recipe combine joins 1 to {MAX_MEMBERS} runs. Give --from for each.")
        # How many starts a lone parent brings with it is known only once the inputs are.
        listed = self.expert_names if self.method == "experts" else (self.shares or "").split("+")
        self._check_member_count(count if count > 1 else max(2, len(listed)))

    def _check_member_count(self, members: int) -> None:
        names = self.expert_names
        if members > MAX_MEMBERS:
            raise InputError(f"With its starts, that run makes {members} members, and the limit is {MAX_MEMBERS}.")
        if self.method != "experts":
            self.shares_of(members)
        elif not all(names) or not len(set(names)) == len(names) == members:
            raise InputError(f"experts needs {members} different names, one for each member, as in general+race.")
        elif self.default_expert_name not in names:
            raise InputError(f"default_expert cannot be {self.default_expert!r}. Choose one of: {', '.join(names)}.")
