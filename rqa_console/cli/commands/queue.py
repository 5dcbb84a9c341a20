"""The commands under `rqa queue`: `show`, `pause`, `resume` and `move`."""

from typing import Annotated

import typer

from rqa_console.cli.common import AsJson, OneRun, open_lab, say, show, show_json, warn
from rqa_console.lab import Lab
from rqa_console.lab.queue_control import QueueState
from rqa_console.reports.render.table import Column, Table

_COLUMNS = (
    Column("Position", "d", cell=lambda entry: entry.position),
    Column("Run", "d", cell=lambda entry: entry.run.id),
    Column("Name", cell=lambda entry: entry.run.name),
    Column("Status", cell=lambda entry: entry.run.status),
    Column("Device", cell=lambda entry: entry.device),
    Column("Activity", wraps=True, cell=lambda entry: entry.run.activity),
)
_PAUSED = "The queue is paused: running runs continue, and queued ones wait for `rqa queue resume`."


def show_queue(context: typer.Context, as_json: AsJson = False) -> None:
    """List the running runs with their devices, and the queued ones in order."""
    _print_queue(open_lab(context).queue_state(), as_json)


def pause(context: typer.Context, as_json: AsJson = False) -> None:
    """Start no more of your queued runs. Running runs continue."""
    lab = _open_lab_without_starting_runs(context)
    lab.pause_queue()
    say(_PAUSED)
    if as_json:
        _print_json(lab.queue_state())


def resume(context: typer.Context, as_json: AsJson = False) -> None:
    """End the pause, so that your queued runs start again."""
    lab = _open_lab_without_starting_runs(context)
    lab.resume_queue()
    say("The queue is not paused, so queued runs start in turn.")
    if as_json:
        _print_json(lab.queue_state())


def move(
    context: typer.Context,
    run_ref: OneRun,
    position: Annotated[
        int, typer.Option("--to", metavar="N", help="Its new position. 1 is next. A number past the end means last.")
    ] = 1,
    as_json: AsJson = False,
) -> None:
    """Move a queued run to the front, or to another position."""
    lab = _open_lab_without_starting_runs(context)
    lab.move_in_queue(run_ref, position)
    lab.restart_queue()
    _print_queue(lab.queue_state(), as_json)


def _open_lab_without_starting_runs(context: typer.Context) -> Lab:
    """Open the workspace. After a reboot, `open_lab` would start the very run that is about to be held back."""
    return Lab(context.find_root().params["workspace"], warn=warn, progress=False)


def _print_queue(state: QueueState, as_json: bool) -> None:
    """Print the queue as a table or as JSON."""
    if as_json:
        _print_json(state)
        return
    if state.entries:
        show(Table.of("", _COLUMNS, state.entries))
    else:
        say("No run is running or queued.")
    if state.is_paused:
        say(_PAUSED, "yellow")


def _print_json(state: QueueState) -> None:
    """Print whether the queue is paused, and each active run with its position and device."""
    runs = [entry.run.as_dict() | {"position": entry.position, "device": entry.device} for entry in state.entries]
    show_json({"paused": state.is_paused, "runs": runs})
