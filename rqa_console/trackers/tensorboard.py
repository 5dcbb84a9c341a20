"""A TensorBoard log folder, with a folder for each run."""

import errno
import hashlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from engine.errors import InputError
from rqa_console.trackers import TrackerDown, settings_to_send
from rqa_console.trackers.locks import SyncLocks
from rqa_console.workspace.paths import folder_name
from rqa_console.workspace.views import MetricValue, Run

_LARGEST_FLOAT32 = 3.4e38
_PASSING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE)


class TensorBoard:
    def __init__(self, root: Path, locks: SyncLocks) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file. Name a folder.")
        locks.hold(str(root))
        self._root = root
        self._folders: dict[int, Path] = {}
        self._last_steps: dict[int, dict[str, int]] = {}
        # A new file, since a sync that was killed may have left half a record at the end of its own.
        self._file = f"events.out.tfevents.{time.time():.6f}.rqa.{os.getpid()}"

    def escape(self, part: str) -> str:
        """A tag may have any characters."""
        return part

    def last_steps(self, run: Run) -> Mapping[str, int]:
        if run.id not in self._last_steps:
            events = _events_in(self._folder(run))
            self._last_steps[run.id] = {value.tag: event.step for event in events for value in event.summary.value}
        return self._last_steps[run.id]

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        known, events = self._last_steps[run.id], []
        if not known:
            settings = hparams_pb(settings_to_send(run), trial_id=self._folder(run).name, start_time_secs=run.created)
            events.append(Event(wall_time=run.created, summary=settings))
        for (step, when), own in groupby(points, lambda point: (point.step, point.time)):
            values = [Summary.Value(tag=p.name, simple_value=_as_float32(p.value)) for p in own]
            events.append(Event(wall_time=when, step=step, summary=Summary(value=values)))
        if not events:
            return 0
        try:
            self._folder(run).mkdir(parents=True, exist_ok=True)
            with (self._folder(run) / self._file).open("ab") as file:
                opening = [Event(wall_time=run.created, file_version="brain.Event:2")] * (not file.tell())
                for event in (*opening, *events):
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            cause = f"{self._root} cannot be written ({error.strerror})."
            if error.errno in _PASSING_ERRORS:
                raise TrackerDown(cause, "Sync again later.") from None
            raise InputError(cause, "Name another folder.") from None
        known |= {value.tag: event.step for event in events for value in event.summary.value}
        return len(points)

    def _folder(self, run: Run) -> Path:
        if run.id not in self._folders:
            self._folders[run.id] = self._find_folder(run)
        return self._folders[run.id]

    def _find_folder(self, run: Run) -> Path:
        """Its name ends in a hash of the UUID, by which it is found after the run has been renamed."""
        digest = hashlib.sha256(run.record.uuid.encode()).hexdigest()[:16]
        if found := next(self._root.glob(f"*.{digest}"), None):
            return found
        # Up to rqa 0.3 the hash had six digits, which two runs may share. The first event tells whose folder it is.
        for folder in self._root.glob(f"*.{digest[:6]}"):
            opening = next(_events_in(folder), None)
            if opening and opening.wall_time == run.created:
                return folder
        return self._root / f"{folder_name(run.id, run.name)}.{digest}"


def _events_in(folder: Path) -> Iterator[Event]:
    """Oldest first."""
    for file in sorted(folder.glob("events.out.tfevents.*")):
        yield from LegacyEventFileLoader(str(file)).Load()


def _as_float32(value: float) -> float:
    return min(max(value, -_LARGEST_FLOAT32), _LARGEST_FLOAT32)
