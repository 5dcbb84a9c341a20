"""The commands that analyse stored results: `compare`, `diff`, `calibrate` and `plot`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType

from engine.errors import InputError
from engine.gc_pause import gc_paused
from rqa_console.cli.common import AsJson, ManyRuns, OneRun, open_lab, say, show, show_json, split_commas
from rqa_console.cli.figures import (
    GridFigure,
    GridOutput,
    as_image_path,
    as_page_path,
    figure_for_terminal,
    write_figure,
    write_page,
)
from rqa_console.cli.follow import exit_unless_done, follow_runs
from rqa_console.cli.output import Format, OutputFile, TableOutput
from rqa_console.lab import Lab
from rqa_console.lab.seeding import describe_seed_plan, unfinished_with_ancestors
from rqa_console.reports.render.table import Table

if TYPE_CHECKING:
    from rqa_console.reports.scores.cascade import CascadeReport
    from rqa_console.reports.scores.comparison_tables import RunComparison

_MAX_ROWS_EXPLAINED = 3
_LAYOUT = "Other layouts"
_SCORES = "Which scores to use"

Split = Annotated[
    str | None,
    typer.Option(
        metavar="val|test",
        help="Compare on this split. [default: the questions that the runs share]",
        rich_help_panel=_SCORES,
    ),
]
Decoder = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Use this decoder's scores. [default: each run's own]", rich_help_panel=_SCORES),
]
Slices = Annotated[
    list[str] | None,
    typer.Option("--slice", metavar="COLUMN", help="Break the differences down by a column of the data. Repeatable."),
]


def compare(
    context: typer.Context,
    runs: ManyRuns,
    metric: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The metric to compare: f1, em, recall, contains, has_answer_f1, no_answer_f1, span_f1, "
            "overlap_f1, retrieval_recall, or a plug-in's.",
        ),
    ] = "f1",
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="First repeat each trained run with more seeds, up to N seeds, and wait."),
    ] = None,
    slices: Slices = None,
    figure: GridFigure = None,
    table_format: Format = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Export the tables to a .md, .csv, .tex or .json file, or a whole report to an .html file.",
        ),
    ] = None,
    as_json: AsJson = False,
    by_dataset: Annotated[
        bool,
        typer.Option(
            "--by-dataset", help="Show a row for each method and a column for each data set.", rich_help_panel=_LAYOUT
        ),
    ] = False,
    cascade: Annotated[
        bool,
        typer.Option(
            "--cascade",
            help="Plot F1 as the first run passes its least confident questions on to the second.",
            rich_help_panel=_LAYOUT,
        ),
    ] = False,
    pivot: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DOWN,ACROSS",
            help="Show a grid of scores, with one setting down the rows and another across the columns.",
            rich_help_panel=_LAYOUT,
        ),
    ] = None,
    group_seeds: Annotated[
        bool | None,
        typer.Option(
            "--group-seeds/--no-group-seeds",
            help="Show runs that differ only in seed or fold as one row. [default: yes, unless that leaves one row]",
            rich_help_panel=_LAYOUT,
        ),
    ] = None,
    split: Split = None,
    decoder: Decoder = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA",
            help="Score the stored predictions against this data's gold answers, such as corrected ones. Repeatable.",
            rich_help_panel=_SCORES,
        ),
    ] = None,
) -> None:
    """Say whether runs are better or worse than the first one given.

    Each difference comes with a 95% confidence interval and a verdict.
    """
    if cascade:
        other_flags = [seeds, slices, figure, by_dataset, pivot, metric.lower() != "f1", group_seeds is not None]
        if len(runs) != 2 or any(other_flags):
            raise InputError("--cascade takes two runs, the small model first, and no other layout, metric or --seeds.")
        image_path = as_image_path(file)
        table_output = TableOutput.from_flags(as_json, table_format, None if image_path else file)
        report = open_lab(context).cascade(*runs, split=split, decoder=decoder, labels=labels)
        _send_cascade(report, table_output, image_path)
        return

    # Check every flag before any seed is trained.
    page_path = as_page_path(file, table_format, as_json)
    # There are three kinds of output: an HTML page, a grid of methods by data sets, and plain tables.
    is_grid = not page_path and (by_dataset or figure or as_image_path(file))
    pivot_axes = split_commas(pivot)
    if page_path and (pivot or figure):
        raise InputError("--pivot and --figure cannot be used with an HTML page. Leave them out.")
    if is_grid and (pivot or slices):
        raise InputError("--pivot and --slice cannot be used with --by-dataset or a figure. Leave them out.")
    if pivot and len(pivot_axes) != 2:
        raise InputError("--pivot takes two settings, such as --pivot augment,alpha.")
    output: Path | GridOutput | TableOutput
    if page_path:
        output = page_path
    elif is_grid:
        output = GridOutput.from_flags(figure, as_json, table_format, file)
    else:
        output = TableOutput.from_flags(as_json, table_format, file)

    lab = open_lab(context)
    options: dict[str, Any] = {"split": split, "decoder": decoder, "metric": metric, "labels": labels}
    if isinstance(output, TableOutput):
        output.refuse_to_overwrite(lab, labels or [])
    if seeds is not None:
        compare_runs = lab.compare_by_dataset if by_dataset else lab.compare
        compare_runs(*runs, **options)  # This refuses runs that cannot be compared, before any seed is trained.
        runs = _train_missing_seeds(lab, runs, seeds)

    if isinstance(output, Path):
        page = lab.comparison_page(
            *runs, group_seeds=group_seeds, by_dataset=by_dataset, slices=slices or (), **options
        )
        write_page(page, output)
    elif isinstance(output, GridOutput):
        dataset_comparison = lab.compare_by_dataset(*runs, **options)
        table = dataset_comparison.method_table()
        output.send(table, table.as_dict, dataset_comparison.grid)
    else:
        with gc_paused():
            comparison = lab.compare(*runs, group_seeds=group_seeds, **options)
            _send_comparison(lab, comparison, pivot_axes, slices or (), output)


def _send_cascade(report: "CascadeReport", output: TableOutput, image_path: Path | None) -> None:
    """Print or write a cascade's table. Its figure goes to `image_path`, or else above the table in the terminal."""
    on_screen: list[Table | RenderableType] = [report.table()]
    if image_path:
        write_figure(report.figure(), image_path)
    elif output.format is None:
        on_screen.insert(0, figure_for_terminal(report.figure()))
    output.send([report.table()], report.as_dict, on_screen)


def _train_missing_seeds(lab: Lab, runs: Sequence[str], seeds: int) -> list[str]:
    """Queue and follow the runs that give each trained run `seeds` seeds. Returns the ids of all runs to compare."""
    plan = lab.plan_seeds(*runs, seeds=seeds)
    say(describe_seed_plan(plan))
    all_runs = lab.add_seeds(plan)
    unfinished = unfinished_with_ancestors(lab, *all_runs)
    if unfinished:
        follow_runs(lab, unfinished)
        exit_unless_done(lab.find(unfinished))
    return [str(run.id) for run in all_runs]


def _send_comparison(
    lab: Lab, compared: "RunComparison", pivot_axes: Sequence[str], slices: Sequence[str], output: TableOutput
) -> None:
    """Print or write a comparison's table, followed by tables of where each row's difference comes from.

    With `slices`, every row is explained. Otherwise the rows that differ from the first are, if there are only a few.
    """
    from rqa_console.reports.scores.why import reasons_table

    table = compared.pivot(*pivot_axes) if pivot_axes else compared.table()
    other_rows = compared.comparison.rows[1:]
    # Explanations that were not asked for go only to the terminal and to JSON, and never beside a pivot table.
    explain_unasked = len(other_rows) <= _MAX_ROWS_EXPLAINED and not pivot_axes and output.format in (None, "json")
    explained_rows = [
        row for row in other_rows if slices or (explain_unasked and compared.differs_significantly(row.index))
    ]
    reasons = {row.index: lab.why(compared, row.index, slices) for row in explained_rows}

    tables = [table]
    if output.format != "csv":  # A CSV file holds one table.
        tables += [reasons_table(row, reasons[row.index], bool(slices)) for row in explained_rows]

    def as_dict() -> dict[str, Any]:
        content = compared.as_dict()
        for row in other_rows:
            content["rows"][row.index]["why"] = reasons.get(row.index, [])
        if pivot_axes:
            content["pivot"] = table.as_dict()
        return content

    output.send(tables, as_dict)


def diff(
    context: typer.Context,
    runs: Annotated[tuple[str, str], typer.Argument(metavar="RUN RUN", help="The two runs' ids or names.")],
    top: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="How many better and how many worse answers to show. Exports hold all."),
    ] = 5,
    slices: Slices = None,
    table_format: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
    split: Split = None,
    decoder: Decoder = None,
) -> None:
    """Show the questions that a second run answers better or worse."""
    output = TableOutput.from_flags(as_json, table_format, file)
    from rqa_console.reports.scores.why import reasons_table

    lab = open_lab(context)
    difference = lab.diff(*runs, split=split, decoder=decoder)
    pair = difference.pair
    second_row = 1  # The pair's comparison has a row for each of the two runs.
    # The reasons are the parts of the data, such as one question type, that account for the difference in F1.
    reasons = []
    if slices or pair.differs_significantly(second_row):
        reasons = lab.why(pair, second_row, slices or ())
    reasons_tables = []
    if reasons:
        reasons_tables.append(reasons_table(pair.comparison.rows[second_row], reasons, bool(slices)))

    settings = difference.settings_table()
    shown_changes = [*difference.won[:top], *difference.lost[:top]]
    tally = difference.tally  # A sentence that counts the questions won and lost.
    longest_list = max(len(difference.won), len(difference.lost))
    if longest_list > top:
        tally += f" --top {longest_list} shows them all."
    on_screen: list[Table | RenderableType] = [
        settings if settings.rows else "No setting differs.",
        pair.table(with_settings=False),
        *reasons_tables,
        *map(difference.draw, shown_changes),
        tally,
    ]

    tables = [difference.questions_table()]
    if output.format != "csv":  # A CSV file holds one table.
        tables = [pair.table(), *tables, *reasons_tables]
    output.send(tables, lambda: difference.as_dict() | {"why": reasons}, on_screen)


def calibrate(
    context: typer.Context,
    run: OneRun,
    accuracy: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="The percentage of answered questions that must be right. [default: 80]"),
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="With --answers all: the percentage of given spans that must be right."),
    ] = None,
    recall: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="With --answers all: the percentage of gold spans that must be found."),
    ] = None,
    min_f1: Annotated[
        float | None,
        typer.Option(
            metavar="F1", help="Count an answer with at least this F1 as right. [default: only an exact match]"
        ),
    ] = None,
    table_format: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Find the confidence below which a model should give no answer.

    It uses the run's stored scores, and loads no model. Give the result to `ask`, `predict` or `export` as
    --min-confidence. For a run with --answers all it finds span_threshold, by default for the best F1.
    """
    from rqa_console.reports.scores.calibration import calibration_tables

    output = TableOutput.from_flags(as_json, table_format, file)
    lab = open_lab(context)
    calibration = lab.calibrate(run, accuracy, min_f1, precision=precision, recall=recall)
    # A table with no rows means that there is no threshold, and its title says why.
    tables = calibration_tables(lab.run(run), calibration)
    if output.format and not tables[0].rows:
        say(tables[0].title)
    filled_tables = [table for table in tables if table.rows]
    on_screen = [table if table.rows else table.title for table in tables]
    output.send(filled_tables, lambda: calibration, on_screen)


def plot(
    context: typer.Context,
    runs: ManyRuns,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A logged metric to plot, such as val_loss, lr or grad_norm. `risk` plots the error rate against the "
            "share of questions answered. Repeatable.",
        ),
    ] = None,
    smooth: Annotated[
        float,
        typer.Option(
            metavar="WEIGHT", min=0, max=0.999, help="Smooth by a moving average of this weight, such as 0.9."
        ),
    ] = 0.0,
    group_seeds: Annotated[
        bool, typer.Option("--group-seeds", help="Draw one line for each method: its seeds' mean, and their range.")
    ] = False,
    file: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Save the plot as a .png, .svg or .pdf file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plot the training curves of runs."""
    figure = open_lab(context).plot(*runs, metrics=split_commas(metric), smoothing=smooth, group_seeds=group_seeds)
    if file:
        write_figure(figure, Path(file).expanduser())
    if as_json:
        show_json(asdict(figure))
    elif not file:
        show(figure_for_terminal(figure))
