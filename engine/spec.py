"""What a run can be. Flags, stored records and fingerprints all come from these classes.

A released default is frozen: fingerprints leave out the fields that have theirs.
"""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from engine.augment import Augmenter
from engine.augment.operations import parse_operations
from engine.errors import InputError

DEFAULT_ENCODER = "distilbert/distilbert-base-uncased"
SPLITS = ("train", "val", "test")
MIN_WINDOW_STRIDE = 32
MAX_COPIES = 256

Decoder = Literal["exact", "course", "probability"]


@dataclass(frozen=True)
class Flag:
    """Marks a field as common enough for a flag of its own."""

    metavar: str


@dataclass(frozen=True)
class Needs:
    """Marks a field that has an effect only while another has one of `values` or, with none given, any value."""

    field: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.field}={' or '.join(self.values)}" if self.values else self.field


Model = Annotated[
    str | None,
    Flag("NAME_OR_FOLDER"),
    Field(min_length=1, description="Encoder to start from: a Hugging Face name, NAME@REVISION, or a folder."),
]
Train = Annotated[tuple[str, ...], Flag("DATA"), Field(min_length=1, description="Data to train on.")]
Val = Annotated[tuple[str, ...], Flag("DATA"), Field(description="Data to validate on.")]
Epochs = Annotated[int, Flag("N"), Field(ge=1, le=1_000_000, description="Passes over the training data.")]
EvalEvery = Annotated[int, Flag("STEPS"), Field(ge=1, description="Steps between evaluations.")]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # Raise it when a recipe's results change for the same settings, so that old runs are not reused.
    method_version: ClassVar[int] = 1

    recipe: str
    model: Model = None
    val: Val = ("oodomain_val",)
    test: Annotated[tuple[str, ...], Flag("DATA")] = Field((), description="Data to score once, at the end.")
    limit: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="Use only N questions of each data set, the same ones for every seed."
    )
    seed: Annotated[int, Flag("N")] = Field(42, ge=0, lt=2**32, description="Seed of every random choice.")
    max_length: Annotated[int, Flag("TOKENS")] = Field(384, ge=MIN_WINDOW_STRIDE, description="Length of a window.")
    overlap: Annotated[int, Flag("TOKENS")] = Field(128, ge=0, description="Tokens that neighbouring windows share.")
    max_answer_length: Annotated[int, Flag("TOKENS")] = Field(30, ge=1, description="Longest answer to predict.")
    decoder: Annotated[Decoder, Flag("exact|course|probability")] = Field(
        "exact", description="How logits become an answer. Scores of `course` are always stored as well."
    )
    no_answer: Literal["auto", "on", "off"] = Field(
        "auto", description="Whether a prediction may be empty. auto: in data that has unanswerable questions."
    )
    no_answer_threshold: Annotated[float, Needs("no_answer", ("auto", "on"))] = Field(
        0.0, description="How far `no answer` must score above the best span. Higher gives fewer empty predictions."
    )

    @field_validator("model", *SPLITS, mode="before", check_fields=False)
    @classmethod
    def _accept_paths(cls, value: Any, info: ValidationInfo) -> Any:
        """A path may be a `Path`, and one data set needs no list around it."""
        if isinstance(value, list | tuple):
            return [str(entry) if isinstance(entry, PurePath) else entry for entry in value]
        if isinstance(value, str | PurePath):
            return str(value) if info.field_name == "model" else [str(value)]
        return value

    @field_validator("*", mode="before")
    @classmethod
    def _accept_none_as_text(cls, value: Any, info: ValidationInfo) -> Any:
        """Neither a flag nor TOML has another way to say it."""
        optional = type(None) in get_args(cls.model_fields[info.field_name or ""].annotation)
        return None if optional and isinstance(value, str) and value.lower() in ("", "none") else value

    @model_validator(mode="after")
    def _windows_advance(self) -> Self:
        if self.max_length - self.overlap < MIN_WINDOW_STRIDE:
            raise ValueError(
                f"an overlap of {self.overlap} leaves no room in a window of {self.max_length} tokens; "
                f"lower overlap to {self.max_length - MIN_WINDOW_STRIDE} or less, or raise max_length"
            )
        return self

    @property
    def data(self) -> dict[str, tuple[str, ...]]:
        return {split: getattr(self, split, ()) for split in SPLITS}

    @property
    def augmenter(self) -> Augmenter | None:
        return None

    def threshold_for(self, has_unanswerable: bool) -> float | None:
        """None where predictions are never empty. The course's decoder has no such rule."""
        allowed = self.no_answer == "on" or (self.no_answer == "auto" and has_unanswerable)
        return self.no_answer_threshold if allowed and self.decoder != "course" else None

    def uses(self, field: str) -> bool:
        needs = needs_of(type(self), field)
        if needs is None:
            return True
        value = getattr(self, needs.field)
        return value in needs.values if needs.values else bool(value)

    def changed_fields(self) -> dict[str, Any]:
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return {field: value for field, value in changed.items() if self.uses(field)}

    def check_training_sets(self, names: Sequence[str]) -> None:
        """Raises an InputError if the recipe cannot train on data sets of these names."""


class EvalSpec(Spec):
    """Score a run or a model, with no training."""

    recipe: Literal["eval"] = "eval"

    @model_validator(mode="before")
    @classmethod
    def _test_data_stands_alone(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"val": (), **fields} if fields.get("test") else fields

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.val and not self.test:
            raise ValueError("there is nothing to score; give val or test data")
        return self


class TrainingSpec(Spec):
    model: Model = DEFAULT_ENCODER
    train: Train = ("indomain_train",)
    val: Val = ("indomain_val",)
    epochs: Epochs
    max_steps: Annotated[int | None, Flag("STEPS")] = Field(None, ge=0, description="Stop after this many steps.")
    lr: Annotated[float, Flag("RATE")] = Field(3e-5, ge=0, description="AdamW's learning rate.")
    eval_every: EvalEvery
    keep: Literal["best", "last"] = Field("best", description="Keep the weights with the best validation F1, or last.")
    warmup: float = Field(0.0, ge=0, le=1, description="Share of the steps over which the learning rate rises.")
    decay: Literal["none", "linear"] = Field("none", description="Whether the learning rate then falls to 0.")
    weight_decay: float = Field(0.0, ge=0, description="AdamW's weight decay, on matrices only.")
    clip: float | None = Field(None, gt=0, description="Clip the gradient to this norm.")
    checkpoint_seconds: float = Field(600.0, ge=0, description="Seconds between checkpoints.")

    @model_validator(mode="after")
    def _can_choose_weights(self) -> Self:
        if self.keep == "best" and not self.val:
            raise ValueError("keep=best needs validation data; give some, or set keep=last")
        return self


class SupervisedSpec(TrainingSpec):
    batch_size: Annotated[int, Flag("WINDOWS")] = Field(16, ge=1, description="Windows in a step.")
    augment: Annotated[str | None, Flag("sr|ri|rs|rd")] = Field(
        None,
        description="Add edited copies of the training passages: synonym replacement, or random insertion, swap or "
        "deletion. A plus combines: sr+rd.",
    )
    alpha: Annotated[float, Flag("SHARE"), Needs("augment")] = Field(
        0.1, ge=0, le=1, description="Share of a passage's words to edit."
    )
    n_aug: Annotated[int, Flag("N"), Needs("augment")] = Field(
        1, ge=0, le=MAX_COPIES, description="Edited copies of each question."
    )
    clean: Annotated[bool, Needs("augment")] = Field(False, description="Leave only lower-case letters in the copies.")

    @field_validator("augment")
    @classmethod
    def _known_operations(cls, typed: str | None) -> str | None:
        return typed and "+".join(parse_operations(typed))

    @property
    def augmenter(self) -> Augmenter | None:
        return Augmenter(self.augment, self.alpha, self.n_aug, self.clean, self.seed) if self.augment else None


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
    split: Annotated[Literal["even", "separated", "by-task"], Flag("even|separated|by-task")] = Field(
        "even", description="A task mixes all data sets, mixes all but the held-out one, or takes one in turn."
    )
    held_out: Annotated[str, Flag("DATA_SET"), Needs("split", ("separated",))] = Field(
        "nat_questions", description="The training data set that is kept for meta-validation."
    )
    feeding: Annotated[Literal["repeated", "different"], Flag("repeated|different")] = Field(
        "repeated", description="Whether a task's inner steps see the same windows or new ones."
    )
    batch_size: Annotated[int, Flag("WINDOWS")] = Field(18, ge=1, description="Windows in an inner step.")
    outer_update: Annotated[Literal["adamw", "interpolate"], Flag("adamw|interpolate")] = Field(
        "adamw", description="Give AdamW w - w' as its gradient, or move eps of the way from w to w'."
    )
    eps: Annotated[float, Needs("outer_update", ("interpolate",))] = Field(
        0.1, ge=0, le=1, description="Share of the way that the weights move."
    )
    inner_steps: int = Field(5, ge=1, le=10_000, description="Steps on each task.")
    inner_optimizer: Literal["sgd", "adam"] = Field("sgd", description="SGD, or Adam with beta1 = 0.")
    inner_lr: float = Field(0.1, ge=0, description="The inner learning rate. For adam the default is 3e-5.")
    tasks_per_round: Annotated[int, Needs("split", ("even", "separated"))] = Field(
        21, ge=1, le=100_000, description="Tasks over which the meta-validation loss is averaged."
    )

    @model_validator(mode="before")
    @classmethod
    def _adam_has_its_own_rate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"inner_lr": 3e-5, **fields} if fields.get("inner_optimizer") == "adam" else fields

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


RECIPES: dict[str, type[Spec]] = {
    "baseline": BaselineSpec,
    "finetune": FinetuneSpec,
    "reptile": ReptileSpec,
    "eval": EvalSpec,
}


def needs_of(spec: type[Spec], field: str) -> Needs | None:
    return next((mark for mark in spec.model_fields[field].metadata if isinstance(mark, Needs)), None)


def flag_of(spec: type[Spec], field: str) -> Flag | None:
    return next((mark for mark in spec.model_fields[field].metadata if isinstance(mark, Flag)), None)


def fields_in_order(spec: type[Spec]) -> list[str]:
    """The start and the data first, then the recipe's own fields, then those that all recipes have."""
    own = [field for field in spec.model_fields if field not in Spec.model_fields]
    ordered = dict.fromkeys(["model", *SPLITS, "limit", *own, *Spec.model_fields])
    names = [field for field in ordered if field in spec.model_fields and field != "recipe"]
    # A field that needs a flag's value stays beside it; the other rarely used ones go last.
    return sorted(names, key=lambda field: not flag_of(spec, (needs_of(spec, field) or Needs(field)).field))


def choices_of(spec: type[Spec], field: str) -> list[str]:
    annotation, flag = spec.model_fields[field].annotation, flag_of(spec, field)
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return ["true", "false"] if annotation is bool else flag.metavar.split("|") if flag and "|" in flag.metavar else []


def spec_class(recipe: object) -> type[Spec]:
    if not isinstance(recipe, str) or recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose one of: {', '.join(RECIPES)}.")
    return RECIPES[recipe]


def parse_spec(fields: Mapping[str, Any], parents: int = 0) -> Spec:
    """Build the spec of a run with so many parents, or say in one message what is wrong with the fields."""
    kind = spec_class(fields.get("recipe"))
    if parents > 1:
        raise InputError(f"The recipe {fields['recipe']} starts from one run, not {parents}.")
    if parents and fields.get("model"):
        raise InputError("A run starts from a parent run or from a model, not both. Leave out --from or --model.")
    try:
        spec = kind.model_validate({**fields, "model": None} if parents else dict(fields))
    except ValidationError as error:
        raise InputError(" ".join(_explain(problem, kind) for problem in error.errors())) from None
    if not parents and not spec.model:
        raise InputError(f"The recipe {spec.recipe} needs a start. Give --from RUN or --model NAME_OR_FOLDER.")
    return spec


def field_problem(kind: type[Spec], field: str, value: Any) -> str | None:
    """What is wrong with one value, whatever the other fields hold."""
    try:
        kind.model_validate({field: value})
    except ValidationError as error:
        return next((_explain(problem, kind) for problem in error.errors() if problem["loc"][:1] == (field,)), None)
    return None


def _explain(problem: Mapping[str, Any], spec: type[Spec]) -> str:
    recipe = spec.model_fields["recipe"].default
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"Impossible settings: {message}."
    field = problem["loc"][0]
    if problem["type"] != "extra_forbidden":
        return f"{field} cannot be {problem['input']!r}: {message[0].lower()}{message[1:]}."
    close = difflib.get_close_matches(field, spec.model_fields, n=1)
    mend = f"Did you mean {close[0]!r}?" if close else f"`rqa run {recipe} --help` lists the fields."
    return f"The recipe {recipe} has no field {field!r}. {mend}"
