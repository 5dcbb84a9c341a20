"""Which document an example comes from. A document is the unit that splits, folds and hold-outs keep whole."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from engine.data.examples import Example
from engine.data.io.columns import plain
from engine.data.overlap import squeezed
from engine.errors import InputError

PASSAGE = "passage"
"""The value of `group` under which each passage is a unit of its own."""
TITLE = "title"
DOCUMENT_ID = "document_id"
DOCUMENT_COLUMNS = (TITLE, DOCUMENT_ID)
MIN_DOCUMENTS = 5
"""A column with fewer values than this more likely names a topic or a source than a document."""

_plain_name = cache(plain)


def column_value(example: Example, column: str) -> str:
    """The example's value in one of its other columns, or the empty string.

    Letter case and spacing count in neither the name nor the value, as they often vary in a table that people typed.
    """
    for name, value in example.columns:
        if _plain_name(name) == _plain_name(column):
            return " ".join(value.split()).casefold()
    return ""


def document_names(examples: Sequence[Example]) -> dict[str, set[str]]:
    """The distinct values in each column that can name a document."""
    return {column: {column_value(example, column) for example in examples} - {""} for column in DOCUMENT_COLUMNS}


def default_group(names: Mapping[str, Collection[str]]) -> str:
    """The column that names the data's documents, given its `document_names`. `PASSAGE` if there is none."""
    for column in DOCUMENT_COLUMNS:
        if len(names.get(column, ())) >= MIN_DOCUMENTS:
            return column
    return PASSAGE


def check_group(group: str, columns: Iterable[str]) -> None:
    """Raises an InputError unless `group` is `PASSAGE` or one of the data's columns."""
    names = list(dict.fromkeys(columns))
    if group != PASSAGE and plain(group) not in map(plain, names):
        choices = ", ".join([PASSAGE, *names])
        raise InputError(f"The data has no column {group!r} to group by.", f"Choose one of: {choices}.")


def unit_keys(examples: Sequence[Example], group: str) -> list[str]:
    """A key for each example, equal for those that must stay together. With no value in `group`, it is the passage."""
    columns = [] if group == PASSAGE else [group]
    if group in DOCUMENT_COLUMNS:  # One file may name its documents by title, and another by id.
        columns += DOCUMENT_COLUMNS
    passage_key = cache(squeezed)
    keys = []
    for example in examples:
        document = next(filter(None, (column_value(example, column) for column in columns)), "")
        # A passage's key has no blanks, so it can never equal a document's.
        keys.append(f"document {document}" if document else passage_key(example.passage))
    return keys


def count_documents(examples: Sequence[Example]) -> int:
    """A passage that names no document counts as one."""
    group = default_group(document_names(examples))
    if group == PASSAGE:  # They are too few to split by, but they still count.
        group = TITLE
    return len(set(unit_keys(examples, group)))


def unit_noun(group: str) -> str:
    """What messages call one unit."""
    return "passage" if group == PASSAGE else "document"
