"""The marks that a spec's field can carry in its `Annotated` type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel

Mark = TypeVar("Mark")
_known: WeakKeyDictionary[type, dict[type, dict[str, Any]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Flag:
    """Marks a field as common enough for a flag of its own. With no `metavar`, its help lists its choices."""

    metavar: str = ""
    choices: Callable[[], Iterable[str]] | None = None
    """For choices that plug-ins can add to, and that so cannot be a `Literal`."""


@dataclass(frozen=True)
class FreeText:
    """Marks a field that holds prose, such as a prompt. It is taken as typed, so its commas start no sweep."""


@dataclass(frozen=True)
class Needs:
    """Marks a field that has an effect only while another has one of `values` or, with none given, any value."""

    field: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.field}={' or '.join(self.values)}" if self.values else self.field


@dataclass(frozen=True)
class Auto:
    """Marks a field that rqa chooses when a run is submitted, unless it is given a value other than `auto`."""

    rule: str
    """How it is chosen, for the help."""


@dataclass(frozen=True)
class Reads:
    """Marks a field that names an input. rqa checks it, pins it, waits for it and keeps it, under this role."""

    role: str
    kind: Literal["model", "run or model", "run", "file"] = "model"
    required: bool = False


def mark_of(spec: type[BaseModel], field: str, kind: type[Mark]) -> Mark | None:
    return marks_of(spec, kind).get(field)


def marks_of(spec: type[BaseModel], kind: type[Mark]) -> dict[str, Mark]:
    """By field. They are remembered, because every run of a sweep asks."""
    if (marks := _known.setdefault(spec, {}).get(kind)) is None:
        fields = spec.model_fields.items()
        marks = _known[spec][kind] = {
            name: m for name, field in fields for m in field.metadata[::-1] if isinstance(m, kind)
        }
    return marks
