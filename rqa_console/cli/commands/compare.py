"""`compare`, `diff`, `calibrate` and `plot`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType

from engine.errors import InputError
from rqa_console.cli.common import AsJson, ManyRuns, OneRun, open_lab, say, show, show_json, split_commas
from rqa_console.cli.figures import GridFigure, drawn_figure, grid_sender, page_in, picture_in, write_figure, write_page
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.table import Table

Split = Annotated[
    str | None, typer.Option(metavar="val|test", help="Use this split. [default: the questions that the runs share]")
]
Decoder = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this decoder's scores. [default: the runs' own, else course]")
]
Slices = Annotated[
    list[str] | None,
    typer.Option("--slice", metavar="COLUMN", help="Explain differences by a column of the data. Repeatable."),
]
_MAX_ROWS_EXPLAINED = 3


def compare(
    context: typer.Context,
    runs: ManyRuns,
    group_seeds: Annotated[bool, typer.Option("--group-seeds", help="One row for runs that differ in seed.")] = False,
    pivot: Annotated[
        list[str] | None, typer.Option(metavar="DOWN,ACROSS", help="Lay the scores out by two settings.")
    ] = None,
    by_dataset: Annotated[
        bool, typer.Option("--by-dataset", help="A row for each method, and a column for each data set.")
    ] = False,
    figure: GridFigure = None,
    slices: Slices = None,
    split: Split = None,
    decoder: Decoder = None,
    kind: Format = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Export to .md, .csv, .tex or .json, or a whole report to .html."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs with the first, with intervals."""
    if page := page_in(file, kind, as_json):
        if pivot or figure:
            raise InputError("--pivot and --figure do not go with a page.")
        options: dict[str, Any] = {"split": split, "decoder": decoder, "group_seeds": group_seeds}
        write_page(
            open_lab(context).comparison_page(*runs, by_dataset=by_dataset, slices=slices or (), **options), page
        )
        return
    if by_dataset or figure or picture_in(file):
        if pivot or slices:
            raise InputError("--pivot and --slice do not go with a table or a figure by data set.")
        send = grid_sender(figure, kind, file, as_json)
        found = open_lab(context).compare_by_dataset(*runs, split=split, decoder=decoder)
        table = found.method_table()
        send(table, table.as_dict, found.grid)
        return
    output, axes = Output.of(as_json, kind, file), split_commas(pivot)
    if pivot and len(axes) != 2:
        raise InputError("--pivot takes two settings, such as --pivot augment,alpha.")
    from rqa_console.reports.scores.why import reasons_table

    compared = (lab := open_lab(context)).compare(*runs, split=split, decoder=decoder, group_seeds=group_seeds)
    table = compared.pivot(*axes) if axes else compared.table()
    reference, *others = compared.comparison.rows
    explained = slices or (len(others) <= _MAX_ROWS_EXPLAINED and not axes and output.kind in (None, "json"))
    reasons = [lab.why(compared, row, slices or ()) for row in range(1, len(others) + 1)] if explained else []
    titles = (f"Why {row.side.label} differs from {reference.side.label}" for row in others)
    why = [
        reasons_table(title, found, bool(slices))
        for title, found in zip(titles, reasons, strict=False)
        if any(r["delta_f1"] for r in found)
    ]
    content: dict[str, Any] = compared.as_dict() | ({"pivot": table.as_dict()} if axes else {})
    for row, own in zip(content["rows"][1:], reasons, strict=False):
        row["why"] = own
    output.send([table, *(why if output.kind != "csv" else ())], lambda: content)


def diff(
    context: typer.Context,
    runs: Annotated[tuple[str, str], typer.Argument(metavar="RUN RUN", help="Ids or names.")],
    top: Annotated[int, typer.Option(metavar="N", min=0, help="Questions to show each way. Exports hold all.")] = 5,
    slices: Slices = None,
    split: Split = None,
    decoder: Decoder = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the questions that a second run won and lost."""
    output = Output.of(as_json, kind, file)
    from rqa_console.reports.scores.why import reasons_table

    found = (lab := open_lab(context)).diff(*runs, split=split, decoder=decoder)
    reasons = lab.why(found.pair, 1, slices or ())
    why = [reasons_table("Why they differ", reasons, bool(slices))] * bool(found.won or found.lost)
    settings = found.settings_table()
    drawn: list[Table | RenderableType] = [settings if settings.rows else "No setting differs."]
    drawn += [found.pair.table(with_settings=False), *why, *map(found.draw, [*found.won[:top], *found.lost[:top]])]
    most = max(len(found.won), len(found.lost))
    drawn.append(found.tally + (f" --top {most} shows them all." if most > top else ""))
    tables = [found.questions_table()] if output.kind == "csv" else [found.pair.table(), found.questions_table(), *why]
    output.send(tables, lambda: found.as_dict() | {"why": reasons}, drawn)


def calibrate(
    context: typer.Context,
    run: OneRun,
    accuracy: Annotated[
        float, typer.Option(metavar="PERCENT", help="The EM wanted among the questions that get an answer.")
    ] = 80,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Choose thresholds for answering, from a run's stored scores."""
    from rqa_console.reports.scores.calibration import calibration_tables

    output, lab = Output.of(as_json, kind, file), open_lab(context)
    found = lab.calibrate(run, accuracy)
    tables = calibration_tables(lab.run(run), found)
    if output.kind and not tables[0].rows:
        say(tables[0].title)
    output.send([table for table in tables if table.rows], lambda: found, [t if t.rows else t.title for t in tables])


def plot(
    context: typer.Context,
    runs: ManyRuns,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A logged metric, such as val_loss, lr or grad_norm; or risk. Repeatable.",
        ),
    ] = None,
    smooth: Annotated[float, typer.Option(metavar="WEIGHT", min=0, max=0.999, help="Smooth the curves, as 0.9.")] = 0.0,
    file: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write a .png, .svg or .pdf file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plot runs' curves."""
    figure = open_lab(context).plot(*runs, metrics=split_commas(metric), smoothing=smooth)
    if file:
        write_figure(figure, Path(file).expanduser())
    if as_json:
        show_json(asdict(figure))
    elif not file:
        show(drawn_figure(figure))
