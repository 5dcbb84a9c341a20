"""The runs that a study asks for, their seed groups, and the best-of selections that rank those groups."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from engine.spec import Lineage, Spec
from rqa_console.analysis.lineage import REPEATS
from rqa_console.studies.run_names import planned_run_name
from rqa_console.workspace.ancestry import walk_ancestors
from rqa_console.workspace.record import Input

T = TypeVar("T")

# More than any difference between two scores that run from 0 to 100.
_PENALTY_FOR_COLLAPSING = 101


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """A run that a stage asks for, whether or not it exists yet. Two planned runs may ask for the same real run."""

    stage: str
    fields: Mapping[str, Any]
    """The fields that the study sets, as they were typed."""
    labels: Mapping[str, Any]
    """The values that set this run apart from the others of its stage. They include its parents' labels."""
    spec: Spec
    fingerprint: str
    starts: tuple["PlannedRun | Input", ...] = ()
    """The parents: other planned runs, or runs that existed before the study."""
    best_ofs: frozenset["BestOf"] = frozenset()
    """The best-of selections whose winners give settings or weights to this run or to an ancestor."""
    is_duplicate: bool = False
    """Whether the study already asks for this run elsewhere, whichever settings win."""
    chosen_labels: frozenset[str] = frozenset()
    """The names of the labels whose values a best-of selection or a search decides."""
    trial: int | None = None
    """The trial's number, from 1, if the stage is a search."""
    reads: Mapping[str, "PlannedRun"] = field(default_factory=dict)
    """The planned runs that fields such as `teacher` name. In `spec`, those fields hold the runs' fingerprints."""
    resolved: Mapping[str, str] = field(default_factory=dict)
    """The spec fields that rqa chose, each with the reason."""
    ambiguous_names: frozenset[str] = frozenset()
    """The names that several swept paths end in, such as `bert`. The run's name then shows more of such a path."""

    @cached_property
    def parents(self) -> tuple["PlannedRun", ...]:
        """The parents that belong to the study."""
        return tuple(start for start in self.starts if isinstance(start, PlannedRun))

    @property
    def existing_parents(self) -> list[Input]:
        """The parents that existed before the study."""
        return [start for start in self.starts if isinstance(start, Input)]

    @property
    def ancestors(self) -> list["PlannedRun"]:
        """Every planned run that this one learns from: its parents, inputs such as a teacher, and theirs in turn."""
        _itself, *ancestors = walk_ancestors([self], lambda run: (*run.parents, *run.reads.values()))
        return ancestors

    @property
    def root(self) -> "PlannedRun":
        """The earliest ancestor along the line of first parents, or this run if it has no planned parent."""
        *_, earliest = walk_ancestors([self], lambda run: run.parents[:1])
        return earliest

    @property
    def undecided(self) -> bool:
        """Whether the run's settings or parents come from the best of some runs that have not all finished.

        Until they have, its spec and fingerprint assume that the first candidate is the best.
        """
        return any(best_of.winner is None for best_of in self.best_ofs)

    @property
    def name(self) -> str:
        return planned_run_name(self.stage, self.labels, self.ambiguous_names)

    def lineage(
        self, convert_parent: Callable[["PlannedRun | Input"], T], convert_base_model: Callable[["PlannedRun"], T]
    ) -> Lineage[T]:
        """The run's parents, what its first parent started from, and its base model, each converted for the caller.

        `convert_parent` is called with a parent. A base model has no object of its own, so `convert_base_model` is
        called with the run that starts from it.
        """

        def converted_starts(run: PlannedRun) -> list[T]:
            """The run's parents or, if it has none, its base model."""
            if run.starts:
                return [convert_parent(start) for start in run.starts]
            return [convert_base_model(run)]

        starts = converted_starts(self)
        first_parents_starts = converted_starts(self.parents[0]) if self.parents else []
        return Lineage(starts, first_parents_starts, convert_base_model(self.root))

    @cached_property
    def dependencies(self) -> list["PlannedRun"]:
        """The planned runs whose weights this run loads, and which must therefore finish first."""
        # Which ancestors a run loads depends on its recipe, so the spec is asked to pick them. It is given each one as
        # a list of runs to wait for: `[run]` for a planned run, and `[]` for a base model or a run that already exists.
        ancestry = self.lineage(
            convert_parent=lambda start: [start] if isinstance(start, PlannedRun) else [],
            convert_base_model=lambda run: [],
        )
        # The spec is told to skip runs that its fields name, such as a `teacher`, since they are added below.
        inputs_by_role = self.spec.inputs(ancestry, lambda annotation, value: None)
        loaded_ancestors = []
        for sources in inputs_by_role.values():
            for runs in sources:
                loaded_ancestors += runs
        named_by_fields = self.reads.values()
        return [*loaded_ancestors, *named_by_fields]

    def value(self, name: str) -> Any:
        """The run's value for a name in a study file's `where`, `per` or `by`, such as `lr`, `parent.lr` or `stage`.

        A field that has no effect gives None. A name that this run lacks is looked up in its first parent.
        """
        if name == "stage":
            return self.stage
        if name in self.labels:  # The values that set the run apart from the others of its stage.
            return self.labels[name]
        if name in self.reads:  # A field such as `teacher`, which names another planned run.
            return self.reads[name].stage
        if name in type(self.spec).model_fields:
            return getattr(self.spec, name) if self.spec.uses(name) else None
        if self.parents:
            return self.parents[0].value(name.removeprefix("parent."))
        return None


def filter_planned_runs(runs: Iterable[PlannedRun], where: Mapping[str, Sequence[Any]]) -> list[PlannedRun]:
    """The runs that have one of the listed values for every field in `where`."""
    return [run for run in runs if all(run.value(name) in values for name, values in where.items())]


SeedGroup = Sequence[PlannedRun]
"""Planned runs that differ only in seed and fold. The first run often stands for the group."""


def seed_groups(runs: Iterable[PlannedRun]) -> list[SeedGroup]:
    """Group the runs that differ only in seed and fold, in order of first appearance."""
    groups: dict[str, list[PlannedRun]] = {}
    for run in runs:
        parent_stages = [parent.stage for parent in run.parents]
        key = repr([run.stage, _labels_without_seed_and_fold(run), parent_stages])
        groups.setdefault(key, []).append(run)
    return list(groups.values())


def seed_group_name(group: SeedGroup) -> str:
    """What a sentence calls the group, such as "the mean of edited-rd over 3 seeds"."""
    first = group[0]
    if len(group) == 1:
        return first.name
    name = planned_run_name(first.stage, _labels_without_seed_and_fold(first), first.ambiguous_names)
    seed_count = len({run.spec.seed for run in group})
    if seed_count > 1:
        return f"the mean of {name} over {seed_count} seeds"
    return name


def shorten_group_name(name: str) -> str:
    """Cut a `seed_group_name` such as "the mean of edited-rd over 3 seeds" down to "edited-rd"."""
    return name.removeprefix("the mean of ").partition(" over ")[0]


def _labels_without_seed_and_fold(run: PlannedRun) -> dict[str, Any]:
    # `endswith` also catches a parent's labels, such as `parent.seed`.
    return {name: value for name, value in run.labels.items() if not name.endswith(REPEATS)}


class RunOutcome(NamedTuple):
    """How a run ended, as far as ranking needs to know."""

    score: Callable[[str], float] | None
    """Gives the score on all the val data for a metric's name. None if the run failed by diverging."""
    warnings: Callable[[], Collection[str]] = frozenset
    """Gives the kinds of the run's warnings. It is a function because it reads the whole journal."""


RunOutcomes = Mapping[str, RunOutcome]
"""The outcome of each run that has ended, by fingerprint."""


class RankingScore(NamedTuple):
    """What a seed group is ranked by.

    Health is compared first, since a collapsed run scores well on data where many questions have no answer.
    """

    health: float
    """The mean over the group's runs of 0 (healthy), -1 (collapsed) or -inf (diverged)."""
    score: float
    """The mean validation score."""

    @property
    def as_number(self) -> float:
        """The score as one number for a search's sampler, with a penalty that puts broken runs below healthy ones.

        `health` is 0 for healthy runs, -1 for collapsed ones and -inf for diverged ones.
        """
        return self.score + _PENALTY_FOR_COLLAPSING * self.health


@dataclass(eq=False)
class BestOf:
    """A choice among seed groups. Once all have finished, the best `RankingScore` wins, or the first on a tie."""

    candidates: Sequence[SeedGroup]
    outcomes: RunOutcomes = field(repr=False)
    metric: str = ""
    """The metric to rank by. The default is the one that picked the runs' best checkpoints."""
    scores: list[RankingScore | None] = field(init=False)
    """Each candidate's score, or None if it has not finished."""
    leader: SeedGroup = field(init=False)
    """The best candidate so far, or the first if none has finished."""
    winner: SeedGroup | None = field(init=False)
    """The leader, once every candidate has finished."""
    contenders: list[SeedGroup] = field(init=False)
    """The candidates that can still win: the leader, and those that have not finished."""

    def __post_init__(self) -> None:
        """Rank the candidates that have finished.

        The `leader` is the best so far, and the `contenders` can still win. There is a `winner` once all have finished.
        """
        first_run = self.candidates[0][0]  # A candidate is a list of runs, one for each seed and fold.
        self.metric = self.metric or _default_ranking_metric(first_run)
        self.scores = [self._score(group) for group in self.candidates]
        finished = {index: score for index, score in enumerate(self.scores) if score is not None}
        leader_index = max(finished, key=lambda index: finished[index], default=0)
        self.leader = self.candidates[leader_index]
        self.contenders = [
            group for index, group in enumerate(self.candidates) if index == leader_index or index not in finished
        ]
        self.winner = self.leader if len(finished) == len(self.candidates) else None

    @property
    def runs(self) -> list[PlannedRun]:
        """The runs of all the candidates."""
        return [run for group in self.candidates for run in group]

    def _score(self, group: SeedGroup) -> RankingScore | None:
        """The mean health and val score of a candidate's runs, one for each seed and fold. None until all have ended.

        Health is 0, or is negative for a run whose warnings say that its training broke down.
        """
        healths = []
        scores = []
        for run in group:
            # An undecided run's settings await other runs' scores, so it cannot have ended.
            outcome = None if run.undecided else self.outcomes.get(run.fingerprint)
            if outcome is None:
                return None
            failed_by_diverging = outcome.score is None
            if failed_by_diverging and not run.trial:
                return None  # For a search's trial, that is a result. Any other run is still to be retried.

            # Reading warnings is slow, and a lone candidate wins anyway. A trial's health also guides its search.
            needs_warnings = len(self.candidates) > 1 or run.trial
            warning_kinds = outcome.warnings() if needs_warnings else ()
            if failed_by_diverging or "diverged" in warning_kinds:
                healths.append(-math.inf)
            elif "collapsed" in warning_kinds:
                healths.append(-1.0)
            else:
                healths.append(0.0)
            scores.append(outcome.score(self.metric) if outcome.score else 0.0)
        return RankingScore(fmean(healths), fmean(scores))


def _default_ranking_metric(run: PlannedRun) -> str:
    """The metric that picks the run's best checkpoint (`best_by`), or else F1.

    A run with a preset, which reproduces earlier settings, is always ranked by F1, as it was in rqa 0.2.
    """
    if run.spec.preset or "best_by" not in type(run.spec).model_fields:
        return "f1"
    return run.value("best_by") or "f1"


def best_ofs_per(
    runs: Iterable[PlannedRun], per: Sequence[str], outcomes: RunOutcomes, metric: str | None = None
) -> list[BestOf]:
    """Split the runs by their values of the fields in `per`, and rank each part by its val scores to find its best."""
    parts: dict[str, list[PlannedRun]] = {}
    for run in runs:
        key = repr([run.value(name) for name in per])
        parts.setdefault(key, []).append(run)
    return [BestOf(seed_groups(part), outcomes, metric or "") for part in parts.values()]


class Layout(NamedTuple):
    """A study's planned runs and the best-of selections among them, given the outcomes so far."""

    stages: Mapping[str, list[PlannedRun]]
    selections: Sequence[BestOf]
    """The selections that the study file asks for with `best`."""
    searches: Mapping[str, list[BestOf]]
    """Each searching stage's searches. A search is a best-of selection whose candidates are its trials."""
    outcomes: RunOutcomes

    @property
    def planned_runs(self) -> list[PlannedRun]:
        """The runs of all stages. Each comes after the runs that it depends on."""
        return [run for runs in self.stages.values() for run in runs]
