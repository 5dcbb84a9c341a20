"""Sending runs' settings, curves and scores to TensorBoard or MLflow."""

import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from rqa_console.jobs.restart import Stranded
from rqa_console.lab.reading import RunRef
from rqa_console.store.points import points_after
from rqa_console.workspace.run import Run
from rqa_console.workspace.study_progress import active_studies

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.trackers.base import Tracker

_SECONDS_BETWEEN_SYNCS = 2.0
_SECONDS_AFTER_A_FAILURE = 10.0


def sync(
    lab: "Lab",
    tracker: str,
    destination: str | Path,
    *refs: RunRef,
    experiment: str | None = None,
    follow: bool = False,
) -> dict[str, int]:
    """Send a tracker what it lacks of these runs, or of all runs. Returns how many "runs" and "values" were sent.

    `tracker` is "tensorboard", with a log folder as `destination`, or "mlflow", with a URI. MLflow's `experiment`
    defaults to the workspace's name. With `follow`, it keeps sending until no run is active, and waits out a tracker
    that is down.
    """
    from rqa_console.trackers import tracker_connector
    from rqa_console.trackers.base import TrackerDown

    ids = [run.id for run in lab.find(refs)] or None
    sender = _RunSender(lab)
    with tracker_connector(tracker, str(destination), experiment or lab.workspace.root.name) as connect:
        connection = None
        while True:
            # Stranded runs and studies are queued but will not start, so they are not waited for.
            stranded = lab.restart_queue() if follow else Stranded()
            # The studies are read before the runs, so that a study's last runs are never missed.
            may_get_new_runs = ids is None and bool(active_studies(lab.workspace).keys() - stranded.studies)
            runs = lab.runs(ids=ids)
            try:
                if connection is None:
                    connection = connect()
                for run in runs:
                    sender.send_if_changed(run, connection)
            except TrackerDown as error:
                if not follow:
                    raise
                # Part of a request may have arrived. Reconnect, so that the tracker is asked again what it has.
                connection = None
                lab.index.warn_once(f"{error.cause} rqa will try again, and nothing is lost.")
                time.sleep(_SECONDS_AFTER_A_FAILURE)
                continue
            has_active_run = any(run.active and run.id not in stranded.runs for run in runs)
            if not follow or not (has_active_run or may_get_new_runs):
                return {"runs": len(sender.values_sent), "values": sender.values_sent.total()}
            time.sleep(_SECONDS_BETWEEN_SYNCS)


class _RunSender:
    """Sends runs to a tracker, and remembers what one sync has sent, across reconnections."""

    def __init__(self, lab: "Lab") -> None:
        self._lab = lab
        # By run id: the length of its event log, and its name, tags and note, when it was last sent to the tracker.
        self._state_when_sent: dict[int, object] = {}
        self.values_sent: Counter[int] = Counter()  # By run id: how many metric values the tracker has been sent.

    def send_if_changed(self, run: Run, tracker: "Tracker") -> None:
        """Send the values that the tracker lacks, unless the run has not started or is unchanged since it was sent."""
        # `journal_offset` grows whenever the run logs something.
        state = (run.journal_offset, run.name, run.tags, run.note)
        if not run.started or self._state_when_sent.get(run.id) == state:
            return
        # Read each metric's points after the last step that the tracker has. `escape` makes names that it accepts.
        last_steps = tracker.last_steps(run)
        points = self._lab.index.read(lambda store: points_after(store, run, last_steps, tracker.escape))
        sent_count = tracker.send(run, points)
        if sent_count:
            self.values_sent[run.id] += sent_count
        self._state_when_sent[run.id] = state
