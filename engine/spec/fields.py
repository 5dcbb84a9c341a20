"""How a recipe's fields are offered to a user: their groups, order, flags and choices."""

from typing import Literal, get_args, get_origin

from engine.spec.base import SPLITS, Spec
from engine.spec.marks import Auto, Flag, FreeText, Needs, mark_of
from engine.spec.registry import all_recipes

_HEADING_FOR_UNLISTED_FIELDS = "This recipe"
"""The group of every field that no other group lists, which includes the fields of plug-ins."""

# The headings of a recipe's help, with the everyday tasks first and the research settings last.
_GROUPS: dict[str, tuple[str, ...]] = {
    "Model and data": ("model", *SPLITS, "limit", "language"),
    _HEADING_FOR_UNLISTED_FIELDS: (),
    "Training": (
        "epochs",
        "lr",
        "batch_size",
        "max_steps",
        "seed",
        "mix",
        "empty_share",
        "frozen_share",
        "warmup",
        "decay",
        "weight_decay",
        "clip",
        "checkpoint_seconds",
    ),
    "Validation": (
        "holdout",
        "folds",
        "fold",
        "group",
        "eval_every",
        "patience",
        "keep",
        "best_by",
        "eval_at_start",
        "drop_overlap",
    ),
    "Reading and answering": (
        "max_length",
        "overlap",
        "max_answer_length",
        "precision",
        "max_question_length",
        "no_answer",
        "no_answer_threshold",
    ),
    "Documents and several answers": ("top_windows", "collection", "answers", "span_threshold"),
    "Distillation and generated questions": ("teacher", "teacher_weight", "temperature", "generated"),
    "Augmentation": ("augment", "alpha", "n_aug", "edit_words", "edit_place", "append_copies", "clean"),
    "Research": ("shots", "leave_out", "loss", "adversary", "adversary_lr", "decoder", "mention_bonus", "preset"),
}
_GROUPED_FIELDS = frozenset(field for fields in _GROUPS.values() for field in fields)


def fields_by_group(spec: type[Spec]) -> dict[str, list[str]]:
    """The fields that a user can set on a recipe, under the headings of its help. Empty groups are left out."""
    offered = [field for field in spec.model_fields if field != "recipe" and field not in spec.unused_fields]
    own_fields = [field for field in offered if field not in _GROUPED_FIELDS or field in spec.main_fields]
    groups = {}
    for heading, listed in _GROUPS.items():
        if heading == _HEADING_FOR_UNLISTED_FIELDS:
            fields = own_fields
        else:
            fields = [field for field in listed if field in offered and field not in own_fields]
        if fields:
            groups[heading] = fields
    return groups


def fields_in_order(spec: type[Spec]) -> list[str]:
    """The fields that a user can set on a recipe, in the order of its help, with the rarely used ones last."""

    def is_rarely_used(field: str) -> bool:
        # A rare field has no flag of its own. One that another field's flag switches on stays beside that flag.
        needs = prerequisite_of(spec, field)
        deciding_field = needs.field if needs else field
        return flag_of(spec, deciding_field) is None

    fields = [field for group in fields_by_group(spec).values() for field in group]
    return sorted(fields, key=is_rarely_used)


def prerequisite_of(spec: type[Spec], field: str) -> Needs | None:
    """Which other field must be set, and to what, for this field to have an effect. None if it always has one."""
    return mark_of(spec, field, Needs)


def auto_rule_of(spec: type[Spec], field: str) -> Auto | None:
    """How rqa chooses the field's value if the user gives none, or None if the field has a fixed default."""
    return mark_of(spec, field, Auto)


def flag_of(spec: type[Spec], field: str) -> Flag | None:
    """The field's command-line flag, or None if only `--set` sets it.

    A built-in field has a flag if its annotation includes a `Flag`. Every field that a plug-in adds gets one.
    """
    flag = mark_of(spec, field, Flag)
    if flag:
        return flag
    # The nearest class that rqa itself defines. A field that it lacks was added by a plug-in's subclass.
    built_in_base = next(
        ancestor
        for ancestor in spec.__mro__
        if ancestor.__module__.startswith(__package__) and issubclass(ancestor, Spec)
    )
    is_from_plugin = field not in built_in_base.model_fields
    return Flag() if is_from_plugin else None


def is_switch(spec: type[Spec], field: str) -> bool:
    """Whether the field's flag takes no value."""
    flag = mark_of(spec, field, Flag)
    return flag is not None and flag.is_switch


def is_free_text(field: str) -> bool:
    """Whether a field of this name holds prose, such as a prompt, whose commas do not separate several values.

    Every recipe is checked, because a study's `--set` applies to all of its recipes.
    """
    return any(mark_of(recipe.spec, field, FreeText) for recipe in all_recipes().values())


def choices_of(spec: type[Spec], field: str) -> list[str]:
    """The values that a field can take, as a user types them. The list is empty if they are not a fixed set."""
    annotation = spec.model_fields[field].annotation
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    if annotation is bool:
        return ["true", "false"]
    flag = flag_of(spec, field)
    if flag and flag.choices:
        return list(flag.choices())
    return []
