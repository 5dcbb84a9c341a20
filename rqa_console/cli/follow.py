"""Following runs to their end, and reporting how they ended."""

import sys
from collections.abc import Sequence

import typer

from engine.events import Ended, Started
from rqa_console.cli.common import ask, say, show, show_json, show_runs_json
from rqa_console.cli.progress import ProgressDisplay
from rqa_console.lab import Lab
from rqa_console.reports.render.text import counted, one_line
from rqa_console.reports.runs import runs_table, scores_table
from rqa_console.workspace.pace import Forecast
from rqa_console.workspace.views import Run

UNFINISHED = 1


def follow_and_report(
    lab: Lab, runs: Sequence[Run], as_json: bool, *, as_list: bool, detach: bool = False, from_start: bool = False
) -> None:
    if not detach:
        follow(lab, runs, from_start)
        runs = lab.find(runs)
    report(runs, as_json, as_list=as_list, forecast=lab.forecast() if detach and not as_json else None)
    if detach:
        say(f"`rqa watch{f' {runs[0].id}' if len(runs) == 1 else ''}` follows {'it' if len(runs) == 1 else 'them'}.")
    else:
        exit_unless_done(runs)


def report(runs: Sequence[Run], as_json: bool, *, as_list: bool, forecast: Forecast | None = None) -> None:
    if as_json:
        show_runs_json(runs) if as_list else show_json(runs[0].as_dict())
    elif forecast or len(runs) > 1:
        show(runs_table(runs, forecast))
    elif runs[0].results:
        show(scores_table(runs[0], on_screen=True))


def follow(lab: Lab, runs: Sequence[Run], from_start: bool = False, studies: Sequence[str] = ()) -> None:
    """A hang-up ends only this process. Ctrl-C asks what should become of the runs."""
    display, named = ProgressDisplay(), runs
    if members := [run_id for name in studies for run_id in lab.studies()[name].runs]:
        runs = [*runs, *lab.runs(ids=members)]
    display.add(runs)
    try:
        with display.shown():
            for run_id, event in lab.follow(runs, from_start, studies):
                if studies and (run_id not in display or isinstance(event, Started | Ended)):
                    display.add([] if run_id in display else [lab.run(run_id)])
                    display.not_queued = sum(
                        study.not_queued for name, study in lab.studies().items() if name in studies
                    )
                display.take(run_id, event)
    except KeyboardInterrupt:
        if wants_to_cancel("the study" if studies and not named else "the run" if len(runs) == 1 else "the runs"):
            say("Cancelling. A running run writes a checkpoint first.")
            lab.wait(*(run for name in studies for run in lab.cancel_study(name)), *lab.cancel(*named))


def wants_to_cancel(what: str) -> bool:
    try:
        return sys.stdin.isatty() and ask(f"\nLeave {what} going in the background, or cancel? [L/c]") == "c"
    except KeyboardInterrupt:
        say("")
        return False


def exit_unless_done(runs: Sequence[Run]) -> None:
    unfinished = [run for run in runs if run.status != "done"]
    if len(unfinished) > 1:
        say(f"{counted(len(unfinished), 'run')} of {len(runs)} did not finish. `rqa ls` says why.", "red")
    elif unfinished:
        say(_what_next(unfinished[0]), "red" if unfinished[0].status == "failed" else "yellow")
    if unfinished:
        raise typer.Exit(UNFINISHED)


def _what_next(run: Run) -> str:
    title = one_line(run.title)
    if run.active:
        return f"{title} is still {run.status}. `rqa watch {run.id}` follows it."
    if run.status == "failed":
        return f"{title} failed: {run.error}"
    return f"{title} was {run.status}. {f'{run.error} ' if run.error else ''}`rqa resume {run.id}` goes on with it."
