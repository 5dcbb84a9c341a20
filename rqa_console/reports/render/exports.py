"""Tables as Markdown, CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.files import ready_for_writing, replacing
from rqa_console.reports.render.table import Cell, Table
from rqa_console.reports.render.text import one_line, printable

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"†": r"\dag{}", "‡": r"\ddag{}", "→": r"$\to$", "Δ": r"$\Delta$", "\ufffd": "?"}
)
_CHARACTERS_ACROSS_A_PAGE = 90
_LINES_IN_A_FLOAT, _LINES_IN_A_HEADER = 40, 4
_LONGEST_UNWRAPPED_CELL = 40


def markdown_text(raw: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(raw))


def markdown(table: Table) -> str:
    text, table = markdown_text, table.merged(stacked=False)
    lines = [
        [text(column.title) for column in table.columns],
        [":--" if column.number_format is None else "--:" for column in table.columns],
        *(list(map(text, row)) for row in table.shown_rows()),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([*([f"### {text(table.title)}"] if table.title else []), grid, *map(text, table.notes)]) + "\n"


def comma_separated(table: Table) -> str:
    """Numbers are unrounded. The notes go in a last column, so that the file stays one rectangle."""

    def safe(cell: Cell) -> Cell:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(tuple("=+-@")) + printable(cell)

    rows: list[list[Cell]] = [[column.title for column in table.columns], *map(list, table.rows)]
    if table.notes:
        for index, row in enumerate(rows):
            row.append("Notes" if index == 0 else " ".join(table.notes) if index == 1 else None)
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([map(safe, row) for row in rows])
    return output.getvalue()


def latex(table: Table) -> str:
    """Needs only booktabs. A table too wide for a page is stacked in parts, and one too long goes on in more floats."""
    floats: list[list[str]] = [[rf"\caption{{{_latex_text(table.title)}}}"] if table.title else []]
    lines_used = 0
    for part in table.merged().split(_CHARACTERS_ACROSS_A_PAGE, fold_titles=True):
        tallest_row = 1 + max(part.widths(fold_titles=True)) // _LONGEST_UNWRAPPED_CELL
        rows_in_a_float = max(1, _LINES_IN_A_FLOAT // tallest_row)
        for first in range(0, len(part.rows) or 1, rows_in_a_float):
            rows = part.rows[first : first + rows_in_a_float]
            if lines_used and lines_used + len(rows) * tallest_row > _LINES_IN_A_FLOAT:
                floats.append([])
                lines_used = 0
            floats[-1] += [*_tabular(replace(part, rows=rows)), r"\par\medskip"]
            lines_used += len(rows) * tallest_row + _LINES_IN_A_HEADER
    floats[-1] += [rf"{{\raggedright {_latex_text(note)}\par}}" for note in table.notes]
    opening = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
    return "".join("\n".join([*opening, *lines, r"\end{table}", ""]) for lines in floats)


def _tabular(table: Table) -> list[str]:
    def heading(title: str, kind: str) -> str:
        words = list(map(_latex_text, title.split()))
        folded = "\\\\".join(words)
        return rf"\shortstack[{kind}]{{{folded}}}" if len(words) > 1 and kind in "lr" else " ".join(words)

    prose = [width > _LONGEST_UNWRAPPED_CELL for width in table.widths(fold_titles=True)]
    kinds = [
        rf"p{{{0.6 / sum(prose):.2f}\linewidth}}" if wraps else "l" if column.number_format is None else "r"
        for column, wraps in zip(table.columns, prose, strict=True)
    ]
    headings = [heading(column.title, kind) for column, kind in zip(table.columns, kinds, strict=True)]
    return [
        *(rf"\begin{{tabular}}{{{''.join(kinds)}}}", r"\toprule"),
        *(" & ".join(headings) + r" \\", r"\midrule"),
        *(" & ".join(map(_latex_text, row)) + r" \\" for row in table.shown_rows()),
        *(r"\bottomrule", r"\end{tabular}"),
    ]


def _latex_text(raw: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(raw).translate(_LATEX))


WRITERS: dict[str, Callable[[Table], str]] = {"md": markdown, "csv": comma_separated, "latex": latex}
SUFFIXES = {"md": ".md", "csv": ".csv", "latex": ".tex", "json": ".json"}
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
KINDS = {name: kind for kind, suffix in SUFFIXES.items() for name in (kind, suffix[1:])} | {"markdown": "md"}


def export(tables: Sequence[Table], kind: str) -> str:
    return "\n".join(map(WRITERS[kind], tables))


def exported(tables: Sequence[Table], as_dict: Callable[[], Any], kind: str) -> str:
    return json.dumps(as_dict(), indent=2) + "\n" if kind == "json" else export(tables, kind)


def save_tables(tables: Sequence[Table], as_dict: Callable[[], Any], kind: str, path: Path) -> None:
    text = exported(tables, as_dict, kind)
    with replacing(ready_for_writing(path)) as partial:
        # Excel reads a CSV as UTF-8 only if it starts with a byte order mark.
        partial.write_text(text, encoding="utf-8-sig" if kind == "csv" and not text.isascii() else "utf-8")
