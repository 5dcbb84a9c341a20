"""`compare`, `diff`, `calibrate` and `plot`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType

from engine.errors import InputError
from engine.gc_pause import gc_paused
from rqa_console.cli.common import AsJson, ManyRuns, OneRun, open_lab, say, show, show_json, split_commas
from rqa_console.cli.figures import GridFigure, drawn_figure, grid_sender, page_in, picture_in, write_figure, write_page
from rqa_console.cli.follow import exit_unless_done, follow
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.lab import Lab
from rqa_console.lab.seeding import describe_seed_plan
from rqa_console.reports.render.table import Table

if TYPE_CHECKING:
    from rqa_console.reports.scores.comparison_tables import RunComparison

Split = Annotated[
    str | None, typer.Option(metavar="val|test", help="Use this split. [default: the questions that the runs share]")
]
Decoder = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this decoder's scores. [default: each run's own]")
]
Slices = Annotated[
    list[str] | None,
    typer.Option("--slice", metavar="COLUMN", help="Explain differences by a column of the data. Repeatable."),
]
_MAX_ROWS_EXPLAINED = 3


def compare(
    context: typer.Context,
    runs: ManyRuns,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="f1, em, recall, contains, has_answer_f1, no_answer_f1, or a plug-in's.")
    ] = "f1",
    seeds: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="First train the seeds that each trained side lacks to have N, and wait for them."
        ),
    ] = None,
    group_seeds: Annotated[
        bool | None,
        typer.Option(
            "--group-seeds/--no-group-seeds",
            help="One row for runs that differ only in seed or fold. [default: if there is another method]",
        ),
    ] = None,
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
    """Compare runs with the first, with intervals and verdicts."""
    page = page_in(file, kind, as_json)
    is_grid = not page and (by_dataset or figure or picture_in(file))
    axes = split_commas(pivot)
    if page and (pivot or figure):
        raise InputError("--pivot and --figure do not go with a page.")
    if is_grid and (pivot or slices):
        raise InputError("--pivot and --slice do not go with a table or a figure by data set.")
    if pivot and len(axes) != 2:
        raise InputError("--pivot takes two settings, such as --pivot augment,alpha.")
    # The flags are checked before any seed is trained.
    send_grid = grid_sender(figure, kind, file, as_json) if is_grid else None
    output = None if page or is_grid else Output.of(as_json, kind, file)

    lab = open_lab(context)
    options: dict[str, Any] = {"split": split, "decoder": decoder, "metric": metric}
    if seeds is not None:
        compare_runs = lab.compare_by_dataset if by_dataset else lab.compare
        compare_runs(*runs, **options)  # Runs that cannot be compared are refused before any seed is trained.
        runs = _with_enough_seeds(lab, runs, seeds)
    if page:
        options |= {"group_seeds": group_seeds, "by_dataset": by_dataset, "slices": slices or ()}
        write_page(lab.comparison_page(*runs, **options), page)
    elif send_grid:
        found = lab.compare_by_dataset(*runs, **options)
        table = found.method_table()
        send_grid(table, table.as_dict, found.grid)
    elif output:
        with gc_paused():
            _send_comparison(lab, lab.compare(*runs, group_seeds=group_seeds, **options), axes, slices or (), output)


def _with_enough_seeds(lab: Lab, runs: Sequence[str], seeds: int) -> list[str]:
    """Queue the missing seeds and follow them. Returns the ids of all the runs to compare."""
    plan = lab.plan_seeds(*runs, seeds=seeds)
    say(describe_seed_plan(plan))
    members = lab.add_seeds(plan)
    unfinished = lab.unfinished_behind(*members)
    if unfinished:
        follow(lab, unfinished)
        exit_unless_done(lab.find(unfinished))
    return [str(run.id) for run in members]


def _send_comparison(
    lab: Lab, compared: "RunComparison", axes: Sequence[str], slices: Sequence[str], output: Output
) -> None:
    from rqa_console.reports.scores.why import reasons_table

    table = compared.pivot(*axes) if axes else compared.table()
    others = compared.comparison.rows[1:]
    has_room = len(others) <= _MAX_ROWS_EXPLAINED and not axes and output.kind in (None, "json")
    explained = [row for row in others if slices or (has_room and compared.differs(row.index))]
    reasons = {row.index: lab.why(compared, row.index, slices) for row in explained}
    why = [reasons_table(row, reasons[row.index], bool(slices)) for row in explained]

    def content() -> dict[str, Any]:
        found = compared.as_dict()
        for row in others:
            found["rows"][row.index]["why"] = reasons.get(row.index, [])
        return found | ({"pivot": table.as_dict()} if axes else {})

    output.send([table] if output.kind == "csv" else [table, *why], content)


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
    reasons = lab.why(found.pair, 1, slices or ()) if slices or found.pair.differs(1) else []
    why = [reasons_table(found.pair.comparison.rows[1], reasons, bool(slices))] if reasons else []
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
        float, typer.Option(metavar="PERCENT", help="The share of its answers that must be right.")
    ] = 80,
    min_f1: Annotated[
        float | None, typer.Option(metavar="F1", help="An answer with this F1 is right. [default: only an exact match]")
    ] = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Choose thresholds for answering, from a run's stored scores."""
    from rqa_console.reports.scores.calibration import calibration_tables

    output, lab = Output.of(as_json, kind, file), open_lab(context)
    found = lab.calibrate(run, accuracy, min_f1)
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
