"""A cache of recently shown curves, so that a long run's curves are read in full only once."""

import threading

from rqa_console.lab import Lab
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run

_POINTS_PER_CURVE = 256
_MAX_CACHED_RUNS = 64


class CurveCache:
    """The curves of the runs that were shown most recently. Safe to use from any thread."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._lock = threading.Lock()
        self._entries: dict[int, tuple[int, Curves]] = {}
        """By run id: how much of its event log had been read, and its curves. The least recently used comes first."""

    def read(self, run: Run) -> Curves:
        """Return a run's curves, reading only the steps that were logged since the last call."""
        with self._lock:
            # Popped and stored again, so that the dict stays in order of use.
            cached_offset, curves = self._entries.pop(run.id, (None, None))
            # `journal_offset` grows whenever the run logs something.
            if curves is None or cached_offset != run.journal_offset:
                curves = self._lab.curves(run, _POINTS_PER_CURVE, earlier=curves)
            self._entries[run.id] = run.journal_offset, curves
            if len(self._entries) > _MAX_CACHED_RUNS:
                least_recent = next(iter(self._entries))
                del self._entries[least_recent]
            return curves
