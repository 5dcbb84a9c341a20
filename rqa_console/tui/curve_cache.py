"""A cache of recently shown curves, so that a long run's curves are read in full only once."""

import threading
from collections.abc import Mapping, Sequence

from rqa_console.lab import Lab
from rqa_console.reports.method_curves import MethodColours, PlottedMethod, group_by_method, plotted_methods
from rqa_console.tui.widgets.drawings import PlottedRun
from rqa_console.workspace.curves import Curves
from rqa_console.workspace.run import Run

_POINTS_PER_CURVE = 256
_MAX_CACHED_RUNS = 64


class CurveCache:
    """The curves of the runs that were shown most recently. Safe to use from any thread."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._colours = MethodColours()
        self._lock = threading.Lock()
        self._entries: dict[int, tuple[int, Curves]] = {}
        """By run id: how much of its event log had been read, and its curves. The least recently used comes first."""

    def read_run(self, run: Run, all_runs: Mapping[int, Run]) -> PlottedRun:
        """A run's curves, with its method's colour and its parent. `all_runs` must be every run of the workspace."""
        self._colours.add_runs(all_runs)
        (colour,) = self._colours.colours_for([run])
        parent = all_runs.get(run.parents[0]) if run.parents else None
        return PlottedRun(run, self._read_curves(run), colour, parent)

    def read_methods(
        self, runs: Sequence[Run], all_runs: Mapping[int, Run], group_seeds: bool, limit: int
    ) -> tuple[list[PlottedMethod], int]:
        """The curves of the first `limit` methods among the runs, and how many methods there are in all.

        Without `group_seeds`, or if all the runs are of one method, each run counts as a method of its own.
        """
        from rqa_console.analysis.lineage import Lineages

        self._colours.add_runs(all_runs)
        groups = group_by_method(runs, Lineages(all_runs))
        if not group_seeds or len(groups) == 1:
            groups = [[run] for run in runs]
        shown_groups = groups[:limit]
        curves_by_id = {run.id: self._read_curves(run) for group in shown_groups for run in group}
        return plotted_methods(shown_groups, curves_by_id, self._colours), len(groups)

    def _read_curves(self, run: Run) -> Curves:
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
