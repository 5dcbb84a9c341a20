"""`probe`."""

from typing import Annotated

import typer

from engine.errors import InputError
from rqa_console.cli.common import AsJson, Backend, Detach, ManyRuns, open_lab, say, split_commas
from rqa_console.cli.completion import data_names
from rqa_console.cli.figures import GridFigure, grid_sender
from rqa_console.cli.follow import exit_unless_done, follow, report
from rqa_console.cli.output import Format, OutputFile


def probe(
    context: typer.Context,
    runs: ManyRuns,
    val: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA", help="Repeatable. [default: the run's own]", autocompletion=data_names),
    ] = None,
    limit: Annotated[
        str | None, typer.Option(metavar="N", help="Use only N questions of each data set. [default: the run's own]")
    ] = None,
    probes: Annotated[
        list[str] | None,
        typer.Option(
            "--probe",
            metavar="NAME",
            help="typo, case, filler, distractor, rename, no-question, or a plug-in's. [default: all]",
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Set a field of `run eval`. Repeatable.")
    ] = None,
    figure: GridFigure = None,
    backend: Backend = None,
    detach: Detach = False,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Score runs on changed questions and passages, each against its original."""
    from rqa_console.workspace.field_parsing import parse_axes

    send, lab = grid_sender(figure, kind, file, as_json), open_lab(context)
    axes = parse_axes([(name, value) for name, value in (("val", val), ("limit", limit)) if value], assignments or [])
    for name in (name for name, values in axes.items() if len(values) > 1):
        raise InputError(f"Give one value for {name}. For several data sets, repeat --val.")
    fields = {name: value for name, (value,) in axes.items()}
    queued = lab.probe(*runs, probes=split_commas(probes), backend=backend, **fields)
    if detach:
        report(queued, as_json, as_list=True, forecast=lab.forecast())
        say("The same command without --detach shows the table.")
        return
    follow(lab, [run for run in queued if run.active], from_start=True)
    exit_unless_done(lab.find(queued))
    found = lab.probe_table(*queued)
    send(found.model_table(), found.as_dict, found.grid)
