"""`Spec`: the fields that every recipe has, and what rqa asks of a recipe before it runs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from engine.augment import Augmenter
from engine.errors import InputError
from engine.evaluation.languages import language_code
from engine.run_files import START
from engine.spec.marks import Auto, Flag, Needs, Reads, mark_of, marks_of
from engine.spec.neutral import neutral_values, preset_values
from engine.workload import DataSize, Workload

SPLITS = ("train", "val", "test")
MAX_COPIES = 256

T = TypeVar("T")


Model = Annotated[
    str | None,
    Flag("NAME_OR_FOLDER"),
    Field(min_length=1, description="Encoder to start from: a Hugging Face name, NAME@REVISION, or a folder."),
]
Train = Annotated[tuple[str, ...], Flag("DATA"), Field(min_length=1, description="Data to train on.")]
Val = Annotated[tuple[str, ...], Flag("DATA"), Field(description="Data to validate on.")]
Epochs = Annotated[int, Flag("N"), Field(ge=1, le=1_000_000, description="Passes over the training data.")]
EvalEvery = Annotated[
    int | None,
    Flag("STEPS"),
    Field(
        ge=1, description="Steps between evaluations. Left out, a run evaluates 3 to 6 times, or more with patience."
    ),
]


class Lineage(NamedTuple, Generic[T]):
    """The models and runs that a run descends from, in whatever form the caller knows them."""

    starts: Sequence[T]
    """Its parents, or else its model."""
    parents_starts: Sequence[T]
    """What its first parent started from."""
    first_model: T
    """The model that its line of ancestors began with."""


class Spec(BaseModel):
    """What to run: a recipe, and a value for each of its fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # Raise it when a recipe's results change for the same settings, so that old runs are not reused.
    method_version: ClassVar[int] = 1
    joins_parents: ClassVar[bool] = False
    reads_passages_only: ClassVar[bool] = False
    """Its training data needs no answers, and never includes a passage that it is scored on."""

    unused_fields: ClassVar[frozenset[str]] = frozenset()
    """Fields of a base class that mean nothing in this recipe, and are not offered."""
    is_scored: ClassVar[bool] = True
    """If not, its val and test data are named only so that their passages are left alone."""

    recipe: str
    model: Model = None
    val: Val = ("oodomain_val",)
    test: Annotated[tuple[str, ...], Flag("DATA")] = Field((), description="Data to score once, at the end.")
    limit: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="Use only N questions of each data set, the same ones for every seed."
    )
    seed: Annotated[int, Flag("N")] = Field(42, ge=0, lt=2**32, description="Seed of every random choice.")
    preset: Annotated[Literal["paper", "0.2"] | None, Flag("paper|0.2")] = Field(
        None, description="In place of today's defaults, take the settings of Lin and Zhou (2022), or of rqa 0.2."
    )
    language: Annotated[str | None, Flag("CODE"), Auto("zh, ja, ko or th by the script, else the parent's")] = Field(
        None, description="Score by the rule of this language, such as de or zh. With none, by SQuAD's."
    )
    holdout: Annotated[float | None, Flag("SHARE"), Auto("0.2 of your training data, if there is no --val")] = Field(
        None, gt=0, lt=1, description="Validate on only this share of val, and keep that part out of training."
    )
    folds: Annotated[int | None, Flag("N")] = Field(
        None, ge=2, le=100, description="Cross-validate: cut val, by default the training data, into N folds."
    )
    fold: Annotated[int, Flag("N"), Needs("folds")] = Field(
        1, ge=1, description="The fold to validate on, from 1. It is left out of training."
    )
    group: Annotated[str, Flag("COLUMN"), Auto("title or document_id if the data has documents, else passage")] = Field(
        "passage", min_length=1, description="The unit that holdout and folds never split."
    )

    leave_out: Annotated[str | None, Flag("DATA_SET")] = Field(
        None, description="Drop this data set from train and val, and keep only it in test, which by default is val."
    )

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that follow from other fields. With folds, val is the training data."""
        defaults: dict[str, Any] = {}
        if str(fields.get("folds")).lower() not in ("", "none"):
            # A recipe that does not train takes fine-tuning's, so that it meets the same questions.
            default = cls.model_fields["train"].default if "train" in cls.model_fields else ("oodomain_train",)
            defaults["val"] = fields.get("train", default)
        if str(fields.get("leave_out")).lower() not in ("", "none"):
            defaults["test"] = fields.get("val", defaults.get("val", cls.model_fields["val"].default))
        return defaults

    @model_validator(mode="before")
    @classmethod
    def _take_dependent_defaults(cls, fields: dict[str, Any]) -> dict[str, Any]:
        merged = {**preset_values(cls, str(fields.get("preset"))), **cls.dependent_defaults(fields), **fields}
        automatic = marks_of(cls, Auto)
        return {name: value for name, value in merged.items() if name not in automatic or not _is_auto(value)}

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.folds and (self.fold > self.folds or not self.val):
            raise ValueError(f"there is no fold {self.fold} of {self.folds}" if self.val else "folds needs val data")
        if self.folds and self.holdout:
            raise ValueError("holdout and folds both choose a part of val; give only one of them")
        return self

    @field_validator("*", mode="before")
    @classmethod
    def _accept_other_spellings(cls, value: Any, info: ValidationInfo) -> Any:
        """A path may be a `Path`, and one data set needs no list. None may be text, as flags and TOML have no other."""
        value = str(value) if isinstance(value, PurePath) else value
        if info.field_name in SPLITS and isinstance(value, str | list | tuple):
            return [value] if isinstance(value, str) else [str(e) if isinstance(e, PurePath) else e for e in value]
        optional = type(None) in get_args(cls.model_fields[info.field_name or ""].annotation)
        return None if optional and isinstance(value, str) and value.lower() in ("", "none") else value

    @field_validator("language")
    @classmethod
    def _language_is_a_code(cls, typed: str | None) -> str | None:
        return typed and language_code(typed)

    @property
    def data(self) -> dict[str, tuple[str, ...]]:
        return {split: getattr(self, split, ()) for split in SPLITS}

    def needs_answers(self, split: str) -> bool:
        return not self.reads_passages_only if split == "train" else self.is_scored

    def reads_passages_of(self, split: str) -> bool:
        """Whether a file of that split may hold passages and no questions."""
        return self.reads_passages_only if split == "train" else not self.is_scored

    @property
    def divides_val(self) -> bool:
        """Whether it validates on only a part of its val data: a fold, or the held-out share."""
        return bool(self.folds or self.holdout)

    @property
    def excludes_scored_passages(self) -> bool:
        """Whether the passages of its val and test data are dropped from its training data."""
        return self.reads_passages_only

    def leaves_out(self, dataset: str) -> bool:
        """A data set's name may have its folder in front, to tell it from another of that name."""
        return bool(self.leave_out) and f"/{dataset}".lower().endswith(f"/{self.leave_out}".lower())

    @property
    def augmenter(self) -> Augmenter | None:
        return None

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload | None:
        """The tokens that it puts through a model, if it has one. `sizes` has each split's data sets by name."""
        return None

    def encoders(self, of_parents: Sequence[int]) -> int:
        """How many read each token, given that count for each of its parents."""
        return max(of_parents, default=1)

    def shots_of(self, split: str) -> int | None:
        """How many questions of each of the split's data sets it draws by its seed, if not all."""
        return None

    def uses(self, field: str) -> bool:
        """Whether the field has an effect, given the others."""
        if field in self.unused_fields:
            return False
        if field == "group":
            return self.divides_val
        needs = mark_of(type(self), field, Needs)
        if needs is None:
            return True
        value = getattr(self, needs.field)
        return value in needs.values if needs.values else value not in (None, "", ()) and value is not False

    def non_neutral_fields(self) -> dict[str, Any]:
        """The fields that have an effect and differ from their neutral values, as JSON. A fingerprint covers these."""
        neutral = neutral_values(type(self))
        names = {name for name, value in self if name not in neutral or value != neutral[name]}
        return self.model_dump(mode="json", include={name for name in names if self.uses(name)})

    def changed_fields(self) -> dict[str, Any]:
        """The fields that have an effect and differ from today's defaults, as JSON."""
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return {field: value for field, value in changed.items() if self.uses(field)}

    @property
    def named_inputs(self) -> dict[str, Reads]:
        """The fields that name an input, apart from `model` and the data."""
        marks = marks_of(type(self), Reads)
        return {field: mark for field, mark in marks.items() if getattr(self, field) and self.uses(field)}

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        """What the run reads of its lineage, by role."""
        return {START: lineage.starts}

    def inputs(self, lineage: Lineage[T], named: Callable[[Reads, str], T | None]) -> dict[str, list[T]]:
        """All that the run reads but its data, by role. `named` finds what a field names."""
        inputs = {role: list(sources) for role, sources in self.inherited_inputs(lineage).items()}
        for field, mark in self.named_inputs.items():
            if source := named(mark, str(getattr(self, field))):
                inputs.setdefault(mark.role, []).append(source)
        return inputs

    @property
    def chosen_by_name(self) -> dict[str, Sequence[str]]:
        """The names that it takes from each of the tables that plug-ins add to."""
        return {"RECIPES": [self.recipe]}

    @property
    def makes_several_models(self) -> bool:
        """Whether its weights are an ensemble or a set of experts, whatever it starts from."""
        return False

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        """Raises an InputError if the recipe cannot use these inputs. An ancestor stands in for an unfinished run."""

    def check_source(self, role: str, source: "Spec") -> None:
        """Raises an InputError if what a run of that spec will make cannot serve in that role."""
        if role == START:
            self.check_parent(source)

    def check_parent(self, parent: "Spec") -> None:
        """Raises an InputError if the recipe cannot start from what a run of that spec will make."""
        if getattr(parent, "probe", None):
            raise InputError("A probe's run keeps no weights. Start from the run that it probed.")
        if parent.recipe == "score":
            raise InputError("A run of outside predictions has no model to start from.")

    def check_parent_count(self, count: int) -> None:
        if count > 1:
            raise InputError(f"The recipe {self.recipe} starts from one run, not {count}. `combine` joins several.")
        if not count and not self.model:
            raise InputError(f"The recipe {self.recipe} needs a start. Give --from RUN or --model NAME_OR_FOLDER.")

    def check_training_sets(self, names: Sequence[str]) -> None:
        """Raises an InputError if the recipe cannot train on data sets of these names."""


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"
