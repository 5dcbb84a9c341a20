"""Reading a file for its questions alone, to ask them of documents."""

from pathlib import Path

from engine.data.examples import Example
from engine.data.io.formats import read_dataset
from engine.data.io.passages import find_field_values
from engine.data.io.tables import PROSE_SUFFIXES
from engine.data.io.text_files import open_text, suffix_without_gz
from engine.data.spans import without_surrogates
from engine.errors import InputError


def read_questions(path: Path) -> list[Example]:
    """The questions of a text file with one a line, of QA data, or of a table or records with a `question` column.

    Those without an id are numbered from 1.
    """
    if suffix_without_gz(path) in PROSE_SUFFIXES:
        with open_text(path) as file:
            rows = [(line, "") for line in file.read().splitlines()]
    else:
        try:
            return list(read_dataset(path).with_unlabelled().examples)
        except InputError as error:
            rows = list(find_field_values(path, "question"))
            if not rows:
                hint = "Put the questions in a column called question, or one on each line of a .txt file."
                raise InputError(f"{path} has no questions that rqa can read. {error}", hint) from None

    questions = [
        (without_surrogates(text).strip(), without_surrogates(row_id)) for text, row_id in rows if text.strip()
    ]
    if not questions:
        raise InputError(f"{path} holds no questions. Put one on each line.")
    return [Example(row_id or str(number), question, "") for number, (question, row_id) in enumerate(questions, 1)]
