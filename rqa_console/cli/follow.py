"""Following runs to their end, and reporting how they ended."""

import sys
from collections.abc import Sequence

import typer

from engine.display import format_count
from engine.events import Ended, Started
from rqa_console.cli.common import ask_for_letter, say, show, show_json, show_runs_json
from rqa_console.lab import Lab
from rqa_console.lab.queue import follow
from rqa_console.progress import RunProgress
from rqa_console.reports.render.console_link import CONSOLE_WIDTH
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import runs_table, scores_table
from rqa_console.workspace.forecast import Forecast
from rqa_console.workspace.run import Run

EXIT_UNFINISHED = 1
"""The exit status of a command whose runs failed, were stopped or are still active."""


def follow_and_report(
    lab: Lab, runs: Sequence[Run], as_json: bool, *, as_list: bool, detach: bool = False, from_start: bool = False
) -> None:
    """Show runs' progress until they end, print their results, and exit with an error unless all are done.

    With `detach`, print the runs as they are and return at once. `as_list` makes the JSON a list even for one run.
    `from_start` replays the events from before this call.
    """
    if detach:
        forecast = None if as_json else lab.forecast()
        report_runs(runs, as_json, as_list=as_list, forecast=forecast)
        if len(runs) == 1:
            say(f"`rqa watch {runs[0].id}` follows it.")
        else:
            say("`rqa watch` follows them.")
        return

    follow_runs(lab, runs, from_start)
    ended = lab.find(runs)
    report_runs(ended, as_json, as_list=as_list)
    exit_unless_done(ended)


def report_runs(runs: Sequence[Run], as_json: bool, *, as_list: bool, forecast: Forecast | None = None) -> None:
    """Print a table of the runs or, for one finished run, its scores. `as_list` makes the JSON a list even for one."""
    if as_json and as_list:
        show_runs_json(runs)
    elif as_json:
        show_json(runs[0].as_dict())
    elif forecast or len(runs) > 1:
        show(runs_table(runs, forecast))
    elif runs[0].results:
        show(scores_table(runs[0], on_screen=True))


def follow_runs(lab: Lab, runs: Sequence[Run], from_start: bool = False, studies: Sequence[str] = ()) -> None:
    """Show the progress of some runs, and of all the runs of the named `studies`, until they end.

    Closing the terminal ends only this process. Ctrl-C asks whether to cancel the runs or leave them running.
    """
    study_run_ids = [run_id for name in studies for run_id in lab.studies()[name].runs]
    all_runs = [*runs, *lab.runs(ids=study_run_ids)]
    try:
        _show_progress(lab, all_runs, from_start, studies)
    except KeyboardInterrupt:
        if studies and not runs:
            subject = "the study"
        elif len(all_runs) == 1:
            subject = "the run"
        else:
            subject = "the runs"
        if _wants_to_cancel(subject):
            say("Cancelling. A running run writes a checkpoint first.")
            stopping = [run for name in studies for run in lab.cancel_study(name)]
            stopping += lab.cancel(*runs)
            lab.wait(*stopping)


def _show_progress(lab: Lab, runs: Sequence[Run], from_start: bool, studies: Sequence[str]) -> None:
    """Show the runs' events until they end. Runs that the studies queue in the meantime are added as they appear."""
    with RunProgress(runs) as progress:
        for run_id, event in follow(lab, runs, from_start, studies):
            is_new = run_id not in progress
            if is_new:
                progress.add_run(lab.run(run_id))
            if studies and (is_new or isinstance(event, Started | Ended)):
                followed = [study for name, study in lab.studies().items() if name in studies]
                progress.runs_to_come = sum(study.not_queued for study in followed)
            progress.show_event(run_id, event)


def _wants_to_cancel(subject: str) -> bool:
    """Ask whether to cancel `subject`, such as "the run". With no terminal, or at a second Ctrl-C, the answer is no."""
    if CONSOLE_WIDTH:  # The interruption came from the console's key that stops a task.
        return True
    if not sys.stdin.isatty():
        return False
    try:
        return ask_for_letter(f"\nLeave {subject} running in the background, or cancel? [L/c]") == "c"
    except KeyboardInterrupt:
        say("")
        return False


def exit_unless_done(runs: Sequence[Run]) -> None:
    """If any run is not done, say so and exit with `EXIT_UNFINISHED`."""
    unfinished = [run for run in runs if run.status != "done"]
    if not unfinished:
        return
    if len(unfinished) > 1:
        say(f"{format_count(len(unfinished), 'run')} of {len(runs)} did not finish. `rqa ls` says why.", "red")
    else:
        run = unfinished[0]
        say(_describe_unfinished(run), "red" if run.status == "failed" else "yellow")
    raise typer.Exit(EXIT_UNFINISHED)


def _describe_unfinished(run: Run) -> str:
    """A message on why a run is not done, and on the command to type next."""
    title = one_line(run.title)
    if run.active:
        return f"{title} is still {run.status}. `rqa watch {run.id}` follows it."
    if run.status == "failed":
        return f"{title} failed: {run.error}"
    sentences = [f"{title} was {run.status}.", run.error, f"`rqa resume {run.id}` continues it."]
    return " ".join(filter(None, sentences))
