"""Which document an example comes from.

Splits, folds and hold-outs never divide a *unit*. A unit is a document, or a passage if the data names no documents.
The setting `group` says which: it is the name of the column that identifies documents, or `PASSAGE`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from engine.data.examples import Example
from engine.data.io.columns import normalize_column_name
from engine.data.overlap import fold_case_and_spaces
from engine.errors import InputError

PASSAGE = "passage"
"""The value of `group` under which each passage is a unit of its own."""
TITLE = "title"
DOCUMENT_ID = "document_id"
DOCUMENT_COLUMNS = (TITLE, DOCUMENT_ID)
MIN_DOCUMENTS = 5
"""A column with fewer values than this more likely names a topic or a source than a document."""

_normalize_name_cached = cache(normalize_column_name)


def column_value(example: Example, column: str) -> str:
    """The example's value in one of its extra columns, or the empty string.

    Letter case and spacing count in neither the name nor the value, as they often vary in a table that people typed.
    """
    for name, value in example.columns:
        if _normalize_name_cached(name) == _normalize_name_cached(column):
            return " ".join(value.split()).casefold()
    return ""


def document_names(examples: Sequence[Example]) -> dict[str, set[str]]:
    """The distinct values in each column that can name a document."""
    names = {}
    for column in DOCUMENT_COLUMNS:
        values = {column_value(example, column) for example in examples}
        names[column] = values - {""}
    return names


def default_group(names: Mapping[str, Collection[str]]) -> str:
    """The column that names the data's documents, or `PASSAGE` if none does. `names` has each column's values."""
    # A column with only a few values more likely names topics or sources than documents.
    for column in DOCUMENT_COLUMNS:
        if len(names.get(column, ())) >= MIN_DOCUMENTS:
            return column
    return PASSAGE


def check_group(group: str, columns: Iterable[str]) -> None:
    """Raise an InputError unless `group`, which says what a split keeps whole, is `PASSAGE` or one of the columns."""
    names = list(dict.fromkeys(columns))
    if group != PASSAGE and normalize_column_name(group) not in map(normalize_column_name, names):
        choices = ", ".join([PASSAGE, *names])
        raise InputError(f"The data has no column {group!r} to group by.", f"Choose one of: {choices}.")


def unit_keys(examples: Sequence[Example], group: str) -> list[str]:
    """A key for each example. Examples with the same key must stay on the same side of a split.

    The key stands for the document that the column `group` names. If the example has no value there, or if `group` is
    `PASSAGE`, it stands for the passage.
    """
    columns = []
    if group != PASSAGE:
        columns.append(group)
    if group in DOCUMENT_COLUMNS:  # One file may name its documents by title, and another by id.
        columns += DOCUMENT_COLUMNS

    passage_key = cache(fold_case_and_spaces)
    keys = []
    for example in examples:
        document = _first_value(example, columns)
        if document:
            keys.append(f"document {document}")  # A passage's key has no spaces, so it can never equal this.
        else:
            keys.append(passage_key(example.passage))
    return keys


def _first_value(example: Example, columns: Sequence[str]) -> str:
    """The example's value in the first of `columns` where it has one, or the empty string."""
    for column in columns:
        value = column_value(example, column)
        if value:
            return value
    return ""


def count_documents(examples: Sequence[Example]) -> int:
    """The number of documents. A passage that names no document counts as one."""
    group = default_group(document_names(examples))
    # `group` is the column that names documents, or `PASSAGE` if no column has enough names to split the data by.
    # Even a few titles count here. Examples with no title are still counted by passage.
    if group == PASSAGE:
        group = TITLE
    return len(set(unit_keys(examples, group)))


def unit_noun(group: str) -> str:
    """The word that messages use for what a split by `group` keeps whole."""
    return "passage" if group == PASSAGE else "document"
