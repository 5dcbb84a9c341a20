"""`events.jsonl`: a run's events, one JSON object a line, only ever appended to."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from engine import events
from engine.events import Event
from rqa_console.workspace.event_types import field_checks

JOURNAL = "events.jsonl"
_KINDS = {kind.__name__.lower(): kind for kind in Event.__subclasses__()}
_DURABLE = (events.Queued, events.Started, events.Checkpointed, events.Ended)
_BYTES_PER_READ = 1 << 21
_BYTES_PER_BACKWARD_READ = 1 << 12


def line_of(event: Event) -> bytes:
    return json.dumps({"event": type(event).__name__.lower(), **vars(event)}, allow_nan=False).encode() + b"\n"


def append(path: Path, event: Event) -> None:
    line = line_of(event)
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + line if torn else line)
        if isinstance(event, _DURABLE):
            file.flush()
            os.fsync(file.fileno())


def read_from(path: Path, offset: int, on_damage: Callable[[], object] = lambda: None) -> tuple[list[Event], int]:
    """Some of the whole lines after `offset`, and the offset after them. An unfinished line waits."""
    with path.open("rb") as file:
        file.seek(offset)
        lines = file.readlines(_BYTES_PER_READ)
    if lines and not lines[-1].endswith(b"\n"):
        lines.pop()
    return [event for line in lines if (event := _parse(line, on_damage))], offset + sum(map(len, lines))


def ends_a_line(path: Path, offset: int) -> bool:
    with path.open("rb") as file:
        return not offset or (offset <= file.seek(0, os.SEEK_END) and os.pread(file.fileno(), 1, offset - 1) == b"\n")


def newest_first(path: Path) -> Iterator[Event]:
    with path.open("rb") as file:
        end, head, unfinished = file.seek(0, os.SEEK_END), b"", True
        while end:
            start = max(0, end - max(_BYTES_PER_BACKWARD_READ, len(head)))
            lines = (os.pread(file.fileno(), end - start, start) + head).split(b"\n")
            end, head = start, lines.pop(0) if start else b""
            if unfinished and lines:
                unfinished = False
                lines.pop()
            yield from (event for line in reversed(lines) if (event := _parse(line)))


def damage_message(path: Path) -> str:
    return f"{path} has a damaged line, which is left out."


def is_damaged(path: Path) -> bool:
    damage: list[None] = []
    offset = 0
    while (following := read_from(path, offset, lambda: damage.append(None))[1]) > offset and not damage:
        offset = following
    return bool(damage)


def _parse(line: bytes, on_damage: Callable[[], object] = lambda: None) -> Event | None:
    """None also for a line that a crash tore, and for a kind that a later version added. Neither is damage."""
    try:
        stored = json.loads(line)
    except (ValueError, RecursionError):
        stored = {"event": ""} if b"\0" not in line and line[:1] in b"{\n" else None
    with suppress(KeyError, TypeError):
        if (kind := _KINDS.get(stored["event"])) is None:
            return None
        checks = field_checks(kind)  # type: ignore[arg-type]
        values = {name: stored[name] for name in checks if name in stored}
        if all(checks[name](value) for name, value in values.items()):
            return kind(**values)
    on_damage()
    return None
