"""Expanding a study's stages into planned runs, given the scores so far.

Each stage is expanded after those that it depends on, in four steps:

1. Its selectors give its parents and the runs whose settings it copies (`selection`).
2. Each parent, source of settings and case gives a grid of field values (`grid`).
3. Each point of the grid gives a planned run, with a complete spec and a fingerprint (`run_builder`).
4. In a stage that searches, each point gives one planned run for each trial instead (`trials`).

A run that depends on a winner that is not known yet is planned all the same, as `undecided`. The study is expanded
afresh whenever more runs have ended.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from engine.spec import Spec, prerequisite_of, spec_class
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Study
from rqa_console.studies.ensemble_seeds import split_members_by_seed
from rqa_console.studies.grid import grid_axes, grid_points
from rqa_console.studies.planned_runs import BestOf, Layout, PlannedRun, RunOutcomes, seed_groups
from rqa_console.studies.run_builder import PlannedRunBuilder
from rqa_console.studies.search import Space, extreme_settings, starting_points
from rqa_console.studies.selection import SelectedRun, SelectorResolver, join_parents
from rqa_console.studies.trials import RunFactory, build_first_valid, plan_trials
from rqa_console.workspace.record import Input

MAX_RUNS = 10_000


class Expansion:
    """The planned runs of each of a study's stages, and the best-of selections among them."""

    def __init__(
        self, study: Study, catalog: Catalog, outcomes: RunOutcomes | None = None, outside_parents: Sequence[Input] = ()
    ) -> None:
        """Turn each of the study's stages into its planned runs, given the `outcomes` of the runs that have ended.

        `outside_parents` are existing runs that the stages with no `from` start from.
        """
        self.study = study
        self.catalog = catalog
        self.outcomes: RunOutcomes = outcomes or {}
        self.stages: dict[str, list[PlannedRun]] = {}
        self.searches: dict[str, list[BestOf]] = {}
        """Each searching stage's searches. A search is a best-of selection whose candidates are its trials."""
        self.extreme_trials: list[PlannedRun] = []
        """A run for each end of a searched range and each choice. These are validated in advance, but not queued."""
        self._resolver = SelectorResolver(study, catalog, self.outcomes, self.stages)
        self._builder = PlannedRunBuilder(study, catalog, self._resolver, outside_parents)

        for stage_name in study.stage_order():
            self.stages[stage_name] = self._expand_stage(stage_name)
            self._builder.record_stage(self.stages[stage_name])

    @property
    def layout(self) -> Layout:
        return Layout(self.stages, self._resolver.best_ofs, self.searches, self.outcomes)

    @property
    def planned_runs(self) -> list[PlannedRun]:
        return self.layout.planned_runs

    def _expand_stage(self, stage_name: str) -> list[PlannedRun]:
        """The planned runs of one stage. The stages that it depends on must have been expanded."""
        stage = self.study.definition.stages[stage_name]
        parents = self._select_parents(stage_name)
        if stage.settings:
            settings_sources = self._resolver.resolve(stage.settings, stage_name, "settings")
        else:
            settings_sources = [SelectedRun()]
        # Each pair is a run's parent, and the run whose settings it copies. An empty `SelectedRun()` stands for none.
        # The two must not leave different data sets out of training, or one would have seen the other's test set.
        pairs = [
            (parent, source)
            for parent, source in product(parents, settings_sources)
            if not _leave_out_different_data(parent, source)
        ]

        # The size is checked before the grid is built, since a mistyped list can make it huge.
        first_axes = grid_axes(self.study, stage_name, parents[0], settings_sources[0], stage.cases[0])
        self._check_run_count(stage_name, len(pairs) * len(stage.cases), first_axes)

        factories: list[RunFactory] = []  # Each builds one grid point's run, given the values of any searched fields.
        for (parent, settings_source), case in product(pairs, stage.cases):
            points = grid_points(self.study, stage_name, parent, settings_source, case)
            # A study that rqa 0.2 started has one ensemble of all the seeds, and must still find its runs.
            if spec_class(stage.recipe).joins_parents and not self.catalog.has_previous_defaults:
                points = split_members_by_seed(points)
            factories += [partial(self._builder.build, point) for point in points]
        if not factories:
            problem = "This stage has no runs, because it and the runs that it builds on leave out different data sets."
            raise self.study.error(problem, "stages", stage_name, "leave_out")

        space = self.study.search_space(stage_name)
        if space:
            return self._expand_searches(stage_name, space, factories)
        return [make_run({}) for make_run in factories]

    def _select_parents(self, stage_name: str) -> list[SelectedRun]:
        """The parents that a stage's `from` names, or one empty selection if it has no `from`."""
        stage = self.study.definition.stages[stage_name]
        parents = []
        for selector in stage.parents:
            parents += self._resolver.resolve(selector, stage_name, "from")
        if not parents:
            parents = [SelectedRun()]
        if len(stage.parents) <= 1:
            # A parent that existed before the study is named in its children's names only if `from` lists several.
            parents = [replace(parent, existing_name=None) for parent in parents]
        if spec_class(stage.recipe).joins_parents:  # The recipe makes one run from several, as an ensemble does.
            return join_parents(parents)
        return parents

    def _check_run_count(self, stage_name: str, grid_count: int, axes: Mapping[str, Sequence[object]]) -> None:
        """Refuse a stage whose `grid_count` grids, each the size of `axes`, take the study past `MAX_RUNS`."""
        search = self.study.definition.stages[stage_name].search
        trials = search.trials if search and self.study.search_space(stage_name) else 1
        points_per_grid = math.prod(len(values) for values in axes.values())
        total = len(self.planned_runs) + grid_count * points_per_grid * trials
        if total > MAX_RUNS:
            problem = f"This grid makes {total:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values."
            raise self.study.error(problem, "stages", stage_name)

    def _expand_searches(self, stage_name: str, space: Space, factories: Sequence[RunFactory]) -> list[PlannedRun]:
        """The runs of all the trials of a stage that searches for hyperparameters.

        `factories` has a function for each point of the stage's grid, which builds its run from a trial's settings.
        Grid points that differ only in seed and fold share a search, so each trial is a seed group. Points that
        differ in anything else get separate searches.
        """
        options = self.study.definition.stages[stage_name].search
        assert options
        candidates = starting_points(options, space)
        # One sample run for each grid point shows which points form a seed group.
        samples = build_first_valid(factories, candidates)
        factory_by_sample = dict(zip(samples, factories, strict=True))

        # Runs are built for each end of a range and each choice, so that an invalid one is refused before any trial.
        extreme_runs = []
        for extreme in extreme_settings(space):
            # An extreme value is an error only if it is invalid with every candidate for the other searched fields.
            extreme_runs += build_first_valid(factories[:1], (settings | extreme for settings in candidates))
        self.extreme_trials += extreme_runs

        if not all(run.spec.val for run in samples):
            raise self.study.error("A search needs val data to rank its trials by.", "stages", stage_name, "search")
        self._check_searched_fields_are_used(stage_name, space, [run.spec for run in (*extreme_runs, *samples)])

        searches = []
        for group in seed_groups(samples):
            group_factories = [factory_by_sample[run] for run in group]
            trials = plan_trials(options, space, group_factories, self.outcomes, self.catalog.repeats_trials)
            searches.append(BestOf(trials, self.outcomes, options.metric or ""))
        self.searches[stage_name] = searches
        return [run for search in searches for run in search.runs]

    def _check_searched_fields_are_used(self, stage_name: str, space: Space, specs: Sequence[Spec]) -> None:
        """Refuse a searched field that has no effect in any of `specs`, such as `alpha` without `augment`."""
        for name in space:
            if not any(spec.uses(name) for spec in specs):
                problem = f"{name} has no effect without {prerequisite_of(type(specs[0]), name)}."
                raise self.study.error(problem, "stages", stage_name, "search", name)


def _leave_out_different_data(first: SelectedRun, second: SelectedRun) -> bool:
    """Whether both runs leave a data set out of training, and not the same one."""
    return len({first.left_out, second.left_out} - {None}) > 1
