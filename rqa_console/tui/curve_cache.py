"""Recent runs' curves, so that a long one is read whole only once."""

import threading

from rqa_console.lab import Lab
from rqa_console.workspace.views import Curves, RunState

_POINTS_PER_CURVE = 256
_RUNS_KEPT = 64


class CurveCache:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._lock = lab, threading.Lock()
        self._kept: dict[int, tuple[int, Curves]] = {}

    def read(self, run: RunState) -> Curves:
        with self._lock:
            offset, curves = self._kept.pop(run.id, (None, None))
            if curves is None or offset != run.journal_offset:
                curves = self._lab.curves(run, _POINTS_PER_CURVE, earlier=curves)
            self._kept[run.id] = run.journal_offset, curves
            if len(self._kept) > _RUNS_KEPT:
                del self._kept[next(iter(self._kept))]
            return curves
