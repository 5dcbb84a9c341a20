"""The dialogs that make new data from old: naming a table's columns, and holding questions out."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.tui.screens.dialogs import Prompt, PromptField

if TYPE_CHECKING:
    from rqa_console.tui.app import ConsoleApp

_FIELDS = {"Question": "question", "Passage": "context", "Answer": "answer", "Answer's start": "answer_start"}
_NO_ANSWER, _COMMAND = "No answer is", "rqa data convert "
Then = Callable[[list[str]], object]


def without_command(problem: str) -> str:
    return problem.partition("\nThis may convert it")[0]


def ask_to_convert(app: "ConsoleApp", entries: Sequence[str], problem: str, then: Then) -> None:
    """The reader's message ends in the command that it would try, which fills the boxes."""

    def convert(typed: dict[str, str]) -> None:
        if (output := root / Path(typed["Write to"].strip()).expanduser()).exists():
            raise InputError(f"{output} exists. Give another name.")
        columns = {field: name for label, field in _FIELDS.items() if (name := typed[label].strip())}
        none = list(filter(None, [typed[_NO_ANSWER].strip()]))
        app.lab.convert(*entries, output=output, columns=columns, no_answer_text=none, merge=True)
        made.append(app.lab.workspace.portable(output))

    root, made, flags = app.lab.workspace.root, list[str](), list[tuple[str, str]]()
    with suppress(ValueError):
        flags = list(pairwise(shlex.split(problem.partition(_COMMAND)[2])))
    guesses = dict(value.partition("=")[::2] for flag, value in flags if flag == "--column")
    questions = [PromptField(label, guesses.get(field, ""), f"the column {field}") for label, field in _FIELDS.items()]
    questions.append(
        PromptField(_NO_ANSWER, dict(flags).get("--no-answer-text", ""), "a text that means there is none")
    )
    questions.append(PromptField("Write to", f"{_stem(entries)}.json"))
    about = "Name the columns. Rows with one question and passage are joined, and the file itself is left as it is."
    Prompt("Map columns", questions, convert, about).ask(app, lambda _: then(made))


def ask_to_split(app: "ConsoleApp", entries: Sequence[str], then: Then) -> None:
    def split(typed: dict[str, str]) -> None:
        output = workspace.root / Path(typed["Write to"].strip()).expanduser()
        by = typed["By column"].strip() or None
        group = typed["Keep whole"].strip() or None
        app.lab.split(*entries, output=output, shares=typed["Shares"], by=by, group=group)
        made.extend(workspace.portable(output / name) for name in ("train", "val", "test") if (output / name).is_dir())

    workspace, made = app.lab.workspace, list[str]()
    questions = [
        PromptField("Shares", "70+15+15"),
        PromptField("By column", hint="makes a data set of each value, as of domain"),
        PromptField("Keep whole", hint="a column; else the document, or the passage"),
        PromptField("Write to", f"{_stem(entries)}-split"),
    ]
    about = "It cuts the data into train, val and test, with no document or passage in two of them."
    Prompt("Hold out", questions, split, about).ask(app, lambda _: then(made))


def _stem(entries: Sequence[str]) -> str:
    return Path(entries[0]).name.partition(".")[0] or "data"
