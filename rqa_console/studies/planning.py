"""What a study should do next, as a pure function of the study and the runs that exist."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.events import ACTIVE, Status
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.planned_runs import BestOf, PlannedRun, RunOutcome, seed_groups
from rqa_console.studies.stored_plan import StoredPlan

State = Status | Literal["ready", "waiting", "blocked", "diverged"]
"""The status of a planned run's real run or, if it has none, whether it can be queued now, later or not at all."""
FINISHED: tuple[State, ...] = ("done", "diverged")
"""Only a search's trial can be `diverged`: its run failed, and that failure is its result."""
STOPPED: tuple[Status, ...] = ("failed", "cancelled", "interrupted")
# A training run holds its saved weights and, while it writes a checkpoint, both the old one and the new. Each has the
# weights, the best weights and AdamW's two moments.
_MODEL_COPIES_WHILE_TRAINING = 9


class Known(NamedTuple):
    """What planning needs to know about a run that exists in the workspace."""

    id: int
    fingerprint: str
    status: Status
    has_weights: bool = False
    score: Callable[[str], float] = lambda metric: 0.0
    """Gives the score on all the val data for a metric's name, once the run is done."""
    warnings: Callable[[], Collection[str]] = frozenset
    """Gives the kinds of the run's warnings."""
    diverged: bool = False
    """Whether the run failed because its loss was no longer a number."""


@dataclass(frozen=True)
class PlannedRunStatus:
    """A planned run, its state, and the real runs that match it."""

    planned_run: PlannedRun
    state: State
    run: int | None = None
    """The id of the run that `state` describes."""
    result: int | None = None
    """The id of the run whose scores count. It is the first to finish, so a rerun for weights changes no winner."""


class Plan:
    """A study's planned runs, each with its state: done, under way, ready to be queued, waiting or blocked."""

    def __init__(
        self, study: Study, catalog: Catalog, runs: Iterable[Known] = (), stored: StoredPlan | None = None
    ) -> None:
        """Work out the runs that the study asks for, and match each with the workspace's existing `runs`.

        With `stored`, the planned runs come from that saved plan, and only their states are worked out again.
        """
        self.study = study
        self.catalog = catalog
        self._existing_by_fingerprint: dict[str, list[Known]] = defaultdict(list)
        for run in sorted(runs, key=lambda run: run.id):
            self._existing_by_fingerprint[run.fingerprint].append(run)

        outcomes = self._collect_outcomes()
        # The layout has the planned runs by stage, and the rankings among them.
        self.layout = stored.layout(outcomes) if stored else Expansion(study, catalog, outcomes).layout
        self.stages = self.layout.stages
        self.searches = self.layout.searches
        self.outcomes = self.layout.outcomes
        self.spaces = {stage: study.search_space(stage) for stage in self.searches}
        """The ranges and choices of each stage that searches. Parsing them needs plug-ins, which may be gone later."""

        planned_runs = self.layout.planned_runs
        self._best_ofs = self._best_ofs_that_keep_weights()
        self._fingerprints_needing_weights = self._find_needed_weights(planned_runs)
        self._blocked_cache: dict[BestOf, bool] = {}
        self.statuses: dict[PlannedRun, PlannedRunStatus] = {}
        """The status of every planned run, including those that ask for the same real run."""
        for planned in planned_runs:  # A status depends on those of earlier runs.
            self.statuses[planned] = self._find_status(planned)
        self.runs = self._distinct_statuses()
        """One status for each real run: that of the first planned run to ask for it."""

    def having(self, *states: State) -> list[PlannedRunStatus]:
        """The distinct runs that are in one of these states."""
        return [status for status in self.runs if status.state in states]

    @property
    def finished(self) -> int:
        """The number of distinct runs that have finished."""
        return len(self.having(*FINISHED))

    @property
    def is_complete(self) -> bool:
        return self.finished == len(self.runs)

    @property
    def can_go_on(self) -> bool:
        """Whether any run is queued, running, or ready to be queued."""
        return bool(self.having("ready", *ACTIVE))

    def run_ids(self, fingerprints: Iterable[str]) -> set[int]:
        """The ids of all existing runs that have one of these fingerprints (hashes of a run's settings and inputs)."""
        return {run.id for fingerprint in fingerprints for run in self._existing_runs(fingerprint)}

    def winners_behind(self, planned: PlannedRun) -> list[int]:
        """The ids of the runs whose validation scores picked a planned run's settings or its parent."""
        # A winner has a run for each seed and fold, and the first stands for them all.
        winners = [best_of.winner[0] for best_of in planned.best_ofs if best_of.winner]
        run_ids = [self.statuses[winner].result for winner in winners]  # `result` is the finished run's id, or None.
        return sorted(run_id for run_id in run_ids if run_id)

    def weights_to_keep(self) -> set[str]:
        """The fingerprints of the runs whose weights stay on disk.

        With `keep_weights = "needed"`, those are the runs that others load, and those that have, or may still get, the
        best val score among the runs that they are ranked with.
        """
        if self.study.definition.keep_weights == "all":
            return {planned.fingerprint for planned in self.statuses}
        fingerprints: set[str] = set()
        for best_of in self._best_ofs:
            for group in best_of.contenders:
                fingerprints.update(planned.fingerprint for planned in group)
        for planned in self.statuses:
            fingerprints.update(dependency.fingerprint for dependency in planned.dependencies)
        return fingerprints

    def weights_to_drop(self) -> set[str]:
        """The fingerprints of the study's runs whose weights can be deleted."""
        # An undecided run's settings await other runs' scores, so its fingerprint is only a placeholder.
        decided = {planned.fingerprint for planned in self.statuses if not planned.undecided}
        return decided - self.weights_to_keep()

    def bytes_needed(self) -> int | None:
        """An upper estimate of the disk space for the rest of the study. None if its models' size is not known.

        It counts the weights that unfinished runs will leave on disk, and the files of one run while it trains.
        """
        unfinished = {status.planned_run for status in self.runs if status.state not in FINISHED}
        if all(planned.spec.remote_host for planned in unfinished):  # A model behind an endpoint takes no space.
            return 0
        if not self.catalog.model_bytes:
            return None
        kept_models = len(unfinished)
        if self.study.definition.keep_weights != "all":  # Weights that are no longer needed get deleted.
            kept_models = min(kept_models, self._estimate_models_kept(unfinished))
        largest_model_bytes = max(self.catalog.model_bytes.values())
        return (kept_models + _MODEL_COPIES_WHILE_TRAINING) * largest_model_bytes

    def _estimate_models_kept(self, unfinished: set[PlannedRun]) -> int:
        """Estimate how many more runs' weights will stay on disk, in a study that deletes those it does not need.

        A run keeps its weights if another run builds on it, or if it scores best among the runs that it is ranked with.
        """
        built_on: set[PlannedRun] = set()
        for planned in self.statuses:
            built_on.update(planned.parents, planned.reads.values())  # `reads` has runs such as its teacher.
        built_on &= unfinished

        count = len(built_on)
        for best_of in self._best_ofs:
            # A candidate has a run for each seed and fold. Until the best is known, the first stands in for it.
            first_candidate = best_of.candidates[0]
            if best_of.winner is None and first_candidate[0] not in built_on:  # Those were counted above.
                count += len(first_candidate)
        return count

    def _existing_runs(self, fingerprint: str) -> Sequence[Known]:
        """The existing runs with this fingerprint, oldest first."""
        return self._existing_by_fingerprint.get(fingerprint, ())

    def _collect_outcomes(self) -> dict[str, RunOutcome]:
        """For each fingerprint, the outcome of its first run that is done, or else of one that diverged."""
        outcomes = {}
        for fingerprint, runs in self._existing_by_fingerprint.items():
            done = [run for run in runs if run.status == "done"]
            if done:
                outcomes[fingerprint] = RunOutcome(done[0].score, done[0].warnings)
            elif any(run.diverged for run in runs):
                outcomes[fingerprint] = RunOutcome(score=None)
        return outcomes

    def _best_ofs_that_keep_weights(self) -> list[BestOf]:
        """The rankings whose best runs keep their weights.

        There is one for each `best = "STAGE"` that a stage builds on, and one for each hyperparameter search. With
        `keep_weights = "needed"`, the runs of each stage are ranked too, so that its best is not deleted.
        """
        best_ofs = list(self.layout.selections)
        if self.study.definition.keep_weights == "needed":
            best_ofs += [BestOf(seed_groups(runs), self.outcomes) for runs in self.stages.values()]
        for searches in self.searches.values():
            best_ofs += searches
        return best_ofs

    def _find_needed_weights(self, planned_runs: Sequence[PlannedRun]) -> set[str]:
        """The fingerprints of the runs whose weights some run that has yet to be made will load."""
        needed: set[str] = set()
        # The list has parents before children. It is walked backwards, since a parent whose weights are needed but
        # were deleted must be rerun, and then needs its own parents' weights in turn.
        for planned in reversed(planned_runs):
            if planned.undecided:  # Its settings or parents await other runs' scores.
                continue
            must_run = not self._first_done_run(planned, with_weights=planned.fingerprint in needed)
            if must_run:
                needed.update(dependency.fingerprint for dependency in planned.dependencies)
        return needed

    def _first_done_run(self, planned: PlannedRun, with_weights: bool) -> Known | None:
        """The oldest done run that is what `planned` asks for and, if `with_weights`, still has its weights."""
        for run in self._existing_runs(planned.fingerprint):
            if run.status == "done" and (run.has_weights or not with_weights):
                return run
        return None

    def _find_status(self, planned: PlannedRun) -> PlannedRunStatus:
        """A planned run's status, from the existing runs that match it and from the statuses of its dependencies."""
        if planned.undecided:  # Its settings or parents await other runs' scores, so no existing run can match it.
            is_blocked = any(map(self._is_blocked, planned.best_ofs)) or any(map(self._has_stopped, planned.parents))
            return PlannedRunStatus(planned, "blocked" if is_blocked else "waiting")

        first_done = self._first_done_run(planned, with_weights=False)
        # The first run to finish gives the scores, even if its weights were deleted and it must be run again for them.
        result = first_done.id if first_done else None
        needs_weights = planned.fingerprint in self._fingerprints_needing_weights
        usable = self._first_done_run(planned, with_weights=needs_weights)
        if usable:
            return PlannedRunStatus(planned, "done", usable.id, result)

        attempts = [run for run in self._existing_runs(planned.fingerprint) if run.status != "done"]
        if attempts:
            latest = max(attempts, key=lambda run: (run.status in ACTIVE, run.id))  # An active run counts first.
            # For a search's trial, diverging is a result, and not a failure to retry.
            state: State = "diverged" if planned.trial and latest.diverged else latest.status
            return PlannedRunStatus(planned, state, latest.id, result)

        dependency_states = {self.statuses[dependency].state for dependency in planned.dependencies}
        if dependency_states & {*STOPPED, "blocked", "diverged"}:
            state = "blocked"
        elif dependency_states <= {"done"}:
            state = "ready"
        else:
            state = "waiting"
        return PlannedRunStatus(planned, state, result=result)

    def _has_stopped(self, planned: PlannedRun) -> bool:
        """Whether a planned run will not finish unless the user runs the study again."""
        return self.statuses[planned].state in (*STOPPED, "blocked")

    def _is_blocked(self, best_of: BestOf) -> bool:
        """Whether a best-of selection cannot get a winner, because one of its candidates' runs has stopped."""
        if best_of not in self._blocked_cache:
            self._blocked_cache[best_of] = best_of.winner is None and any(map(self._has_stopped, best_of.runs))
        return self._blocked_cache[best_of]

    def _distinct_statuses(self) -> list[PlannedRunStatus]:
        """The statuses without those of planned runs that ask for the same real run as an earlier one."""
        distinct: dict[tuple[str, frozenset[BestOf] | None], PlannedRunStatus] = {}
        for planned, status in self.statuses.items():
            if planned.is_duplicate:  # It is known to equal an earlier run, whichever settings it ends up with.
                continue
            # Equal runs have equal fingerprints. But an undecided run's settings await the best of some other runs, so
            # its fingerprint is a placeholder, and it equals only a run that awaits the same selections.
            awaited = planned.best_ofs if planned.undecided else None
            distinct.setdefault((planned.fingerprint, awaited), status)
        return list(distinct.values())
