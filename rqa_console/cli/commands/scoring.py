"""`score`."""

from typing import Annotated

import typer

from rqa_console.cli.common import AsJson, open_lab, warn
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.table import COUNT, Column, Table
from rqa_console.reports.runs import copying_notes, half_cells, half_columns, never_notes


def score(
    context: typer.Context,
    predictions: Annotated[
        str, typer.Argument(metavar="PREDICTIONS", help="{id: answer} JSON, JSON rows, or Id,Predicted CSV.")
    ],
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Files or folders with the gold answers.")],
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="Score by this language's rule; none is SQuAD's. [default: by the script]"),
    ] = None,
    kind: Format = None,
    file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions."""
    output, lab = Output.of(as_json, kind, file), open_lab(context)
    output.spare(lab, [predictions, *data])
    summary = lab.score(predictions, *data, language=language)
    if summary["missing"]:
        warn(f"{summary['missing']:,} of the {summary['n']:,} questions have no prediction, and score 0.")
    columns = [Column("F1", ".4f"), Column("EM", ".4f"), Column("Questions", COUNT), Column("Missing", COUNT)]
    row = [summary["f1"], summary["em"], summary["n"], summary["missing"]]
    halves = half_cells(summary) if summary["never_f1"] else []
    notes = [*never_notes(summary["never_f1"]), *copying_notes(summary)]
    if summary["language"]:
        notes.append(f"Answers are scored by the rule for the language {summary['language']}.")
    table = Table("", columns + half_columns()[: len(halves)], [[*row, *halves]], notes)
    output.send([table], lambda: summary)
