"""Planning, running and reporting studies. `overrides` gives fields their values, as `--set` does."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import InputError
from engine.events import ACTIVE
from rqa_console.lab.comparing import lineages_of, run_scores
from rqa_console.lab.queue import take_in
from rqa_console.reports.render.text import counted
from rqa_console.store import forecasting, queries
from rqa_console.workspace.pace import store_timings
from rqa_console.workspace.study_progress import StudyProgress, read_progress, started_studies
from rqa_console.workspace.views import Run

if TYPE_CHECKING:
    from engine.evaluation.metric_registry import Metric
    from rqa_console.analysis.run_scores import RunScores
    from rqa_console.jobs.submit.study_snapshot import StudySnapshot
    from rqa_console.lab import Lab
    from rqa_console.store.database import Store
    from rqa_console.studies.definition import Study
    from rqa_console.studies.forecast import StudyForecast
    from rqa_console.studies.planning import Plan
    from rqa_console.studies.report import Report

Overrides = Mapping[str, Any] | None


def studies(lab: "Lab") -> dict[str, StudyProgress]:
    """Those that have been started here."""
    return started_studies(lab.workspace)


def unfinished_studies(lab: "Lab") -> dict[str, str]:
    """By name, a message for each study that has failed or is stranded. A cancelled study is neither."""
    started = lab.studies()
    stranded = lab.restart_queue().studies if any(progress.active for progress in started.values()) else ()
    messages = {}
    for name, progress in started.items():
        if name in stranded:
            problem = "is stranded, since rqa cannot tell that you started it here."
        elif not progress.active and (why := _why_it_stopped(lab, progress)):
            problem = f"did not finish. {why}"
        else:
            continue
        hint = f"`rqa study run {name}` goes on with it, and `rqa study cancel {name}` gives it up."
        messages[name] = f"The study {name} {problem} {hint}"
    return messages


def _why_it_stopped(lab: "Lab", progress: StudyProgress) -> str | None:
    """None if it is complete or was cancelled, or if all that it lacked has been resumed by hand."""
    if progress.error:
        return progress.error
    statuses = {run.id: run.status for run in lab.runs(ids=progress.stopped_runs)}
    for run_id in progress.stopped_runs:
        status = statuses.get(run_id, "deleted")
        if status not in ("done", *ACTIVE):
            return f"Run {run_id} is {status}."
    return f"It has yet to queue {counted(progress.blocked, 'run')}." if progress.blocked else None


def known_studies(lab: "Lab") -> dict[str, str]:
    """By name, what to type for each study that is bundled, in a file here, or was started here."""
    from rqa_console.studies.sources import BUNDLED, bundled_names, name_of, study_files

    known = {name: name for name in bundled_names()}
    known |= {name_of(path): str(path) for path in study_files(lab.workspace.root)}
    for name in lab.studies():
        if (fixed := _snapshot(lab, name)) and Path(fixed.source).parts[-3:-1] != BUNDLED.parts[-2:]:
            known[name] = fixed.source
    return known


def plan_study(lab: "Lab", study: str | Path, overrides: Overrides = None) -> "Plan":
    """What `run_study` would do. For a study under way, with no overrides, what it is doing."""
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.jobs.submit.study_snapshot import pin

    if not overrides and (fixed := _snapshot(lab, study)) and read_progress(lab.workspace, fixed.name).active:
        return lab.started_plan(study)
    read = _read(lab, study, overrides)
    catalog, problems = pin(lab.workspace, read, lab.on_task)
    if problems:
        lab.warn("\n".join(["It cannot run yet.", *problems]))
    return StudyRunner(lab.workspace).plan(read, catalog, [])


def started_plan(lab: "Lab", study: str | Path, *, strict: bool = False) -> "Plan":
    """The study as it was last started. Its tables follow its file, for as long as its runs do.

    A mistake in the file is a warning or, with `strict`, an error.
    """
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.studies.stored_plan import StoredPlan

    if (fixed := _snapshot(lab, study)) is None:
        raise InputError(f"No study {str(study)!r} has been started in {lab.workspace.root}.")
    runner = StudyRunner(lab.workspace)
    is_complete = read_progress(lab.workspace, fixed.name).complete
    stored = StoredPlan.read(lab.workspace, fixed.name)
    if stored is None or not is_complete:
        # Runs may have ended since the plan was stored, so it serves only if the study cannot be planned here.
        with suppress(InputError) if stored else nullcontext(), fixed.using_its_plugins(lab.workspace):
            return runner.plan(_with_current_tables(lab, fixed, strict), fixed.catalog, fixed.abandoned)
    assert stored
    with stored.using_stand_ins():
        return runner.plan(_with_current_tables(lab, fixed, strict), fixed.catalog, fixed.abandoned, stored)


def _with_current_tables(lab: "Lab", fixed: "StudySnapshot", strict: bool) -> "Study":
    """The study as its file has it now, or as it was started if the file asks for other runs."""
    started = fixed.study
    try:
        current = _read(lab, fixed.source, fixed.overrides) if Path(fixed.source).exists() else started
    except InputError as error:
        if strict:
            raise
        lab.warn(f"{error} This is the study as it was started.")
        return started
    if current.asks_for_same_runs(started):
        return current
    lab.warn(f"{fixed.source} has changed since the study started. This is the study as it was then.")
    return started


def run_study(
    lab: "Lab", study: str | Path, overrides: Overrides = None, backend: str | None = None, notify: str | None = None
) -> list[Run]:
    """Queue what is missing and resume what has stopped. Returns those runs; the dispatcher adds later ones.

    `notify` is a shell command, which gets the study's JSON when the study ends.
    """
    from rqa_console.jobs.launch import ensure_dispatcher
    from rqa_console.jobs.notifications import Notification, check_command
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.studies.demo_data import write_demo_data
    from rqa_console.studies.sources import BUNDLED

    lab.index.check_version()
    check_command(notify)
    read = _read(lab, study, overrides)
    if Path(read.source) == (BUNDLED / "demo.toml").resolve():
        write_demo_data(lab.workspace.bundled_data)
    queued = StudyRunner(lab.workspace).start(read, backend, lab.on_task)
    _warn_of_previous_defaults(lab, read)
    if notify:
        Notification.for_study(lab.workspace, read.name).ask(notify)
        ensure_dispatcher(lab.workspace)
    return lab.find(queued)


def _warn_of_previous_defaults(lab: "Lab", study: "Study") -> None:
    started = _snapshot(lab, study.name)
    if started and started.catalog.has_previous_defaults:
        lab.warn(
            f"rqa 0.2 started the study {study.name}, so it keeps that release's defaults. "
            "Add --set preset=none to run it again with today's."
        )


def forecast_study(lab: "Lab", plan: "Plan", backend: str | None = None) -> "StudyForecast":
    """The steps and time that its unfinished runs need, going by the runs that this workspace has timed."""
    from rqa_console.studies.forecast import StudyForecast

    def forecast(store: "Store | None") -> StudyForecast:
        paces = forecasting.paces(store, lab.workspace)
        active = forecasting.left_of_active(store, paces).values() if store else ()
        return StudyForecast.of(plan, paces, where, {run: left for some in active for run, left in some.items()})

    where = _backend(lab, plan, backend)
    return lab.index.read(forecast) if lab.index.exists else forecast(None)


def time_study(lab: "Lab", plan: "Plan", backend: str | None = None) -> None:
    """Time a few steps and an evaluation of each model in it. Those runs go through the queue, and are deleted."""
    from rqa_console.studies.forecast import timing_runs

    where, runs = _backend(lab, plan, backend), list[Run]()
    try:
        for recipe, parents, fields in timing_runs(plan):
            runs.append(lab.submit(recipe, parents=parents, name="timing", backend=where, **fields))
        lab.on_task(f"timing {counted(len(runs), 'short run')}, behind whatever is queued")
        for run in lab.wait(*runs):
            if run.status != "done":
                lab.warn(f"A run for timing {run.recipe} ended as {run.status}. {run.error or ''}")
        if runs:
            ids = [run.id for run in runs]
            store_timings(lab.workspace, lab.index.read(lambda store: forecasting.timings(store, ids)))
    finally:
        if runs:
            lab.remove(*lab.wait(*lab.cancel(*runs)))


def _backend(lab: "Lab", plan: "Plan", typed: str | None) -> str:
    from rqa_console.jobs.submit.backend_choice import backend_named

    started = None if typed else _snapshot(lab, plan.study.name)
    return started.launch_env.backend if started else backend_named(lab.workspace, typed)


def wait_for_study(lab: "Lab", study: str | Path) -> "Plan":
    take_in(lab, lab.follow([], studies=[lab.started_plan(study).study.name]))
    return lab.started_plan(study)


def cancel_study(lab: "Lab", study: str | Path) -> list[Run]:
    """Stop the study and ask its runs to stop. `run_study` goes on with it."""
    from rqa_console.jobs.study_runner import StudyRunner
    from rqa_console.studies.sources import name_of

    if (name := name_of(study)) not in lab.studies():
        raise InputError(f"No study {name!r} has been started in {lab.workspace.root}.")
    return lab.find(StudyRunner(lab.workspace).cancel(name))


def report_study(lab: "Lab", study: str | Path, overrides: Overrides = None) -> "Report":
    """From whatever has finished. With no overrides, it takes those that the study was last started with."""
    return lab.report(lab.current_plan(study, overrides, strict=True))


def current_plan(lab: "Lab", study: str | Path, overrides: Overrides = None, *, strict: bool = False) -> "Plan":
    """As it was last started, if it was, and with these overrides."""
    fixed = _snapshot(lab, study)
    as_started = fixed and (not overrides or _as_axes(overrides) == fixed.overrides)
    return lab.started_plan(study, strict=strict) if as_started else lab.plan_study(study, overrides)


def report(lab: "Lab", plan: "Plan") -> "Report":
    from engine.data.overlap import FLATTERS
    from engine.evaluation.metric_registry import metric_named
    from rqa_console.studies.report import report, unknown_metrics

    lineages = lineages_of(lab)

    def grade(
        ids: Sequence[int], decoder: str | None, metric: "Metric", winners: Mapping[int, Sequence[int]]
    ) -> list["RunScores"]:
        runs = [lineages.runs.get(run_id) or lab.run(run_id) for run_id in ids]
        return run_scores(lab, runs, lineages, None, decoder, metric, winners)

    finished = {planned.result for planned in plan.cells.values()}
    overlaps = lab.index.read(lambda store: queries.notices_with(store, FLATTERS, finished))
    with ExitStack() as stack:
        if unknown_metrics(plan) and (fixed := _snapshot(lab, plan.study.name)):
            with suppress(InputError):  # The report then says which metrics it lacks.
                stack.enter_context(fixed.using_its_plugins(lab.workspace))
            for name in unknown_metrics(plan) - fixed.reported_metrics:
                metric_named(name)  # It was put in the file since, so it is a mistake and no plug-in is missing.
        return report(plan, grade, lineages, overlaps)


def _snapshot(lab: "Lab", study: str | Path) -> "StudySnapshot | None":
    """None also if the name was last started from another file, which is then another study."""
    from rqa_console.jobs.submit.study_snapshot import StudySnapshot
    from rqa_console.studies.sources import find_study, name_of

    fixed = StudySnapshot.read(lab.workspace, name_of(study)) if name_of(study) in lab.studies() else None
    if fixed and str(study) != fixed.name and (path := find_study(str(study), lab.workspace.root)):
        other_file = str(path) != fixed.source and Path(fixed.source).exists()
        return None if other_file else replace(fixed, source=str(path))
    return fixed


def _read(lab: "Lab", study: str | Path, overrides: Overrides) -> "Study":
    from rqa_console.studies.sources import read_study

    return read_study(str(study), lab.workspace.root, _as_axes(overrides))


def _as_axes(overrides: Overrides) -> dict[str, list[Any]]:
    from pydantic_core import to_jsonable_python

    from rqa_console.studies.definition import as_axes

    return as_axes(to_jsonable_python(overrides or {}))
