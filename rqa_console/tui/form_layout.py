"""Which of a recipe's fields the form shows, and under what heading."""

from collections.abc import Collection
from typing import NamedTuple

from engine.spec import SPLITS, ReaderSpec, Spec, auto_rule_of, fields_in_order, flag_of, prerequisite_of, spec_class
from rqa_console.lab.drafts import BACKEND, FROM, NAME, Draft

RECIPE = "recipe"


class _FormGroupFields(NamedTuple):
    """The fields under one heading: those that always show, and those that are folded away by default."""

    common: tuple[str, ...]
    rare: tuple[str, ...]


# A field that no group names goes under Advanced if all span readers have it, and otherwise under Method.
_GROUPS = {
    "Start": _FormGroupFields(common=(RECIPE, NAME, FROM, "model", "predictions"), rare=("preset",)),
    "Data": _FormGroupFields(
        common=SPLITS,
        rare=("limit", "shots", "holdout", "folds", "fold", "group", "leave_out", "mix", "language", "drop_overlap"),
    ),
    "Method": _FormGroupFields(common=(), rare=("loss", "frozen_share", "teacher", "adversary")),
    "Training": _FormGroupFields(
        common=("epochs", "lr", "seed"),
        rare=("max_steps", "batch_size", "eval_every", "patience", "keep", "best_by", "eval_at_start"),
    ),
    "Advanced": _FormGroupFields(
        common=(), rare=("warmup", "decay", "weight_decay", "clip", "checkpoint_seconds", BACKEND)
    ),
}


class FormRow(NamedTuple):
    """A row of the form: one field or, if `field` is empty, a group's heading."""

    group: str
    field: str = ""
    folded_fields: tuple[str, ...] = ()
    """For a heading, the group's fields that are not shown."""
    is_open: bool = False
    """For a heading, whether the user has unfolded the group."""

    @property
    def key(self) -> str:
        return self.field or self.group


def applicable_fields(draft: Draft) -> list[str]:
    """The names of the fields that have an effect, given the draft's recipe and its other values."""
    # FROM holds the runs to start from. Like NAME and BACKEND, it is in the form but not in the spec.
    names = [RECIPE, NAME, FROM, *fields_in_order(spec_class(draft.recipe)), BACKEND]
    return [name for name in names if name == RECIPE or draft.applies(name)]


def form_rows(draft: Draft, open_groups: Collection[str], kept_visible: Collection[str]) -> list[FormRow]:
    """The form's headings and fields.

    A rarely used field shows only if it has a value, is in `kept_visible`, or is under a heading in `open_groups`.
    """
    spec_type = spec_class(draft.recipe)
    fields_by_group: dict[str, list[str]] = {group: [] for group in _GROUPS}
    visible = set(kept_visible)
    for name in dict.fromkeys(applicable_fields(draft)):
        group, shows_by_default = _place_field(spec_type, name)
        fields_by_group[group].append(name)
        if group in open_groups or shows_by_default or draft.text(name):
            visible.add(name)

    rows = []
    for group, names in fields_by_group.items():
        if not names:
            continue
        names = _in_form_order(names, group)
        folded = tuple(name for name in names if name not in visible)
        rows.append(FormRow(group, folded_fields=folded, is_open=group in open_groups))
        rows += [FormRow(group, name) for name in names if name in visible]
    return rows


def _in_form_order(names: list[str], group: str) -> list[str]:
    """Sort the fields under one heading: any that `_GROUPS` does not list, then its common ones, then its rare ones."""
    listed = [*_GROUPS[group].common, *_GROUPS[group].rare]
    unlisted = [name for name in names if name not in listed]
    return unlisted + [name for name in listed if name in names]


def _place_field(spec_type: type[Spec], name: str) -> tuple[str, bool]:
    """The heading that a field goes under in the form, and whether it shows without unfolding that heading."""
    if name in spec_type.main_fields:
        return "Method", True
    for group, fields in _GROUPS.items():
        if name in fields.common:
            return group, True
        if name in fields.rare:
            return group, _is_switched_on_by_user(spec_type, name)
    if name in ReaderSpec.model_fields:  # A general setting, which is not special to one recipe.
        return "Advanced", False
    has_command_line_flag = bool(flag_of(spec_type, name))
    return "Method", has_command_line_flag


def _is_switched_on_by_user(spec_type: type[Spec], name: str) -> bool:
    """Whether a field matters only because the user has set another one, so that the form should show it.

    The field is known to apply to the run. One without a command-line flag is too obscure to count.
    """
    if name not in spec_type.model_fields:
        return False
    prerequisite = prerequisite_of(
        spec_type, name
    )  # The other field, which must be set for this one to have an effect.
    if not prerequisite or not flag_of(spec_type, name):
        return False
    rqa_may_have_set_it = auto_rule_of(spec_type, prerequisite.field)
    return not rqa_may_have_set_it
