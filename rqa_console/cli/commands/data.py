"""The commands under `rqa data` that work on files: `check`, `convert`, `split`, `augment` and `fetch`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Group
from rich.text import Text

from engine.display import format_count
from engine.errors import InputError
from rqa_console.cli.common import AsJson, Data, open_lab, say, show, show_json, warn
from rqa_console.cli.completion import complete_benchmark_part
from rqa_console.cli.output import Format, OutputFile, TableOutput
from rqa_console.lab.data import preview_augmentation
from rqa_console.progress import TaskProgress
from rqa_console.reports.render.table import COUNT, Column, Table
from rqa_console.reports.render.terminal import label_grid
from rqa_console.reports.render.text import one_line
from rqa_console.reports.runs import OWN_CUT_NOTE

if TYPE_CHECKING:
    from rqa_console.lab.data import Preview

_OTHER_SOURCE_HINT = (
    "If MRQA's server stays unreachable, the Hugging Face Hub has the same questions. Get them with "
    "`hf download mrqa-workshop/mrqa --repo-type dataset --local-dir mrqa`, and then make a data set of each source "
    "with `rqa data split FILE.parquet --by subset -o FOLDER`."
)
_READING = "Reading a table"
_EDITS = "Which words to edit"

Without = Annotated[
    list[str] | None,
    typer.Option(metavar="DATA", help="Leave out every question whose passage is in this data. Repeatable."),
]


def check(
    context: typer.Context, data: Data, table_format: Format = None, file: OutputFile = None, as_json: AsJson = False
) -> None:
    """Report the size of data, its problems, and any overlap between its files."""
    from rqa_console.reports.data_check import check_tables

    output = TableOutput.from_flags(as_json, table_format, file)
    lab = open_lab(context)
    output.refuse_to_overwrite(lab, data)
    findings = lab.check_data(*data)
    tables = check_tables(findings)
    output.send(tables, lambda: findings, on_screen=[*tables, f"Next:\n{findings['next_command']}"])


def convert(
    context: typer.Context,
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The SQuAD JSON file to write.")],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME",
            help="The column that holds a field, such as context=review. The fields are question, context, answer, "
            "answer_start, answer_end, id and is_impossible. Repeatable.",
            rich_help_panel=_READING,
        ),
    ] = None,
    no_answer_text: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="The text that marks a question as unanswerable. It is also cut off the end of passages.",
            rich_help_panel=_READING,
        ),
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The encoding of the data, such as cp1252.", rich_help_panel=_READING)
    ] = "utf-8",
    merge: Annotated[
        bool,
        typer.Option("--merge", help="Join rows that have the same question and passage.", rich_help_panel=_READING),
    ] = False,
    join: Annotated[
        bool, typer.Option("--join", help="Join the passages that share a title, to ask about whole documents.")
    ] = False,
    without: Without = None,
    as_json: AsJson = False,
) -> None:
    """Convert data to SQuAD JSON, with correct offsets and unique ids."""
    columns = _parse_columns(column or ())
    question_count = open_lab(context).convert(
        *data,
        output=output,
        columns=columns,
        no_answer_text=no_answer_text or (),
        encoding=encoding,
        merge=merge,
        join=join,
        without=without or (),
    )
    say(f"Wrote {format_count(question_count, 'question')} to {output}.")
    if as_json:
        show_json({"questions": question_count, "file": str(output.absolute())})


def _parse_columns(assignments: Sequence[str]) -> dict[str, str]:
    """The column's name for each field, from the values of `--column FIELD=NAME`."""
    columns: dict[str, str] = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"--column takes FIELD=NAME, such as --column context=review, not {assignment!r}.")
        field, name = assignment.split("=", 1)
        if field in columns and columns[field] != name:
            raise InputError(
                f"--column gives the field {field} two columns, {columns[field]!r} and {name!r}. Keep one."
            )
        columns[field] = name
    return columns


def split(
    context: typer.Context,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write train/, val/ and test/ in.")
    ],
    shares: Annotated[
        str,
        typer.Option(
            metavar="A+B+C", help="The shares of the questions for train, val and test. With two, there is no test."
        ),
    ] = "80+10+10",
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Make a separate data set for each value of this column.")
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Keep the questions that share a value of this column in the same split. "
            "[default: title or document_id, else passage]",
        ),
    ] = None,
    without: Without = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the random split.")] = 42,
    as_json: AsJson = False,
) -> None:
    """Split data into train, val and test, with no document or passage in two of them."""
    lab = open_lab(context)
    files = lab.split(*data, output=output, shares=shares, by=by, group=group, without=without or (), seed=seed)
    if as_json:
        show_json({"folder": str(output.absolute()), "files": files})
        return
    columns = [
        Column("Split", key="split"),
        Column("Data set", wraps=True, key="name"),
        Column("Questions", COUNT, key="questions"),
        Column("Passages", COUNT, key="passages"),
        Column("Documents", COUNT, key="documents"),
    ]
    show(Table.of(str(output), columns, files).without_empty_columns())


def augment(
    context: typer.Context,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The SQuAD JSON file to write. Without it, a preview is shown."
        ),
    ] = None,
    operations: Annotated[
        str | None,
        typer.Option(
            "--augment",
            metavar="sr|ri|rs|rd",
            help="The edit: synonym replacement (sr), or random insertion (ri), swap (rs) or deletion (rd), or the "
            "name of a probe, such as typo. A plus combines them, as in sr+rd. sr and ri are for English only.",
        ),
    ] = None,
    alpha: Annotated[
        str, typer.Option(metavar="SHARE", help="The share of a passage's words to edit.", rich_help_panel=_EDITS)
    ] = "0.1",
    n_aug: Annotated[str, typer.Option(metavar="N", help="How many edited copies to make of each question.")] = "1",
    edit_words: Annotated[
        str,
        typer.Option(
            metavar="any|noun|verb|adjective|adverb|function",
            help="Edit only this part of speech. function means stop words.",
            rich_help_panel=_EDITS,
        ),
    ] = "any",
    edit_place: Annotated[
        str,
        typer.Option(
            metavar="any|start|middle|end|answer-sentence|other-sentences",
            help="Edit only in this third of each sentence, only in the answer's sentence, or only outside it.",
            rich_help_panel=_EDITS,
        ),
    ] = "any",
    clean: Annotated[bool, typer.Option("--clean", help="Leave only lower-case letters in the copies.")] = False,
    seed: Annotated[str, typer.Option(metavar="N", help="The seed of the random edits.")] = "42",
    limit: Annotated[str | None, typer.Option(metavar="N", help="Use only N questions of each data set.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add copies with edited passages to data, or preview the edits."""
    lab = open_lab(context)
    fields: dict[str, Any] = {
        "augment": operations,
        "alpha": alpha,
        "n_aug": n_aug,
        "clean": clean,
        "seed": seed,
        "limit": limit,
        "edit_words": edit_words,
        "edit_place": edit_place,
    }
    if output is None:
        previews = preview_augmentation(lab, *data, **fields)
        if as_json:
            show_json(_previews_json(previews))
        else:
            _show_previews(previews)
        return

    augmented = lab.augment(*data, output=output, **fields)
    for problem in augmented.problems:
        warn(problem)
    question_count = len(augmented.examples)
    say(f"Wrote {format_count(question_count, 'question')} to {output}.")
    if as_json:
        show_json({"questions": question_count, "dropped": augmented.dropped, "file": str(output.absolute())})


def _previews_json(previews: "Sequence[Preview]") -> list[dict[str, Any]]:
    """Each previewed question as JSON, with the text and the answer spans of each version of its passage."""
    entries = []
    for example, versions in previews:
        passages = {name: {"text": passage.text, "spans": passage.answers} for name, passage in versions.items()}
        entries.append({"id": example.id, "question": example.question, "passages": passages})
    return entries


def _show_previews(previews: "Sequence[Preview]") -> None:
    """Print each previewed question, and under it each version of its passage with the edits marked."""
    from rqa_console.reports.augmentation import LEGEND, preview

    blocks = []
    for example, versions in previews:
        passages = label_grid((name, preview(passage)) for name, passage in versions.items())
        blocks.append(Group(Text(one_line(example.question), "bold"), passages))
    show(*blocks, Text(f"{LEGEND}. Add -o FILE to write the data.", "dim"))


def fetch(
    context: typer.Context,
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PART...]",
            help="Fetch only these folders or data sets, such as oodomain_val or squad.",
            autocompletion=complete_benchmark_part,
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="URL_OR_FOLDER", help="Another place to fetch from, which has MRQA's train/ and dev/."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download the MRQA 2019 benchmark into the workspace's datasets/."""
    lab = open_lab(context)
    folder = str(lab.workspace.datasets)
    with TaskProgress() as progress:
        files = lab.fetch(*parts or (), mirror=mirror, on_download=progress.start_task)

    rows = sorted((file.data, file.outcome, file.questions) for file in files if file.outcome != "failed")
    if as_json:
        show_json({"folder": folder, "files": [file._asdict() for file in files]})
    elif rows:
        notes = [f"{file.data}: {file.reason}" for file in files if file.outcome == "skipped"]
        if any(file.own_cut for file in files):  # rqa split that file itself, so its scores differ from published ones.
            notes.append(OWN_CUT_NOTE)
        columns = [Column("Data"), Column("Outcome"), Column("Questions", COUNT)]
        show(Table(folder, columns, rows, notes).without_empty_columns())

    failed = [file for file in files if file.outcome == "failed"]
    if failed:
        lines = list(dict.fromkeys(file.reason or "" for file in failed))
        lines.append(f"{format_count(len(failed), 'file')} of {len(files)} could not be written.")
        if not mirror:
            lines.append(_OTHER_SOURCE_HINT)
        raise InputError("\n".join(lines))
