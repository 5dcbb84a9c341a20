"""A stage's grid: which values each field takes, and every combination of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from engine.spec import spec_class
from rqa_console.analysis.lineage import REPEATS
from rqa_console.studies.definition import Axes, Study, as_axes
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.studies.run_names import shared_last_parts
from rqa_console.studies.selection import SelectedRun


@dataclass(frozen=True)
class GridPoint:
    """One point of a stage's grid. It becomes one planned run or, in a stage that searches, one for each trial."""

    stage_name: str
    parent: SelectedRun
    settings_source: SelectedRun
    """The run whose settings are copied, as the stage's `settings` asks."""
    case: Mapping[str, Any]
    """One item of the stage's `cases`."""
    fields: Mapping[str, Any]
    """A value for each field that the study sets and does not search."""
    swept_fields: Sequence[str]
    """The fields that have several values in the grid."""
    ambiguous_names: frozenset[str]
    """The names that several swept paths end in, such as `bert` for `a/bert` and `b/bert`."""


def grid_points(
    study: Study, stage_name: str, parent: SelectedRun, settings_source: SelectedRun, case: Mapping[str, Any]
) -> list[GridPoint]:
    """Every combination of field values that a stage has for one parent.

    `settings_source` is the run whose settings the stage copies, and `case` is one item of the stage's `cases`.
    """
    axes = grid_axes(study, stage_name, parent, settings_source, case)
    swept_fields = [name for name, values in axes.items() if len(values) > 1]
    # A run's name has only a path's last part, which is not enough for `a/bert` beside `b/bert`.
    ambiguous_names = frozenset(part for name in swept_fields for part in shared_last_parts(axes[name]))
    points = []
    for values in product(*axes.values()):
        fields = dict(zip(axes, values, strict=True))
        points.append(GridPoint(stage_name, parent, settings_source, case, fields, swept_fields, ambiguous_names))
    return points


def grid_axes(
    study: Study, stage_name: str, parent: SelectedRun, settings_source: SelectedRun, case: Mapping[str, Any]
) -> Axes:
    """The values that each field takes in a stage, for one parent and one item of the stage's `cases`.

    From weakest to strongest, values come from `[defaults]`, the stage, `case`, the command line, and the settings
    copied from the run `settings_source`. Copied settings can safely come last: they never include a field that the
    stage sets, and the command line has already been applied to the run that they come from.
    """
    stage = study.definition.stages[stage_name]
    spec_type = spec_class(stage.recipe)
    usable_fields = set(spec_type.model_fields) - spec_type.unused_fields
    if parent.starts:  # A run with a parent starts from that run's weights, and not from a base model.
        usable_fields.discard("model")

    axes: dict[str, Sequence[Any]] = dict(as_axes(stage.fields))
    axes |= {name: [value] for name, value in case.items() if name != "name"}  # A case's `name` is no field.
    outside_axes = _study_wide_axes(study, axes, parent)
    copied = copied_settings(study, stage_name, settings_source.planned)
    outside_axes |= {name: [value] for name, value in copied.items()}
    axes |= {name: values for name, values in outside_axes.items() if name in usable_fields}

    # A child stays in its parent's fold.
    if parent.planned and parent.planned.spec.folds and parent.planned.spec.fold in axes.get("fold", ()):
        axes["fold"] = [parent.planned.spec.fold]

    # A data set that was left out stays out, unless the stage says "none".
    left_out = parent.left_out or settings_source.left_out
    if left_out:
        allowed = (left_out.lower(), "none", "")
        requested = axes.get("leave_out", [left_out])
        axes["leave_out"] = [value for value in requested if str(value).lower() in allowed]

    searched = study.search_space(stage_name)
    return {name: values for name, values in axes.items() if name not in searched}


def _study_wide_axes(study: Study, stage_axes: Axes, parent: SelectedRun) -> dict[str, list[Any]]:
    """The values from the command line, and from `[defaults]` for the fields that are not in `stage_axes`."""
    defaults = as_axes(study.definition.defaults)
    axes = {name: values for name, values in defaults.items() if name not in stage_axes}
    axes |= {name: list(values) for name, values in study.overrides.items()}
    if parent.planned:
        # A study-wide list, such as the seeds, is swept only once: a child keeps its parent's value.
        parent_fields = parent.planned.fields
        varied_among_parents = axes.keys() & parent.labels.keys()
        for name in varied_among_parents:
            if name in parent_fields and parent_fields[name] in axes[name]:
                axes[name] = [parent_fields[name]]
    return axes


def copied_settings(study: Study, stage_name: str, source: PlannedRun | None) -> dict[str, Any]:
    """The fields that a stage takes over from `source`, the run that its `settings` selects.

    The seed, the fold, and whatever the stage sets or searches itself are not copied.
    """
    if source is None:
        return {}
    stage = study.definition.stages[stage_name]
    not_copied = {*REPEATS, *stage.fields, *study.search_space(stage_name)}
    for case in stage.cases:
        not_copied.update(case)
    if source.spec.folds:
        not_copied |= {"folds", "val"}  # Settings that cross-validation chose are then used on all the data.
    if stage.parents:  # The run starts from its parent's weights, and not from a base model.
        not_copied.add("model")
    copyable = set(spec_class(stage.recipe).model_fields) - not_copied
    return {name: value for name, value in source.fields.items() if name in copyable}
