"""`events.jsonl`: a run's events, one JSON object a line, only ever appended to."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from engine import events
from engine.events import Event

JOURNAL = "events.jsonl"
_KINDS = {kind.__name__.lower(): kind for kind in Event.__subclasses__()}
_DURABLE = (events.Queued, events.Started, events.Checkpointed, events.Ended)
_BYTES_PER_READ = 1 << 21
_BYTES_PER_BACKWARD_READ = 1 << 12


def append(path: Path, event: Event) -> None:
    line = json.dumps({"event": type(event).__name__.lower(), **vars(event)}, allow_nan=False).encode() + b"\n"
    with path.open("a+b") as file:
        size = file.seek(0, os.SEEK_END)
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + line if torn else line)
        if isinstance(event, _DURABLE):
            file.flush()
            os.fsync(file.fileno())


def read_from(path: Path, offset: int) -> tuple[list[Event], int]:
    """Some of the whole lines after `offset`, and the offset after them. An unfinished line waits."""
    with path.open("rb") as file:
        file.seek(offset)
        lines = file.readlines(_BYTES_PER_READ)
    if lines and not lines[-1].endswith(b"\n"):
        lines.pop()
    return [event for line in lines if (event := _parse(line))], offset + sum(map(len, lines))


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


def _parse(line: bytes) -> Event | None:
    """None for a line that a crash tore, or an event of a kind that a later version added."""
    try:
        stored = json.loads(line)
        kind = _KINDS[stored["event"]]
        return kind(**{name: stored[name] for name in kind.__dataclass_fields__ if name in stored})
    except (ValueError, KeyError, TypeError):
        return None
