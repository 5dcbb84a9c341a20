"""`watch`, `wait`, `cancel` and `resume`."""

import time
from collections.abc import Sequence
from typing import Annotated

import typer

from engine.errors import InputError
from engine.events import ACTIVE
from rqa_console.cli.common import AnyRuns, AsJson, Detach, ManyRuns, open_lab, say, show, show_runs_json
from rqa_console.cli.completion import run_names
from rqa_console.cli.follow import UNFINISHED, exit_unless_done, follow, follow_and_report, report
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import runs_table
from rqa_console.workspace.views import Run

_POLL_SECONDS = 0.2


def watch(
    context: typer.Context,
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="An id or a name.", autocompletion=run_names)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Follow a run, or all runs and studies that have not ended."""
    lab = open_lab(context)
    runs = [lab.run(run)] if run else lab.runs(status=ACTIVE) or lab.runs()[-1:]
    if not run and (studies := [name for name, progress in lab.studies().items() if progress.active]):
        follow(lab, runs, studies=studies)
        runs = lab.runs(ids=[*(run.id for run in runs), *(i for name in studies for i in lab.studies()[name].runs)])
        report(runs, as_json, as_list=True)
        _exit_unless_all_done(runs, [message for name, message in lab.unfinished_studies().items() if name in studies])
        return
    if not runs:
        raise InputError(f"There are no runs in {lab.workspace.root} to watch.")
    follow_and_report(lab, runs, as_json, as_list=run is None)


def wait(context: typer.Context, runs: AnyRuns = None, as_json: AsJson = False) -> None:
    """Wait in silence for runs, or for the whole queue."""
    lab = open_lab(context)
    ended = lab.wait(*runs) if runs else lab.wait_for_queue()
    if as_json:
        show_runs_json(ended)
    elif ended:
        show(runs_table(ended))
    _exit_unless_all_done(ended, [] if runs else list(lab.unfinished_studies().values()))


def _exit_unless_all_done(runs: Sequence[Run], about_unfinished_studies: Sequence[str]) -> None:
    for message in about_unfinished_studies:
        say(one_line(message), "red")
    exit_unless_done(runs)
    if about_unfinished_studies:
        raise typer.Exit(UNFINISHED)


def cancel(
    context: typer.Context,
    runs: ManyRuns,
    force: Annotated[bool, typer.Option("--force", help="Kill the worker, without waiting for a checkpoint.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop runs, so that they can be resumed."""
    lab = open_lab(context)
    ended = lab.cancel(*runs, force=force)
    if any(run.active for run in ended):
        say("Waiting for a checkpoint to be written...", "dim")
    while any(run.active and not run.is_silent for run in ended):
        time.sleep(_POLL_SECONDS)
        lab.restart_queue()
        ended = lab.find(ended)
    for run in ended:
        say(one_line(f"{run.title} is {run.status}.{f' {run.activity}' * run.is_silent}"))
    if as_json:
        show_runs_json(ended)
    if any(run.active for run in ended):
        raise typer.Exit(UNFINISHED)


def resume(
    context: typer.Context,
    runs: ManyRuns,
    backend: Annotated[
        str | None, typer.Option(metavar="local|slurm", help="Move it there. [default: where it was]")
    ] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Go on from runs' last checkpoints."""
    lab = open_lab(context)
    found = lab.find(runs)
    if all(run.status == "done" for run in found):
        raise InputError(
            f"Run {found[0].id} is done, so there is nothing to resume. `rqa show {found[0].id}` says how to repeat it."
        )
    for run in found:
        if (run.active and not lab.is_stranded(run)) or run.status == "done":
            say(one_line(f"{run.title} is already {run.status}."))
    follow_and_report(lab, lab.resume(*found, backend=backend), as_json, as_list=len(runs) > 1, detach=detach)
