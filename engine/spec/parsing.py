"""Building a spec from the fields that a user gave, or from those that a run stored."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import ValidationError, create_model

from engine.errors import FieldError, InputError
from engine.plugins import explaining_plugin_errors
from engine.spec.base import Spec
from engine.spec.marks import Reads, marks_of
from engine.spec.neutral import PREVIOUS_DEFAULTS, neutral_values
from engine.spec.reader import ReaderSpec
from engine.spec.registry import RECIPES, spec_class
from engine.spec.supervised import SupervisedSpec
from engine.spec.training import TrainingSpec
from engine.validation import Problem, describe_validation_errors, did_you_mean


@explaining_plugin_errors()
def parse_spec(fields: Mapping[str, Any], parents: int = 0) -> Spec:
    """Validate the fields of a run that starts from `parents` other runs. One InputError lists what is wrong."""
    kind = spec_class(fields.get("recipe"))
    fields = dict(fields)
    if parents:
        if fields.get("model"):
            raise InputError("A run starts from a parent run or from a model, not both. Leave out --from or --model.")
        fields["model"] = None  # Overrides the recipe's default model.
    try:
        spec = kind.model_validate(fields)
    except ValidationError as error:
        raise _field_error(describe_validation_errors(error), kind) from None

    spec.check_parent_count(parents)
    for field, mark in marks_of(kind, Reads).items():  # The fields that name a run, a model or a file to read.
        if mark.required and not getattr(spec, field):
            raise InputError(f"The recipe {spec.recipe} needs {field}, which names a {mark.kind}.")
    return spec


def parse_reader_spec(fields: Mapping[str, Any], parents: int = 0) -> ReaderSpec:
    """Validate the fields of a run whose recipe is known to use a span reader, and narrow the spec's type."""
    spec = parse_spec(fields, parents)
    assert isinstance(spec, ReaderSpec)
    return spec


@explaining_plugin_errors()
def field_problem(kind: type[Spec], field: str, value: Any) -> str | None:
    """Validate one field's value on its own. Returns what is wrong with it, or None."""
    try:
        kind.model_validate({field: value})
    except ValidationError as error:
        for problem in describe_validation_errors(error):
            if problem.keys[:1] == (field,):
                return _describe_problem(problem, kind)
    return None


def _field_error(problems: list[Problem], kind: type[Spec]) -> FieldError:
    """Make one error that describes all the problems, and that points to the field of the first."""
    error = FieldError(" ".join(_describe_problem(problem, kind) for problem in problems))
    if problems[0].keys:
        error.field = problems[0].keys[0]
    return error


def _describe_problem(problem: Problem, kind: type[Spec]) -> str:
    """The message for a validation problem. For an unknown field, it suggests the closest known one."""
    if not problem.is_unknown_key:
        return problem.text
    recipe = kind.model_fields["recipe"].default
    field = problem.keys[0]
    hint = did_you_mean(field, kind.model_fields) or f"`rqa run {recipe} --help` lists the fields."
    return f"The recipe {recipe} has no field {field!r}. {hint}"


def stored_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Complete a stored spec with the fields that later releases added, at the values under which the run behaved."""
    kind = RECIPES.get(fields["recipe"]) or _guess_base_class(fields)
    # A spec with no `preset` was stored before presets existed, so it ran under the defaults of rqa 0.2.
    return {**neutral_values(kind), "preset": PREVIOUS_DEFAULTS, **fields}


def _guess_base_class(fields: Mapping[str, Any]) -> type[Spec]:
    """Tell which built-in class a plug-in's recipe inherits from, by a field that each class has always had."""
    if "n_aug" in fields:  # The number of augmented copies, which only training on labelled answers has.
        return SupervisedSpec
    if "eval_every" in fields:
        return TrainingSpec
    return ReaderSpec


def stored_spec(fields: Mapping[str, Any]) -> Spec:
    """Rebuild a run's stored spec for reports. It is not validated again, and its plug-ins need not be loaded."""
    fields = stored_fields(fields)
    with suppress(InputError):  # The recipe's plug-in may not be loaded.
        kind = spec_class(fields["recipe"])
        # A plug-in may have been edited since the run, so its class is used only if it still has the same fields.
        if kind in RECIPES.values() or kind.model_fields.keys() == fields.keys():
            return kind.model_construct(**fields)
    return _stand_in_class(fields).model_construct(**fields)


def _stand_in_class(fields: Mapping[str, Any]) -> type[Spec]:
    """Build a class for the stored spec of a recipe whose plug-in is missing.

    The defaults are unknown. Each field borrows its `Annotated` metadata from the most similar built-in recipe.
    """
    most_similar = max(RECIPES.values(), key=lambda kind: len(kind.model_fields.keys() & fields.keys()))
    definitions: dict[str, Any] = {}
    for name in fields:
        similar_field = most_similar.model_fields.get(name)
        marks = similar_field.metadata if similar_field else []
        definitions[name] = (Annotated[(Any, None, *marks)], None)  # Annotated needs at least one piece of metadata.
    definitions["recipe"] = (str, fields["recipe"])
    return create_model("StoredSpec", __base__=ReaderSpec, **definitions)
