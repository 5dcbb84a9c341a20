"""`ls`, `show` and `logs`."""

import sys
from typing import Annotated, get_args

import typer
from rich.console import Group
from rich.text import Text

from engine.errors import InputError
from engine.events import Status
from engine.gc_pause import gc_paused
from rqa_console.cli.common import AsJson, OneRun, open_lab, say, show_json, split_commas
from rqa_console.cli.follow import exit_unless_done
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.terminal import labelled
from rqa_console.reports.render.text import one_line, printable
from rqa_console.reports.runs import runs_table, scores_table
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.pace import as_json_keys
from rqa_console.workspace.run_filter import where
from rqa_console.workspace.views import Run


@gc_paused()
def ls(
    context: typer.Context,
    status: Annotated[list[str] | None, typer.Option(metavar="WORD", help="Only runs with this status.")] = None,
    recipe: Annotated[list[str] | None, typer.Option(metavar="WORD", help="Only runs of this recipe.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="WORD", help="Only runs with this tag.")] = None,
    study: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only runs that this study queued.")] = None,
    conditions: Annotated[
        list[str] | None, typer.Option("--where", metavar="FILTER", help="Such as 'lr=0.001 f1>50 status=done'.")
    ] = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """List runs. Each filter can be repeated."""
    output = Output.of(as_json, kind, file)
    statuses, recipes = ([word.lower() for word in split_commas(words)] for words in (status, recipe))
    if unknown := set(statuses) - set(get_args(Status)):
        raise InputError(f"There is no status {min(unknown)!r}. Choose from: {', '.join(get_args(Status))}.")
    lab = open_lab(context)
    for name in (name for name in recipes if not lab.runs(recipe=name)):  # A run outlives its plug-in.
        from engine.spec import spec_class

        spec_class(name)
    runs: list[Run] = lab.runs(status=statuses, recipe=recipes, tag=tag or (), study=study or ())
    runs = where(runs, " ".join(conditions)) if conditions else runs
    if runs or output.kind:
        forecast = lab.forecast()
        output.send(
            [] if output.kind == "json" else [runs_table(runs, forecast)],
            lambda: [
                run.as_dict() | (as_json_keys(forecast.queued[run.id]) if run.id in forecast.queued else {})
                for run in runs
            ],
        )
    elif status or recipe or tag or study or conditions:
        say("No run matches.")
    else:
        say(f"There are no runs in {lab.workspace.root}. Try `rqa demo`, or `rqa run --help`.")
    for name, message in lab.unfinished_studies().items():
        if not study or name in study:
            say(one_line(message), "yellow")


def show_run(
    context: typer.Context,
    run: OneRun,
    split: Annotated[
        str | None, typer.Option(metavar="val|test", help="The split to break down. [default: test if any]")
    ] = None,
    decoder: Annotated[str | None, typer.Option(metavar="NAME", help="The decoder to break down.")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option("--slice", "--by", metavar="COLUMN", help="Break down by a column of the data. Repeatable."),
    ] = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's scores, their breakdown, its origin and its repeat command."""
    from rqa_console.analysis.calibration import risk_coverage
    from rqa_console.analysis.mistakes import mistakes, too_long_to_match
    from rqa_console.analysis.slices import breakdown, other_columns
    from rqa_console.reports.provenance import facts, repeat_command
    from rqa_console.reports.scores.calibration import risk_table
    from rqa_console.reports.scores.why import breakdown_table, mistakes_table

    output, lab = Output.of(as_json, kind, file), open_lab(context)
    found = lab.run(run)
    history, command = lab.history(found), repeat_command(found)
    tables, slices = [], []
    answers: list[Answer] = []
    on_screen = output.kind is None and decoder is None
    if found.results or by or output.kind not in (None, "json"):
        decoder = found.decoder_for(decoder)
        split = found.scored_splits(split, decoder)[0]
        answers = lab.answers(found, split, decoder)
        matrix = lab.matrix_of(found, split, decoder) if answers else None
        slices = breakdown(matrix, by or ()) if matrix else []
        more_tables = [mistakes_table(found, answers), risk_table(answers)] * (output.kind is None)
        sliced = breakdown_table(slices, split, decoder, other_columns(matrix.questions) if matrix and not by else ())
        tables = [scores_table(found, on_screen), *(table for table in more_tables if table.rows), sliced]
    attempts = [attempt._asdict() for attempt in history.attempts]
    more: dict[str, object] = {
        "attempts": attempts,
        "notices": history.notices,
        "command": command,
        "breakdown": slices,
    }
    more |= {"mistakes": mistakes(answers), "risk_coverage": [p._asdict() for p in risk_coverage(answers)]}
    more["too_long_to_match"] = too_long_to_match(found, answers)
    heading = Group(Text(one_line(found.title), "bold"), labelled(facts(found, history)))
    output.send(tables, lambda: found.as_dict() | more, [heading, *tables, f"To repeat it:\n{command}"])


def logs(
    context: typer.Context,
    run: OneRun,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a run's log."""
    lab = open_lab(context)
    found = lab.run(run)
    if as_json:
        show_json({"id": found.id, "log": "".join(lab.log(found, follow))})
    else:
        empty = True
        for text in lab.log(found, follow):
            empty = False
            sys.stdout.write(printable(text))
            sys.stdout.flush()
        if empty:
            say(f"Run {found.id} has not started, so it has no log. {found.error or found.activity or ''}")
    if follow:
        exit_unless_done([lab.run(found)])
