"""A TensorBoard log folder, with a folder for each run."""

import errno
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from engine.errors import InputError
from rqa_console.trackers.base import TrackerDown, settings_to_send
from rqa_console.trackers.locks import SyncLocks
from rqa_console.workspace.curves import MetricValue
from rqa_console.workspace.paths import folder_name
from rqa_console.workspace.run import Run

_LARGEST_FLOAT32 = 3.4e38
_TEMPORARY_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE)


class TensorBoard:
    """The `Tracker` that writes TensorBoard event files under `root`."""

    def __init__(self, root: Path, locks: SyncLocks) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file, and TensorBoard's logs need a folder. Name a folder.")
        locks.hold(str(root))
        self._root = root
        self._folders: dict[int, Path] = {}  # By run id.
        self._last_steps: dict[int, dict[str, int]] = {}  # By run id, and then by series.
        # Each sync appends only to files of its own, since a killed sync may have left half a record in an older file.
        self._file_name = f"events.out.tfevents.{time.time():.6f}.rqa.{os.getpid()}"

    def escape(self, part: str) -> str:
        """Return a part of a metric's name unchanged, since TensorBoard accepts any characters."""
        return part

    def last_steps(self, run: Run) -> Mapping[str, int]:
        """The last step that the run's event files hold for each metric, by name."""
        if run.id not in self._last_steps:
            self._last_steps[run.id] = _last_step_by_series(_read_events(self._run_folder(run)))
        return self._last_steps[run.id]

    def send(self, run: Run, points: Sequence[MetricValue]) -> int:
        """Write the points, after the run's settings if its folder holds nothing yet. Returns the number of points."""
        last_steps = self._last_steps[run.id]
        events = []
        if not last_steps:  # The last step of each series that the run's folder holds.
            trial_id = self._run_folder(run).name
            hparams = hparams_pb(settings_to_send(run), trial_id=trial_id, start_time_secs=run.created)
            events.append(Event(wall_time=run.created, summary=hparams))
        for (step, wall_time), step_points in groupby(points, lambda point: (point.step, point.time)):
            values = [
                Summary.Value(tag=point.name, simple_value=_clip_to_float32(point.value)) for point in step_points
            ]
            events.append(Event(wall_time=wall_time, step=step, summary=Summary(value=values)))
        if not events:
            return 0
        self._append_events(run, events)
        last_steps.update(_last_step_by_series(events))
        return len(points)

    def _append_events(self, run: Run, events: Sequence[Event]) -> None:
        """Append events to this sync's file for the run. A new file first gets the header that TensorBoard expects."""
        try:
            folder = self._run_folder(run)
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / self._file_name).open("ab") as file:
                writer = RecordWriter(file)
                if file.tell() == 0:
                    header = Event(wall_time=run.created, file_version="brain.Event:2")
                    writer.write(header.SerializeToString())
                for event in events:
                    writer.write(event.SerializeToString())
        except OSError as error:
            cause = f"{self._root} cannot be written ({error.strerror})."
            if error.errno in _TEMPORARY_ERRORS:
                raise TrackerDown(cause, "Sync again later.") from None
            raise InputError(cause, "Name another folder.") from None

    def _run_folder(self, run: Run) -> Path:
        """The run's folder of TensorBoard logs, which is looked for only once."""
        if run.id not in self._folders:
            self._folders[run.id] = self._find_run_folder(run)
        return self._folders[run.id]

    def _find_run_folder(self, run: Run) -> Path:
        """The run's existing log folder, or the path for a new one.

        The folder's name ends in a hash of the run's UUID, by which it is found after the run has been renamed.
        """
        digest = hashlib.sha256(run.record.uuid.encode()).hexdigest()[:16]
        existing = next(self._root.glob(f"*.{digest}"), None)
        if existing:
            return existing
        # Up to rqa 0.3 the hash had six digits, which two runs may share. A folder's first event is stamped with its
        # run's creation time, which tells them apart.
        for folder in self._root.glob(f"*.{digest[:6]}"):
            header = next(_read_events(folder), None)
            if header and header.wall_time == run.created:
                return folder
        return self._root / f"{folder_name(run.id, run.name)}.{digest}"


def _read_events(folder: Path) -> Iterator[Event]:
    """Yield the events of all the event files in a folder, oldest first."""
    for file in sorted(folder.glob("events.out.tfevents.*")):
        yield from LegacyEventFileLoader(str(file)).Load()


def _last_step_by_series(events: Iterable[Event]) -> dict[str, int]:
    return {value.tag: event.step for event in events for value in event.summary.value}


def _clip_to_float32(value: float) -> float:
    return min(max(value, -_LARGEST_FLOAT32), _LARGEST_FLOAT32)
