"""The keys of a study file, and a study as it was read from one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engine.errors import InputError
from engine.spec import SPLITS, Decoder, Reads, spec_class
from engine.spec.marks import marks_of
from rqa_console.studies.search import MetricName, SearchKeys, Space, parse_dimension

MAX_CLAIMS = 100
MINUTES = "minutes"
"""The value of a figure's `x` that plots each row against the time that its runs took."""

Axes = Mapping[str, Sequence[Any]]
"""The values that each field takes in a grid."""


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_selector(value: Any) -> Any:
    """Expand the shorthand `"NAME"` to `{ stage = "NAME" }`."""
    return {"stage": value} if isinstance(value, str) else value


def _as_selectors(value: Any) -> Any:
    return [_as_selector(item) for item in _as_list(value)]


Names = Annotated[list[str], BeforeValidator(_as_list)]
"""A list of names, or one name alone."""


class _Keys(BaseModel):
    """A table of a study file. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RunSelector(_Keys):
    """Names some runs: all of `stage`, the winner of the stage `best` for each value of `per`, or an existing `run`."""

    stage: str | None = None
    best: str | None = None
    run: Annotated[str | None, BeforeValidator(str)] = None
    metric: MetricName | None = None
    per: Names = []
    where: dict[str, Annotated[list[Any], BeforeValidator(_as_list)]] = {}

    @property
    def source(self) -> str:
        """The name of the stage that the runs come from. It is empty for an existing run."""
        return self.stage or self.best or ""


class Stage(_Keys):
    """A `[stages.NAME]` table: a recipe, the values of its fields, and the runs that it builds on."""

    model_config = ConfigDict(extra="allow")  # The other keys are fields of the recipe.

    recipe: str
    parents: Annotated[list[RunSelector], BeforeValidator(_as_selectors)] = Field(default=[], alias="from")
    settings: RunSelector | None = None
    cases: list[dict[str, Any]] = Field(default=[{}], min_length=1)
    search: SearchKeys | None = None

    @property
    def fields(self) -> Mapping[str, Any]:
        """The recipe's fields that the stage sets, as they were typed."""
        return self.model_extra or {}

    @property
    def searched_fields(self) -> Mapping[str, Any]:
        """The range or choices of each field that the stage searches, as they were typed."""
        if self.search is None:
            return {}
        return self.search.model_extra or {}

    @property
    def input_selectors(self) -> dict[str, RunSelector]:
        """The fields that name other runs of the study, as in `teacher = { stage = "NAME" }`, with parsed values."""
        input_fields = marks_of(spec_class(self.recipe), Reads)  # The fields that name a run, a model or a file.
        selectors = {}
        for name, value in self.fields.items():
            may_name_a_run = name in input_fields and "run" in input_fields[name].kind  # "run", or "run or model".
            if may_name_a_run and isinstance(value, dict):
                selectors[name] = RunSelector.model_validate(value)
        return selectors

    @property
    def stage_selectors(self) -> list[RunSelector]:
        """The stage's references to other stages, in `from`, `settings` and fields such as `teacher`."""
        selectors = (*self.parents, self.settings, *self.input_selectors.values())
        # `run` names a run that already exists, and not a stage.
        return [selector for selector in selectors if selector and not selector.run]


class FigureKeys(_Keys):
    """The `figure` of a table."""

    x: str | None = None
    kind: Literal["bars", "heat"] | None = None
    levels: Names = []
    """Stages whose scores are drawn as horizontal lines."""


class TableKeys(_Keys):
    """A `[[tables]]` entry: one table of the study's report."""

    title: str
    stages: Names = Field(min_length=1)
    by: Names = []
    """The fields that name a row."""
    against: str | None = None
    """The stage whose first seed group every row is compared with."""
    only_best: bool = False
    """Whether a search is shown by its best trial alone."""
    columns: Literal["dataset", "probe"] | None = None
    decoder: Decoder | None = None
    metric: MetricName = "f1"
    also_course: bool = False
    """Whether to add the scores of the decoder `course`."""
    cost: bool = False
    """Whether to add the minutes that each row's runs took."""
    published: dict[str, tuple[float, float]] = {}
    """A published F1 and EM, by the row's `by` values joined with spaces."""
    figure: FigureKeys | None = None
    note: str = ""


class ClaimKeys(_Keys):
    """A `[[claims]]` entry: that `runs` beat other runs, or that they do not beat them by more than `margin`."""

    claim: str = Field(min_length=1)
    runs: Annotated[RunSelector, BeforeValidator(_as_selector)]
    beat: Annotated[list[RunSelector], BeforeValidator(_as_selectors)] = []
    """A chain, in which the runs of each selector must also beat those of the next."""
    do_not_beat: Annotated[RunSelector | None, BeforeValidator(_as_selector)] = None
    margin: float | None = Field(default=None, gt=0, le=100)
    per: Names = []
    """Only runs that agree on these fields are compared."""
    decoder: Decoder | None = None
    metric: MetricName = "f1"

    @property
    def selectors(self) -> list[RunSelector]:
        """The sets of runs that the claim compares, in order, as in "A beats B, which beats C"."""
        selectors = [self.runs, *self.beat]
        if self.do_not_beat:
            selectors.append(self.do_not_beat)
        return selectors


class Definition(_Keys):
    """The content of a study file."""

    title: str = ""
    keep_weights: Literal["needed", "all"] = "all"
    published_questions: dict[str, int] = {}
    """How many questions each data set had when the published scores were measured."""
    defaults: dict[str, Any] = {}
    stages: dict[str, Stage] = Field(min_length=1)
    tables: list[TableKeys] = []
    claims: list[ClaimKeys] = Field(default=[], max_length=MAX_CLAIMS)

    @property
    def reported_metrics(self) -> set[str]:
        """The metrics that the tables and claims name."""
        names: list[str | None] = [table.metric for table in self.tables]
        for claim in self.claims:
            names.append(claim.metric)
            names += [selector.metric for selector in claim.selectors]
        return {name for name in names if name}


def as_axes(fields: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The list of values that each typed field takes in a grid. A field that is not a list has one value."""
    return {name: value if _is_grid(name, value) else [value] for name, value in fields.items()}


def _is_grid(name: str, value: Any) -> bool:
    """Whether a typed value lists alternatives. For data, a list names several files, so a grid is a list of lists."""
    if not isinstance(value, list):
        return False
    return name not in SPLITS or any(isinstance(item, list) for item in value)


@dataclass(frozen=True)
class Study:
    """A study file as it was read, with the fields that the command line overrides."""

    name: str
    definition: Definition
    overrides: Axes = field(default_factory=dict)
    source: str = ""
    """The file's path."""
    text: str = ""
    """The file's content. It is empty for a sweep, which is a study with no file."""

    @property
    def changed_settings(self) -> set[str]:
        """The fields that the command line sets, apart from the data."""
        return self.overrides.keys() - set(SPLITS)

    @property
    def shared_train(self) -> Sequence[str]:
        """The training data that the command line or `[defaults]` gives every stage. Empty if it is unset or a grid."""
        values = self.overrides.get("train") or as_axes(self.definition.defaults).get("train", ())
        if len(values) != 1:
            return ()
        (train,) = values
        if isinstance(train, str):
            return [train]
        if isinstance(train, list | tuple):
            return [str(path) for path in train]
        return ()

    @property
    def ranking_metrics(self) -> set[str]:
        """The metrics that the stages' searches and `best` selectors name."""
        names = []
        for stage in self.definition.stages.values():
            if stage.search:
                names.append(stage.search.metric)
            names += [selector.metric for selector in stage.stage_selectors]
        return {name for name in names if name}

    def stage_order(self) -> list[str]:
        """The stages' names in the file's order, except that a stage comes after those that it depends on."""
        order: list[str] = []

        def add_after_dependencies(name: str) -> None:
            if name in order:
                return
            for selector in self.definition.stages[name].stage_selectors:
                add_after_dependencies(selector.source)
            order.append(name)

        for name in self.definition.stages:
            add_after_dependencies(name)
        return order

    def search_space(self, stage_name: str) -> Space:
        """The range or choices of each field that a stage searches, except those that the command line sets."""
        stage = self.definition.stages[stage_name]
        return {
            name: parse_dimension(spec_class(stage.recipe), name, typed)
            for name, typed in stage.searched_fields.items()
            if name not in self.overrides
        }

    def asks_for_same_runs(self, other: "Study") -> bool:
        """Whether the two studies have the same stages, defaults and overrides. Tables and claims may differ."""
        return (
            self.definition.stages == other.definition.stages
            and self.definition.defaults == other.definition.defaults
            and dict(self.overrides) == dict(other.overrides)
        )

    def error(self, problem: str, *keys: str | int) -> InputError:
        """An error to raise, with the file's line for the path `keys`, such as `"stages", "tune", "lr"`."""
        if not self.text:
            return InputError(problem)
        return error_at(self.source, self.text, problem, keys)


def error_at(source: str, text: str, problem: str, keys: Sequence[str | int]) -> InputError:
    """An error that names the file `source`, the line of its TOML `text` on which the path `keys` is, and that path."""
    dotted_path = ".".join(key for key in keys if isinstance(key, str))
    return InputError(f"{source}, line {_find_line(text, keys)} ({dotted_path}): {problem}")


def _find_line(text: str, keys: Sequence[str | int]) -> int:
    """The number of the line on which a path of TOML keys ends, or its last key that can be found.

    tomllib keeps no positions, so each key is searched for from the line of the key before it.
    """
    line_start = 0
    key_end = 0
    for key, next_key in zip_longest(keys, keys[1:]):
        if not isinstance(key, str):
            continue
        # The key as a whole word, perhaps quoted, outside a comment, and followed by `.`, `=` or `]`.
        pattern = re.compile(rf"""^[^#\n]*?(?<![\w-])["']?{re.escape(key)}["']?\s*[.=\]]""", re.MULTILINE)
        matches = list(pattern.finditer(text, line_start))
        if key in ("tables", "claims") and isinstance(next_key, int):
            # `next_key` counts the `[[tables]]` headers, and not sub-tables such as `[tables.published]`.
            if f"[{key}." in text:
                matches = [match for match in matches if "[[" in match[0]]
            matches = matches[next_key:]
        if matches:
            line_start, key_end = matches[0].span()
    return text.count("\n", 0, key_end) + 1
