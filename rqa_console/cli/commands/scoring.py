"""The command `score`, which scores a file of predictions from any system."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from engine.evaluation.metric_registry import FOR_FREE_TEXT, FOR_SEVERAL_ANSWERS
from rqa_console.cli.common import AsJson, open_lab, say
from rqa_console.cli.output import Format, OutputFile, TableOutput
from rqa_console.reports.render.table import COUNT, SCORE, Column, Table
from rqa_console.reports.runs import answerability_columns, never_notes, trivial_baseline_notes

_READING = "Reading and scoring the predictions"


def score(
    context: typer.Context,
    predictions: Annotated[
        str,
        typer.Argument(metavar="PREDICTIONS", help="A file with a JSON object of {id: answer}, JSON rows, or a table."),
    ],
    data: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="DATA...", help="Files or folders with the gold answers, unless the table of predictions has them."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Also store the predictions as a run, to compare with other runs."),
    ] = None,
    prediction_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The column of predictions. With no DATA, the table must have the gold answers too.",
            rich_help_panel=_READING,
        ),
    ] = None,
    confidence_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The column of confidences, unless it has a usual name such as `confidence`.",
            rich_help_panel=_READING,
        ),
    ] = None,
    no_answer_text: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="Also read this prediction as giving no answer. Repeatable.", rich_help_panel=_READING
        ),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help="Score by the rule for this language, such as de or zh. `none` is SQuAD's rule. "
            "[default: chosen by the data's writing system]",
            rich_help_panel=_READING,
        ),
    ] = None,
    answers: Annotated[
        str | None,
        typer.Option(
            metavar="one|all",
            help="With all, a prediction is a list, and a question's gold answers are parts of one answer. "
            "[default: all if the data's format says so]",
            rich_help_panel=_READING,
        ),
    ] = None,
    table_format: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions from any other system."""
    output = TableOutput.from_flags(as_json, table_format, file)
    lab = open_lab(context)
    data = data or []
    output.refuse_to_overwrite(lab, [predictions, *data])
    summary = lab.score(
        predictions,
        *data,
        language=language,
        name=name,
        prediction_column=prediction_column,
        confidence_column=confidence_column,
        no_answer_text=no_answer_text or (),
        answers=answers,
    )
    output.send([_summary_table(summary)], lambda: summary)
    if name is not None:
        say(f"Stored as run {summary['run']}. `rqa compare RUN {summary['run']}` compares it with another run.")


def _summary_table(summary: Mapping[str, Any]) -> Table:
    """A table of one row, from what `Lab.score` returns."""
    columns = [
        Column("F1", ".4f", key="f1"),
        Column("EM", ".4f", key="em"),
        Column("Questions", COUNT, key="n"),
        Column("Missing", COUNT, key="missing"),
    ]
    columns += [
        Column(metric.title, SCORE, key=metric.name) for metric in FOR_SEVERAL_ANSWERS if metric.name in summary
    ]
    if summary["never_f1"]:  # The F1 of never answering, which is above 0 if some questions have no answer.
        columns += answerability_columns()
    percent_quoted = summary["quoted"]
    if percent_quoted is not None and percent_quoted < 100:  # Some predictions are not spans of their passage.
        columns += [Column(metric.title, SCORE, key=metric.name) for metric in FOR_FREE_TEXT]

    # For reference, what two trivial baselines would score: never answering, and copying a part of the passage.
    notes = [*never_notes(summary["never_f1"]), *trivial_baseline_notes(summary)]
    if summary["language"]:
        notes.append(f"Answers are scored by the rule for the language {summary['language']}.")
    return Table.of("", columns, [summary], notes)
