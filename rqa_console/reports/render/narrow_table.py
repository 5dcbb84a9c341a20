"""Cutting a table of verdicts down to the four columns that fit a phone's screen."""

from collections.abc import Sequence

from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import VERDICT_COLUMN

_DIFFERENCE_PREFIX = "Δ"
_LABEL_SEPARATOR = " · "


def narrow_table(table: Table) -> Table | None:
    """A table with only each row's name, score, difference and verdict, or None if `table` has no verdicts.

    A grid has these for each data set, under titles such as "race ΔF1". The last ones, the average's, are used.
    Their data set's name is then the new table's title, which is otherwise empty.
    """
    titles = [column.title for column in table.columns]
    verdict_titles = [title for title in titles if title.lower().endswith(VERDICT_COLUMN.lower())]
    if not verdict_titles:
        return None
    verdict_title = verdict_titles[-1]
    prefix = verdict_title[: -len(VERDICT_COLUMN)]  # "race " in a grid, and otherwise empty.
    difference_titles = [title for title in titles if title.startswith(prefix + _DIFFERENCE_PREFIX)][:1]
    score_titles = [prefix + title.removeprefix(prefix + _DIFFERENCE_PREFIX) for title in difference_titles]
    number_indices = [titles.index(title) for title in (*score_titles, *difference_titles) if title in titles]
    label_indices = [index for index, column in enumerate(table.columns) if column.group is None]

    columns = [Column(_join_labels(titles, label_indices), wraps=True)]
    for index in number_indices:
        columns.append(Column(titles[index].removeprefix(prefix), table.columns[index].number_format))
    columns.append(Column(VERDICT_COLUMN))
    rows = []
    for row, shown_row in zip(table.rows, table.shown_rows(), strict=True):
        numbers = [row[index] for index in number_indices]
        verdict = row[titles.index(verdict_title)]  # In a grid, the shown verdict is only a symbol.
        rows.append([_join_labels(shown_row, label_indices), *numbers, verdict])
    return Table(prefix.strip(), columns, rows)


def _join_labels(texts: Sequence[str], indices: Sequence[int]) -> str:
    """The texts at these indices as one, which can wrap. A study may name its rows by many columns."""
    return _LABEL_SEPARATOR.join(texts[index] for index in indices if texts[index])
