"""`data`: commands on data files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from engine.errors import InputError
from rqa_console.cli.common import AsJson, open_lab, say, show, show_json, warn
from rqa_console.reports.text import counted, one_line

if TYPE_CHECKING:
    from rqa_console.lab.data import Preview

app = typer.Typer(no_args_is_help=True, help="Work on data files.")


@app.command()
def augment(
    context: typer.Context,
    data: Annotated[list[str], typer.Argument(metavar="DATA...", help="Files or folders.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write SQuAD JSON.")] = None,
    operations: Annotated[
        str | None, typer.Option("--augment", metavar="sr|ri|rs|rd", help="The edit. A plus combines: sr+rd.")
    ] = None,
    alpha: Annotated[str, typer.Option(metavar="SHARE", help="Share of the words to edit.")] = "0.1",
    n_aug: Annotated[str, typer.Option(metavar="N", help="Copies of each question.")] = "1",
    clean: Annotated[bool, typer.Option("--clean", help="Leave only lower-case letters in the copies.")] = False,
    seed: Annotated[str, typer.Option(metavar="N", help="Seed of the edits.")] = "42",
    limit: Annotated[str | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write data with edited copies or, with no -o, preview the edits."""
    lab = open_lab(context)
    fields = {"augment": operations, "alpha": alpha, "n_aug": n_aug, "clean": clean, "seed": seed, "limit": limit}
    if output is None:
        _show_previews(lab.preview_augmentation(*data, **fields), as_json)
        return
    if output.suffix.lower() in (".csv", ".tsv", ".jsonl", ".parquet"):
        raise InputError(f"This command writes SQuAD JSON, so {output.name} would mislead. End its name in .json.")
    augmented = lab.augment(*data, output=output, **fields)
    if augmented.dropped:
        warn(f"Cleaning left nothing of the answer in {augmented.dropped:,} copies, which were dropped.")
    say(f"Wrote {counted(len(augmented.examples), 'question')} to {output}.")
    if as_json:
        show_json({"questions": len(augmented.examples), "dropped": augmented.dropped, "file": str(output.absolute())})


def _show_previews(previews: "list[Preview]", as_json: bool) -> None:
    from rqa_console.reports.augmentation import LEGEND, preview

    if as_json:
        show_json(
            [
                {"id": example.id, "question": example.question}
                | {"passages": {name: {"text": copy.text, "spans": copy.answers} for name, copy in copies.items()}}
                for example, copies in previews
            ]
        )
        return
    parts = []
    for example, copies in previews:
        grid = RichTable.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, copy in copies.items():
            grid.add_row(name, preview(copy))
        parts.append(Group(Text(one_line(example.question), "bold"), grid))
    show(*parts, Text(f"{LEGEND}. With -o FILE it writes the data.", "dim"))
