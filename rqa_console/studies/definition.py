"""The keys of a study file, and a study as it was read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engine.errors import InputError
from engine.spec import SPLITS, Decoder, Reads, spec_class
from engine.spec.marks import marks_of
from rqa_console.studies.search import MetricName, SearchKeys, Space, dimension

MAX_CLAIMS = 100
MINUTES = "minutes"
"""As a figure's x: the time that a row's runs took."""

Axes = Mapping[str, Sequence[Any]]
"""The values that each field takes."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _selection(value: Any) -> Any:
    return {"stage": value} if isinstance(value, str) else value


def _selections(value: Any) -> Any:
    return list(map(_selection, _listed(value)))


Names = Annotated[list[str], BeforeValidator(_listed)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RunSelector(_Keys):
    """All the runs of `stage`, or the winner of `best` for each value of `per`, or a `run` that exists already."""

    stage: str | None = None
    best: str | None = None
    run: Annotated[str | None, BeforeValidator(str)] = None
    metric: MetricName | None = None
    per: Names = []
    where: dict[str, Annotated[list[Any], BeforeValidator(_listed)]] = {}

    @property
    def source(self) -> str:
        return self.stage or self.best or ""


class Stage(_Keys):
    """A recipe, the values of its fields, and the stages that it starts from."""

    model_config = ConfigDict(extra="allow")  # The other keys are fields of the recipe.

    recipe: str
    parents: Annotated[list[RunSelector], BeforeValidator(_selections)] = Field(default=[], alias="from")
    settings: RunSelector | None = None
    cases: list[dict[str, Any]] = Field(default=[{}], min_length=1)
    search: SearchKeys | None = None

    @property
    def searched(self) -> Mapping[str, Any]:
        return (self.search and self.search.model_extra) or {}

    @property
    def reads(self) -> dict[str, RunSelector]:
        """The fields, such as `teacher`, whose value is a selection of the study's own runs."""
        marks = marks_of(spec_class(self.recipe), Reads)
        fields = ((key, value) for key, value in (self.model_extra or {}).items() if isinstance(value, dict))
        return {
            key: RunSelector.model_validate(value) for key, value in fields if key in marks and "run" in marks[key].kind
        }

    @property
    def selections(self) -> list[RunSelector]:
        """Those that name a stage."""
        return [one for one in (*self.parents, self.settings, *self.reads.values()) if one and not one.run]


class FigureKeys(_Keys):
    x: str | None = None
    kind: Literal["bars", "heat"] | None = None
    levels: Names = []


class TableKeys(_Keys):
    title: str
    stages: Names = Field(min_length=1)
    by: Names = []
    against: str | None = None
    only_best: bool = False
    columns: Literal["dataset", "probe"] | None = None
    decoder: Decoder | None = None
    metric: MetricName = "f1"
    also_course: bool = False
    cost: bool = False
    published: dict[str, tuple[float, float]] = {}
    figure: FigureKeys | None = None
    note: str = ""


class ClaimKeys(_Keys):
    """That some runs beat others, each of which beats the next; or that they do not, by more than a margin."""

    claim: str = Field(min_length=1)
    runs: Annotated[RunSelector, BeforeValidator(_selection)]
    beat: Annotated[list[RunSelector], BeforeValidator(_selections)] = []
    do_not_beat: Annotated[RunSelector | None, BeforeValidator(_selection)] = None
    margin: float | None = Field(default=None, gt=0, le=100)
    per: Names = []
    decoder: Decoder | None = None
    metric: MetricName = "f1"

    @property
    def selections(self) -> list[RunSelector]:
        return [self.runs, *self.beat, *filter(None, [self.do_not_beat])]


class Definition(_Keys):
    """The content of a study file."""

    title: str = ""
    keep_weights: Literal["needed", "all"] = "all"
    published_questions: dict[str, int] = {}
    defaults: dict[str, Any] = {}
    stages: dict[str, Stage] = Field(min_length=1)
    tables: list[TableKeys] = []
    claims: list[ClaimKeys] = Field(default=[], max_length=MAX_CLAIMS)

    @property
    def reported_metrics(self) -> set[str]:
        """Those that its tables and claims name."""
        names: list[str | None] = [table.metric for table in self.tables]
        for claim in self.claims:
            names += [claim.metric, *(selection.metric for selection in claim.selections)]
        return set(filter(None, names))


def as_axes(fields: Mapping[str, Any]) -> dict[str, list[Any]]:
    """A list is a grid. For data, where a list names several files, it takes a list of lists."""

    def is_grid(name: str, value: Any) -> bool:
        return isinstance(value, list) and (name not in SPLITS or any(isinstance(entry, list) for entry in value))

    return {name: value if is_grid(name, value) else [value] for name, value in fields.items()}


@dataclass(frozen=True)
class Study:
    """A study file as it was read, with the fields that the command line overrides."""

    name: str
    definition: Definition
    overrides: Axes = field(default_factory=dict)
    source: str = ""
    text: str = ""

    @property
    def changed_settings(self) -> set[str]:
        """The fields that the command line sets, apart from the data."""
        return self.overrides.keys() - set(SPLITS)

    @property
    def shared_train(self) -> Sequence[str]:
        """The training data that the command line or `[defaults]` gives every stage, if there is just one such."""
        values = self.overrides.get("train") or as_axes(self.definition.defaults).get("train", ())
        if len(values) != 1 or not isinstance(values[0], str | list | tuple):
            return ()
        return [values[0]] if isinstance(values[0], str) else list(map(str, values[0]))

    @property
    def ranking_metrics(self) -> set[str]:
        """Those that its searches and selections name."""
        stages = self.definition.stages.values()
        names = [stage.search.metric for stage in stages if stage.search]
        names += [selection.metric for stage in stages for selection in stage.selections]
        return set(filter(None, names))

    def stage_order(self) -> list[str]:
        """The file's order, except that a stage comes after those that it needs."""
        order: dict[str, None] = {}

        def add(name: str) -> None:
            for selection in [] if name in order else self.definition.stages[name].selections:
                add(selection.source)
            order[name] = None

        for name in self.definition.stages:
            add(name)
        return list(order)

    def space_of(self, name: str) -> Space:
        """What a stage searches. A field that the command line sets is not searched."""
        stage = self.definition.stages[name]
        searched = ((key, typed) for key, typed in stage.searched.items() if key not in self.overrides)
        return {key: dimension(spec_class(stage.recipe), key, typed) for key, typed in searched}

    def asks_for_same_runs(self, other: "Study") -> bool:
        ours, theirs = ((s.definition.stages, s.definition.defaults, dict(s.overrides)) for s in (self, other))
        return ours == theirs

    def error(self, problem: str, *keys: str | int) -> InputError:
        return error_at(self.source, self.text, problem, keys) if self.text else InputError(problem)


def error_at(source: str, text: str, problem: str, keys: Sequence[str | int]) -> InputError:
    """An error that names the keys' line. tomllib keeps no positions, so each is looked for after the one before."""
    position = end = 0
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        if isinstance(key, str):
            pattern = rf"""^[^#\n]*?(?<![\w-])["']?{re.escape(key)}["']?\s*[.=\]]"""
            found = list(re.compile(pattern, re.MULTILINE).finditer(text, position))
            if key in ("tables", "claims") and isinstance(following, int):
                found = [match for match in found if "[[" in match[0] or f"[{key}." not in text][following:]
            if found:
                position, end = found[0].start(), found[0].end()
    line = text.count("\n", 0, end) + 1
    return InputError(
        f"{source}, line {line} ({'.'.join(str(key) for key in keys if isinstance(key, str))}): {problem}"
    )
