"""From a study file's text to a `Study`, with each mistake in it named by line."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import get_args

from pydantic import ValidationError

from engine.errors import InputError
from engine.spec import Decoder, spec_class
from engine.validation import did_you_mean, problems_in
from rqa_console.studies.definition import (
    MINUTES,
    Axes,
    ClaimKeys,
    Definition,
    FigureKeys,
    RunSelector,
    Study,
    TableKeys,
    as_axes,
    error_at,
)
from rqa_console.studies.search import SearchKeys, dimension
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.record import checked_name

MAX_STAGES = 100


def parse_study(name: str, text: str, source: str, overrides: Axes) -> Study:
    try:
        definition = Definition.model_validate(parse_toml(text, source))
    except ValidationError as error:
        keys, is_unknown_key, problem = problems_in(error)[0]
        if is_unknown_key:
            known = [
                key for kind in (Definition, RunSelector, TableKeys, FigureKeys, ClaimKeys) for key in kind.model_fields
            ]
            problem = _unknown("key", keys[-1], known, listing=False)
        raise error_at(source, text, problem, keys) from None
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


def _check_selection(study: Study, selection: RunSelector, *place: str | int) -> None:
    if (
        bool(selection.stage) == bool(selection.best)
        or ((selection.per or selection.metric) and not selection.best)
        or selection.run
    ):
        raise study.error('Give either stage = "NAME", or best = "NAME" with an optional per and metric.', *place)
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
        _require_fields(study, {table.figure.x or ""} - {"", table.columns or MINUTES}, *place, "figure")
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
