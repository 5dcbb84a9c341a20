"""A study's cells: one for each run that a stage asks for. Two cells may ask for the same run."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from engine.spec import Lineage, Spec
from rqa_console.analysis.lineage import REPEATS
from rqa_console.studies.grid import cell_name
from rqa_console.workspace.record import Input

T = TypeVar("T")

UNDECIDED = "?"


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """A run that a stage asks for, whether or not it exists yet."""

    stage: str
    fields: Mapping[str, Any]
    """What the study sets, as it was typed."""
    labels: Mapping[str, Any]
    """The values that tell it from the stage's other cells, its parents' among them."""
    spec: Spec
    fingerprint: str
    starts: tuple["PlannedRun | Input", ...] = ()
    """Its parents: cells, or runs that existed before the study."""
    contests: frozenset["BestOf"] = frozenset()
    """Those whose winners give it or an ancestor their settings or weights."""
    repeats: bool = False
    """Whichever settings win, it is a run that another cell already asks for."""
    chosen: frozenset[str] = frozenset()
    """The labels whose values a contest decides."""
    trial: int | None = None
    """Its number in its stage's search."""
    reads: Mapping[str, "PlannedRun"] = field(default_factory=dict)
    """By field, the cells that it reads beside its parents. Its spec has their fingerprints for values."""
    resolved: Mapping[str, str] = field(default_factory=dict)
    """The fields of its spec that rqa chose, each with its reason."""
    ambiguous_names: frozenset[str] = frozenset()
    """The last parts of paths among its labels that other cells' paths end in too."""

    @cached_property
    def parents(self) -> tuple["PlannedRun", ...]:
        return tuple(start for start in self.starts if isinstance(start, PlannedRun))

    @property
    def ancestors(self) -> list["PlannedRun"]:
        """All that it learns from: its parents, the cells that it reads, and theirs."""
        return [cell for source in (*self.parents, *self.reads.values()) for cell in (source, *source.ancestors)]

    @property
    def existing_parents(self) -> list[Input]:
        return [start for start in self.starts if isinstance(start, Input)]

    @property
    def undecided(self) -> bool:
        """While it is, its spec and fingerprint are those it would have if the first entry won."""
        return any(contest.winner is None for contest in self.contests)

    @property
    def name(self) -> str:
        return cell_name(self.stage, self.labels, self.ambiguous_names)

    @property
    def root(self) -> "PlannedRun":
        """The first of its line of ancestors."""
        return self.parents[0].root if self.parents else self

    def lineage(
        self, of_cell: Callable[["PlannedRun | Input"], T], of_model: Callable[["PlannedRun"], T]
    ) -> Lineage[T]:
        """With `of_cell` for each run in it, and `of_model` for the model that a cell's line begins with."""

        def starts(cell: PlannedRun) -> list[T]:
            return list(map(of_cell, cell.starts)) or [of_model(cell)]

        return Lineage(starts(self), starts(self.parents[0]) if self.parents else [], of_model(self.root))

    @cached_property
    def needs(self) -> list["PlannedRun"]:
        """The cells whose weights are among its inputs."""
        inputs = self.spec.inputs(
            self.lineage(lambda cell: [cell] if isinstance(cell, PlannedRun) else [], lambda cell: []),
            lambda mark, typed: None,
        )
        return [*(cell for sources in inputs.values() for cells in sources for cell in cells), *self.reads.values()]

    def value(self, name: str) -> Any:
        if name == "stage":
            return self.stage
        if name in self.labels:
            return self.labels[name]
        if name in self.reads:
            return self.reads[name].stage
        if name in type(self.spec).model_fields:
            return getattr(self.spec, name) if self.spec.uses(name) else None
        return self.parents[0].value(name.removeprefix("parent.")) if self.parents else None


def entry_name(entry: "SeedGroup") -> str:
    """A cell's name, without the seed and the fold where the entry has several."""
    if len(entry) == 1:
        return entry[0].name
    labels = {key: value for key, value in entry[0].labels.items() if not key.endswith(REPEATS)}
    name = cell_name(entry[0].stage, labels, entry[0].ambiguous_names)
    return f"the mean of {name} over {seeds} seeds" if (seeds := len({cell.spec.seed for cell in entry})) > 1 else name


SeedGroup = Sequence[PlannedRun]
"""Cells that differ only in their seeds and folds."""


def entries(cells: Iterable[PlannedRun]) -> list[SeedGroup]:
    grouped: dict[str, list[PlannedRun]] = {}
    for cell in cells:
        unseeded = {name: value for name, value in cell.labels.items() if not name.endswith(REPEATS)}
        grouped.setdefault(repr([cell.stage, unseeded, [parent.stage for parent in cell.parents]]), []).append(cell)
    return list(grouped.values())


class RunOutcome(NamedTuple):
    """How a run ended."""

    score: Callable[[str], float] | None
    """From a metric's name to its pooled value on the val data. None if the run failed by diverging."""
    warnings: Callable[[], Collection[str]] = frozenset
    """Their kinds. Asking means reading the whole journal."""


class RankingScore(NamedTuple):
    """What an entry is ranked by. Where questions may have no answer a dead run scores well, so health comes first."""

    health: float
    """The mean over its runs of 0, or -1 for one that collapsed. It is -inf if any diverged."""
    score: float

    @property
    def as_number(self) -> float:
        """For a search's sampler. It keeps the order for metrics that run from 0 to 100."""
        return self.score + 101 * self.health


RunOutcomes = Mapping[str, RunOutcome]
"""By fingerprint."""


@dataclass(eq=False)
class BestOf:
    """A choice among entries. Once all have finished, the highest mean validation score wins, or on a tie the first."""

    entries: Sequence[SeedGroup]
    outcomes: RunOutcomes = field(repr=False)
    metric: str = ""
    """By default, the one that chose the runs' weights."""
    merits: list[RankingScore | None] = field(init=False)
    """For each entry, what it is ranked by, once it has finished."""
    leader: SeedGroup = field(init=False)
    winner: SeedGroup | None = field(init=False)
    contenders: list[SeedGroup] = field(init=False)
    """The leader, and the entries that have not finished."""

    def __post_init__(self) -> None:
        self.metric = self.metric or _metric_that_kept_weights(self.entries[0][0])
        self.merits = [self._merit(entry) for entry in self.entries]
        finished = {index: merit for index, merit in enumerate(self.merits) if merit is not None}
        leader = max(finished, key=finished.__getitem__, default=0)
        self.leader = self.entries[leader]
        self.contenders = [
            entry for index, entry in enumerate(self.entries) if index == leader or index not in finished
        ]
        self.winner = self.leader if len(finished) == len(self.entries) else None

    def _merit(self, entry: SeedGroup) -> RankingScore | None:
        """None until all its runs have finished. Only in a search is a run that failed by diverging finished."""
        healths = []
        scores = []
        for cell in entry:
            outcome = None if cell.undecided else self.outcomes.get(cell.fingerprint)
            if outcome is None or (outcome.score is None and not cell.trial):
                return None
            # A lone entry wins anyway, which spares reading its journals.
            kinds = outcome.warnings() if len(self.entries) > 1 or cell.trial else ()
            if outcome.score is None or "diverged" in kinds:
                healths.append(-math.inf)
            else:
                healths.append(-1.0 if "collapsed" in kinds else 0.0)
            scores.append(outcome.score(self.metric) if outcome.score else 0.0)
        return RankingScore(fmean(healths), fmean(scores))


class Layout(NamedTuple):
    """A study's cells and the contests among them, given the outcomes so far."""

    stages: Mapping[str, list[PlannedRun]]
    selections: Sequence[BestOf]
    """The contests behind its `best` selections."""
    searches: Mapping[str, list[BestOf]]
    outcomes: RunOutcomes

    @property
    def cells(self) -> list[PlannedRun]:
        return [cell for cells in self.stages.values() for cell in cells]


def _metric_that_kept_weights(cell: PlannedRun) -> str:
    """Its `best_by`, or else F1. A preset ranks by F1, as rqa 0.2 did."""
    best_by = cell.value("best_by") if "best_by" in type(cell.spec).model_fields else None
    return best_by if best_by and not cell.spec.preset else "f1"


def matching(cells: Iterable[PlannedRun], where: Mapping[str, Sequence[Any]]) -> list[PlannedRun]:
    return [cell for cell in cells if all(cell.value(name) in values for name, values in where.items())]


def contests_among(
    cells: Iterable[PlannedRun], per: Sequence[str], outcomes: RunOutcomes, metric: str | None = None
) -> list[BestOf]:
    """One for each value of the fields in `per`."""
    groups: dict[str, list[PlannedRun]] = {}
    for cell in cells:
        groups.setdefault(repr([cell.value(name) for name in per]), []).append(cell)
    return [BestOf(entries(group), outcomes, metric or "") for group in groups.values()]
