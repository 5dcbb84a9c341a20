"""`score`."""

from typing import Annotated

import typer

from rqa_console.cli.common import AsJson, open_lab, show, show_json, warn
from rqa_console.reports.table import COUNT, Column, Table


def score(
    context: typer.Context,
    predictions: Annotated[str, typer.Argument(metavar="PREDICTIONS", help="{id: answer} JSON, or Id,Predicted CSV.")],
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Files or folders with the gold answers.")],
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions."""
    summary = open_lab(context).score(predictions, *data)
    if summary["missing"]:
        warn(f"{summary['missing']:,} of the {summary['n']:,} questions have no prediction, and score 0.")
    if as_json:
        show_json(summary)
    else:
        columns = [Column("F1", ".4f"), Column("EM", ".4f"), Column("Questions", COUNT), Column("Missing", COUNT)]
        show(Table("", columns, [[summary["f1"], summary["em"], summary["n"], summary["missing"]]]))
