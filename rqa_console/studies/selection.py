"""Finding the runs that a selector in a study file names, such as `from = { best = "tune" }`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rqa_console.analysis.lineage import REPEATS
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import RunSelector, Study
from rqa_console.studies.planned_runs import (
    BestOf,
    PlannedRun,
    RunOutcomes,
    best_ofs_per,
    filter_planned_runs,
    seed_groups,
)
from rqa_console.studies.run_names import UNDECIDED
from rqa_console.workspace.record import Input


@dataclass(frozen=True)
class SelectedRun:
    """A run that a later stage builds on: as a parent, as the source of its settings, or as a teacher.

    An empty `SelectedRun()` stands for no run, in a stage that has no `from` or no `settings`.
    """

    planned: PlannedRun | None = None
    best_of: BestOf | None = None
    """The selection that `planned` won. While it has no winner, `planned` is from its first candidate."""
    per: Sequence[str] = ()
    """The fields that all of `best_of`'s candidates share."""
    co_parents: Sequence["SelectedRun"] = ()
    """The other parents, if the child combines several runs."""
    existing: Input | None = None
    """A run that existed before the study, in place of `planned`."""
    existing_name: str | None = None
    """The name that the study file gives `existing`, if its children should be labelled with it."""

    @property
    def members(self) -> list["SelectedRun"]:
        """This run and the others that it is combined with, each on its own."""
        return [replace(self, co_parents=()), *self.co_parents]

    @property
    def starts(self) -> tuple[PlannedRun | Input, ...]:
        """The parents of a run that starts from this one: this run, and any others that it is combined with."""
        starts = [selected.planned or selected.existing for selected in self.members]
        return tuple(start for start in starts if start)

    @property
    def left_out(self) -> str | None:
        """The data set that is left out of training by this run, or by another that it is combined with, if any."""
        for selected in self.members:
            if selected.planned and selected.planned.spec.leave_out:
                return selected.planned.spec.leave_out
        return None

    @property
    def labels(self) -> dict[str, Any]:
        """The values that tell this run from the others of its stage, which its child inherits for its own name.

        If this is to be the best of some runs that have not all finished, the values that may change are `UNDECIDED`.
        """
        labels: dict[str, Any] = {}
        if self.planned:
            labels = dict(self.planned.labels)
        elif self.existing_name:
            labels = {"from": self.existing_name}

        if self.best_of and self.best_of.winner is None:
            # The ranking picks neither the seed and fold, nor the `per` fields that its candidates share.
            for name in labels.keys() - {*self.per, *REPEATS}:
                labels[name] = UNDECIDED

        # Only what all the parents have in common describes their child.
        for co_parent in self.co_parents:
            their_labels = co_parent.labels
            labels = {name: value for name, value in labels.items() if their_labels.get(name) == value}
        return labels

    @property
    def chosen_labels(self) -> set[str]:
        """The names of the fields that set this run apart, and whose values a ranking of runs or a search picked."""
        names: set[str] = set()
        if self.best_of:  # The ranking picks neither the seed and fold, nor the `per` fields that its candidates share.
            names |= self.labels.keys() - {*self.per, *REPEATS}
        if self.planned:
            names |= self.planned.chosen_labels
        return names

    @property
    def best_ofs(self) -> frozenset[BestOf]:
        """Every ranking of runs whose result a child needs: those behind this run, and behind its other parents."""
        best_ofs: set[BestOf] = set()
        if self.planned:
            best_ofs |= self.planned.best_ofs
        if self.best_of:
            best_ofs.add(self.best_of)
        for co_parent in self.co_parents:
            best_ofs |= co_parent.best_ofs
        return frozenset(best_ofs)


@dataclass
class SelectorResolver:
    """Turns a study's selectors into runs, and records the best-of selections that this takes."""

    study: Study
    catalog: Catalog
    outcomes: RunOutcomes
    stages: Mapping[str, list[PlannedRun]]
    """The stages that have been expanded so far. The caller adds to it."""
    best_ofs: list[BestOf] = field(init=False, default_factory=list)

    def resolve(self, selector: RunSelector, stage_name: str, key: str) -> list[SelectedRun]:
        """The runs that `selector` names. It stands under `key` (such as `from`) in the stage `stage_name`."""
        if selector.run:
            return [SelectedRun(existing=self.catalog.run_named(selector.run), existing_name=selector.run)]

        place = ("stages", stage_name, key)
        runs = filter_planned_runs(self.stages[selector.source], selector.where)
        if not runs:
            raise self.study.error(f"No run of {selector.source} matches this `where`.", *place)
        # Seeds and folds are not copied as settings, so one run of each seed group will do.
        one_per_group = key == "settings"
        if not selector.best:
            if one_per_group:
                runs = [group[0] for group in seed_groups(runs)]
            return [SelectedRun(run) for run in runs]

        if not all(run.spec.val for run in runs):
            raise self.study.error(f"The stage {selector.best} has no val data to rank its runs by.", *place)
        # Each left-out data set gets its own winner, since runs that leave out another set were scored on this one.
        per = [*selector.per, "leave_out"]
        selected = []
        for best_of in best_ofs_per(runs, per, self.outcomes, selector.metric):
            self.best_ofs.append(best_of)
            winning_runs = best_of.winner or best_of.candidates[0]  # The first stands in until all have finished.
            if one_per_group:
                winning_runs = winning_runs[:1]
            selected += [SelectedRun(run, best_of, per) for run in winning_runs]
        return selected


def join_parents(parents: Sequence[SelectedRun]) -> list[SelectedRun]:
    """Bundle the parents of a stage that combines runs: one bundle for each fold and left-out data set.

    Folds are not mixed, because the runs of one fold have trained on the questions that another is scored on.
    The same holds for left-out data sets.
    """
    groups = [list(parents)]
    groups = _split_groups(groups, parents, lambda parent: parent.labels.get("fold"))
    groups = _split_groups(groups, parents, lambda parent: parent.left_out)
    return [bundle_parents(group) for group in groups if group]


def bundle_parents(parents: Sequence[SelectedRun]) -> SelectedRun:
    """One selection that stands for all the parents of a run that combines them."""
    return replace(parents[0], co_parents=parents[1:])


def _split_groups(
    groups: list[list[SelectedRun]], all_parents: Sequence[SelectedRun], key: Callable[[SelectedRun], Any]
) -> list[list[SelectedRun]]:
    """Split each group by the values that `key` has among `all_parents`. A parent with no value joins every part."""
    distinct_values = list(dict.fromkeys(key(parent) for parent in all_parents if key(parent)))
    parts = []
    for group in groups:
        for value in distinct_values or [None]:
            parts.append([parent for parent in group if key(parent) in (value, None)])
    return parts
