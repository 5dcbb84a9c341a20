"""A study's planned runs as the dispatcher last planned them, in a file of plain data.

Planning needs the study's plug-ins and, for a search, the same version of Optuna. A report from this file does not.
The field names of the classes here are the file's keys, in which a *cell* is a planned run, a *contest* is a best-of
selection, and an *entry* is a seed group.
"""

import gzip
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from engine.errors import InputError
from engine.files import atomic_write
from engine.plugins import TABLES, Plugin, using_plugins
from engine.spec import RECIPES, Recipe, spec_class, stored_fields
from engine.spec.outline import RecipeOutline, with_tuples
from engine.validation import read_stored
from rqa_console.studies.planned_runs import BestOf, Layout, PlannedRun, RunOutcome, RunOutcomes
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input


@dataclass(frozen=True)
class _StoredPlannedRun:
    """A `PlannedRun` that refers to other planned runs and to best-of selections by their indices in the file."""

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
class _StoredBestOf:
    """A `BestOf` whose candidates are lists of planned runs' indices."""

    entries: list[list[int]]
    metric: str


@dataclass(frozen=True)
class StoredPlan:
    """The content of a study's plan file."""

    cells: list[_StoredPlannedRun]
    """The planned runs. Each comes after those that it refers to."""
    contests: list[_StoredBestOf]
    """Every best-of selection that the planned runs, `selections` or `searches` refer to."""
    selections: list[int]
    searches: dict[str, list[int]]
    scores: dict[str, dict[str, float]]
    """The score of each run that had ended, by its fingerprint and then by each metric that ranked it."""
    recipes: dict[str, RecipeOutline]
    """An outline of each recipe that comes from a plug-in."""

    @classmethod
    def of(cls, layout: Layout) -> Self:
        """Convert a study's planned runs, and the rankings among them, to plain data in which indices replace links."""
        planned_runs = layout.planned_runs
        run_indices = {run: index for index, run in enumerate(planned_runs)}
        best_of_indices: dict[BestOf, int] = {}

        def assign_indices(best_ofs: Iterable[BestOf]) -> list[int]:
            """The rankings' indices. One that is met for the first time gets the next free index."""
            return [best_of_indices.setdefault(best_of, len(best_of_indices)) for best_of in best_ofs]

        stored_runs = [_store_run(run, run_indices, assign_indices(run.best_ofs)) for run in planned_runs]
        selections = assign_indices(layout.selections)  # The rankings that the study file asks for with `best`.
        searches = {stage: assign_indices(best_ofs) for stage, best_ofs in layout.searches.items()}
        stored_best_ofs = [_store_best_of(best_of, run_indices) for best_of in best_of_indices]
        scores = _ranking_scores(layout, best_of_indices)

        spec_types = {run.spec.recipe: type(run.spec) for run in planned_runs}
        # A recipe that is not built in is described in the file, so that the plan can be read without its plug-in.
        recipes = {name: RecipeOutline.of(spec_type) for name, spec_type in spec_types.items() if name not in RECIPES}
        return cls(stored_runs, stored_best_ofs, selections, searches, scores, recipes)

    @classmethod
    def read(cls, workspace: Workspace, study: str) -> Self | None:
        """Read a study's plan file. None if it is missing or damaged, since the study can then be planned again."""
        path = plan_path(workspace, study)
        with suppress(OSError, EOFError, zlib.error, InputError):
            return read_stored(cls, gzip.decompress(path.read_bytes()), path)
        return None

    def write(self, workspace: Workspace, study: str) -> None:
        """Write the plan file. It is gzipped because the specs are much alike, and the checksum shows any damage."""
        content = json.dumps(self, default=vars).encode()
        with atomic_write(plan_path(workspace, study)) as partial:
            partial.write_bytes(gzip.compress(content, compresslevel=1))

    def using_stand_ins(self) -> AbstractContextManager[None]:
        """A context in which no plug-in's code runs. Plug-ins' recipes become stubs with only the stored fields."""
        # One made-up plug-in replaces all the real ones. Its tables of metrics, losses and so on are empty.
        tables: dict[str, dict[str, Any]] = {table: {} for table in TABLES}
        tables["RECIPES"] = {name: Recipe(outline.stand_in()) for name, outline in self.recipes.items()}
        return using_plugins([Plugin("the study's stored plan", "", tables)])

    def layout(self, outcomes: RunOutcomes) -> Layout:
        """Rebuild the stored planned runs (`cells`) and their rankings (`contests`).

        Call this within `using_stand_ins`, which supplies stubs for the recipes that came from plug-ins.
        The outcomes of runs that ended after the plan was stored are ignored, since no planned run reflects them.
        """
        outcomes = {
            fingerprint: _with_stored_scores(outcomes[fingerprint], scores)
            for fingerprint, scores in self.scores.items()
            if fingerprint in outcomes
        }
        runs: list[PlannedRun] = []

        # Each ranking is built when it is first needed, because it refers to earlier runs, and later runs refer to it.
        @cache
        def best_of_at(index: int) -> BestOf:
            stored = self.contests[index]
            candidates = [[runs[run_index] for run_index in group] for group in stored.entries]
            return BestOf(candidates, outcomes, stored.metric)

        stages: dict[str, list[PlannedRun]] = {}
        for stored_run in self.cells:
            best_ofs = frozenset(map(best_of_at, stored_run.contests))
            run = _restore_run(stored_run, runs, best_ofs)
            runs.append(run)
            stages.setdefault(run.stage, []).append(run)
        searches = {stage: list(map(best_of_at, indices)) for stage, indices in self.searches.items()}
        selections = list(map(best_of_at, self.selections))
        return Layout(stages, selections, searches, outcomes)


def plan_path(workspace: Workspace, study: str) -> Path:
    return workspace.studies / f"{study}.plan.json.gz"


def _store_run(run: PlannedRun, run_indices: Mapping[PlannedRun, int], best_of_indices: list[int]) -> _StoredPlannedRun:
    """A planned run as plain data, with indices in place of the other runs and the rankings that it refers to."""
    return _StoredPlannedRun(
        stage=run.stage,
        fields=to_jsonable_python(run.fields),
        labels=to_jsonable_python(run.labels),
        spec=run.spec.model_dump(mode="json"),
        fingerprint=run.fingerprint,
        starts=[run_indices[start] if isinstance(start, PlannedRun) else start for start in run.starts],
        contests=best_of_indices,  # The file's name for the rankings that pick the run's settings or parents.
        repeats=run.is_duplicate,
        chosen=sorted(run.chosen_labels),  # The labels whose values a ranking or a search picks.
        trial=run.trial,
        reads={field: run_indices[source] for field, source in run.reads.items()},  # Such as its teacher.
        resolved=dict(run.resolved),  # The fields that rqa chose, each with the reason.
        ambiguous_names=sorted(run.ambiguous_names),
    )


def _store_best_of(best_of: BestOf, run_indices: Mapping[PlannedRun, int]) -> _StoredBestOf:
    candidates = [[run_indices[run] for run in group] for group in best_of.candidates]
    return _StoredBestOf(candidates, best_of.metric)


def _restore_run(
    stored: _StoredPlannedRun, earlier_runs: Sequence[PlannedRun], best_ofs: frozenset[BestOf]
) -> PlannedRun:
    """Rebuild a planned run, whose indices point into `earlier_runs`. Its spec is not validated again."""
    spec_fields = {name: with_tuples(value) for name, value in stored_fields(stored.spec).items()}
    return PlannedRun(
        stage=stored.stage,
        fields=stored.fields,
        labels={name: with_tuples(value) for name, value in stored.labels.items()},
        spec=spec_class(stored.spec["recipe"]).model_construct(**spec_fields),
        fingerprint=stored.fingerprint,
        starts=tuple(earlier_runs[start] if isinstance(start, int) else start for start in stored.starts),
        best_ofs=best_ofs,  # The rankings of runs that pick its settings or parents.
        is_duplicate=stored.repeats,  # Whether the study already asks for the same run elsewhere.
        chosen_labels=frozenset(stored.chosen),  # The labels whose values a ranking or a search picks.
        trial=stored.trial,
        reads={field: earlier_runs[index] for field, index in stored.reads.items()},  # Such as its teacher.
        resolved=stored.resolved,  # The fields that rqa chose, each with the reason.
        ambiguous_names=frozenset(stored.ambiguous_names),
    )


def _ranking_scores(layout: Layout, best_ofs: Iterable[BestOf]) -> dict[str, dict[str, float]]:
    """For the fingerprint of each run that has ended, its score by the metric of each ranking that it is in."""
    # An undecided run's settings await other runs' scores, so its fingerprint is only a placeholder.
    decided = {run.fingerprint for run in layout.planned_runs if not run.undecided}
    ended = decided & layout.outcomes.keys()
    scores: dict[str, dict[str, float]] = {fingerprint: {} for fingerprint in ended}
    for best_of in best_ofs:
        for fingerprint in ended.intersection(run.fingerprint for run in best_of.runs):
            compute_score = layout.outcomes[fingerprint].score
            if compute_score:
                scores[fingerprint][best_of.metric] = compute_score(best_of.metric)
    return scores


def _with_stored_scores(outcome: RunOutcome, stored_scores: Mapping[str, float]) -> RunOutcome:
    """An outcome that prefers the stored scores, since a plug-in's metric cannot be computed without the plug-in."""
    compute_score = outcome.score
    if compute_score is None:
        return outcome

    def score(metric: str) -> float:
        if metric in stored_scores:
            return stored_scores[metric]
        return compute_score(metric)

    return outcome._replace(score=score)
