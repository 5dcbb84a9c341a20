"""From typed fields to a spec or a plain message, and how a recipe's fields are listed."""

import difflib
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from engine.errors import InputError
from engine.spec.base import SPLITS, Needs, Spec, flag_of, needs_of
from engine.spec.recipes import RECIPES


def fields_in_order(spec: type[Spec]) -> list[str]:
    """The start and the data first, then the recipe's own fields, then those that all recipes have."""
    own = [field for field in spec.model_fields if field not in Spec.model_fields]
    ordered = dict.fromkeys(["model", *SPLITS, "limit", *own, *Spec.model_fields])
    names = [field for field in ordered if field in spec.model_fields and field != "recipe"]
    # A field that needs a flag's value stays beside it; the other rarely used ones go last.
    return sorted(names, key=lambda field: not flag_of(spec, (needs_of(spec, field) or Needs(field)).field))


def choices_of(spec: type[Spec], field: str) -> list[str]:
    annotation, flag = spec.model_fields[field].annotation, flag_of(spec, field)
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return ["true", "false"] if annotation is bool else flag.metavar.split("|") if flag and "|" in flag.metavar else []


def spec_class(recipe: object) -> type[Spec]:
    if not isinstance(recipe, str) or recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose one of: {', '.join(RECIPES)}.")
    return RECIPES[recipe]


def parse_spec(fields: Mapping[str, Any], parents: int = 0) -> Spec:
    """Build the spec of a run with so many parents, or say in one message what is wrong with the fields."""
    kind = spec_class(fields.get("recipe"))
    if parents and fields.get("model"):
        raise InputError("A run starts from a parent run or from a model, not both. Leave out --from or --model.")
    try:
        spec = kind.model_validate({**fields, "model": None} if parents else dict(fields))
    except ValidationError as error:
        raise InputError(" ".join(_explain(problem, kind) for problem in error.errors())) from None
    spec.check_parents(parents)
    return spec


def field_problem(kind: type[Spec], field: str, value: Any) -> str | None:
    """What is wrong with one value, whatever the other fields hold."""
    try:
        kind.model_validate({field: value})
    except ValidationError as error:
        return next((_explain(problem, kind) for problem in error.errors() if problem["loc"][:1] == (field,)), None)
    return None


def _explain(problem: Mapping[str, Any], spec: type[Spec]) -> str:
    recipe = spec.model_fields["recipe"].default
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"Impossible settings: {message}."
    field = problem["loc"][0]
    if problem["type"] != "extra_forbidden":
        return f"{field} cannot be {problem['input']!r}: {message[0].lower()}{message[1:]}."
    close = difflib.get_close_matches(field, spec.model_fields, n=1)
    mend = f"Did you mean {close[0]!r}?" if close else f"`rqa run {recipe} --help` lists the fields."
    return f"The recipe {recipe} has no field {field!r}. {mend}"
