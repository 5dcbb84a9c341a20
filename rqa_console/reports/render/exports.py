"""Exporting tables as Markdown, CSV, LaTeX or JSON. Users' text is escaped, so that it stays text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.files import atomic_write, prepare_output_file
from rqa_console.reports.render.table import Cell, Table
from rqa_console.reports.render.text import one_line, terminal_safe

SUFFIXES = {"md": ".md", "csv": ".csv", "latex": ".tex", "json": ".json"}
"""The file suffix of each table format."""
KINDS = {"md": "md", "markdown": "md", "csv": "csv", "latex": "latex", "tex": "latex", "json": "json"}
"""The table format for each name or suffix that a user may type."""
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")

# An underscore inside a word, as in max_length, starts no emphasis and needs no escape.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"†": r"\dag{}", "‡": r"\ddag{}", "→": r"$\to$", "Δ": r"$\Delta$", "\ufffd": "?"}
)
_CHARACTERS_ACROSS_A_PAGE = 90
_LINES_IN_A_FLOAT = 40
_LINES_IN_A_HEADER = 4
_LONGEST_UNWRAPPED_CELL = 40
_PAGE_SHARE_FOR_WRAPPED_COLUMNS = 0.6


def export_tables(tables: Sequence[Table], as_dict: Callable[[], Any], table_format: str) -> str:
    """The tables as text in one of the formats in `SUFFIXES`. For JSON, `as_dict()` gives the content instead."""
    if table_format == "json":
        return json.dumps(as_dict(), indent=2) + "\n"
    write = {"md": to_markdown, "csv": to_csv, "latex": to_latex}[table_format]
    return "\n".join(write(table) for table in tables)


def save_tables(tables: Sequence[Table], as_dict: Callable[[], Any], table_format: str, path: Path) -> None:
    """Write what `export_tables` gives to a file, atomically."""
    text = export_tables(tables, as_dict, table_format)
    # Excel reads a CSV as UTF-8 only if it starts with a byte order mark.
    needs_byte_order_mark = table_format == "csv" and not text.isascii()
    encoding = "utf-8-sig" if needs_byte_order_mark else "utf-8"
    with atomic_write(prepare_output_file(path)) as temporary:
        temporary.write_text(text, encoding=encoding)


def to_markdown(table: Table) -> str:
    """A table as Markdown, with its title as a heading and each note as a paragraph."""
    table = table.merged(stacked=False)
    lines = [
        _markdown_row(escape_markdown(column.title) for column in table.columns),
        _markdown_row(":--" if column.number_format is None else "--:" for column in table.columns),
    ]
    lines += [_markdown_row(map(escape_markdown, row)) for row in table.shown_rows()]

    paragraphs = []
    if table.title:
        paragraphs.append(f"### {escape_markdown(table.title)}")
    paragraphs.append("\n".join(lines))
    paragraphs += [escape_markdown(note) for note in table.notes]
    return "\n\n".join(paragraphs) + "\n"


def escape_markdown(text: str) -> str:
    """The text on one line, with a backslash before each character that Markdown would interpret."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def to_csv(table: Table) -> str:
    """A table as CSV, with unrounded numbers. The notes go in a last column, so that the file stays rectangular."""
    header: list[Cell] = list(table.export_titles())
    rows = [list(row) for row in table.rows]
    if table.notes:
        header.append("Notes")
        for row in rows:
            row.append(None)
        if rows:
            rows[0][-1] = " ".join(table.notes)

    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in [header, *rows]:
        writer.writerow(map(_escape_csv_cell, row))
    return output.getvalue()


def _escape_csv_cell(cell: Cell) -> Cell:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers are left as they are."""
    if not isinstance(cell, str):
        return cell
    if cell.lstrip().startswith(_FORMULA_PREFIXES):
        return "'" + terminal_safe(cell)
    return terminal_safe(cell)


def to_latex(table: Table) -> str:
    """A table as LaTeX, which needs only the booktabs package."""
    floats = _latex_floats(table)
    if table.title:
        floats[0].insert(0, rf"\caption{{{_escape_latex(table.title)}}}")
    floats[-1] += [rf"{{\raggedright {_escape_latex(note)}\par}}" for note in table.notes]

    lines = []
    for body in floats:
        lines.append(r"\begin{table}[htbp]")
        lines.append(r"\centering\footnotesize\setlength{\tabcolsep}{3pt}")
        lines += body
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _latex_floats(table: Table) -> list[list[str]]:
    """The lines of each LaTeX `table` environment, or float.

    A table too wide for a page is stacked in parts, and one too long takes more floats.
    """
    floats: list[list[str]] = [[]]
    lines_used = 0
    for part in table.merged().split(_CHARACTERS_ACROSS_A_PAGE, fold_titles=True):
        # The widest cell wraps, and decides how many lines a row takes.
        lines_per_row = 1 + max(part.widths(fold_titles=True)) // _LONGEST_UNWRAPPED_CELL
        rows_per_float = max(1, _LINES_IN_A_FLOAT // lines_per_row)
        row_count = max(1, len(part.rows))  # A table with no rows still shows its header.
        for first_row in range(0, row_count, rows_per_float):
            rows = part.rows[first_row : first_row + rows_per_float]
            lines_needed = len(rows) * lines_per_row
            if lines_used and lines_used + lines_needed > _LINES_IN_A_FLOAT:
                floats.append([])
                lines_used = 0
            floats[-1] += _latex_tabular(replace(part, rows=rows))
            floats[-1].append(r"\par\medskip")
            lines_used += lines_needed + _LINES_IN_A_HEADER
    return floats


def _latex_tabular(table: Table) -> list[str]:
    """The lines of one `tabular` environment."""
    alignments = _latex_alignments(table)
    headings = [
        _latex_heading(column.title, alignment) for column, alignment in zip(table.columns, alignments, strict=True)
    ]
    lines = [rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule", _latex_row(headings), r"\midrule"]
    lines += [_latex_row(map(_escape_latex, row)) for row in table.shown_rows()]
    lines += [r"\bottomrule", r"\end{tabular}"]
    return lines


def _latex_alignments(table: Table) -> list[str]:
    """Each column's type: `l` for text, `r` for numbers, or `p{width}` for text so long that it must wrap."""
    must_wrap = [width > _LONGEST_UNWRAPPED_CELL for width in table.widths(fold_titles=True)]
    alignments = []
    for column, wraps in zip(table.columns, must_wrap, strict=True):
        if wraps:
            page_share = _PAGE_SHARE_FOR_WRAPPED_COLUMNS / sum(must_wrap)
            alignments.append(rf"p{{{page_share:.2f}\linewidth}}")
        elif column.number_format is None:
            alignments.append("l")
        else:
            alignments.append("r")
    return alignments


def _latex_heading(title: str, alignment: str) -> str:
    """A column's heading. Unless the column wraps by itself, the words are stacked to keep it narrow."""
    words = [_escape_latex(word) for word in title.split()]
    if len(words) > 1 and alignment in ("l", "r"):
        stacked_words = r"\\".join(words)
        return rf"\shortstack[{alignment}]{{{stacked_words}}}"
    return " ".join(words)


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape_latex(text: str) -> str:
    """The text on one line, with LaTeX's special characters escaped, and "--" kept from becoming a dash."""
    escaped = one_line(text).translate(_LATEX_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)
