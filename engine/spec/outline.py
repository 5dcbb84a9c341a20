"""A plug-in's recipe as plain data, so that its runs can be described where the plug-in is not loaded."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import create_model
from pydantic_core import to_jsonable_python

from engine.spec.base import Spec
from engine.spec.marks import Needs, Reads, mark_of
from engine.spec.registry import RECIPES

_BUILT_IN_CLASSES = {
    ancestor.__name__: ancestor for kind in RECIPES.values() for ancestor in kind.__mro__ if issubclass(ancestor, Spec)
}


@dataclass(frozen=True)
class FieldOutline:
    """What tables and study files need to know about one field of a spec."""

    default: Any
    number_type: Literal["int", "float"] | None
    needs: Needs | None
    reads: Reads | None


@dataclass(frozen=True)
class RecipeOutline:
    """A description of a spec class, without its code, that can be stored as JSON."""

    base: str
    """The name of the nearest built-in spec class that the class inherits from."""
    fields: dict[str, FieldOutline]
    unused_fields: list[str]
    is_scored: bool

    @classmethod
    def of(cls, kind: type[Spec]) -> Self:
        """Describe a spec class as plain data, so that its runs can be shown where its plug-in is not loaded."""
        built_in_base = next(ancestor for ancestor in kind.__mro__ if ancestor in _BUILT_IN_CLASSES.values())
        fields = {}
        for name, field in kind.model_fields.items():
            fields[name] = FieldOutline(
                default=to_jsonable_python(field.default, fallback=str),
                number_type=_number_type(field.annotation),
                needs=mark_of(kind, name, Needs),  # The other field, if any, that switches this one on.
                reads=mark_of(kind, name, Reads),  # The kind of input, if any, that this field names.
            )
        return cls(built_in_base.__name__, fields, sorted(kind.unused_fields), bool(kind.is_scored))

    def stand_in(self) -> type[Spec]:
        """Build a spec class from this stored description of its fields. It checks no values, and cannot be run."""
        annotations = {"int": int | Any, "float": float | Any, None: Any}
        fields: dict[str, Any] = {}
        for name, field in self.fields.items():
            annotation = annotations[field.number_type]
            # `needs` says which other field switches this one on, and `reads` what kind of input it names.
            fields[name] = (Annotated[annotation, field.needs, field.reads], with_tuples(field.default))
        kind: type[Spec] = create_model("StandInSpec", __base__=_BUILT_IN_CLASSES[self.base], **fields)
        kind.unused_fields = frozenset(self.unused_fields)
        kind.is_scored = self.is_scored
        return kind


def with_tuples(value: Any) -> Any:
    """Turn the lists in a value read from JSON back into the tuples that a spec holds."""
    if isinstance(value, list):
        return tuple(with_tuples(item) for item in value)
    return value


def _number_type(annotation: Any) -> Literal["int", "float"] | None:
    """The type of number that an annotation such as `int | None` allows, if any."""
    types = (annotation, *get_args(annotation))
    if float in types:
        return "float"
    if int in types:
        return "int"
    return None
