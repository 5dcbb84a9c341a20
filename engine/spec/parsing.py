"""From typed or stored fields to a spec, or to a plain message."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import ValidationError, create_model

from engine.errors import FieldError, InputError
from engine.plugins import explaining_plugin_faults
from engine.spec.base import Spec
from engine.spec.marks import Reads, marks_of
from engine.spec.neutral import PREVIOUS_DEFAULTS, neutral_values
from engine.spec.reader import ReaderSpec
from engine.spec.recipes import SupervisedSpec, TrainingSpec
from engine.spec.registry import RECIPES, spec_class
from engine.validation import Problem, did_you_mean, problems_in


@explaining_plugin_faults()
def parse_spec(fields: Mapping[str, Any], parents: int = 0) -> Spec:
    """Build the spec of a run with so many parents, or say in one message what is wrong with the fields."""
    kind = spec_class(fields.get("recipe"))
    if parents and fields.get("model"):
        raise InputError("A run starts from a parent run or from a model, not both. Leave out --from or --model.")
    try:
        spec = kind.model_validate({**fields, "model": None} if parents else dict(fields))
    except ValidationError as error:
        problems = problems_in(error)
        refusal = FieldError(" ".join(_explain(problem, kind) for problem in problems))
        refusal.field = next(iter(problems[0].keys), "")
        raise refusal from None
    spec.check_parent_count(parents)
    for field, mark in marks_of(kind, Reads).items():
        if mark.required and not getattr(spec, field):
            raise InputError(f"The recipe {spec.recipe} needs {field}, which names a {mark.kind}.")
    return spec


def parse_reader_spec(fields: Mapping[str, Any], parents: int = 0) -> ReaderSpec:
    """`parse_spec`, for a recipe that is known to have a span reader."""
    spec = parse_spec(fields, parents)
    assert isinstance(spec, ReaderSpec)
    return spec


@explaining_plugin_faults()
def field_problem(kind: type[Spec], field: str, value: Any) -> str | None:
    """What is wrong with one value, whatever the other fields hold."""
    try:
        kind.model_validate({field: value})
    except ValidationError as error:
        return next((_explain(problem, kind) for problem in problems_in(error) if problem.keys[:1] == (field,)), None)
    return None


def stored_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A stored spec with the fields that were added to rqa since, at the values under which it ran."""
    kind = RECIPES.get(fields["recipe"]) or _base_of_plugin(fields)
    return {**neutral_values(kind), "preset": PREVIOUS_DEFAULTS, **fields}


def _base_of_plugin(fields: Mapping[str, Any]) -> type[Spec]:
    """Which of our classes a plug-in's recipe builds on, going by a field that each has always had."""
    if "n_aug" in fields:
        return SupervisedSpec
    return TrainingSpec if "eval_every" in fields else ReaderSpec


def stored_spec(fields: Mapping[str, Any]) -> Spec:
    """A run's spec for reports. It is not validated again, and its plug-ins need not be loaded.

    Without its plug-in, a recipe's defaults are unknown. Its fields then borrow the marks of our fields of that name.
    """
    fields = stored_fields(fields)
    with suppress(InputError):
        if (kind := spec_class(fields["recipe"])) in RECIPES.values() or kind.model_fields.keys() == fields.keys():
            return kind.model_construct(**fields)
    nearest = max(RECIPES.values(), key=lambda ours: len(ours.model_fields.keys() & fields.keys())).model_fields
    stand_ins: dict[str, Any] = {
        name: (Annotated[(Any, None, *(nearest[name].metadata if name in nearest else ()))], None) for name in fields
    }
    stand_ins["recipe"] = (str, fields["recipe"])
    return create_model("StoredSpec", __base__=ReaderSpec, **stand_ins).model_construct(**fields)


def _explain(problem: Problem, spec: type[Spec]) -> str:
    if not problem.is_unknown_key:
        return problem.text
    recipe, field = spec.model_fields["recipe"].default, problem.keys[0]
    mend = did_you_mean(field, spec.model_fields) or f"`rqa run {recipe} --help` lists the fields."
    return f"The recipe {recipe} has no field {field!r}. {mend}"
