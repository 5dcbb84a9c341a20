"""Reading runs' events and logs as they are written. Neither needs the database."""

import codecs
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.events import ACTIVE, Event
from rqa_console.jobs.restart import Stranded
from rqa_console.workspace import journal
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import LOG, RunFolder
from rqa_console.workspace.study_progress import read_progress

POLL_SECONDS = 0.2
_POLLS_PER_LOOK_FOR_DEATH = 5  # It costs far more than seeing whether a journal has grown.
_SECONDS_BETWEEN_DISPATCHER_CHECKS = 3.0


def polls(restart_queue: Callable[[], Stranded]) -> Iterator[Stranded]:
    """Pace a polling loop. It restarts the queue every few seconds, and yields what there is no use waiting for."""
    while True:
        stranded, checked_at = restart_queue(), time.monotonic()
        while time.monotonic() - checked_at < _SECONDS_BETWEEN_DISPATCHER_CHECKS:
            yield stranded
            time.sleep(POLL_SECONDS)


def follow(
    workspace: Workspace, offsets: Mapping[RunFolder, int], studies: Sequence[str], ticks: Iterator[Stranded]
) -> Iterator[tuple[int, Event]]:
    """Each run's id and events from its offset on, until none is queued or running and no study can add one."""
    pending, seen = dict(offsets), {run.id for run in offsets}
    for poll, stranded in enumerate(ticks):
        progresses = [read_progress(workspace, study) for study in studies if study not in stranded.studies]
        if new := {run_id for progress in progresses for run_id in progress.runs} - seen:
            seen |= new
            pending |= {RunFolder(i, workspace.runs / name): 0 for i, name in workspace.folder_names() if i in new}
        for run in list(pending):
            if poll % _POLLS_PER_LOOK_FOR_DEATH and _size(run.journal) == pending[run]:
                continue
            ended = run.reconcile_status() not in ACTIVE
            with suppress(FileNotFoundError):
                while (read := journal.read_from(run.journal, pending[run]))[1] > pending[run]:
                    events, pending[run] = read
                    yield from ((run.id, event) for event in events)
            if ended or run.id in stranded.runs:
                del pending[run]
        if not pending and not any(progress.active for progress in progresses):
            return


def _size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2]


def log_tail(run: RunFolder, max_bytes: int) -> tuple[str, bool]:
    """The log's last whole lines, and whether there are more before them."""
    with suppress(FileNotFoundError), (run.path / LOG).open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - max_bytes))
        text = file.read(max_bytes).decode(errors="replace")
        return (text.partition("\n")[2] or text, True) if start else (text, False)
    return "", False


def read_log(run: RunFolder, ticks: Iterator[Stranded] | None) -> Iterator[str]:
    """The log so far or, given `ticks` to pace it, until the run ends."""
    decoder, offset = codecs.getincrementaldecoder("utf-8")(errors="replace"), 0
    for stranded in ticks or [Stranded([run.id])]:
        last = run.id in stranded.runs or run.reconcile_status() not in ACTIVE
        with suppress(FileNotFoundError), (run.path / LOG).open("rb") as file:
            file.seek(offset)
            if text := decoder.decode(file.read()):
                yield text
            offset = file.tell()
        if last:
            return
