"""What a study should do next. A pure function of the study and the runs so far."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.events import ACTIVE, Status
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.planned_runs import BestOf, PlannedRun, RunOutcome, entries
from rqa_console.studies.stored_plan import StoredPlan

State = Status | Literal["ready", "waiting", "blocked", "diverged"]
FINISHED: tuple[State, ...] = ("done", "diverged")
"""Only a trial of a search can be `diverged`: its run failed, and that is its result."""
STOPPED: tuple[Status, ...] = ("failed", "cancelled", "interrupted")
# While it trains, a run also holds a checkpoint and the next: weights, best weights and AdamW's two moments in each.
_MODELS_IN_A_RUNNING_RUN = 9


class Known(NamedTuple):
    """What planning needs to know of a run that exists."""

    id: int
    fingerprint: str
    status: Status
    has_weights: bool = False
    score: Callable[[str], float] = lambda metric: 0.0
    """From a metric's name to its pooled value on the val data, once the run is done."""
    warnings: Callable[[], Collection[str]] = frozenset
    diverged: bool = False
    """It failed, because its loss was no longer a number."""


@dataclass(frozen=True)
class PlannedRunStatus:
    """A cell and its state."""

    cell: PlannedRun
    state: State
    run: int | None = None
    """The run that the state is of."""
    result: int | None = None
    """The run whose scores count: the first to finish, so that running it again for its weights changes no winner."""


class Plan:
    """A study's cells, each with its state: done, under way, ready to be queued, waiting or blocked."""

    def __init__(
        self, study: Study, catalog: Catalog, runs: Iterable[Known] = (), stored: StoredPlan | None = None
    ) -> None:
        """With `stored`, the cells are those of an earlier plan, and only their states are new."""
        self.study, self.catalog = study, catalog
        self._known: dict[str, list[Known]] = defaultdict(list)
        scores: dict[str, RunOutcome] = {}
        for run in sorted(runs, key=lambda run: run.id):
            self._known[run.fingerprint].append(run)
            if run.status == "done":
                scores.setdefault(run.fingerprint, RunOutcome(run.score, run.warnings))
        scores = {
            run.fingerprint: RunOutcome(None) for own in self._known.values() for run in own if run.diverged
        } | scores
        self.layout = layout = stored.layout(scores) if stored else Expansion(study, catalog, scores).layout
        self.stages, self.searches, self.outcomes = layout.stages, layout.searches, layout.outcomes
        self.spaces = {stage: study.space_of(stage) for stage in self.searches}
        """What each stage searches. It is kept because finding it needs the plug-ins, which a report may lack."""
        self._contests = list(layout.selections)
        if study.definition.keep_weights == "needed":  # Each stage's winner then keeps its weights.
            self._contests += [BestOf(entries(cells), self.outcomes) for cells in self.stages.values()]
        self._contests += [search for searches in self.searches.values() for search in searches]
        self._needs_weights = self._find_needed_weights(layout.cells)
        self._blocked: dict[BestOf, bool] = {}
        self.cells: dict[PlannedRun, PlannedRunStatus] = {}
        for cell in layout.cells:
            self.cells[cell] = self._judge(cell)
        distinct: dict[object, PlannedRunStatus] = {}
        for cell, planned in self.cells.items():
            if not cell.repeats:
                distinct.setdefault((cell.fingerprint, cell.undecided and cell.contests), planned)
        self.runs = list(distinct.values())
        """Each distinct run once, with the first cell that asks for it."""

    def having(self, *states: State) -> list[PlannedRunStatus]:
        return [planned for planned in self.runs if planned.state in states]

    @property
    def finished(self) -> int:
        return len(self.having(*FINISHED))

    @property
    def is_complete(self) -> bool:
        return self.finished == len(self.runs)

    @property
    def can_go_on(self) -> bool:
        return bool(self.having("ready", *ACTIVE))

    def run_ids(self, fingerprints: Iterable[str]) -> set[int]:
        return {run.id for fingerprint in fingerprints for run in self._known.get(fingerprint, ())}

    def winners_behind(self, cell: PlannedRun) -> list[int]:
        """The runs whose validation scores picked the cell's settings or its parent."""
        winners = (contest.winner[0] for contest in cell.contests if contest.winner)
        return sorted(run for winner in winners if (run := self.cells[winner].result))

    def weights_to_keep(self) -> set[str]:
        """The fingerprints of parents, and of runs that have won or may yet win their stage or a `best` of it."""
        if self.study.definition.keep_weights == "all":
            return {cell.fingerprint for cell in self.cells}
        contenders = (cell for contest in self._contests for entry in contest.contenders for cell in entry)
        parents = (parent for cell in self.cells for parent in cell.needs)
        return {cell.fingerprint for cell in (*contenders, *parents)}

    def weights_to_drop(self) -> set[str]:
        return {cell.fingerprint for cell in self.cells if not cell.undecided} - self.weights_to_keep()

    def bytes_needed(self) -> int | None:
        """An upper estimate of the space that the rest of the study takes, with one run going at a time."""
        left = {planned.cell for planned in self.runs if planned.state not in FINISHED}
        if not left or not self.catalog.model_bytes:
            return None if left else 0
        parents = {parent for cell in self.cells for parent in (*cell.parents, *cell.reads.values())} & left
        open_contests = [contest for contest in self._contests if contest.winner is None]
        winners = sum(len(contest.entries[0]) for contest in open_contests if contest.entries[0][0] not in parents)
        kept = len(left) if self.study.definition.keep_weights == "all" else min(len(left), len(parents) + winners)
        return (kept + _MODELS_IN_A_RUNNING_RUN) * max(self.catalog.model_bytes.values())

    def _done(self, cell: PlannedRun, with_weights: bool = False) -> Known | None:
        runs = () if cell.undecided else self._known.get(cell.fingerprint, ())
        return next((run for run in runs if run.status == "done" and (run.has_weights or not with_weights)), None)

    def _find_needed_weights(self, cells: Sequence[PlannedRun]) -> set[str]:
        needed: set[str] = set()
        for cell in reversed(cells):
            if not cell.undecided and not self._done(cell, cell.fingerprint in needed):
                needed |= {parent.fingerprint for parent in cell.needs}
        return needed

    def _judge(self, cell: PlannedRun) -> PlannedRunStatus:
        if cell.undecided:
            stuck = any(map(self._is_blocked, cell.contests)) or any(map(self._has_stopped, cell.parents))
            return PlannedRunStatus(cell, "blocked" if stuck else "waiting")
        first = self._done(cell)
        result = first.id if first else None
        if done := self._done(cell, cell.fingerprint in self._needs_weights):
            return PlannedRunStatus(cell, "done", done.id, result)
        if unfinished := [run for run in self._known.get(cell.fingerprint, ()) if run.status != "done"]:
            latest = max(unfinished, key=lambda run: (run.status in ACTIVE, run.id))
            return PlannedRunStatus(
                cell, "diverged" if cell.trial and latest.diverged else latest.status, latest.id, result
            )
        if any(self._has_stopped(need) or self.cells[need].state == "diverged" for need in cell.needs):
            return PlannedRunStatus(cell, "blocked", result=result)
        ready = all(self.cells[parent].state == "done" for parent in cell.needs)
        return PlannedRunStatus(cell, "ready" if ready else "waiting", result=result)

    def _has_stopped(self, cell: PlannedRun) -> bool:
        return self.cells[cell].state in (*STOPPED, "blocked")

    def _is_blocked(self, contest: BestOf) -> bool:
        if contest not in self._blocked:
            cells = (cell for entry in contest.entries for cell in entry)
            self._blocked[contest] = contest.winner is None and any(map(self._has_stopped, cells))
        return self._blocked[contest]
