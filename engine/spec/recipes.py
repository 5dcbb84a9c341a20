"""The spec classes that recipes build on, and the recipes that add little to them."""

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
from engine.evaluation.metric_registry import all_metrics
from engine.model.combination import read_combination
from engine.model.language_head import find_language_head
from engine.model.source import DEFAULT_ENCODER
from engine.plugins import ELSE_A_PLUGIN, extended
from engine.run_files import GENERATED, START, TEACHER
from engine.spec.base import MAX_COPIES, Epochs, EvalEvery, Lineage, Model, Spec, T, Train, Val
from engine.spec.marks import Auto, Flag, Needs, Reads
from engine.spec.reader import ReaderSpec
from engine.training.mixing import parse_mix, weights_of
from engine.workload import DataSize, Portion, Workload

SEVERAL_MODELS = "An ensemble or a set of experts cannot be trained further. Train its members, or average them."
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS = 2, 5
_EVALUATING_SHARE_OF_TRAINING = 0.5

Keep = Annotated[Literal["best", "last"], Field(description="Keep the weights with the best validation F1, or last.")]


def loss_names() -> list[str]:
    return list(extended("LOSSES", dict.fromkeys(["window", "mentions"])))


def best_by_names() -> list[str]:
    return [*all_metrics(), "balanced_f1"]


class ScoringSpec(ReaderSpec):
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


class TrainingSpec(ReaderSpec):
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
    eval_every: EvalEvery = None
    eval_at_start: bool = Field(True, description="Evaluate at step 0 too.")
    keep: Annotated[Keep, Auto("best if there is test data or patience, else last")] = "last"
    best_by: Annotated[str, Flag(choices=best_by_names), Needs("keep", ("best",))] = Field(
        "f1", description="The metric that chooses the best weights. balanced_f1 is the mean of the two halves."
    )
    patience: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="End the run after N evaluations with no new best."
    )
    drop_overlap: bool = Field(True, description="Leave the passages of the val and test data out of training.")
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

    @field_validator("best_by")
    @classmethod
    def _known_metric(cls, typed: str) -> str:
        name = typed.strip().lower()
        if name not in best_by_names():
            raise ValueError(f"choose from {', '.join(best_by_names())}. {ELSE_A_PLUGIN[:-1]}")
        return name

    @property
    def chosen_by_name(self) -> dict[str, Sequence[str]]:
        return super().chosen_by_name | {"METRICS": [self.best_by]}

    @property
    def excludes_scored_passages(self) -> bool:
        return self.drop_overlap or super().excludes_scored_passages

    def steps_between_evaluations(self, total_steps: int, val_windows: float) -> int:
        """`eval_every`, or else what gives a handful of evaluations after step 0."""
        if self.eval_every:
            return self.eval_every
        # With its backward pass, a training window takes about as long as three val windows.
        training_cost = 3 * total_steps * getattr(self, "batch_size", 1)
        affordable = int(training_cost * _EVALUATING_SHARE_OF_TRAINING / max(val_windows, 1))
        evaluations = min(max(affordable, _FEWEST_EVALUATIONS), _MOST_EVALUATIONS)
        if self.patience:  # It counts evaluations, and must have the chance to run out well before the end.
            evaluations = _MOST_EVALUATIONS * self.patience
        return max(1, math.ceil(total_steps / evaluations))

    def shots_of(self, split: str) -> int | None:
        return (self.shots or None) if split == "train" else None

    def total_steps(self, per_epoch: int) -> int:
        steps = 0 if self.shots == 0 else self.epochs * per_epoch
        return steps if self.max_steps is None else min(steps, self.max_steps)

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload:
        per_epoch, tokens = self.epoch({name: p for name, p in self.portions("train", sizes).items() if p.windows})
        steps = self.total_steps(per_epoch)
        val_windows = sum(part.windows for part in self.portions("val", sizes).values())
        eval_every = self.steps_between_evaluations(steps, val_windows)
        evaluations = max(1, math.ceil(steps / eval_every) + self.eval_at_start) * bool(self.val)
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
        description="Train on edited copies of the passages too: synonym replacement, or random insertion, swap or "
        "deletion; or a probe. A plus combines: sr+rd. sr and ri are for English only.",
    )
    alpha: Annotated[float, Flag("SHARE"), Needs("augment")] = Field(
        0.1, ge=0, le=1, description="Share of a passage's words to edit."
    )
    n_aug: Annotated[int, Flag("N"), Needs("augment")] = Field(
        1, ge=0, le=MAX_COPIES, description="Edited copies of each question."
    )
    append_copies: Annotated[bool, Needs("augment")] = Field(
        False, description="Train on every copy in each epoch, which multiplies the steps."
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
    def chosen_by_name(self) -> dict[str, Sequence[str]]:
        edits = (self.augment or "").split("+")
        return super().chosen_by_name | {"LOSSES": [self.loss], "AUGMENTATIONS": edits, "PROBES": edits}

    @property
    def share_without_answer(self) -> float:
        return self.empty_share

    def passes(self, names: Sequence[str]) -> list[float]:
        versions = 1 + self.n_aug if self.augment and self.append_copies else 1
        return [passes * versions for passes in super().passes(names)]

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
    """Train a pretrained encoder to answer questions."""

    recipe: Literal["baseline"] = "baseline"
    epochs: Epochs = 3


class FinetuneSpec(SupervisedSpec):
    """Go on training a run or a model."""

    recipe: Literal["finetune"] = "finetune"
    model: Model = None
    train: Train = ("oodomain_train",)
    val: Val = ("oodomain_val",)
    epochs: Epochs = 5


class MlmSpec(ShuffledSpec):
    """Adapt the encoder to new passages by masked language modelling, as a start for fine-tuning."""

    reads_passages_only: ClassVar[bool] = True

    recipe: Literal["mlm"] = "mlm"
    model: Model = None
    train: Train = ("oodomain_train",)
    val: Val = ("oodomain_val",)
    epochs: Epochs = 3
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
