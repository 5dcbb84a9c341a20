"""The commands that look at runs: `ls`, `show` and `logs`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any, get_args

import typer
from rich.console import Group
from rich.text import Text

from engine.errors import InputError
from engine.events import Status
from engine.gc_pause import gc_paused
from rqa_console.cli.common import AsJson, OneRun, open_lab, say, show_json, split_commas
from rqa_console.cli.follow import exit_unless_done
from rqa_console.cli.output import Format, OutputFile, TableOutput
from rqa_console.lab import Lab
from rqa_console.lab.comparing import run_score_matrix
from rqa_console.lab.reading import read_prices
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import label_grid
from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.reports.runs import runs_table, scores_table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.forecast import Forecast, as_json_keys
from rqa_console.workspace.run import Run
from rqa_console.workspace.run_filter import filter_runs

_FILTERS = "Filters (each can be repeated)"
_BREAKDOWN = "Breakdown of the scores"


@gc_paused()
def ls(
    context: typer.Context,
    status: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WORD",
            help="Only runs with this status: queued, running, done, failed, cancelled or interrupted.",
            rich_help_panel=_FILTERS,
        ),
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Only runs of this recipe.", rich_help_panel=_FILTERS)
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Only runs with this tag.", rich_help_panel=_FILTERS)
    ] = None,
    study: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only runs that this study queued.", rich_help_panel=_FILTERS),
    ] = None,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--where",
            metavar="FILTER",
            help="Only runs that meet conditions such as 'lr=0.001 f1>50 status=done'.",
            rich_help_panel=_FILTERS,
        ),
    ] = None,
    table_format: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """List runs, with their status and scores."""
    output = TableOutput.from_flags(as_json, table_format, file)
    statuses = [word.lower() for word in split_commas(status)]
    recipes = [word.lower() for word in split_commas(recipe)]
    _check_statuses(statuses)
    lab = open_lab(context)
    _check_recipes(lab, recipes)

    runs: list[Run] = lab.runs(status=statuses, recipe=recipes, tag=tag or (), study=study or ())
    if conditions:
        runs = filter_runs(runs, " ".join(conditions))

    if runs or output.format:
        has_queued_runs = any(run.status == "queued" for run in runs)
        forecast = lab.forecast() if has_queued_runs else Forecast()
        # Building the table of many runs takes time, and JSON does not need it.
        tables = [] if output.format == "json" else [runs_table(runs, forecast)]
        output.send(tables, lambda: [_json_with_estimate(run, forecast) for run in runs])
    elif status or recipe or tag or study or conditions:
        say("No run matches.")
    else:
        say(f"There are no runs in {lab.workspace.root}. Try `rqa demo`, or `rqa run --help`.")

    for name, message in lab.unfinished_studies().items():
        if not study or name in study:
            say(one_line(message), "yellow")


def _check_statuses(statuses: Sequence[str]) -> None:
    unknown = set(statuses) - set(get_args(Status))
    if unknown:
        raise InputError(f"There is no status {min(unknown)!r}. Choose from: {', '.join(get_args(Status))}.")


def _check_recipes(lab: Lab, recipes: Sequence[str]) -> None:
    """Raise for an unknown recipe. One that has runs is accepted even so, since its plug-in may not be loaded."""
    for name in recipes:
        if not lab.runs(recipe=name):
            from engine.spec import spec_class

            spec_class(name)  # This raises if there is no such recipe.


def _json_with_estimate(run: Run, forecast: Forecast) -> dict[str, Any]:
    """A run's JSON, with its estimated steps and time if it is queued."""
    content = run.as_dict()
    if run.id in forecast.queued:
        content |= as_json_keys(forecast.queued[run.id])
    return content


def show_run(
    context: typer.Context,
    run_ref: OneRun,
    slice_columns: Annotated[
        list[str] | None,
        typer.Option(
            "--slice",
            "--by",
            metavar="COLUMN",
            help="Break the scores down by a column of the data. Repeatable.",
            rich_help_panel=_BREAKDOWN,
        ),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="val|test",
            help="The split to break down. [default: test if the run has it]",
            rich_help_panel=_BREAKDOWN,
        ),
    ] = None,
    decoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Break down the answers of this decoder. [default: the run's own]",
            rich_help_panel=_BREAKDOWN,
        ),
    ] = None,
    table_format: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's scores, mistakes and inputs, and how to repeat it."""
    from rqa_console.analysis.calibration import risk_coverage
    from rqa_console.analysis.mistakes import count_mistakes, too_long_to_match
    from rqa_console.reports.provenance import describe_run_facts, repeat_command
    from rqa_console.reports.scores.calibration import risk_table
    from rqa_console.reports.scores.why import mistakes_table

    output = TableOutput.from_flags(as_json, table_format, file)
    lab = open_lab(context)
    run = lab.run(run_ref)
    history = lab.history(run)
    command = repeat_command(run)

    tables = []
    answers: list[Answer] = []
    slices: Sequence[Any] = []
    # If a breakdown or an export is asked of a run with no scores, `scored_splits` raises and says why it has none.
    if run.results or slice_columns or output.format not in (None, "json"):
        # A decoder turns logits into an answer, and a run may be scored with several. Programs read the CSV, so it
        # keeps the columns of every decoder.
        own_decoder_only = decoder is None and output.format != "csv"
        decoder = run.decoder_for(decoder)
        split = run.scored_splits(split, decoder)[0]  # The one asked for, or else test before val.
        answers = lab.answers(run, split, decoder)
        slices, slices_table = _break_down(lab, run, split, decoder, slice_columns or (), has_answers=bool(answers))
        tables.append(scores_table(run, on_screen=own_decoder_only))
        if output.format is None:
            tables += [table for table in (mistakes_table(run, answers), risk_table(answers)) if table.rows]
        tables.append(slices_table)

    def as_dict() -> dict[str, Any]:
        return run.as_dict() | {
            "attempts": [attempt._asdict() for attempt in history.attempts],
            "notices": history.notices,
            "command": command,
            "breakdown": slices,
            "mistakes": count_mistakes(answers),
            "risk_coverage": [point._asdict() for point in risk_coverage(answers)],
            "too_long_to_match": too_long_to_match(run, answers),
        }

    facts = describe_run_facts(run, history, read_prices(lab))
    heading = Group(Text(one_line(run.title), "bold"), label_grid(facts))
    output.send(tables, as_dict, on_screen=[heading, *tables, f"To repeat it:\n{command}"])


def _break_down(
    lab: Lab, run: Run, split: str, decoder: str, columns: Sequence[str], has_answers: bool
) -> tuple[Sequence[Any], Table]:
    """A run's scores by slices of its questions, as JSON and as a table. With no `columns`, rqa picks the slices."""
    from rqa_console.analysis.slices import other_columns, scores_by_slice
    from rqa_console.reports.scores.why import breakdown_table

    matrix = run_score_matrix(lab, run, split, decoder) if has_answers else None
    if not matrix:
        return [], breakdown_table([], split, decoder, ())
    slices = scores_by_slice(matrix, columns)
    columns_to_suggest = () if columns else other_columns(matrix.questions)
    return slices, breakdown_table(slices, split, decoder, columns_to_suggest)


def logs(
    context: typer.Context,
    run_ref: OneRun,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a run's log."""
    lab = open_lab(context)
    run = lab.run(run_ref)
    if as_json:
        show_json({"id": run.id, "log": "".join(lab.log(run, follow))})
    else:
        is_empty = True
        for text in lab.log(run, follow):
            is_empty = False
            sys.stdout.write(terminal_safe(text))
            sys.stdout.flush()
        if is_empty:
            say(f"Run {run.id} has not started, so it has no log. {run.error or run.activity or ''}")
    if follow:
        exit_unless_done([lab.run(run)])
