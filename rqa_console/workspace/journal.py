"""`events.jsonl`, a run's journal: one event a line as a JSON object, only ever appended to."""

import json
import math
import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from engine import events
from engine.events import Event

JOURNAL = "events.jsonl"
_EVENT_CLASSES = {event_class.__name__.lower(): event_class for event_class in Event.__subclasses__()}
_SYNCED_TO_DISK = (events.Queued, events.Started, events.Checkpointed, events.Ended)
_BYTES_PER_READ = 1 << 21
_BYTES_PER_BACKWARD_READ = 1 << 12
_MAX_INT = 1 << 62  # Values must fit in SQLite's integers.

_TypeCheck = Callable[[Any], bool]


def line_of(event: Event) -> bytes:
    """An event as a line of the journal, with its newline."""
    stored = {"event": type(event).__name__.lower(), **vars(event)}
    return json.dumps(stored, allow_nan=False).encode() + b"\n"


def append(path: Path, event: Event) -> None:
    """Add an event to the journal. Changes of status and checkpoints are flushed to the disk."""
    line = line_of(event)
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # A crash cut the last line short.
            line = b"\n" + line
        file.write(line)
        if isinstance(event, _SYNCED_TO_DISK):
            file.flush()
            os.fsync(file.fileno())


def read_from(path: Path, offset: int, on_damage: Callable[[], object] = lambda: None) -> tuple[list[Event], int]:
    """Read the next few megabytes of events after a byte offset. Returns the events and the offset to go on from.

    An unfinished last line is left for a later call. `on_damage` is called for each damaged line.
    """
    with path.open("rb") as file:
        file.seek(offset)
        lines = file.readlines(_BYTES_PER_READ)
    if lines and not lines[-1].endswith(b"\n"):
        lines.pop()
    bytes_read = sum(map(len, lines))
    return list(_parse_lines(lines, on_damage)), offset + bytes_read


def oldest_first(path: Path, on_damage: Callable[[], object] = lambda: None) -> Iterator[Event]:
    """Every event of the journal, in order. `on_damage` is called for each damaged line."""
    offset = 0
    while True:
        chunk, next_offset = read_from(path, offset, on_damage)
        if next_offset == offset:
            return
        yield from chunk
        offset = next_offset


def newest_first(path: Path) -> Iterator[Event]:
    """The journal's events in reverse. The file is read backwards in blocks, so the last event is cheap to get."""
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        carried_over = b""  # The end of a line that begins in an earlier block.
        is_at_last_line = True
        while end:
            # The block grows with the carried text, so that a very long line does not take quadratic time.
            start = max(0, end - max(_BYTES_PER_BACKWARD_READ, len(carried_over)))
            block = os.pread(file.fileno(), end - start, start)
            lines = (block + carried_over).split(b"\n")
            carried_over = lines.pop(0) if start else b""  # Only at the file's start is the first line surely whole.
            end = start
            if is_at_last_line and lines:  # What follows the last newline is empty or unfinished.
                is_at_last_line = False
                lines.pop()
            yield from _parse_lines(lines[::-1])


def is_line_start(path: Path, offset: int) -> bool:
    """Whether a byte offset is the start of the journal or comes right after a newline."""
    with path.open("rb") as file:
        if offset == 0:
            return True
        size = file.seek(0, os.SEEK_END)
        return offset <= size and os.pread(file.fileno(), 1, offset - 1) == b"\n"


def damage_message(path: Path) -> str:
    return f"{path} has a damaged line, which is left out."


def is_damaged(path: Path) -> bool:
    """Whether any line of the journal is damaged."""
    damaged_lines: list[bool] = []
    for _ in oldest_first(path, on_damage=lambda: damaged_lines.append(True)):
        if damaged_lines:
            break
    return bool(damaged_lines)


def _parse_lines(lines: list[bytes], on_damage: Callable[[], object] = lambda: None) -> Iterator[Event]:
    for line in lines:
        event = _parse_line(line, on_damage)
        if event:
            yield event


def _parse_line(line: bytes, on_damage: Callable[[], object]) -> Event | None:
    """The event on a line. For a damaged line, calls `on_damage` and returns None.

    Returns None without that call for a line that a crash cut short, and for a kind of event from a later version.
    """
    try:
        stored = json.loads(line)
    except (ValueError, RecursionError):
        # A line that was cut short is blank or begins like an event. NUL bytes mean damage to the file itself.
        was_cut_short = b"\0" not in line and line[:1] in (b"{", b"\n", b"")
        if not was_cut_short:
            on_damage()
        return None

    try:
        event_class = _EVENT_CLASSES.get(stored["event"])
        if event_class is None:
            return None
        checks = _field_checks(event_class)  # type: ignore[arg-type]
        values = {name: stored[name] for name in checks if name in stored}
        if all(checks[name](value) for name, value in values.items()):
            return event_class(**values)
    except (KeyError, TypeError):  # It is not an object, or lacks a required key.
        pass
    on_damage()
    return None


# Events are type-checked by hand, because pydantic takes longer to load than all the rest of `rqa ls`.


@cache
def _field_checks(annotated_class: type) -> dict[str, _TypeCheck]:
    """For each field of a dataclass or TypedDict, a function that says whether a JSON value has the field's type."""
    return {name: _type_check(hint) for name, hint in get_type_hints(annotated_class).items()}


def _type_check(hint: Any) -> _TypeCheck:
    """A function that says whether a JSON value fits a type hint."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is Literal:
        return lambda value: value in arguments
    if is_typeddict(hint):
        return _typed_dict_check(hint)
    if origin in (Union, UnionType):
        alternatives = [_type_check(argument) for argument in arguments]
        return lambda value: any(fits(value) for fits in alternatives)
    if origin is list:
        item_fits = _type_check(arguments[0])
        return lambda value: type(value) is list and all(map(item_fits, value))
    if origin is dict:  # JSON's keys are always strings.
        value_fits = _type_check(arguments[1])
        return lambda value: type(value) is dict and all(map(value_fits, value.values()))
    if hint is int:
        return _is_storable_int
    if hint is float:
        return _is_finite_number
    return lambda value: type(value) is hint


def _typed_dict_check(typed_dict: Any) -> _TypeCheck:
    """A function that says whether a JSON value has a TypedDict's required keys, and its types."""
    checks = _field_checks(typed_dict)
    required_keys = typed_dict.__required_keys__

    def fits(value: Any) -> bool:
        if type(value) is not dict or not required_keys <= value.keys():
            return False
        return all(check(value[key]) for key, check in checks.items() if key in value)

    return fits


def _is_storable_int(value: Any) -> bool:
    return type(value) is int and abs(value) < _MAX_INT


def _is_finite_number(value: Any) -> bool:
    return (type(value) is float and math.isfinite(value)) or _is_storable_int(value)
