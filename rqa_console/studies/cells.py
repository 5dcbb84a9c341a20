"""A study's cells: one for each run that a stage asks for. Two cells may ask for the same run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from engine.spec import Spec
from rqa_console.studies.grid import cell_name

UNDECIDED = "?"
REPEATS = ("seed", "fold")


@dataclass(frozen=True, eq=False)
class Cell:
    stage: str
    fields: Mapping[str, Any]
    """What the study sets, as it was typed."""
    labels: Mapping[str, Any]
    """The values that tell it from the stage's other cells, its parents' among them."""
    spec: Spec
    fingerprint: str
    parents: tuple["Cell", ...] = ()
    contests: frozenset["Contest"] = frozenset()
    """Those whose winners give it or an ancestor their settings or weights."""
    repeats: bool = False
    """Whichever settings win, it is a run that another cell already asks for."""

    @property
    def undecided(self) -> bool:
        """While it is, its spec and fingerprint are those it would have if the first entry won."""
        return any(contest.winner is None for contest in self.contests)

    @property
    def name(self) -> str:
        return cell_name(self.stage, self.labels)

    def value(self, name: str) -> Any:
        if name == "stage":
            return self.stage
        if name in self.labels:
            return self.labels[name]
        if name in type(self.spec).model_fields:
            return getattr(self.spec, name) if self.spec.uses(name) else None
        return self.parents[0].value(name.removeprefix("parent.")) if self.parents else None


Entry = Sequence[Cell]
"""Cells that differ only in their seeds and folds."""


def entries(cells: Iterable[Cell]) -> list[Entry]:
    grouped: dict[str, list[Cell]] = {}
    for cell in cells:
        unseeded = {name: value for name, value in cell.labels.items() if not name.endswith(REPEATS)}
        grouped.setdefault(repr([cell.stage, unseeded, [parent.stage for parent in cell.parents]]), []).append(cell)
    return list(grouped.values())


@dataclass(eq=False)
class Contest:
    """The highest mean validation F1 wins, the first on a tie, and only when every entry has finished."""

    entries: Sequence[Entry]
    f1_by_fingerprint: Mapping[str, float] = field(repr=False)
    winner: Entry | None = field(init=False)
    contenders: list[Entry] = field(init=False)
    """The leader, and the entries that have not finished."""

    def __post_init__(self) -> None:
        scores = [self._score(entry) for entry in self.entries]
        leader = max(range(len(scores)), key=lambda index: -math.inf if scores[index] is None else scores[index] or 0)
        self.contenders = [entry for i, entry in enumerate(self.entries) if i == leader or scores[i] is None]
        self.winner = None if None in scores else self.entries[leader]

    def _score(self, entry: Entry) -> float | None:
        if any(cell.undecided or cell.fingerprint not in self.f1_by_fingerprint for cell in entry):
            return None
        return fmean(self.f1_by_fingerprint[cell.fingerprint] for cell in entry)
