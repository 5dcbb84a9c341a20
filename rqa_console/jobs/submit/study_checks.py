"""Checking every run of a study before any is queued."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain

from engine.errors import InputError
from engine.evaluation.metric_registry import find_metric
from rqa_console.jobs.submit.checks import SpecChecker
from rqa_console.jobs.submit.enqueue import new_run_lineage
from rqa_console.jobs.submit.study_snapshot import StudySnapshot
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.definition import Study
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.leaving_out import check_unseen, influences_on
from rqa_console.studies.outdated_runs import find_outdated_fingerprints
from rqa_console.studies.planned_runs import PlannedRun
from rqa_console.workspace.ancestry import lineage_of
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import Input


def check_study(workspace: Workspace, study: Study, on_task: Callable[[str], None]) -> tuple[Catalog, list[str]]:
    """Check every run of a study, and pin its inputs: record the hash or revision of each file, model and parent run.

    Returns the catalog of the inputs that were found, and the problems that stop the study from running.
    """
    checker = SpecChecker(workspace, on_task)
    catalog = checker.catalog
    earlier = _earlier_snapshot(workspace, study)  # What was stored when this study was last started, if it was.
    if earlier:  # If an earlier release started it, it keeps that release's defaults.
        _keep_earlier_release_rules(earlier, study, catalog)

    for metric in sorted(study.ranking_metrics | study.definition.reported_metrics):
        find_metric(metric)  # Raises for an unknown metric.
    stages = study.definition.stages.values()
    existing_parents = {parent.run for stage in stages for parent in stage.parents if parent.run}
    for id_or_name in existing_parents:
        checker.pin_run(id_or_name)

    problems = []
    for planned_run in _runs_to_check(study, catalog):
        # `reads` has the fields, such as `teacher`, that name runs which the study has yet to make.
        problems += checker.pin_spec(planned_run.spec, skipped_fields=planned_run.reads)
    _mark_reusable_runs(workspace, catalog, earlier, on_task)
    if not problems:
        # The study is expanded again, since the settings that it does not give depend on the data and models.
        planned_runs = _runs_to_check(study, catalog)
        problems = _find_input_problems(workspace, checker, planned_runs) or _find_leaks(checker, planned_runs)
    return catalog, list(dict.fromkeys(problems))


def _runs_to_check(study: Study, catalog: Catalog) -> list[PlannedRun]:
    """The study's planned runs, and trials at the ends of each search's ranges, since a search may draw those."""
    expansion = Expansion(study, catalog)
    return [*expansion.planned_runs, *expansion.extreme_trials]


def _find_input_problems(workspace: Workspace, checker: SpecChecker, planned_runs: Sequence[PlannedRun]) -> list[str]:
    """A message for each planned run whose data, models or parents do not suit its recipe."""
    problems = []
    for planned_run in planned_runs:
        try:
            _check_planned_inputs(workspace, checker, planned_run)
        except InputError as error:
            problems.append(str(error))
    return problems


def _check_planned_inputs(workspace: Workspace, checker: SpecChecker, planned_run: PlannedRun) -> None:
    """Raise an InputError if a planned run's inputs do not suit it. Some of them may be planned runs themselves."""

    def stand_in_for(source: PlannedRun | Input) -> Input:
        """A planned run has no weights yet, so the base model or existing run that it descends from stands in."""
        if isinstance(source, Input):
            return source
        if source.starts:
            return stand_in_for(source.starts[0])
        return new_run_lineage(workspace, source.spec, [], checker.catalog).first_model

    # A lineage is a run's parents, grandparents and base model (`first_model`).
    lineage = planned_run.lineage(convert_parent=stand_in_for, convert_base_model=stand_in_for)
    first_ancestor = planned_run.root  # The earliest within the study, which may be the run itself.
    if first_ancestor.existing_parents:  # It starts from runs outside the study, whose records give their lineage.
        real_lineage = lineage_of(workspace, first_ancestor.existing_parents)
        if first_ancestor is planned_run:
            lineage = real_lineage
        else:
            lineage = lineage._replace(first_model=real_lineage.first_model)

    spec = planned_run.spec
    # `reads` has the planned runs that fields such as `teacher` name. The spec refers to them by their fingerprints.
    stand_ins = {source.fingerprint: stand_in_for(source) for source in planned_run.reads.values()}
    checker.check_inputs(spec, lineage, stand_ins)
    for field, source in planned_run.reads.items():
        spec.check_source(spec.named_inputs[field].role, source.spec)
    for parent in planned_run.parents:
        spec.check_parent(parent.spec)


def _find_leaks(checker: SpecChecker, planned_runs: Sequence[PlannedRun]) -> list[str]:
    """A message for each planned run that leaves out a data set, but builds on a run that learned from that set."""
    if not any(planned_run.spec.leave_out for planned_run in planned_runs):
        return []
    problems = []
    for planned_run in planned_runs:
        existing_runs = list(planned_run.existing_parents)
        for ancestor in planned_run.ancestors:
            existing_runs += ancestor.existing_parents
        # Both give, for each run that shaped this one, a label and the data that it learned from.
        from_planned_runs = influences_on(planned_run, checker.catalog)
        from_existing_runs = checker.learned_data_of_ancestors(existing_runs)
        try:
            check_unseen(planned_run.spec, checker.catalog, chain(from_planned_runs, from_existing_runs))
        except InputError as error:
            problems.append(f"In the stage {planned_run.stage}, {error}")
    return problems


def _mark_reusable_runs(
    workspace: Workspace, catalog: Catalog, earlier: StudySnapshot | None, on_task: Callable[[str], None]
) -> None:
    """Store in the catalog what decides whether a study reuses the runs that an earlier release made.

    A study finds its runs by fingerprint, a hash of their settings and inputs. `earlier` is what was stored when the
    study was last started.
    """
    if earlier:
        # rqa 0.2 stored notes on each data file, called corrections, which its fingerprints depend on.
        catalog.copy_corrections(earlier.catalog)
    started_by_rqa_0_2 = catalog.has_previous_defaults
    if started_by_rqa_0_2:
        return  # Such a study keeps all its runs.

    # A run is outdated, and is repeated, if an earlier release read or scored its data differently.
    outdated = find_outdated_fingerprints(workspace, catalog, on_task)
    if earlier:
        # Its replacement's fingerprint depends on this list, so entries stay after the outdated run is deleted.
        outdated.update(earlier.catalog.outdated_fingerprints)
    catalog.outdated_fingerprints = sorted(outdated)


def _earlier_snapshot(workspace: Workspace, study: Study) -> StudySnapshot | None:
    """The snapshot from when a study of this name was last started here. None if there is none, or it is damaged."""
    with suppress(InputError):
        return StudySnapshot.read(workspace, study.name)
    return None


def _keep_earlier_release_rules(earlier: StudySnapshot, study: Study, catalog: Catalog) -> None:
    """If an earlier release started this same study here, plan by its rules, so that new runs fit the existing ones."""
    with suppress(InputError):  # The earlier definition may need a plug-in that is gone.
        if earlier.study.asks_for_same_runs(study):
            # The two rules: rqa 0.2's default settings, and rqa 0.3's searches, which may draw the same trial twice.
            catalog.has_previous_defaults = earlier.catalog.has_previous_defaults
            catalog.repeats_trials = earlier.catalog.repeats_trials
