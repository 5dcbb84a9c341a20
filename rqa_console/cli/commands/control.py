"""The commands that follow and control runs: `watch`, `wait`, `cancel` and `resume`."""

import time
from collections.abc import Sequence
from typing import Annotated

import typer

from engine.errors import InputError
from engine.events import ACTIVE
from rqa_console.cli.common import AnyRuns, AsJson, Detach, ManyRuns, open_lab, say, show, show_runs_json
from rqa_console.cli.completion import complete_run
from rqa_console.cli.follow import EXIT_UNFINISHED, exit_unless_done, follow_and_report, follow_runs, report_runs
from rqa_console.lab import Lab
from rqa_console.lab.queue import is_stranded, wait_for_queue
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import runs_table
from rqa_console.workspace.run import Run

_POLL_SECONDS = 0.2


def watch(
    context: typer.Context,
    run_ref: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id or name.", autocompletion=complete_run)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the progress of a run, or of all active runs and studies."""
    lab = open_lab(context)
    if run_ref:
        follow_and_report(lab, [lab.run(run_ref)], as_json, as_list=False)
        return

    runs: Sequence[Run] = lab.runs(status=ACTIVE)
    if not runs:
        runs = lab.runs()[-1:]  # With nothing active, report the latest run.
    studies = [name for name, progress in lab.studies().items() if progress.active]
    if studies:
        _watch_with_studies(lab, runs, studies, as_json)
    elif runs:
        follow_and_report(lab, runs, as_json, as_list=True)
    else:
        raise InputError(f"There are no runs in {lab.workspace.root} to watch.")


def _watch_with_studies(lab: Lab, runs: Sequence[Run], studies: Sequence[str], as_json: bool) -> None:
    """Follow some runs and studies to their end, and report on those runs and on all that the studies queued."""
    follow_runs(lab, runs, studies=studies)
    run_ids = [run.id for run in runs]
    for name in studies:
        run_ids += lab.studies()[name].runs
    ended = lab.runs(ids=run_ids)
    report_runs(ended, as_json, as_list=True)
    study_problems = [message for name, message in lab.unfinished_studies().items() if name in studies]
    _exit_unless_all_done(ended, study_problems)


def wait(context: typer.Context, run_refs: AnyRuns = None, as_json: AsJson = False) -> None:
    """Wait silently for some runs, or for the whole queue."""
    lab = open_lab(context)
    ended = lab.wait(*run_refs) if run_refs else wait_for_queue(lab)
    if as_json:
        show_runs_json(ended)
    elif ended:
        show(runs_table(ended))
    study_problems = [] if run_refs else list(lab.unfinished_studies().values())
    _exit_unless_all_done(ended, study_problems)


def _exit_unless_all_done(runs: Sequence[Run], study_problems: Sequence[str]) -> None:
    """Print why studies did not finish, and exit with an error if there are any such, or any run is not done."""
    for message in study_problems:
        say(one_line(message), "red")
    exit_unless_done(runs)
    if study_problems:
        raise typer.Exit(EXIT_UNFINISHED)


def cancel(
    context: typer.Context,
    run_refs: ManyRuns,
    force: Annotated[bool, typer.Option("--force", help="Kill the runs, without waiting for a checkpoint.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop runs, in a way that lets them be resumed."""
    lab = open_lab(context)
    runs = lab.cancel(*run_refs, force=force)
    if any(run.active for run in runs):
        say("Waiting for a checkpoint to be written...", "dim")
    # A run that shows no sign of life may never stop, so it is not waited for.
    while any(run.active and not run.is_silent for run in runs):
        time.sleep(_POLL_SECONDS)
        lab.restart_queue()  # In case the process that looks after the queue has died.
        runs = lab.find(runs)

    for run in runs:
        message = f"{run.title} is {run.status}."
        if run.is_silent:  # Its `activity` then says for how long it has shown no sign of life.
            message += f" {run.activity}"
        say(one_line(message))
    if as_json:
        show_runs_json(runs)
    if any(run.active for run in runs):
        raise typer.Exit(EXIT_UNFINISHED)


def resume(
    context: typer.Context,
    run_refs: ManyRuns,
    backend: Annotated[
        str | None, typer.Option(metavar="local|slurm", help="Where to continue. [default: where the run was]")
    ] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Continue stopped runs from their last checkpoints."""
    lab = open_lab(context)
    runs = lab.find(run_refs)
    if all(run.status == "done" for run in runs):
        run_id = runs[0].id
        raise InputError(
            f"Run {run_id} is done, so there is nothing to resume. `rqa show {run_id}` says how to repeat it."
        )
    for run in runs:
        # A run is stranded if it is queued but will not start, because rqa cannot tell that this user queued it, as in
        # a copied workspace. Resuming starts it, so it does not count as under way.
        is_under_way = run.active and not is_stranded(lab, run)
        if is_under_way or run.status == "done":  # `lab.resume` leaves these as they are.
            say(one_line(f"{run.title} is already {run.status}."))
    resumed = lab.resume(*runs, backend=backend)
    follow_and_report(lab, resumed, as_json, as_list=len(run_refs) > 1, detach=detach)
