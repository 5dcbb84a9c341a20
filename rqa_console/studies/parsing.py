"""Parsing and checking a study file. Each error names its line."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from pydantic import ValidationError

from engine.errors import InputError
from engine.spec import spec_class
from engine.validation import describe_validation_errors, did_you_mean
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
from rqa_console.studies.search import SearchKeys, parse_dimension
from rqa_console.workspace.config import parse_toml
from rqa_console.workspace.record import checked_name

MAX_STAGES = 100
_STAGE_KEYS = ("from", "settings", "cases", "search")
# Beside the recipes' fields, `by`, `per` and `where` can name these.
_PSEUDO_FIELDS = {"recipe", "stage", "case", "from", "trial"}
_EMPTY_LIST = "An empty list would make no runs. Give at least one value."


def parse_study(name: str, text: str, source: str, overrides: Axes) -> Study:
    """Parse a study file's `text`, and raise an InputError for its first mistake. `source` names the file in errors."""
    definition = _parse_definition(text, source)
    if len(definition.stages) > MAX_STAGES:
        raise InputError(
            f"{source} has {len(definition.stages):,} stages, and the limit is {MAX_STAGES}. "
            "Merge similar stages into one that lists several values for a field."
        )
    study = Study(name, definition, overrides, source, text)

    # The later checks look at other stages' fields, so every recipe must be known first.
    for stage_name, stage in definition.stages.items():
        try:
            checked_name(stage_name)
            spec_class(stage.recipe)
        except InputError as error:
            raise study.error(str(error), "stages", stage_name, "recipe") from None
    for stage_name in definition.stages:
        _check_stage_fields(study, stage_name)
        _check_stage_selectors(study, stage_name)
    _check_defaults_and_overrides(study)
    _check_no_cycle(study)
    for index in range(len(definition.tables)):
        _check_table(study, index)
    for index in range(len(definition.claims)):
        _check_claim(study, index)
    return study


def _parse_definition(text: str, source: str) -> Definition:
    """Parse the TOML, and check its keys and the types of their values."""
    try:
        return Definition.model_validate(parse_toml(text, source))
    except ValidationError as error:
        keys, is_unknown_key, problem = describe_validation_errors(error)[0]
        if is_unknown_key:
            models = (Definition, RunSelector, TableKeys, FigureKeys, ClaimKeys)
            known_keys = [key for model in models for key in model.model_fields]
            problem = _unknown_name_message("key", keys[-1], known_keys)
        raise error_at(source, text, problem, keys) from None


def _check_stage_fields(study: Study, stage_name: str) -> None:
    """Check the fields that a stage sets, directly, in its cases or in its search."""
    stage = study.definition.stages[stage_name]
    place = ("stages", stage_name)
    recipe_fields = [name for name in spec_class(stage.recipe).model_fields if name != "recipe"]
    for name, values in as_axes(stage.fields).items():
        if name not in recipe_fields:
            problem = _unknown_name_message(f"field of {stage.recipe}", name, [*recipe_fields, *_STAGE_KEYS])
            raise study.error(problem, *place, name)
        if not values:
            raise study.error(_EMPTY_LIST, *place, name)
    for case in stage.cases:
        for name in case:
            if name != "name" and name not in recipe_fields:
                problem = _unknown_name_message(f"field of {stage.recipe}", name, recipe_fields)
                raise study.error(problem, *place, "cases", name)
    if stage.search:
        _check_search(study, stage_name, recipe_fields)


def _check_search(study: Study, stage_name: str, recipe_fields: Sequence[str]) -> None:
    """Check that a stage searches at least one field, and that each has a valid range or list of choices."""
    stage = study.definition.stages[stage_name]
    place = ("stages", stage_name, "search")
    if not stage.searched_fields:
        raise study.error("Name a field to search, as in lr = { log = [1e-5, 1e-3] }.", *place)
    for name, typed in stage.searched_fields.items():
        if name not in recipe_fields:
            known_keys = [*recipe_fields, *SearchKeys.model_fields]
            raise study.error(_unknown_name_message(f"field of {stage.recipe}", name, known_keys), *place, name)
        if name in stage.fields or any(name in case for case in stage.cases):
            raise study.error(f"The stage both sets {name} and searches it. Remove one of the two.", *place, name)
        try:
            parse_dimension(spec_class(stage.recipe), name, typed)
        except ValueError as error:
            raise study.error(str(error), *place, name) from None


def _check_stage_selectors(study: Study, stage_name: str) -> None:
    """Check a stage's selectors, which name other runs: its `from`, its `settings`, and fields such as `teacher`."""
    stages = study.definition.stages
    stage = stages[stage_name]
    place = ("stages", stage_name)
    selectors = [("from", selector) for selector in stage.parents]
    if stage.settings:
        selectors.append(("settings", stage.settings))

    for key, selector in selectors:
        if not selector.run:  # This loop checks the selectors that name an existing run, and the last loop the rest.
            continue
        has_other_keys = selector.model_fields_set != {"run"}
        if key != "from" or has_other_keys:
            problem = 'An existing run can only be a parent, and takes no other key: from = { run = "NAME" }.'
            raise study.error(problem, *place, "run")
        if selector.run in stages:
            problem = (
                "A stage has the same name as this existing run, so their runs would be confused. Rename the stage."
            )
            raise study.error(problem, *place, "run")

    try:
        input_selectors = stage.input_selectors
    except ValidationError:
        raise study.error('To name a run of this study, write teacher = { stage = "NAME" }.', *place) from None
    for key, selector in input_selectors.items():
        _check_selector(study, selector, *place, key)

    for key, selector in selectors:
        if selector.run:
            continue
        if key == "from" and selector.source and selector.source not in stages:
            problem = _unknown_stage_message(study, selector.source)
            raise study.error(f'{problem} For a run that exists, write {{ run = "NAME" }}.', *place, key)
        _check_selector(study, selector, *place, key)


def _check_selector(study: Study, selector: RunSelector, *place: str | int) -> None:
    """Check a selector that must name one of the study's stages. `place` is its path of keys in the file."""
    names_one_stage = bool(selector.stage) != bool(selector.best) and not selector.run
    has_ranking_keys = selector.per or selector.metric
    if not names_one_stage or (has_ranking_keys and not selector.best):
        raise study.error('Give either stage = "NAME", or best = "NAME" with an optional per and metric.', *place)
    _require_stages(study, [selector.source], *place)
    _require_fields(study, [*selector.per, *selector.where], *place)


def _check_defaults_and_overrides(study: Study) -> None:
    """Check that some stage's recipe has each field that `[defaults]` or the command line sets."""
    known_fields = _all_recipe_fields(study)
    for name, values in as_axes(study.definition.defaults).items():
        if not values:
            raise study.error(_EMPTY_LIST, "defaults", name)
        if name not in known_fields:
            raise study.error(_unknown_name_message("field", name, known_fields), "defaults", name)
    for name in study.overrides:
        if name not in known_fields:
            raise InputError(f"--set: {_unknown_name_message('field', name, known_fields)}")


def _check_no_cycle(study: Study) -> None:
    """Refuse stages that depend on each other in a circle."""
    stages = study.definition.stages
    dependencies = {name: [selector.source for selector in stage.stage_selectors] for name, stage in stages.items()}
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]  # Reversed, so that each stage needs the next.
        parent_stages = [selector.source for selector in stages[cycle[0]].parents]
        key = "from" if cycle[1] in parent_stages else "settings"
        raise study.error(f"The stages form a cycle: {' needs '.join(cycle)}.", "stages", cycle[0], key) from None


def _check_table(study: Study, index: int) -> None:
    """Check that a table names real stages and fields, and that its keys go together."""
    table = study.definition.tables[index]
    place = ("tables", index)
    _require_stages(study, table.stages, *place, "stages")
    if table.against:
        _require_stages(study, [table.against], *place, "against")
    _require_fields(study, table.by, *place, "by")

    figure = table.figure
    if figure:
        _require_stages(study, figure.levels, *place, "figure")
        # Besides a field, `x` may be what the table's columns are ("dataset" or "probe"), or else "minutes".
        non_field_x = table.columns or MINUTES
        if figure.x and figure.x != non_field_x:
            _require_fields(study, [figure.x], *place, "figure")
        if not table.columns and figure.kind == "heat":
            problem = 'A heat map needs a column for each data set. Add columns = "dataset" to the table.'
            raise study.error(problem, *place, "figure")
        if not table.columns and not figure.x:
            problem = (
                'The figure does not say what to plot the scores against. Name a field, as in figure = { x = "lr" }. '
                'To plot them by data set, add columns = "dataset" to the table.'
            )
            raise study.error(problem, *place, "figure")

    # These keys add columns, which do not fit in a table that has a column for each data set or probe.
    for key in ("published", "also_course", "cost"):
        if table.columns and key in table.model_fields_set:
            problem = f'A table with columns = "{table.columns}" cannot also have `{key}`. Put that in another table.'
            raise study.error(problem, *place, key)
    if table.published and not table.also_course and table.decoder not in (None, "course"):
        problem = (
            f"Published scores were measured with the decoder `course`, so they cannot be compared with scores from "
            f"`{table.decoder}`. Remove `decoder`, or add also_course = true to show both."
        )
        raise study.error(problem, *place, "decoder")


def _check_claim(study: Study, index: int) -> None:
    """Check that a claim has either `beat`, or `do_not_beat` with a margin, and that its selectors are valid."""
    claim = study.definition.claims[index]
    place = ("claims", index)
    if bool(claim.beat) == bool(claim.do_not_beat):
        raise study.error('Give either beat = "STAGE", or do_not_beat = "STAGE" with a margin.', *place)
    if claim.do_not_beat and not claim.margin:
        raise study.error(
            "Give a margin: the gain in the claim's metric that is too small to matter.", *place, "do_not_beat"
        )
    if claim.beat and claim.margin:
        raise study.error("A margin goes only with do_not_beat, and this claim has beat.", *place, "margin")

    _check_selector(study, claim.runs, *place, "runs")
    for selector in claim.beat:
        _check_selector(study, selector, *place, "beat")
    if claim.do_not_beat:
        _check_selector(study, claim.do_not_beat, *place, "do_not_beat")
    _require_fields(study, claim.per, *place, "per")


def _all_recipe_fields(study: Study) -> set[str]:
    """The fields that at least one stage's recipe has."""
    fields: set[str] = set()
    for stage in study.definition.stages.values():
        fields.update(spec_class(stage.recipe).model_fields)
    return fields - {"recipe"}


def _require_stages(study: Study, names: Iterable[str], *place: str | int) -> None:
    """Raise an error at the path of keys `place` unless each name is one of the study's stages."""
    for name in names:
        if name not in study.definition.stages:
            raise study.error(_unknown_stage_message(study, name), *place)


def _require_fields(study: Study, names: Iterable[str], *place: str | int) -> None:
    """Raise an error at the path of keys `place` unless each name is a field, perhaps prefixed with `parent.`."""
    known_fields = _all_recipe_fields(study) | _PSEUDO_FIELDS  # Names such as `stage` and `trial` are allowed too.
    for name in names:
        field = name.rpartition("parent.")[2]
        if field not in known_fields:
            raise study.error(_unknown_name_message("field", field, known_fields), *place)


def _unknown_name_message(kind: str, name: str, known_names: Collection[str]) -> str:
    """Say that there is no `kind` of this name, and suggest a similar name if there is one."""
    return f"There is no {kind} named {name!r}. {did_you_mean(name, known_names)}".strip()


def _unknown_stage_message(study: Study, name: str) -> str:
    """Say that there is no stage of this name, and suggest a similar name or list them all."""
    stages = study.definition.stages
    hint = did_you_mean(name, stages) or f"The stages are: {', '.join(stages)}."
    return f"There is no stage named {name!r}. {hint}".strip()
