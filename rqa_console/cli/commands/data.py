"""`data`: commands on data files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Group
from rich.table import Table as RichTable
from rich.text import Text

from engine.errors import InputError
from rqa_console.cli.bars import bars
from rqa_console.cli.common import AsJson, Data, open_lab, say, show, show_json, warn
from rqa_console.cli.completion import benchmark_parts
from rqa_console.cli.output import Format, Output, OutputFile
from rqa_console.reports.render.table import COUNT, Cell, Column, Table
from rqa_console.reports.render.text import counted, one_line
from rqa_console.reports.runs import OWN_CUT_NOTE

if TYPE_CHECKING:
    from rqa_console.lab.data import Preview

app = typer.Typer(no_args_is_help=True, help="Work on data files.")
OTHER_SOURCE = (
    "If MRQA's server stays away, the Hugging Face Hub has the same questions. Get them with "
    "`hf download mrqa-workshop/mrqa --repo-type dataset --local-dir mrqa`, and then make a data set of each source "
    "with `rqa data split FILE.parquet --by subset -o FOLDER`."
)
Without = Annotated[
    list[str] | None, typer.Option(metavar="DATA", help="Leave out the passages of this data. Repeatable.")
]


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
        raise InputError(
            "\n".join(
                [
                    *reasons,
                    f"{counted(len(failed), 'file')} of {len(files)} not written.",
                    *[OTHER_SOURCE] * (not mirror),
                ]
            )
        )


@app.command()
def check(
    context: typer.Context, data: Data, kind: Format = None, file: OutputFile = None, as_json: AsJson = False
) -> None:
    """Report counts, lengths, flaws, and what the files share."""
    from rqa_console.reports.data_check import check_tables

    output, lab = Output.of(as_json, kind, file), open_lab(context)
    output.spare(lab, data)
    found = lab.check_data(*data)
    tables = check_tables(found)
    output.send(tables, lambda: found, [*tables, f"Next:\n{found['next_command']}"])


@app.command()
def convert(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME",
            help="The column of question, context, answer, answer_start, answer_end, id or is_impossible. Repeatable.",
        ),
    ] = None,
    no_answer_text: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="An answer that means none. It is also cut off the end of passages."),
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The encoding of the data, such as cp1252.")] = "utf-8",
    merge: Annotated[bool, typer.Option("--merge", help="Join rows that have the same question and passage.")] = False,
    without: Without = None,
    as_json: AsJson = False,
) -> None:
    """Write data as SQuAD JSON, with true offsets and unique ids."""
    columns = _parse_columns(column or ())
    reading: dict[str, Any] = {"columns": columns, "no_answer_text": no_answer_text or (), "encoding": encoding}
    questions = open_lab(context).convert(*data, output=output, merge=merge, without=without or (), **reading)
    say(f"Wrote {counted(questions, 'question')} to {output}.")
    if as_json:
        show_json({"questions": questions, "file": str(output.absolute())})


def _parse_columns(assignments: Sequence[str]) -> dict[str, str]:
    """The column's name for each field, from each `--column FIELD=NAME`."""
    columns: dict[str, str] = {}
    for assignment in assignments:
        field, equals, name = assignment.partition("=")
        if not equals:
            raise InputError(f"--column takes FIELD=NAME, such as --column context=review, not {assignment!r}.")
        if columns.setdefault(field, name) != name:
            raise InputError(f"The {field} is given two columns, {columns[field]!r} and {name!r}. Keep one.")
    return columns


@app.command()
def split(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where train/, val/ and test/ go.")],
    shares: Annotated[
        str, typer.Option(metavar="A+B+C", help="Shares of the questions. Two give no test.")
    ] = "80+10+10",
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Make a data set of each of its values.")] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The unit that is never split. [default: title or document_id, else passage]"
        ),
    ] = None,
    without: Without = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the cut.")] = 42,
    as_json: AsJson = False,
) -> None:
    """Cut data into train, val and test, with no document or passage in two of them."""
    lab = open_lab(context)
    parts = lab.split(*data, output=output, shares=shares, by=by, group=group, without=without or (), seed=seed)
    if as_json:
        show_json({"folder": str(output.absolute()), "files": parts})
        return
    columns = [Column("Split"), Column("Data set", wraps=True)]
    columns += [Column(title, COUNT) for title in ("Questions", "Passages", "Documents")]
    rows: list[list[Cell]] = [
        [part["split"], part["name"], part["questions"], part["passages"], part["documents"]] for part in parts
    ]
    show(Table(str(output), columns, rows).without_empty_columns())


@app.command()
def augment(
    context: typer.Context,
    data: Data,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write SQuAD JSON.")] = None,
    operations: Annotated[
        str | None,
        typer.Option(
            "--augment",
            metavar="sr|ri|rs|rd",
            help="The edit, or a probe. A plus combines: sr+rd. sr and ri are for English only.",
        ),
    ] = None,
    alpha: Annotated[str, typer.Option(metavar="SHARE", help="Share of the words to edit.")] = "0.1",
    n_aug: Annotated[str, typer.Option(metavar="N", help="Copies of each question.")] = "1",
    edit_words: Annotated[
        str, typer.Option(metavar="any|noun|verb|adjective|adverb|function", help="The class of words to edit.")
    ] = "any",
    edit_place: Annotated[
        str,
        typer.Option(
            metavar="any|start|middle|end|answer-sentence|other-sentences",
            help="The third of each sentence, or the sentences, to edit in.",
        ),
    ] = "any",
    clean: Annotated[bool, typer.Option("--clean", help="Leave only lower-case letters in the copies.")] = False,
    seed: Annotated[str, typer.Option(metavar="N", help="Seed of the edits.")] = "42",
    limit: Annotated[str | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write data with edited copies or, with no -o, preview the edits."""
    lab = open_lab(context)
    fields = {"augment": operations, "alpha": alpha, "n_aug": n_aug, "clean": clean, "seed": seed, "limit": limit}
    fields |= {"edit_words": edit_words, "edit_place": edit_place}
    if output is None:
        _show_previews(lab.preview_augmentation(*data, **fields), as_json)
        return
    augmented = lab.augment(*data, output=output, **fields)
    for problem in augmented.problems:
        warn(problem)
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
