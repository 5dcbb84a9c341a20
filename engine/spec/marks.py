"""Marks: the metadata that a spec's field can carry in its `Annotated` type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel

Mark = TypeVar("Mark")
_marks_cache: WeakKeyDictionary[type, dict[type, dict[str, Any]]] = WeakKeyDictionary()
"""The results of `marks_of`, by spec class and then by type of mark."""


@dataclass(frozen=True)
class Flag:
    """Marks a field as common enough for a flag of its own. With no `metavar`, the help lists the field's choices."""

    metavar: str = ""
    choices: Callable[[], Iterable[str]] | None = None
    """Lists the choices of a field that cannot be a `Literal`, because plug-ins can add to them."""
    is_switch: bool = False
    """Whether the flag takes no value, and sets its field to true."""


@dataclass(frozen=True)
class FreeText:
    """Marks a field that holds prose, such as a prompt. The value is taken as typed, so its commas start no sweep."""


@dataclass(frozen=True)
class Needs:
    """Marks a field that has an effect only while another field is set, or is set to one of `values`."""

    field: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        """The condition under which the marked field has an effect, such as "teacher" or "split=even or separated"."""
        if not self.values:
            return self.field
        return f"{self.field}={' or '.join(self.values)}"


@dataclass(frozen=True)
class Auto:
    """Marks a field that rqa chooses when a run is submitted, unless the user gives a value other than `auto`."""

    rule: str
    """How the value is chosen. The help shows this as the default."""


@dataclass(frozen=True)
class Reads:
    """Marks a field that names an input, which the run then finds under `role`.

    rqa checks the input, pins it by content, waits until it is finished, and keeps `gc` from deleting it.
    """

    role: str
    kind: Literal["model", "run or model", "run", "file"] = "model"
    required: bool = False


def mark_of(spec: type[BaseModel], field: str, kind: type[Mark]) -> Mark | None:
    """The object of type `kind`, such as a `Flag`, in the field's `Annotated` metadata. None if there is none."""
    return marks_of(spec, kind).get(field)


def marks_of(spec: type[BaseModel], kind: type[Mark]) -> dict[str, Mark]:
    """By field name, the object of type `kind`, such as a `Flag`, in the `Annotated` metadata of a spec's fields.

    The result is cached, because every run of a sweep asks.
    """
    cached = _marks_cache.setdefault(spec, {})
    if kind not in cached:
        marks = {}
        for name, field in spec.model_fields.items():
            matching = [mark for mark in field.metadata if isinstance(mark, kind)]
            if matching:
                marks[name] = matching[0]
        cached[kind] = marks
    return cached[kind]
