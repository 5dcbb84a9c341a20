"""Guessing the `rqa data convert` command for a file whose columns rqa does not know. The guess is only printed."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.data.io.columns import ReadOptions, columns_in
from engine.data.overlap import squeezed

ROWS_TO_GUESS_FROM = 200
_MAX_COLUMNS_LISTED = 30
_MAX_WORDS_IN_A_NAME = 4

Rows = Sequence[Mapping[str, Any]]


def could_be_column_names(cells: Sequence[str]) -> bool:
    """Whether a line's cells read as a table's header, and not as sentences or as a row of data."""
    names = [cell for cell in cells if cell]
    labels = [
        name for name in names if len(name.split()) <= _MAX_WORDS_IN_A_NAME and not name.endswith((".", "?", "!"))
    ]
    return len(labels) > 2 * len(names) / 3


def convert_advice(path: Path, rows: Rows, options: ReadOptions, if_labelled: bool = False) -> str:
    """The file's columns, and the likely command. With `if_labelled`, nothing unless a column looks like answers."""
    names = [name for name in dict.fromkeys(name for row in rows for name in row) if name][:_MAX_COLUMNS_LISTED]
    known = columns_in(tuple(names), options.columns)._asdict()
    texts = {name: [str(row.get(name) or "") for row in rows] for name in names}
    listed = f"Its columns are: {', '.join(f'{name:.40}' for name in names)}."
    fields = {field: name for field, name in known.items() if name in texts}

    def guess(field: str, fits: Callable[[str, int], float]) -> None:
        scores = {name: sum(map(fits, texts[name], range(len(rows)))) for name in names if name not in fields.values()}
        if field not in fields and any(scores.values()):
            fields[field] = max(scores, key=scores.__getitem__)

    guess(
        "question", lambda text, row: text.rstrip().endswith(("?", "\uff1f", "\u061f")) + bool(text) / (len(text) + 9e3)
    )
    guess("context", lambda text, row: len(text))
    if not all(field in fields and _holds_texts(rows, fields[field]) for field in ("question", "context")):
        return "" if if_labelled else f"{listed} rqa needs one with each question's text, and one with its passage."
    passages = texts[fields["context"]]
    squeezed_passages = list(map(squeezed, passages))
    guess("answer", lambda text, row: len(text) * (len(text) > 1 and squeezed(text) in squeezed_passages[row]))
    guess("answer", lambda text, row: bool(re.match(r"\[\[\d+, \d+|\[\{.*'start", text)))
    if if_labelled and "answer" not in fields:
        return ""
    answers = texts.get(fields.get("answer", ""), [""] * len(rows))
    guess("answer_start", lambda text, row: _is_offset_of(answers[row], text, passages[row]))
    words = ["rqa", "data", "convert", str(path), "-o", f"{path.name.lstrip('.-').split('.')[0]}.converted.json"]
    for field in dict.fromkeys(["question", "context", "answer", *fields]):
        if field not in fields or columns_in(tuple(names))._asdict()[field] != fields[field]:
            words += ["--column", f"{field}={fields.get(field, 'NAME')}"]
    absent = Counter(a for a, passage in zip(answers, passages, strict=True) if a and a not in passage[:-1])
    for text in options.no_answer_texts or [
        text for text, count in absent.most_common(1) if count > 2 + len(rows) / 20
    ]:
        words += ["--no-answer-text", text]
    asked = list(zip(texts.get(fields.get("question", ""), ()), passages, strict=False))
    words += ["--merge"] * (len(set(asked)) < len(asked)) + ["--encoding", options.encoding] * (
        options.encoding != "utf-8"
    )
    return f"{listed}\nThis may convert it:\n{shlex.join(words)}"


def _holds_texts(rows: Rows, name: str) -> bool:
    """Whether a column holds texts or lists of tokens. No flag of `convert` reaches into objects or nested lists."""
    for row in rows:
        value = row.get(name)
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) for item in items):
            return False
    return True


def _is_offset_of(answer: str, cell: str, passage: str) -> bool:
    match = re.match(r"[(\[]*(\d{1,7})\b", cell)
    return bool(answer and match and int(match[1]) and passage.startswith(answer, int(match[1])))
