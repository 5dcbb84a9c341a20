"""A study's cells as the dispatcher last planned them, in a file of plain data.

Planning needs the study's plug-ins, and a search the same Optuna. A report from this file needs neither.
"""

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from engine.errors import InputError
from engine.files import replacing
from engine.plugins import TABLES, Plugin, using_plugins
from engine.spec import RECIPES, Recipe, spec_class, stored_fields
from engine.spec.outline import RecipeOutline, with_tuples
from engine.validation import read_stored
from rqa_console.studies.planned_runs import BestOf, Layout, PlannedRun, RunOutcome, RunOutcomes
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input


@dataclass(frozen=True)
class _StoredCell:
    """A `PlannedRun`, with each cell and contest that it refers to as an index."""

    stage: str
    fields: dict[str, Any]
    labels: dict[str, Any]
    spec: dict[str, Any]
    fingerprint: str
    starts: list[int | Input]
    contests: list[int]
    repeats: bool
    chosen: list[str]
    trial: int | None
    reads: dict[str, int]
    resolved: dict[str, str]
    ambiguous_names: list[str]


@dataclass(frozen=True)
class _StoredContest:
    entries: list[list[int]]
    metric: str


@dataclass(frozen=True)
class StoredPlan:
    """The content of a study's plan file."""

    cells: list[_StoredCell]
    """Each comes after the cells that it refers to."""
    contests: list[_StoredContest]
    selections: list[int]
    searches: dict[str, list[int]]
    scores: dict[str, dict[str, float]]
    """For the fingerprint of each run that had ended, its value by each metric that ranked it."""
    recipes: dict[str, RecipeOutline]
    """Those of plug-ins."""

    @classmethod
    def of(cls, layout: Layout) -> Self:
        cell_index = {cell: index for index, cell in enumerate(layout.cells)}
        contest_index: dict[BestOf, int] = {}

        def indices(contests: Sequence[BestOf]) -> list[int]:
            return [contest_index.setdefault(contest, len(contest_index)) for contest in contests]

        cells = [_stored_cell(cell, cell_index, indices(list(cell.contests))) for cell in layout.cells]
        selections = indices(layout.selections)
        searches = {stage: indices(own) for stage, own in layout.searches.items()}
        contests = [
            _StoredContest([[cell_index[cell] for cell in entry] for entry in contest.entries], contest.metric)
            for contest in contest_index
        ]
        kinds = {cell.spec.recipe: type(cell.spec) for cell in layout.cells}
        recipes = {name: RecipeOutline.of(kind) for name, kind in kinds.items() if name not in RECIPES}
        return cls(cells, contests, selections, searches, _scores(layout, list(contest_index)), recipes)

    @classmethod
    def read(cls, workspace: Workspace, study: str) -> Self | None:
        """None if it is missing or damaged, since the study can then be planned again."""
        path = plan_path(workspace, study)
        with suppress(OSError, EOFError, zlib.error, InputError):
            return read_stored(cls, gzip.decompress(path.read_bytes()), path)
        return None

    def write(self, workspace: Workspace, study: str) -> None:
        """Compressed, because the specs are much alike, and because gzip's checksum shows any damage."""
        with replacing(plan_path(workspace, study)) as partial:
            partial.write_bytes(gzip.compress(json.dumps(self, default=vars).encode(), compresslevel=1))

    def using_stand_ins(self) -> AbstractContextManager[None]:
        """In place of all plug-ins, offer outlines of the study's recipes. No code of a plug-in runs."""
        tables: dict[str, dict[str, Any]] = {table: {} for table in TABLES}
        tables["RECIPES"] = {name: Recipe(outline.stand_in()) for name, outline in self.recipes.items()}
        return using_plugins([Plugin("the study's stored plan", "", tables)])

    def layout(self, outcomes: RunOutcomes) -> Layout:
        """Call it within `using_stand_ins`. Runs that have ended since are left out, as no cell has followed them."""
        outcomes = {
            fingerprint: _with_scores(outcomes[fingerprint], scores)
            for fingerprint, scores in self.scores.items()
            if fingerprint in outcomes
        }
        cells: list[PlannedRun] = []

        @cache
        def contest_at(index: int) -> BestOf:
            stored = self.contests[index]
            return BestOf([[cells[cell] for cell in entry] for entry in stored.entries], outcomes, stored.metric)

        stages: dict[str, list[PlannedRun]] = {}
        for stored in self.cells:
            cells.append(_restored_cell(stored, cells, frozenset(map(contest_at, stored.contests))))
            stages.setdefault(stored.stage, []).append(cells[-1])
        searches = {stage: list(map(contest_at, own)) for stage, own in self.searches.items()}
        return Layout(stages, list(map(contest_at, self.selections)), searches, outcomes)


def plan_path(workspace: Workspace, study: str) -> Path:
    return workspace.studies / f"{study}.plan.json.gz"


def _stored_cell(cell: PlannedRun, cell_index: Mapping[PlannedRun, int], contests: list[int]) -> _StoredCell:
    return _StoredCell(
        stage=cell.stage,
        fields=to_jsonable_python(cell.fields),
        labels=to_jsonable_python(cell.labels),
        spec=cell.spec.model_dump(mode="json"),
        fingerprint=cell.fingerprint,
        starts=[cell_index[start] if isinstance(start, PlannedRun) else start for start in cell.starts],
        contests=contests,
        repeats=cell.repeats,
        chosen=sorted(cell.chosen),
        trial=cell.trial,
        reads={field: cell_index[source] for field, source in cell.reads.items()},
        resolved=dict(cell.resolved),
        ambiguous_names=sorted(cell.ambiguous_names),
    )


def _restored_cell(stored: _StoredCell, earlier: Sequence[PlannedRun], contests: frozenset[BestOf]) -> PlannedRun:
    values = {name: with_tuples(value) for name, value in stored_fields(stored.spec).items()}
    return PlannedRun(
        stage=stored.stage,
        fields=stored.fields,
        labels={name: with_tuples(value) for name, value in stored.labels.items()},
        spec=spec_class(stored.spec["recipe"]).model_construct(**values),
        fingerprint=stored.fingerprint,
        starts=tuple(earlier[start] if isinstance(start, int) else start for start in stored.starts),
        contests=contests,
        repeats=stored.repeats,
        chosen=frozenset(stored.chosen),
        trial=stored.trial,
        reads={field: earlier[source] for field, source in stored.reads.items()},
        resolved=stored.resolved,
        ambiguous_names=frozenset(stored.ambiguous_names),
    )


def _scores(layout: Layout, contests: Sequence[BestOf]) -> dict[str, dict[str, float]]:
    ended = {cell.fingerprint for cell in layout.cells if not cell.undecided} & layout.outcomes.keys()
    scores: dict[str, dict[str, float]] = {fingerprint: {} for fingerprint in ended}
    for contest in contests:
        for fingerprint in ended.intersection(cell.fingerprint for entry in contest.entries for cell in entry):
            score = layout.outcomes[fingerprint].score
            if score:
                scores[fingerprint][contest.metric] = score(contest.metric)
    return scores


def _with_scores(outcome: RunOutcome, scores: Mapping[str, float]) -> RunOutcome:
    """The stored scores come first, since a plug-in's metric cannot be computed without it."""
    compute = outcome.score
    if compute is None:
        return outcome
    return outcome._replace(score=lambda metric: scores[metric] if metric in scores else compute(metric))
