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
# Checking that a worker is alive costs far more than seeing whether its journal has grown.
_POLLS_PER_LIVENESS_CHECK = 5
_SECONDS_BETWEEN_DISPATCHER_CHECKS = 3.0


def polls(restart_queue: Callable[[], Stranded]) -> Iterator[Stranded]:
    """Pace a polling loop: yield for ever, with a short sleep in between.

    Every few seconds `restart_queue` starts a dispatcher if there is none, so that no one waits on a dead queue. Its
    latest result is yielded: the runs and studies that no dispatcher will start, which there is no use in waiting for.
    """
    while True:
        stranded = restart_queue()
        checked_at = time.monotonic()
        while time.monotonic() - checked_at < _SECONDS_BETWEEN_DISPATCHER_CHECKS:
            yield stranded
            time.sleep(POLL_SECONDS)


def follow(
    workspace: Workspace, offsets: Mapping[RunFolder, int], studies: Sequence[str], ticks: Iterator[Stranded]
) -> Iterator[tuple[int, Event]]:
    """Yield (run id, event) as events are written, until all the runs have ended and no study can add another.

    `offsets` gives the byte of each run's journal to start at. The runs of the named `studies` are followed too, from
    their beginning. The journals are polled once for each item of `ticks`, which names the runs and studies that
    nothing will start. Those are not waited for.
    """
    pending = dict(offsets)  # The runs that are still followed, each with the next byte to read.
    known_ids = {run.id for run in offsets}
    for tick, stranded in enumerate(ticks):
        progresses = [read_progress(workspace, study) for study in studies if study not in stranded.studies]
        new_ids = {run_id for progress in progresses for run_id in progress.runs} - known_ids
        if new_ids:
            known_ids |= new_ids
            for run_id, name in workspace.folder_names():
                if run_id in new_ids:
                    pending[RunFolder(run_id, workspace.runs / name)] = 0

        # Checking that a worker is alive is costly, so most polls skip a run whose journal has not grown.
        is_liveness_check_due = tick % _POLLS_PER_LIVENESS_CHECK == 0
        for run in list(pending):
            if not is_liveness_check_due and _file_size(run.journal) == pending[run]:
                continue
            # The status is read before the events, so that a run's last events are never missed.
            has_ended = run.reconcile_status() not in ACTIVE
            for events, end_offset in _read_new_events(run, pending[run]):
                pending[run] = end_offset
                for event in events:
                    yield run.id, event
            if has_ended or run.id in stranded.runs:
                del pending[run]

        if not pending and not any(progress.active for progress in progresses):
            return


def _read_new_events(run: RunFolder, offset: int) -> Iterator[tuple[Sequence[Event], int]]:
    """Read a run's journal from a byte offset to its end. Yields each batch of events with the offset after it."""
    with suppress(FileNotFoundError):
        while True:
            events, end_offset = journal.read_from(run.journal, offset)
            if end_offset <= offset:
                return
            yield events, end_offset
            offset = end_offset


def _file_size(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2]


def log_tail(run: RunFolder, max_bytes: int) -> tuple[str, bool]:
    """The last whole lines of a run's log, within `max_bytes`, and whether earlier lines were left out."""
    with suppress(FileNotFoundError), (run.path / LOG).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        start = file.seek(max(0, size - max_bytes))
        text = file.read(max_bytes).decode(errors="replace")
        if start == 0:
            return text, False
        after_partial_line = text.partition("\n")[2]
        return after_partial_line or text, True
    return "", False


def read_log(run: RunFolder, ticks: Iterator[Stranded] | None) -> Iterator[str]:
    """Yield the text of a run's log so far. Given `ticks`, go on yielding what is added, until the run ends.

    `ticks` paces the loop: it sleeps, and then yields the queued runs that nothing will start, as `runs`. If this run
    is among them, the reading ends too.
    """
    # A read may end in the middle of a character.
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    offset = 0
    if ticks is None:  # A single tick that names this run makes the loop read once and end.
        ticks = iter([Stranded(runs=[run.id])])
    for stranded in ticks:
        # The status is read before the log, so that the last lines are never missed.
        is_last_read = run.id in stranded.runs or run.reconcile_status() not in ACTIVE
        with suppress(FileNotFoundError), (run.path / LOG).open("rb") as file:
            file.seek(offset)
            text = decoder.decode(file.read())
            if text:
                yield text
            offset = file.tell()
        if is_last_read:
            return
