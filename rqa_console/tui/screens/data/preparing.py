"""The dialogs that write new data from old: mapping a table's columns, and splitting into train, val and test."""

import re
import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from engine.errors import InputError
from rqa_console.lab import Lab
from rqa_console.lab.commands import unused_name
from rqa_console.lab.data import convert_each, data_files
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.screens.dialogs import Prompt, PromptField

# For each box of the mapping dialog, the name of its field in `rqa data convert --column`.
_COLUMN_FIELDS = {"Question": "question", "Passage": "context", "Answer": "answer", "Answer's start": "answer_start"}
_NO_ANSWER_LABEL = "No answer is"
_CONVERT_COMMAND = "rqa data convert "
_LISTED_COLUMNS = re.compile(r"Its columns are: .{1,400}")


def strip_suggested_command(message: str) -> str:
    """Remove the suggested `rqa data convert` command, and the line that introduces it, from a message."""
    before, command, _ = message.partition(f":\n{_CONVERT_COMMAND}")
    if not command:
        return message
    return before.rsplit("\n", 1)[0]


def name_for_converted(lab: Lab, paths: Sequence[str]) -> str:
    """An unused name for the converted data: a file for one file, and a folder for several."""
    is_one_file = len(data_files(lab, paths)) == 1
    ending = ".json" if is_one_file else "-mapped"
    return unused_name(base_name(paths) + ending, lab.workspace.root)


def ask_to_convert(
    app: LabApp, paths: Sequence[str], reader_message: str, output_name: str, on_written: Callable[[list[str]], object]
) -> None:
    """Ask which columns hold what, write a converted copy of the data, and pass its path to `on_written`.

    `reader_message` is the error or advice from reading the data. If it ends in a suggested command, that command's
    flags fill the boxes.
    """
    workspace = app.lab.workspace

    def convert(typed: dict[str, str]) -> list[str]:
        typed = {label: text.strip() for label, text in typed.items()}
        output = workspace.root / Path(typed["Write to"]).expanduser()
        if output.exists():
            raise InputError(f"{output} already exists. Choose another name.")
        columns = {field: typed[label] for label, field in _COLUMN_FIELDS.items() if typed[label]}
        no_answer_texts = [typed[_NO_ANSWER_LABEL]] if typed[_NO_ANSWER_LABEL] else []
        convert_each(app.lab, paths, output, columns, no_answer_texts)
        return [workspace.portable(output)]

    suggested_columns, suggested_no_answer = _parse_suggested_command(reader_message)
    fields = [
        PromptField(label, suggested_columns.get(field, ""), f"{field}, if there is such a column")
        for label, field in _COLUMN_FIELDS.items()
    ]
    fields.append(PromptField(_NO_ANSWER_LABEL, suggested_no_answer, "the text that means there is no answer"))
    fields.append(PromptField("Write to", output_name))
    sentences = ["Say which column holds what."]
    if suggested_columns:
        sentences.append("If these guesses are right, press Enter.")
    sentences.append("rqa writes a copy, with one entry for each question and passage.")
    about = " ".join(sentences)
    listed_columns = _LISTED_COLUMNS.search(reader_message)
    if listed_columns:
        about += f"\n\n{listed_columns[0]}"
    Prompt("Map columns", fields, convert, about).ask(app, on_written)


def _parse_suggested_command(message: str) -> tuple[dict[str, str], str]:
    """From the `rqa data convert` command in a message, read each field's column and the text for no answer."""
    _, _, arguments = message.partition(_CONVERT_COMMAND)
    try:
        words = shlex.split(arguments)
    except ValueError:
        words = []
    columns = {}
    no_answer_text = ""
    for flag, value in pairwise(words):
        if flag == "--column":
            field, _, column = value.partition("=")
            columns[field] = column
        elif flag == "--no-answer-text":
            no_answer_text = value
    return columns, no_answer_text


def ask_to_split(app: LabApp, paths: Sequence[str], on_written: Callable[[list[str]], object]) -> None:
    """Ask how to split the data, write the train, val and test folders, and pass their paths to `on_written`."""
    workspace = app.lab.workspace

    def split(typed: dict[str, str]) -> list[str]:
        output = workspace.root / Path(typed["Write to"].strip()).expanduser()
        by = typed["By column"].strip() or None  # Each value of this column gets a data set of its own.
        group = typed["Keep whole"].strip() or None  # Rows with the same value in this column stay in one split.
        app.lab.split(*paths, output=output, shares=typed["Shares"], by=by, group=group)
        folders = [output / name for name in ("train", "val", "test")]
        return [workspace.portable(folder) for folder in folders if folder.is_dir()]

    fields = [
        PromptField("Shares", "70+15+15"),
        PromptField("By column", hint="one data set for each value of this column"),
        PromptField("Keep whole", hint="a column; empty keeps documents or passages whole"),
        PromptField("Write to", f"{base_name(paths)}-split"),
    ]
    about = "Split the data into train, val and test. No document or passage ends up in two of them."
    Prompt("Hold out", fields, split, about).ask(app, on_written)


def base_name(paths: Sequence[str]) -> str:
    """The first path's name without its suffixes, for naming the output."""
    return Path(paths[0]).name.partition(".")[0] or "data"
