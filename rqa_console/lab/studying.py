"""Planning, running and reporting studies."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.display import format_count
from engine.errors import InputError
from engine.events import ACTIVE
from engine.offline import offline
from rqa_console.lab.queue import consume_events, follow
from rqa_console.lab.reading import lineages_of, run_scores
from rqa_console.store import queries, work_done
from rqa_console.workspace.forecast import store_timings
from rqa_console.workspace.run import Run
from rqa_console.workspace.study_progress import StudyProgress, read_progress, started_studies

if TYPE_CHECKING:
    from engine.evaluation.metric_registry import Metric
    from rqa_console.analysis.run_scores import RunScores
    from rqa_console.jobs.submit.study_snapshot import StudySnapshot
    from rqa_console.lab import Lab
    from rqa_console.studies.definition import Study
    from rqa_console.studies.forecast import StudyForecast
    from rqa_console.studies.planning import Plan
    from rqa_console.studies.report import Report

Overrides = Mapping[str, Any] | None
"""Values for fields of a study's runs, which replace those in its file as `--set` does."""


def studies(lab: "Lab") -> dict[str, StudyProgress]:
    """The progress of each study that has been started in this workspace, by name."""
    return started_studies(lab.workspace)


def unfinished_studies(lab: "Lab") -> dict[str, str]:
    """A message for each study that has failed or is stranded, by name. It says why, and how to continue.

    A study is stranded if nothing will advance it, because this user did not start it here. Cancelled studies and those
    under way are left out.
    """
    started = lab.studies()
    has_active_study = any(progress.active for progress in started.values())
    stranded = lab.restart_queue().studies if has_active_study else ()
    messages = {}
    for name, progress in started.items():
        hint = f"`rqa study run {name}` resumes it, and `rqa study cancel {name}` gives it up."
        if name in stranded:
            messages[name] = f"The study {name} is stranded, since rqa cannot tell that you started it here. {hint}"
        elif not progress.active:
            reason = _explain_stop(lab, progress)
            if reason:
                messages[name] = f"The study {name} did not finish. {reason} {hint}"
    return messages


def _explain_stop(lab: "Lab", progress: StudyProgress) -> str | None:
    """Why an inactive study did not finish. None if it did, was cancelled, or had its last runs resumed by hand."""
    if progress.error:
        return progress.error
    statuses = {run.id: run.status for run in lab.runs(ids=progress.stopped_runs)}
    for run_id in progress.stopped_runs:
        status = statuses.get(run_id, "deleted")
        if status not in ("done", *ACTIVE):
            return f"Run {run_id} is {status}."
    if progress.blocked:  # The number of runs that were not queued, since one that they need stopped or diverged.
        return f"The study has yet to queue {format_count(progress.blocked, 'run')}."
    return None


def known_studies(lab: "Lab") -> dict[str, str]:
    """Map each study's name to what `run_study` takes for it: a bundled study's name, or else the path of its file.

    It covers the studies that are bundled with rqa, are in a file in the workspace, or have been started.
    """
    from rqa_console.studies.sources import BUNDLED, bundled_names, study_files, study_name_of

    sources = {name: name for name in bundled_names()}
    sources |= {study_name_of(path): str(path) for path in study_files(lab.workspace.root)}
    for name in lab.studies():
        snapshot = _find_snapshot(lab, name)
        if snapshot is None:
            continue
        # Only the last two folders are compared, since another installation of rqa may have started the study.
        is_bundled = Path(snapshot.source).parent.parts[-2:] == BUNDLED.parts[-2:]
        if not is_bundled:
            sources[name] = snapshot.source
    return sources


def plan_study(lab: "Lab", study: str | Path, overrides: Overrides = None) -> "Plan":
    """Work out what `run_study` would do, and queue nothing. Returns the study's runs, each with its state.

    `study` is a file or a bundled study's name. `overrides` gives fields their values, as `--set` does. Problems that
    would stop the study are given as a warning. A study under way, with no overrides, is planned as it was started.
    """
    if not overrides:
        snapshot = _find_snapshot(lab, study)
        if snapshot and read_progress(lab.workspace, snapshot.name).active:
            return started_plan(lab, study)
    plan, problems = _plan_afresh(lab, study, overrides)
    _warn_of_problems(lab, problems)
    return plan


def preview_plan(lab: "Lab", study: str | Path) -> tuple["Plan", list[str]]:
    """A study's plan and the problems that would stop it from starting, found without using the network.

    A study that was started gives its plan as it was then, and no problems. A model that is not downloaded yet is no
    problem, but the settings that depend on it may change once it is. A file that cannot be planned raises.
    """
    if _find_snapshot(lab, study):
        return started_plan(lab, study), []
    with offline():
        return _plan_afresh(lab, study, overrides=None)


def _plan_afresh(lab: "Lab", study: str | Path, overrides: Overrides) -> tuple["Plan", list[str]]:
    """Plan a study from its file as it is now. Also returns the problems that would stop it from starting."""
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.jobs.submit.study_checks import check_study
    from rqa_console.studies.demo_data import with_demo_data

    parsed = _read_study(lab, study, overrides)
    with ExitStack() as stack:
        workspace = lab.workspace
        if _is_demo(parsed):
            workspace = stack.enter_context(with_demo_data(workspace))
        # The catalog records the hash or revision of each data file, model and parent run that the study names.
        catalog, problems = check_study(workspace, parsed, lab.on_task)
    # `abandoned` would list stopped runs to replace with new ones. Only starting a study gives any up.
    return StudyRunner(lab.workspace).plan(parsed, catalog, abandoned=[]), problems


def _warn_of_problems(lab: "Lab", problems: Sequence[str]) -> None:
    """Give the problems that stop a study from starting as one warning, if there are any."""
    if problems:
        lab.warn("\n".join(["The study cannot run yet.", *problems]))


def _is_demo(study: "Study") -> bool:
    """Whether this is the bundled demo, whose data rqa writes itself."""
    from rqa_console.studies.sources import BUNDLED

    return Path(study.source) == (BUNDLED / "demo.toml").resolve()


def started_plan(lab: "Lab", study: str | Path, *, strict: bool = False) -> "Plan":
    """The plan of a study as it was last started, with its runs' present states.

    Later edits to the study's tables apply, as long as its file still asks for the same runs. A mistake in the file is
    a warning or, with `strict`, an error.
    """
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.studies.stored_plan import StoredPlan

    snapshot = _find_snapshot(lab, study)
    if snapshot is None:
        raise InputError(f"No study {str(study)!r} has been started in {lab.workspace.root}.")
    runner = StudyRunner(lab.workspace)
    is_complete = read_progress(lab.workspace, snapshot.name).complete
    stored = StoredPlan.read(lab.workspace, snapshot.name)

    # The snapshot is what was saved at the start. Its `catalog` has the hashes of the data and models, and `abandoned`
    # has the ids of stopped runs that new ones replace.
    #
    # Runs may have ended since the plan was stored, so an incomplete study is planned afresh. That needs the study's
    # plug-ins, and raises if they are missing.
    if stored is None or not is_complete:
        try:
            with snapshot.using_its_plugins(lab.workspace):
                current = _study_with_edited_tables(lab, snapshot, strict)
                return runner.plan(current, snapshot.catalog, snapshot.abandoned)
        except InputError:
            if stored is None:  # There is no stored plan to fall back on.
                raise
    # Use the stored plan. It has stubs for the plug-ins' recipes, so it needs no plug-in.
    with stored.using_stand_ins():
        current = _study_with_edited_tables(lab, snapshot, strict)
        return runner.plan(current, snapshot.catalog, snapshot.abandoned, stored)


def _study_with_edited_tables(lab: "Lab", snapshot: "StudySnapshot", strict: bool) -> "Study":
    """Read a started study's file again, so that edits to its report's tables apply.

    `snapshot` has the study as it was started, which is returned instead if the file is gone, has a mistake, or now
    asks for other runs. With `strict`, a mistake raises.
    """
    started = snapshot.study
    if not Path(snapshot.source).exists():
        return started
    try:
        current = _read_study(lab, snapshot.source, snapshot.overrides)
    except InputError as error:
        if strict:
            raise
        lab.warn(f"{error} The study is shown as it was when it started.")
        return started
    if current.asks_for_same_runs(started):
        return current
    lab.warn(f"{snapshot.source} has changed since the study started. The study is shown as it was then.")
    return started


def run_study(
    lab: "Lab", study: str | Path, overrides: Overrides = None, backend: str | None = None, notify: str | None = None
) -> list[Run]:
    """Start a study, or continue it: queue its missing runs and resume its stopped ones. Returns those runs at once.

    Later stages are queued in the background as their turn comes. `study` is a file or a bundled study's name.
    `overrides` gives fields their values, as `--set` does. `backend` is "local" or "slurm". `notify` is a shell
    command, which gets the study's JSON when the study ends.
    """
    from rqa_console.jobs.launch import ensure_dispatcher
    from rqa_console.jobs.notifications import Notification, check_command
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.studies.demo_data import write_demo_data

    lab.index.check_version()
    check_command(notify)
    parsed = _read_study(lab, study, overrides)
    if _is_demo(parsed):
        write_demo_data(lab.workspace.bundled_data)
    queued_ids = StudyRunner(lab.workspace).start(parsed, backend, lab.on_task, lab.warn)
    _warn_of_previous_defaults(lab, parsed)
    if notify:
        # `ask` stores the command for the dispatcher, which is the queue's background process, to run. That process
        # may have exited, if the study has ended already.
        Notification.for_study(lab.workspace, parsed.name).ask(notify)
        ensure_dispatcher(lab.workspace)
    return lab.find(queued_ids)


def _warn_of_previous_defaults(lab: "Lab", study: "Study") -> None:
    """Warn if what was saved at the study's start shows that it keeps the default settings of rqa 0.2."""
    snapshot = _find_snapshot(lab, study.name)
    if snapshot and snapshot.catalog.has_previous_defaults:
        lab.warn(
            f"rqa 0.2 started the study {study.name}, so it keeps that release's defaults. "
            "Add --set preset=none to run it again with the current ones."
        )


def forecast_study(lab: "Lab", plan: "Plan", backend: str | None = None) -> "StudyForecast":
    """Estimate the steps and time that a plan's unfinished runs need, from the speed of this workspace's earlier runs.

    `plan` is from `plan_study`. `backend` defaults to the one that the study was started on, or else to rqa.toml's.
    """
    from rqa_console.studies.forecast import StudyForecast

    backend_name = _study_backend(lab, plan, backend)
    return StudyForecast.of(plan, lab.index.forecaster(), backend_name)


def time_study(lab: "Lab", plan: "Plan", backend: str | None = None) -> None:
    """Time a few steps and an evaluation of each model in a plan, and store the speeds for `forecast_study`.

    The short runs that do this go through the queue, and are deleted afterwards.
    """
    from rqa_console.studies.demo_data import write_demo_data
    from rqa_console.studies.forecast import timing_runs

    if _is_demo(plan.study):
        write_demo_data(lab.workspace.bundled_data)
    backend_name = _study_backend(lab, plan, backend)
    runs: list[Run] = []
    try:
        for recipe, parents, fields in timing_runs(plan):
            runs.append(lab.submit(recipe, parents=parents, name="timing", backend=backend_name, **fields))
        lab.on_task(f"timing {format_count(len(runs), 'short run')}, behind whatever is queued")
        for run in lab.wait(*runs):
            if run.status != "done":
                lab.warn(f"A run for timing {run.recipe} ended as {run.status}. {run.error or ''}")
        if runs:
            ids = {run.id for run in runs}
            timed_runs = lab.index.read(work_done.timed_runs)
            store_timings(lab.workspace, [run for run in timed_runs if run.id in ids])
    finally:
        if runs:  # After an error or Ctrl-C some are still active, and only a run that has ended can be removed.
            lab.cancel(*runs)
            lab.wait(*runs)
            lab.remove(*runs)


def _study_backend(lab: "Lab", plan: "Plan", requested: str | None) -> str:
    """The requested back end, or else the one that the study was started on, or else the one in rqa.toml."""
    from rqa_console.jobs.submit.backend_choice import resolve_backend_name

    if not requested:
        snapshot = _find_snapshot(lab, plan.study.name)
        if snapshot:
            return snapshot.launch_env.backend
    return resolve_backend_name(lab.workspace, requested)


def wait_for_study(lab: "Lab", study: str | Path) -> "Plan":
    """Wait until a started study has no run left to queue or finish. Returns its plan, with each run's final state."""
    name = started_plan(lab, study).study.name
    events = follow(lab, [], studies=[name])
    consume_events(lab, events)  # Blocks until the events end.
    return started_plan(lab, study)


def cancel_study(lab: "Lab", study: str | Path) -> list[Run]:
    """Stop a study from queueing runs, and ask its active runs to stop. Returns those runs. `run_study` resumes it."""
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.studies.sources import study_name_of

    name = study_name_of(study)
    if name not in lab.studies():
        raise InputError(f"No study {name!r} has been started in {lab.workspace.root}.")
    return lab.find(StudyRunner(lab.workspace).cancel(name))


def report_study(lab: "Lab", study: str | Path, overrides: Overrides = None) -> "Report":
    """A study's report, with its tables, figures and verdicts, from whichever of its runs have finished.

    `study` is a file or a name. `overrides` gives fields their values, as `--set` does, and defaults to those that the
    study was last started with.
    """
    return report_of_plan(lab, current_plan(lab, study, overrides, strict=True))


def current_plan(lab: "Lab", study: str | Path, overrides: Overrides = None, *, strict: bool = False) -> "Plan":
    """The study's plan as it was last started. If it never was, or was with other overrides, it is planned afresh.

    This downloads nothing. A mistake in a started study's file is a warning or, with `strict`, an error.
    """
    snapshot = _find_snapshot(lab, study)
    if snapshot and (not overrides or _overrides_as_axes(overrides) == snapshot.overrides):
        return started_plan(lab, study, strict=strict)
    with offline():
        plan, problems = _plan_afresh(lab, study, overrides)
    _warn_of_problems(lab, problems)
    return plan


def report_of_plan(lab: "Lab", plan: "Plan") -> "Report":
    """Build the report of a planned study from its finished runs' scores."""
    from engine.data.overlap import OVERLAP_NOTICE
    from engine.evaluation.metric_registry import find_metric
    from rqa_console.studies.report import report as build_report
    from rqa_console.studies.report import unknown_metrics

    lineages = lineages_of(lab)

    def read_scores(
        ids: Sequence[int], decoder: str | None, metric: "Metric", selected_by: Mapping[int, Sequence[int]]
    ) -> list["RunScores"]:
        """Load these runs' scores. `selected_by` has, for each, the runs whose val scores selected it."""
        runs = [lineages.runs.get(run_id) or lab.run(run_id) for run_id in ids]
        return run_scores(lab, runs, lineages, None, decoder, metric, selected_by)

    # A planned run's `result` is the id of the run whose scores count for it, or None if there is none yet.
    finished_ids = {status.result for status in plan.statuses.values()}
    # These are the runs' notices about questions that are in both the train and the val data.
    overlap_notices = lab.index.read(lambda store: queries.notices_with(store, OVERLAP_NOTICE, finished_ids))
    # A table may name a metric that is unknown here. It may come from a plug-in, so load the plug-ins that are listed
    # in the snapshot, which is what was saved when the study started.
    snapshot = _find_snapshot(lab, plan.study.name) if unknown_metrics(plan) else None
    with ExitStack() as stack:
        if snapshot:
            with suppress(InputError):  # If a plug-in is missing, the report says which metrics it lacks.
                stack.enter_context(snapshot.using_its_plugins(lab.workspace))
            # An unknown name that was added to the file after the start is the user's mistake, such as a typo.
            unknown_and_added_later = unknown_metrics(plan) - snapshot.reported_metrics
            for name in unknown_and_added_later:
                find_metric(name)  # Raises the error for an unknown metric.
        return build_report(plan, read_scores, lineages, overlap_notices)


def _find_snapshot(lab: "Lab", study: str | Path) -> "StudySnapshot | None":
    """What was stored about a study when it started, given its name or its file. None if it has not been started.

    Studies are stored by name, so a/x.toml and b/x.toml would share one. If a/x.toml was started, b/x.toml gives None,
    unless a/x.toml is gone. The file is then taken to have moved, and the result's `source` is its new path.
    """
    from rqa_console.jobs.submit.study_snapshot import StudySnapshot
    from rqa_console.studies.sources import find_study, study_name_of

    name = study_name_of(study)
    if name not in lab.studies():
        return None
    snapshot = StudySnapshot.read(lab.workspace, name)
    if snapshot is None or str(study) == snapshot.name:
        return snapshot
    path = find_study(str(study), lab.workspace.root)
    if not path:
        return snapshot
    if str(path) != snapshot.source and Path(snapshot.source).exists():
        return None
    return replace(snapshot, source=str(path))


def _read_study(lab: "Lab", study: str | Path, overrides: Overrides) -> "Study":
    """Parse a study, given its file or a bundled study's name, with the fields in `overrides` set as by `--set`."""
    from rqa_console.studies.sources import read_study

    return read_study(str(study), lab.workspace.root, _overrides_as_axes(overrides))


def _overrides_as_axes(overrides: Overrides) -> dict[str, list[Any]]:
    """The overrides in the form that is saved when a study starts: a list of JSON values for each field."""
    from pydantic_core import to_jsonable_python

    from rqa_console.studies.definition import as_axes

    return as_axes(to_jsonable_python(overrides or {}))
