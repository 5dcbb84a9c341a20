"""A plug-in's recipe as plain data, so that its runs can be described where the plug-in is not loaded."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import create_model
from pydantic_core import to_jsonable_python

from engine.spec.base import Spec
from engine.spec.marks import Needs, Reads, mark_of
from engine.spec.registry import RECIPES

_OUR_CLASSES = {base.__name__: base for kind in RECIPES.values() for base in kind.__mro__ if issubclass(base, Spec)}


@dataclass(frozen=True)
class FieldOutline:
    """What tables and study files need to know of a field."""

    default: Any
    number_type: Literal["int", "float"] | None
    needs: Needs | None
    reads: Reads | None


@dataclass(frozen=True)
class RecipeOutline:
    """A spec class without its code."""

    base: str
    """The name of rqa's own class that it builds on."""
    fields: dict[str, FieldOutline]
    unused_fields: list[str]
    is_scored: bool

    @classmethod
    def of(cls, kind: type[Spec]) -> Self:
        base = next(ancestor for ancestor in kind.__mro__ if ancestor in _OUR_CLASSES.values())
        fields = {}
        for name, field in kind.model_fields.items():
            fields[name] = FieldOutline(
                to_jsonable_python(field.default, fallback=str),
                _number_type(field.annotation),
                mark_of(kind, name, Needs),
                mark_of(kind, name, Reads),
            )
        return cls(base.__name__, fields, sorted(kind.unused_fields), bool(kind.is_scored))

    def stand_in(self) -> type[Spec]:
        """A class with the same fields, defaults and marks. It cannot check values, and no run can be made from it."""
        fields: dict[str, Any] = {}
        for name, field in self.fields.items():
            annotation = {"int": int | Any, "float": float | Any, None: Any}[field.number_type]
            fields[name] = (Annotated[annotation, field.needs, field.reads], with_tuples(field.default))
        kind: type[Spec] = create_model("StandInSpec", __base__=_OUR_CLASSES[self.base], **fields)
        kind.unused_fields = frozenset(self.unused_fields)
        kind.is_scored = self.is_scored
        return kind


def with_tuples(value: Any) -> Any:
    """A field's value from JSON, which has lists where a spec has tuples."""
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value


def _number_type(annotation: Any) -> Literal["int", "float"] | None:
    types = (annotation, *get_args(annotation))
    if float in types:
        return "float"
    return "int" if int in types else None
