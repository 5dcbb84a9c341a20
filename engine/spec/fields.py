"""How a recipe's fields are offered to a user: their order, flags and choices."""

from typing import Literal, get_args, get_origin

from engine.spec.base import SPLITS, Spec
from engine.spec.marks import Auto, Flag, FreeText, Needs, mark_of
from engine.spec.reader import ReaderSpec
from engine.spec.registry import all_recipes


def needs_of(spec: type[Spec], field: str) -> Needs | None:
    return mark_of(spec, field, Needs)


def auto_of(spec: type[Spec], field: str) -> Auto | None:
    return mark_of(spec, field, Auto)


def is_free_text(field: str) -> bool:
    """Whether any recipe marks a field of this name as `FreeText`. A study's `--set` applies to all its recipes."""
    return any(mark_of(recipe.spec, field, FreeText) for recipe in all_recipes().values())


def flag_of(spec: type[Spec], field: str) -> Flag | None:
    """Every field that a plug-in adds has a flag, with or without the mark."""
    ours = next(kind for kind in spec.__mro__ if kind.__module__.startswith(__package__) and issubclass(kind, Spec))
    return mark_of(spec, field, Flag) or (None if field in ours.model_fields else Flag())


def fields_in_order(spec: type[Spec]) -> list[str]:
    """The start and the data first, then the recipe's own fields, then those that all recipes have."""
    own = [field for field in spec.model_fields if field not in ReaderSpec.model_fields]
    reading = [field for field in ReaderSpec.model_fields if field not in Spec.model_fields]
    ordered = dict.fromkeys(["model", *SPLITS, "limit", "preset", *own, "seed", *reading, *Spec.model_fields])
    offered = spec.model_fields.keys() - spec.unused_fields - {"recipe"}
    names = [field for field in ordered if field in offered]
    # A field that needs a flag's value stays beside it; the other rarely used ones go last.
    return sorted(names, key=lambda field: not flag_of(spec, (needs_of(spec, field) or Needs(field)).field))


def choices_of(spec: type[Spec], field: str) -> list[str]:
    annotation, flag = spec.model_fields[field].annotation, flag_of(spec, field)
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    return ["true", "false"] if annotation is bool else list(flag.choices()) if flag and flag.choices else []
