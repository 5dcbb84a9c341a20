"""How results show themselves in Python: a short `repr`, a table in a notebook, and a DataFrame on request."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from engine.extras import require_extra

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T")
Record = Mapping[str, Any]
_ROWS_SHOWN, _LONGEST_CELL = 40, 80


class Shown:
    """A subclass gives its `_summary` and its `_records`. A dataclass must say `repr=False`."""

    def _summary(self) -> str:
        raise NotImplementedError

    def _records(self) -> Sequence[Record]:
        raise NotImplementedError

    def _shown_columns(self, names: Sequence[str]) -> Sequence[str]:
        return names

    def __repr__(self) -> str:
        return f"<{clipped(self._summary(), 200)}>"

    def _repr_html_(self) -> str:
        records = self._records()
        names = self._shown_columns(list(dict.fromkeys(name for record in records for name in record)))
        rows = [[_cell(record.get(name)) for name in names] for record in records[:_ROWS_SHOWN]]
        more = [f"These are the first {_ROWS_SHOWN} rows. to_pandas() has all."] * (len(records) > _ROWS_SHOWN)
        return html_table(self._summary(), names, rows, more)

    def to_pandas(self) -> "DataFrame":
        """Every row and column, unrounded."""
        require_extra("to_pandas()", "pandas", "pandas")
        import pandas

        return pandas.DataFrame(list(map(dict, self._records())))


class ShownList(Shown, list[T], Generic[T]):
    """A list that shows itself as a table."""


def html_table(title: str, names: Iterable[str], rows: Iterable[Iterable[str]], notes: Iterable[str] = ()) -> str:
    """The classes keep a notebook from reading text between dollar signs as mathematics."""

    def row(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    table = (
        f"<table><thead>{row('th', names)}</thead><tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>"
    )
    beneath = "".join(f"<div><small>{escape(note)}</small></div>" for note in notes)
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{table}{beneath}</div>'


def clipped(text: str, longest: int = _LONGEST_CELL) -> str:
    text = " ".join(text[: 4 * longest].split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return clipped(", ".join(map(_cell, value)))
    if isinstance(value, float):
        return f"{value:.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"
    return "" if value is None else clipped(str(value))
