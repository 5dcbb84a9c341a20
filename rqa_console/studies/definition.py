"""Study files: their keys, and mistakes in them by line."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from engine.errors import InputError
from engine.spec import SPLITS, Decoder, Reads, spec_class
from engine.spec.marks import marks_of
from engine.validation import did_you_mean, problems_in
from rqa_console.studies.search import SearchKeys, Space, dimension
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.record import checked_name

MAX_STAGES = 100
MAX_CLAIMS = 100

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


class Selection(_Keys):
    """All the runs of `stage`, or the winner of `best` for each value of `per`, or a `run` that exists already."""

    stage: str | None = None
    best: str | None = None
    run: Annotated[str | None, BeforeValidator(str)] = None
    per: Names = []
    where: dict[str, Annotated[list[Any], BeforeValidator(_listed)]] = {}

    @property
    def source(self) -> str:
        return self.stage or self.best or ""


class Stage(_Keys):
    """A recipe, the values of its fields, and the stages that it starts from."""

    model_config = ConfigDict(extra="allow")  # The other keys are fields of the recipe.

    recipe: str
    parents: Annotated[list[Selection], BeforeValidator(_selections)] = Field(default=[], alias="from")
    settings: Selection | None = None
    cases: list[dict[str, Any]] = Field(default=[{}], min_length=1)
    search: SearchKeys | None = None

    @property
    def searched(self) -> Mapping[str, Any]:
        return (self.search and self.search.model_extra) or {}

    @property
    def reads(self) -> dict[str, Selection]:
        """The fields, such as `teacher`, whose value is a selection of the study's own runs."""
        marks = marks_of(spec_class(self.recipe), Reads)
        fields = ((key, value) for key, value in (self.model_extra or {}).items() if isinstance(value, dict))
        return {
            key: Selection.model_validate(value) for key, value in fields if key in marks and "run" in marks[key].kind
        }

    @property
    def selections(self) -> list[Selection]:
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
    also_course: bool = False
    cost: bool = False
    published: dict[str, tuple[float, float]] = {}
    figure: FigureKeys | None = None
    note: str = ""


class ClaimKeys(_Keys):
    """That some runs beat others, each of which beats the next; or that they do not, by more than a margin."""

    claim: str = Field(min_length=1)
    runs: Annotated[Selection, BeforeValidator(_selection)]
    beat: Annotated[list[Selection], BeforeValidator(_selections)] = []
    do_not_beat: Annotated[Selection | None, BeforeValidator(_selection)] = None
    margin: float | None = Field(default=None, gt=0, le=100)
    per: Names = []
    decoder: Decoder | None = None

    @property
    def selections(self) -> list[Selection]:
        return [self.runs, *self.beat, *filter(None, [self.do_not_beat])]


class Definition(_Keys):
    """The content of a study file."""

    title: str = ""
    keep_weights: Literal["needed", "all"] = "needed"
    published_questions: dict[str, int] = {}
    defaults: dict[str, Any] = {}
    stages: dict[str, Stage] = Field(min_length=1)
    tables: list[TableKeys] = []
    claims: list[ClaimKeys] = Field(default=[], max_length=MAX_CLAIMS)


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
        return _error(self.source, self.text, problem, keys) if self.text else InputError(problem)


def parse_study(name: str, text: str, source: str, overrides: Axes) -> Study:
    try:
        definition = Definition.model_validate(parse_toml(text, source))
    except ValidationError as error:
        keys, is_unknown_key, problem = problems_in(error)[0]
        if is_unknown_key:
            known = [
                key for kind in (Definition, Selection, TableKeys, FigureKeys, ClaimKeys) for key in kind.model_fields
            ]
            problem = _unknown("key", keys[-1], known, listing=False)
        raise _error(source, text, problem, keys) from None
    if len(definition.stages) > MAX_STAGES:
        raise InputError(f"{source} has {len(definition.stages):,} stages, and the limit is {MAX_STAGES}. Use a grid.")
    study = Study(name, definition, overrides, source, text)
    for stage, keys_of_stage in definition.stages.items():
        try:
            checked_name(stage)
            spec_class(keys_of_stage.recipe)
        except InputError as error:
            raise study.error(str(error), "stages", stage, "recipe") from None
    for stage in definition.stages:
        _check_stage(study, stage)
    _check_shared_fields(study)
    _check_no_cycle(study)
    for index in range(len(definition.tables)):
        _check_table(study, index)
    for index in range(len(definition.claims)):
        _check_claim(study, index)
    return study


def _check_stage(study: Study, name: str) -> None:
    stage, place = study.definition.stages[name], ("stages", name)
    known = [key for key in spec_class(stage.recipe).model_fields if key != "recipe"]
    for key, values in as_axes(stage.model_extra or {}).items():
        if key not in known:
            keys = [*known, "from", "settings", "cases", "search"]
            raise study.error(_unknown(f"field of {stage.recipe}", key, keys, listing=False), *place, key)
        if not values:
            raise study.error("An empty list would make no runs.", *place, key)
    for key in (key for case in stage.cases for key in case if key not in (*known, "name")):
        raise study.error(_unknown(f"field of {stage.recipe}", key, known, listing=False), *place, "cases", key)
    if stage.search:
        _check_search(study, name, known)
    for selection in (one for one in (*stage.parents, stage.settings) if one and one.run):
        if selection is stage.settings or selection.model_fields_set != {"run"}:
            raise study.error('A run is named alone, and only as a start: from = { run = "NAME" }.', *place, "run")
        if selection.run in study.definition.stages:
            raise study.error("A stage has this name too, and its run would take the other's place.", *place, "run")
    try:
        reads = stage.reads
    except ValidationError:
        raise study.error('A run of the study is named as in teacher = { stage = "NAME" }.', *place) from None
    for key, selection in reads.items():
        _check_selection(study, selection, *place, key)
    for selection in (one for one in (*stage.parents, stage.settings) if one and not one.run):
        key = "settings" if selection is stage.settings else "from"
        if key == "from" and selection.source and selection.source not in study.definition.stages:
            problem = _unknown("stage", selection.source, study.definition.stages)
            raise study.error(f'{problem} For a run that exists, write {{ run = "NAME" }}.', *place, key)
        _check_selection(study, selection, *place, key)


def _check_selection(study: Study, selection: Selection, *place: str | int) -> None:
    if bool(selection.stage) == bool(selection.best) or (selection.per and not selection.best) or selection.run:
        raise study.error('Give either stage = "NAME", or best = "NAME" with an optional per.', *place)
    _require_stages(study, [selection.source], *place)
    _require_fields(study, [*selection.per, *selection.where], *place)


def _check_claim(study: Study, index: int) -> None:
    claim, place = study.definition.claims[index], ("claims", index)
    if bool(claim.beat) == bool(claim.do_not_beat):
        raise study.error('Give either beat = "STAGE", or do_not_beat = "STAGE" with a margin.', *place)
    if claim.do_not_beat and not claim.margin:
        raise study.error("Give a margin: the gain in F1 that is too small to matter.", *place, "do_not_beat")
    if claim.beat and claim.margin:
        raise study.error("A margin goes only with do_not_beat.", *place, "margin")
    for selection in claim.selections:
        key = "runs" if selection is claim.runs else "beat" if claim.beat else "do_not_beat"
        _check_selection(study, selection, *place, key)
    _require_fields(study, claim.per, *place, "per")


def _check_search(study: Study, name: str, known: Sequence[str]) -> None:
    stage, place = study.definition.stages[name], ("stages", name, "search")
    if not stage.searched:
        raise study.error("Name a field to search, as in lr = { log = [1e-5, 1e-3] }.", *place)
    for key, typed in stage.searched.items():
        if key not in known:
            keys = [*known, *SearchKeys.model_fields]
            raise study.error(_unknown(f"field of {stage.recipe}", key, keys, listing=False), *place, key)
        if any(key in fields for fields in (stage.model_extra or {}, *stage.cases)):
            raise study.error(f"The stage both sets {key} and searches it. Keep one.", *place, key)
        try:
            dimension(spec_class(stage.recipe), key, typed)
        except ValueError as error:
            raise study.error(str(error), *place, key) from None


def _check_shared_fields(study: Study) -> None:
    known = _fields_in(study)
    for key, values in as_axes(study.definition.defaults).items():
        if key not in known or not values:
            problem = _unknown("field", key, known, listing=False) if values else "An empty list would make no runs."
            raise study.error(problem, "defaults", key)
    for key in study.overrides.keys() - known:
        raise InputError(f"--set: {_unknown('field', key, known, listing=False)}")


def _check_no_cycle(study: Study) -> None:
    stages = study.definition.stages
    try:
        TopologicalSorter({name: [need.source for need in stages[name].selections] for name in stages}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        key = "from" if cycle[1] in [need.source for need in stages[cycle[0]].parents] else "settings"
        raise study.error(f"The stages form a cycle: {' needs '.join(cycle)}.", "stages", cycle[0], key) from None


def _check_table(study: Study, index: int) -> None:
    table, place = study.definition.tables[index], ("tables", index)
    _require_stages(study, table.stages, *place, "stages")
    _require_stages(study, [table.against] if table.against else [], *place, "against")
    _require_fields(study, table.by, *place, "by")
    if table.figure:
        _require_stages(study, table.figure.levels, *place, "figure")
        _require_fields(study, {table.figure.x or ""} - {"", table.columns or ""}, *place, "figure")
        if not table.columns and (table.figure.kind == "heat" or not table.figure.x):
            raise study.error('A figure needs x = "FIELD", or the table needs columns = "dataset".', *place, "figure")
    for key in {"published", "also_course", "cost"} & table.model_fields_set if table.columns else ():
        raise study.error(f"A table with a column for each {table.columns} has no room for it.", *place, key)
    if table.published and not table.also_course and table.decoder not in (None, "course"):
        others = " or ".join(decoder for decoder in get_args(Decoder) if decoder != "course")
        raise study.error(
            f"Published figures can stand only beside the course decoder, not {others}.", *place, "decoder"
        )


def _fields_in(study: Study) -> set[str]:
    return {key for stage in study.definition.stages.values() for key in spec_class(stage.recipe).model_fields} - {
        "recipe"
    }


def _require_stages(study: Study, names: Iterable[str], *place: str | int) -> None:
    for name in set(names) - study.definition.stages.keys():
        raise study.error(_unknown("stage", name, study.definition.stages), *place)


def _require_fields(study: Study, names: Iterable[str], *place: str | int) -> None:
    known = _fields_in(study) | {"recipe", "stage", "case", "from", "trial"}
    for name in {name.rpartition("parent.")[2] for name in names} - known:
        raise study.error(_unknown("field", name, known, listing=False), *place)


def _unknown(kind: str, name: str, known: Iterable[str], listing: bool = True) -> str:
    mend = did_you_mean(name, known) or (f"There are: {', '.join(known)}." if listing else "")
    return f"There is no {kind} named {name!r}. {mend}".strip()


def _error(source: str, text: str, problem: str, keys: Sequence[str | int]) -> InputError:
    """tomllib keeps no positions, so each key is looked for after the one before it."""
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
