"""How results display in Python: a short `repr`, a table in a notebook, and a DataFrame on request."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from engine.errors import require_extra

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")
Record = Mapping[str, Any]
"""One row of a table, by column name."""

_MAX_ROWS = 40
_MAX_CELL_LENGTH = 80
_MAX_REPR_LENGTH = 200


class Shown:
    """A mixin that gives a result a short `repr`, an HTML table for notebooks, and `to_pandas()`.

    A subclass implements `_summary` and `_records`. A dataclass must be declared with `repr=False`.
    """

    def _summary(self) -> str:
        """One line that serves as the `repr` and as the table's title."""
        raise NotImplementedError

    def _records(self) -> Sequence[Record]:
        """The rows of the table."""
        raise NotImplementedError

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        """Choose which of the records' columns a notebook shows. By default it shows all."""
        return names

    def __repr__(self) -> str:
        return f"<{truncate(self._summary(), _MAX_REPR_LENGTH)}>"

    def _repr_html_(self) -> str:
        """The table that a notebook shows."""
        records = self._records()
        all_columns = list(dict.fromkeys(name for record in records for name in record))
        columns = self._shown_columns(all_columns)
        rows = [[_format_cell(record.get(name)) for name in columns] for record in records[:_MAX_ROWS]]
        notes = []
        if len(records) > _MAX_ROWS:
            notes.append(f"These are the first {_MAX_ROWS} rows. to_pandas() has all of them.")
        return html_table(self._summary(), columns, rows, notes)

    def to_pandas(self) -> "DataFrame":
        """Return every row and column as a DataFrame, with nothing rounded."""
        require_extra("to_pandas()", "pandas", "pandas")
        import pandas

        return pandas.DataFrame([dict(record) for record in self._records()])


class ShownList(Shown, list[T], Generic[T]):
    """A list that a notebook shows as a table."""


def html_table(title: str, names: Iterable[str], rows: Iterable[Iterable[str]], notes: Iterable[str] = ()) -> str:
    """Render a table for a notebook, with its title above and its notes beneath. `names` are the column headings."""
    head = _html_row("th", names)
    body = "".join(_html_row("td", cells) for cells in rows)
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    footnotes = "".join(f"<div><small>{escape(note)}</small></div>" for note in notes)
    # These classes keep a notebook from reading text between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{table}{footnotes}</div>'


def _html_row(tag: str, cells: Iterable[str]) -> str:
    content = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{content}</tr>"


def truncate(text: str, longest: int = _MAX_CELL_LENGTH) -> str:
    """Put a text on one line of at most `longest` characters, ending in an ellipsis if it was cut."""
    beginning = text[: 4 * longest]  # Avoids splitting all of a long passage.
    line = " ".join(beginning.split())
    if len(line) <= longest:
        return line
    return f"{line[: longest - 1]}…"


def _format_cell(value: object) -> str:
    """Write a value for a table. Floats get two decimals or, if they are small, three significant digits."""
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return truncate(", ".join(_format_cell(item) for item in value))
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.1 else f"{value:.2f}"
    return truncate(str(value))


def format_count(count: int, noun: str) -> str:
    """A count with its noun, such as `1 question` or `1,200 questions`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
