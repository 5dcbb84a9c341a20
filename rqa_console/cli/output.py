"""Where a command's tables go: drawn in the terminal, or exported as Markdown, CSV, LaTeX or JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import typer
from rich.console import RenderableType

from engine.errors import InputError
from rqa_console.cli.common import say, show
from rqa_console.lab import Lab
from rqa_console.lab.data import check_output
from rqa_console.reports.render.exports import KINDS, SUFFIXES, export_tables, save_tables
from rqa_console.reports.render.table import Table

Format = Annotated[
    str | None, typer.Option("--format", metavar="md|csv|latex|json", help="Export the tables in this format.")
]
OutputFile = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Export the tables to a .md, .csv, .tex or .json file."),
]


@dataclass(frozen=True)
class TableOutput:
    """The format and the destination of a command's tables."""

    format: str | None
    """One of the formats in `SUFFIXES`, or None to draw the tables in the terminal."""
    path: Path | None = None
    """The file to write, or None to print."""

    @classmethod
    def from_flags(cls, as_json: bool, typed_format: str | None, file: str | None) -> Self:
        """Check `--json`, `--format` and `--output`. If only a file is given, its suffix decides the format."""
        table_format = "json" if as_json else None
        if typed_format:
            table_format = KINDS.get(typed_format.lower())
            if table_format is None:
                raise InputError(f"There is no format {typed_format!r}. Choose one of: {', '.join(SUFFIXES)}.")
            if as_json and table_format != "json":
                raise InputError("Give --json or --format, not both.")
        if not file:
            return cls(table_format)

        path = Path(file).expanduser()
        table_format = table_format or KINDS.get(path.suffix.removeprefix(".").lower())
        if table_format is None:
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(SUFFIXES.values())}.")
        return cls(table_format, path)

    def refuse_to_overwrite(self, lab: Lab, inputs: Sequence[str]) -> None:
        """Raise if the output file is one of the `inputs` that the command reads."""
        if self.path and self.path.exists():
            check_output(lab, inputs, self.path)

    def send(
        self,
        tables: Sequence[Table],
        as_dict: Callable[[], Any],
        on_screen: Sequence[Table | RenderableType] | None = None,
    ) -> None:
        """Draw, print or write the tables.

        For JSON, `as_dict()` gives the content instead. In the terminal, `on_screen` is drawn instead, if it is given.
        """
        if self.format is None:
            blocks = tables if on_screen is None else on_screen
            show(*blocks)
        elif self.path is None:
            print(export_tables(tables, as_dict, self.format), end="")
        else:
            save_tables(tables, as_dict, self.format, self.path)
            say(f"Wrote {self.path}", "dim")
