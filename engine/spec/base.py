"""`Spec`: the fields that every recipe has, and the checks and hooks that rqa calls before a run starts."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from engine.augment import Augmenter
from engine.errors import InputError
from engine.evaluation.languages import language_code
from engine.run_files import STARTING_MODEL_ROLE
from engine.spec.marks import Auto, Flag, Needs, Reads, mark_of, marks_of
from engine.spec.neutral import neutral_values, preset_values
from engine.workload import DataSize, Workload

SPLITS = ("train", "val", "test")

T = TypeVar("T")

# Fields that subclasses declare again, each with a default of its own.
Model = Annotated[
    str | None,
    Flag("NAME_OR_FOLDER"),
    Field(min_length=1, description="The model to start from: a Hugging Face name, NAME@REVISION, or a folder."),
]
Train = Annotated[tuple[str, ...], Flag("DATA"), Field(min_length=1, description="Data to train on.")]
Answers = Annotated[
    Literal["one", "all"],
    Flag(),
    Auto("all if the data's format says so, else the parent run's or one"),
    Field(
        description="With all, a question's gold answers are parts of one answer, and a prediction is a set of spans. "
        "With one, they are alternatives."
    ),
]
Val = Annotated[tuple[str, ...], Flag("DATA"), Field(description="Data to validate on.")]


class Lineage(NamedTuple, Generic[T]):
    """The models and runs that a run descends from. `T` is whatever identifies one to the caller, such as a path."""

    starts: Sequence[T]
    """The run's parent runs or, if it has none, its base model."""
    parents_starts: Sequence[T]
    """What the run's first parent was itself started from."""
    first_model: T
    """The base model of the run's oldest ancestor."""


class Spec(BaseModel):
    """What to run: a recipe, and a value for each of its fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    method_version: ClassVar[int] = 1
    """Raise this when a recipe's results change for the same settings, so that old runs are not reused."""
    joins_parents: ClassVar[bool] = False
    """Whether the recipe combines several parent runs."""
    reads_passages_only: ClassVar[bool] = False
    """Whether the recipe ignores the training questions. It then never trains on a val or test passage."""
    unused_fields: ClassVar[frozenset[str]] = frozenset()
    """Inherited fields that mean nothing in this recipe, and that the help and the form leave out."""
    main_fields: ClassVar[frozenset[str]] = frozenset()
    """Fields that the help and the form show among the recipe's own, although other recipes list them elsewhere."""
    is_scored: ClassVar[bool] = True
    """Whether runs are scored. If not, val and test only name passages to keep out of the training data."""
    requires_data_to_score: ClassVar[bool] = False
    """Whether the recipe does nothing but score, so that a spec with no val or test data is an error."""
    keeps_weights: ClassVar[bool] = True
    """Whether a run leaves a model that other runs can start from or learn from."""

    recipe: str
    model: Model = None
    val: Val = ("oodomain_val",)
    test: Annotated[tuple[str, ...], Flag("DATA")] = Field((), description="Data to score once, at the end.")
    limit: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="For a quick trial, use only N questions of each data set, the same ones for any seed."
    )
    seed: Annotated[int, Flag("N")] = Field(42, ge=0, lt=2**32, description="Seed for every random choice.")
    preset: Annotated[Literal["paper", "0.2"] | None, Flag("paper|0.2")] = Field(
        None, description="Replace the defaults with the settings of Lin and Zhou (2022), or with those of rqa 0.2."
    )
    language: Annotated[
        str | None, Flag("CODE"), Auto("zh, ja, ko or th if the script shows it, else the parent run's")
    ] = Field(
        None, description="Compute F1 and EM by this language's rules, such as de or zh. Without it, SQuAD's apply."
    )
    holdout: Annotated[float | None, Flag("SHARE"), Auto("0.2 of your training data, if there is no --val")] = Field(
        None, gt=0, lt=1, description="Validate on only this share of the val data, and keep that part out of training."
    )
    folds: Annotated[int | None, Flag("N")] = Field(
        None, ge=2, le=100, description="Cross-validate: split the val data, by default the training data, in N folds."
    )
    fold: Annotated[int, Flag("N"), Needs("folds")] = Field(
        1, ge=1, description="The fold to validate on and leave out of training, counted from 1."
    )
    group: Annotated[str, Flag("COLUMN"), Auto("title or document_id if the data has documents, else passage")] = Field(
        "passage",
        min_length=1,
        description="Questions that share this column's value stay together when holdout or folds split the data.",
    )
    leave_out: Annotated[str | None, Flag("DATA_SET")] = Field(
        None,
        description="Test on an unseen domain: drop this data set from train and val, and test only on it. "
        "The test data defaults to the val data.",
    )

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return the defaults that depend on other fields, given the unvalidated fields that the user set.

        With `folds`, val defaults to the training data. With `leave_out`, test defaults to the val data.
        """
        defaults: dict[str, Any] = {}
        if not spells_none(fields.get("folds")):
            # A recipe that does not train has no `train` field. It takes the default training data of the recipe
            # `finetune`, so that both are scored on the same folds.
            default_train = ("oodomain_train",)
            if "train" in cls.model_fields:
                default_train = cls.model_fields["train"].default
            defaults["val"] = fields.get("train", default_train)
        if not spells_none(fields.get("leave_out")):
            default_val = defaults.get("val", cls.model_fields["val"].default)
            defaults["test"] = fields.get("val", default_val)
        return defaults

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Add the values of the chosen preset, and the defaults that depend on other fields, to the user's fields.

        A field that rqa can choose itself (marked `Auto`) counts as not given if it is set to "auto".
        """
        preset = preset_values(cls, str(fields.get("preset")))
        merged = {**preset, **cls.dependent_defaults(fields), **fields}
        for name in marks_of(cls, Auto):
            if _spells_auto(merged.get(name)):
                del merged[name]
        return merged

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if not self.folds:
            return self
        if not self.val:
            raise ValueError("folds needs val data to split")
        if self.fold > self.folds:
            raise ValueError(f"there is no fold {self.fold} of {self.folds}")
        if self.holdout:
            raise ValueError("holdout and folds both choose a part of the val data, so give only one of them")
        return self

    @model_validator(mode="after")
    def _check_data_to_score(self) -> Self:
        if self.requires_data_to_score and not self.val and not self.test:
            raise ValueError("there is nothing to score. Give --val or --test")
        return self

    @field_validator("*", mode="before")
    @classmethod
    def _accept_other_spellings(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept a `Path` for a string, one data set for a list, and "none" for None, which flags and TOML lack."""
        value = _path_to_text(value)
        if info.field_name in SPLITS:
            if isinstance(value, str):
                return [value]
            if isinstance(value, list | tuple):
                return [_path_to_text(entry) for entry in value]
        annotation = cls.model_fields[info.field_name or ""].annotation
        is_optional = type(None) in get_args(annotation)
        if is_optional and isinstance(value, str) and spells_none(value):
            return None
        return value

    @field_validator("language")
    @classmethod
    def _normalize_language(cls, typed: str | None) -> str | None:
        return language_code(typed) if typed else typed

    @property
    def data(self) -> dict[str, tuple[str, ...]]:
        """The names or paths of the data in each split. A recipe that does not train has an empty `train`."""
        return {split: getattr(self, split, ()) for split in SPLITS}

    def needs_answers(self, split: str) -> bool:
        """Whether the questions of this split must have gold answers."""
        if split == "train":
            return not self.reads_passages_only
        return self.is_scored

    def reads_passages_of(self, split: str) -> bool:
        """Whether a file of this split may hold passages with no questions."""
        if split == "train":
            return self.reads_passages_only
        return not self.is_scored

    @property
    def divides_val(self) -> bool:
        """Whether the run validates on only a part of its val data: a fold, or the held-out share."""
        return bool(self.folds or self.holdout)

    @property
    def validated_share(self) -> float:
        """The share of the val data that the run validates on: one fold, the held-out share, or all of it."""
        if self.folds:
            return 1 / self.folds
        return self.holdout or 1

    @property
    def excludes_scored_passages(self) -> bool:
        """Whether the passages of the val and test data are dropped from the training data."""
        return self.reads_passages_only

    def leaves_out(self, dataset: str) -> bool:
        """Whether `leave_out` names this data set. `race` matches `dev/race`, where a folder tells two sets apart."""
        if not self.leave_out:
            return False
        return f"/{dataset}".lower().endswith(f"/{self.leave_out}".lower())

    @property
    def augmenter(self) -> Augmenter | None:
        """The augmenter to apply to the training data, if the spec asks for one."""
        return None

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload | None:
        """Estimate the run's steps and tokens, or return None if it uses no model.

        `sizes` gives the size of each data set, by split and then by name.
        """
        return None

    def encoders(self, of_parents: Sequence[int]) -> int:
        """How many models read each token, for the time estimate: 1, or the size of an ensemble.

        `of_parents` has that number for each run that this one starts from.
        """
        return max(of_parents, default=1)

    def limit_of(self, split: str) -> int | None:
        """The most questions that are read from each data set of this split. None means all."""
        return self.limit

    def shots_of(self, split: str) -> int | None:
        """For few-shot training, the number of questions to draw from each data set of this split. None means all."""
        return None

    def uses(self, field: str) -> bool:
        """Whether the field has any effect, given the values of the other fields."""
        if field in self.unused_fields:
            return False
        if field == "group":  # It says which questions stay together when holdout or folds divide the val data.
            return self.divides_val
        needs = mark_of(type(self), field, Needs)  # Names the other field, if any, that switches this one on.
        if needs is None:
            return True
        switch = getattr(self, needs.field)
        if needs.values:
            return switch in needs.values
        return switch not in (None, "", ()) and switch is not False  # 0 counts as a value, as in adversary=0.

    def non_neutral_fields(self) -> dict[str, Any]:
        """The fields that have an effect and differ from their neutral values, as JSON.

        At its neutral value, a field leaves a run as it was before the field existed. These fields go into the run's
        fingerprint, the hash by which identical runs are recognized.
        """
        neutral = neutral_values(type(self))
        differing = {name for name, value in self if name not in neutral or value != neutral[name]}
        return self.model_dump(mode="json", include={name for name in differing if self.uses(name)})

    def changed_fields(self) -> dict[str, Any]:
        """The fields that have an effect and differ from the recipe's defaults, as JSON."""
        changed = self.model_dump(mode="json", exclude_defaults=True)
        return {field: value for field, value in changed.items() if self.uses(field)}

    @property
    def operational_fields(self) -> tuple[str, ...]:
        """The fields that say how a run is carried out, and do not change its result."""
        return ("checkpoint_seconds",)

    @property
    def remote_host(self) -> str | None:
        """The host, with any port, that the run sends its data to. None if its model is on this machine."""
        return None

    @property
    def named_inputs(self) -> dict[str, Reads]:
        """The fields in use that name an extra input, such as a teacher model, each with what it may name."""
        marks = marks_of(type(self), Reads)
        return {field: mark for field, mark in marks.items() if getattr(self, field) and self.uses(field)}

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        """The earlier runs or models whose weights the run reads, by what each is used for (its role).

        `lineage` has those that the run descends from. Most recipes read only what they start from.
        """
        return {STARTING_MODEL_ROLE: lineage.starts}

    def inputs(self, lineage: Lineage[T], named: Callable[[Reads, str], T | None]) -> dict[str, list[T]]:
        """Every run, model and file that the run reads apart from its data, by its use (role), such as `teacher`.

        `lineage` has the runs and models that the run descends from. A field can name one more, and its `Reads`
        annotation then gives the role. `named` finds that input, from the annotation and the field's value.
        """
        inputs = {role: list(sources) for role, sources in self.inherited_inputs(lineage).items()}
        for field, annotation in self.named_inputs.items():
            source = named(annotation, str(getattr(self, field)))
            if source:
                inputs.setdefault(annotation.role, []).append(source)
        return inputs

    @property
    def plugin_entries_used(self) -> dict[str, Sequence[str]]:
        """The names that the spec takes from each table that plug-ins extend. They show which plug-ins a run needs."""
        return {"RECIPES": [self.recipe]}

    @property
    def makes_several_models(self) -> bool:
        """Whether the recipe itself produces an ensemble, or a model for each data set (a set of experts)."""
        return False

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        """Raise an InputError if the recipe cannot use these files and folders, which are given by role.

        An input run that has not finished is represented by the folder of an ancestor.
        """

    def check_source(self, role: str, source: "Spec") -> None:
        """Raise an InputError if a run of the spec `source` cannot serve this run as `role`, such as its teacher."""
        if role == STARTING_MODEL_ROLE:  # The run would start from that run's weights.
            self.check_parent(source)
        elif not source.keeps_weights:
            raise InputError(f"A run of the recipe {source.recipe} has no weights, so it cannot serve as a {role}.")

    def check_parent(self, parent: "Spec") -> None:
        """Raise an InputError if this recipe cannot start from a run of the spec `parent`."""
        if getattr(parent, "probe", None):  # Such a run only scores a model on altered data, to test its robustness.
            raise InputError(
                "A run with a probe keeps no weights, as it only tests robustness. Start from the run that it probed."
            )
        if parent.recipe == "score":
            raise InputError("That run only scored a file of predictions, so it has no model to start from.")
        if not parent.keeps_weights:
            raise InputError(f"A run of the recipe {parent.recipe} has no weights to start from.")

    def check_parent_count(self, count: int) -> None:
        """Raise an InputError unless the recipe can start from this many parent runs. With 0, it needs a model."""
        if count > 1:
            raise InputError(
                f"The recipe {self.recipe} starts from one run, not {count}. To join several, use `rqa run combine`."
            )
        if not count and not self.model:
            raise InputError(
                f"The recipe {self.recipe} needs a starting point. Give --from RUN or --model NAME_OR_FOLDER."
            )

    def check_training_sets(self, names: Sequence[str]) -> None:
        """Raise an InputError if the recipe cannot train on data sets with these names."""


def spells_none(value: object) -> bool:
    """Whether an unvalidated value means "not set": None, "none" or the empty string."""
    return str(value).lower() in ("", "none")


def asks_only_for_test(fields: Mapping[str, Any]) -> bool:
    """Whether a recipe that does not train needs no default val data: the user gave test data, and no folds."""
    return bool(fields.get("test")) and not fields.get("folds")


def _spells_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def _path_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value
