"""Where a command's tables go: the terminal, or Markdown, CSV, LaTeX or JSON, printed or in a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import typer
from rich.console import RenderableType

from engine.errors import InputError
from rqa_console.cli.common import say, show
from rqa_console.lab import Lab
from rqa_console.reports.render.exports import KINDS, SUFFIXES, exported, save_tables
from rqa_console.reports.render.table import Table

Format = Annotated[str | None, typer.Option("--format", metavar="md|csv|latex|json", help="Export the table.")]
OutputFile = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Export to a .md, .csv, .tex or .json file.")
]


@dataclass(frozen=True)
class Output:
    kind: str | None
    """None for the terminal."""
    path: Path | None = None

    @classmethod
    def of(cls, as_json: bool, typed: str | None, file: str | None) -> Self:
        path = Path(file).expanduser() if file else None
        if typed and typed.lower() not in KINDS:
            raise InputError(f"There is no format {typed!r}. Choose one of: {', '.join(SUFFIXES)}.")
        kind = KINDS[typed.lower()] if typed else "json" if as_json else None
        if as_json and kind != "json":
            raise InputError("Give --json or --format, not both.")
        if path and not (kind := kind or KINDS.get(path.suffix[1:].lower())):
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(SUFFIXES.values())}.")
        return cls(kind, path)

    def spare(self, lab: Lab, inputs: Sequence[str]) -> None:
        """Refuses to write over a file that the command reads."""
        if self.path and self.path.exists():
            lab.check_output(inputs, self.path)

    def send(
        self, tables: Sequence[Table], as_dict: Callable[[], Any], drawn: Sequence[Table | RenderableType] | None = None
    ) -> None:
        if self.kind is None:
            show(*(tables if drawn is None else drawn))
        elif self.path is None:
            print(exported(tables, as_dict, self.kind), end="")
        else:
            save_tables(tables, as_dict, self.kind, self.path)
            say(f"Wrote {self.path}", "dim")
