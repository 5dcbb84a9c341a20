"""`score`."""

from typing import Annotated

import typer

from engine.evaluation.metric_registry import FOR_FREE_TEXT
from rqa_console.cli.common import AsJson, open_lab, say
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.table import COUNT, SCORE, Column, Table
from rqa_console.reports.runs import copying_notes, half_columns, never_notes


def score(
    context: typer.Context,
    predictions: Annotated[
        str, typer.Argument(metavar="PREDICTIONS", help="An {id: answer} object, JSON rows, or a table.")
    ],
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA...", help="Files or folders with the gold answers, unless the table has them."),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Also store them as a run, to compare with others.")
    ] = None,
    prediction_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The column of predictions. With no DATA, the table has the gold answers too."
        ),
    ] = None,
    confidence_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of confidences, if it has no usual name.")
    ] = None,
    no_answer_text: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A further wording that means no answer. Repeatable.")
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="Score by this language's rule; none is SQuAD's. [default: by the script]"),
    ] = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions from any system."""
    output, lab = Output.of(as_json, kind, file), open_lab(context)
    output.spare(lab, [predictions, *(data or ())])
    summary = lab.score(
        predictions,
        *(data or ()),
        language=language,
        name=name,
        prediction_column=prediction_column,
        confidence_column=confidence_column,
        no_answer_text=no_answer_text or (),
    )
    columns = [Column("F1", ".4f", key="f1"), Column("EM", ".4f", key="em")]
    columns += [Column("Questions", COUNT, key="n"), Column("Missing", COUNT, key="missing")]
    if summary["never_f1"]:
        columns += half_columns()
    if summary["quoted"] is not None and summary["quoted"] < 100:
        columns += [Column(metric.title, SCORE, key=metric.name) for metric in FOR_FREE_TEXT]
    notes = [*never_notes(summary["never_f1"]), *copying_notes(summary)]
    if summary["language"]:
        notes.append(f"Answers are scored by the rule for the language {summary['language']}.")
    output.send([Table.of("", columns, [summary], notes)], lambda: summary)
    if name is not None:
        say(f"Stored as run {summary['run']}. `rqa compare RUN {summary['run']}` sets it against another.")
