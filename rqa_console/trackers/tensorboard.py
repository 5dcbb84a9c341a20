"""A TensorBoard log folder, with a folder for each run."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from engine.errors import InputError
from rqa_console.trackers import TrackerDown, settings_to_send
from rqa_console.workspace.paths import folder_name
from rqa_console.workspace.views import Point, Run

_LARGEST_FLOAT32 = 3.4e38


class TensorBoard:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"{root} is a file. Name a folder.")
        self._root, self._last_steps = root, dict[int, dict[str, int]]()
        # A new file, since a sync that was killed may have left half a record at the end of its own.
        self._file = f"events.out.tfevents.{time.time():.6f}.rqa.{os.getpid()}"

    def last_steps(self, run: Run) -> Mapping[str, int]:
        if run.id not in self._last_steps:
            files = sorted(self._folder(run).glob("events.out.tfevents.*"))
            events = (event for file in files for event in LegacyEventFileLoader(str(file)).Load())
            self._last_steps[run.id] = {value.tag: event.step for event in events for value in event.summary.value}
        return self._last_steps[run.id]

    def send(self, run: Run, points: Sequence[Point]) -> None:
        known, events = self._last_steps[run.id], []
        if not known:
            settings = hparams_pb(settings_to_send(run), trial_id=self._folder(run).name, start_time_secs=run.created)
            events.append(Event(wall_time=run.created, summary=settings))
        for (step, when), own in groupby(points, lambda point: (point.step, point.time)):
            values = [Summary.Value(tag=p.name, simple_value=min(p.value, _LARGEST_FLOAT32)) for p in own]
            events.append(Event(wall_time=when, step=step, summary=Summary(value=values)))
        if not events:
            return
        try:
            self._folder(run).mkdir(parents=True, exist_ok=True)
            with (self._folder(run) / self._file).open("ab") as file:
                opening = [Event(wall_time=run.created, file_version="brain.Event:2")] * (not file.tell())
                for event in (*opening, *events):
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise TrackerDown(f"{self._root} cannot be written ({error.strerror}).", "Sync again later.") from None
        known |= {value.tag: event.step for event in events for value in event.summary.value}

    def _folder(self, run: Run) -> Path:
        """Its name ends in a hash of the UUID, by which it is found after the run has been renamed."""
        mark = hashlib.sha256(run.record.uuid.encode()).hexdigest()[:6]
        return next(self._root.glob(f"*.{mark}"), self._root / f"{folder_name(run.id, run.name)}.{mark}")
