"""`data`: commands on data files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from engine.errors import InputError
from rqa_console.cli.bars import bars
from rqa_console.cli.common import AsJson, Data, open_lab, say, show, show_json, warn
from rqa_console.cli.completion import benchmark_parts
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.table import COUNT, Column, Table
from rqa_console.reports.render.text import counted, one_line
from rqa_console.reports.runs import OWN_CUT_NOTE

if TYPE_CHECKING:
    from rqa_console.lab.data import Preview

app = typer.Typer(no_args_is_help=True, help="Work on data files.")


@app.command()
def fetch(
    context: typer.Context,
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PART...]",
            help="Only these folders or data sets, such as oodomain_val or squad.",
            autocompletion=benchmark_parts,
        ),
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL_OR_FOLDER", help="Another source, with MRQA's train/ and dev/ in it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download MRQA 2019, and lay the benchmark out under datasets/."""
    lab = open_lab(context)
    with bars() as start:
        files = lab.fetch(*parts or (), mirror=mirror, on_download=start)
    if as_json:
        show_json({"folder": str(lab.workspace.datasets), "files": [file._asdict() for file in files]})
    elif listed := sorted(file[:3] for file in files if file.outcome != "failed"):
        notes = [f"{file.data}: {file.reason}" for file in files if file.outcome == "skipped"]
        notes += [OWN_CUT_NOTE] * any(file.own_cut for file in files)
        columns = [Column("Data"), Column("Outcome"), Column("Questions", COUNT)]
        show(Table(str(lab.workspace.datasets), columns, listed, notes).without_empty_columns())
    if failed := [file for file in files if file.outcome == "failed"]:
        reasons = dict.fromkeys(file.reason or "" for file in failed)
        raise InputError("\n".join([*reasons, f"{counted(len(failed), 'file')} of {len(files)} not written."]))


@app.command()
def check(
    context: typer.Context, data: Data, kind: Format = None, file: OutputFile = None, as_json: AsJson = False
) -> None:
    """Report counts, lengths, flaws, and what the files share."""
    from rqa_console.reports.data_check import check_tables

    output, lab = Output.of(as_json, kind, file), open_lab(context)
    output.spare(lab, data)
    found = lab.check_data(*data)
    output.send(check_tables(found), lambda: found)


@app.command()
def convert(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")],
    as_json: AsJson = False,
) -> None:
    """Write data as SQuAD JSON, with true offsets and unique ids."""
    questions = open_lab(context).convert(*data, output=output)
    say(f"Wrote {counted(questions, 'question')} to {output}.")
    if as_json:
        show_json({"questions": questions, "file": str(output.absolute())})


@app.command()
def augment(
    context: typer.Context,
    data: Data,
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
