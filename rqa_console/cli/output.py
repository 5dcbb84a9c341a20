"""Where a command's tables go: the terminal, or Markdown, CSV, LaTeX or JSON, printed or in a file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import typer
from rich.console import RenderableType

from engine.errors import InputError
from engine.files import replacing
from rqa_console.cli.common import say, show
from rqa_console.reports.exports import SUFFIXES, export
from rqa_console.reports.table import Table

Format = Annotated[str | None, typer.Option("--format", metavar="md|csv|latex|json", help="Export the table.")]
OutputFile = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Export to a .md, .csv, .tex or .json file.")
]
_KINDS = {name: kind for kind, suffix in SUFFIXES.items() for name in (kind, suffix[1:])} | {"markdown": "md"}


@dataclass(frozen=True)
class Output:
    kind: str | None
    """None for the terminal."""
    path: Path | None = None

    @classmethod
    def of(cls, as_json: bool, typed: str | None, file: str | None) -> Self:
        path = Path(file).expanduser() if file else None
        if typed and typed.lower() not in _KINDS:
            raise InputError(f"There is no format {typed!r}. Choose one of: {', '.join(SUFFIXES)}.")
        kind = _KINDS[typed.lower()] if typed else "json" if as_json else None
        if as_json and kind != "json":
            raise InputError("Give --json or --format, not both.")
        if path and not (kind := kind or _KINDS.get(path.suffix[1:].lower())):
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(SUFFIXES.values())}.")
        return cls(kind, path)

    def send(
        self, tables: Sequence[Table], as_dict: Callable[[], Any], drawn: Sequence[Table | RenderableType] | None = None
    ) -> None:
        if self.kind is None:
            show(*(tables if drawn is None else drawn))
            return
        text = json.dumps(as_dict(), indent=2) + "\n" if self.kind == "json" else export(tables, self.kind)
        if self.path is None:
            print(text, end="")
        else:
            # Excel reads a CSV as UTF-8 only if it starts with a byte order mark.
            write_file(self.path, text, "utf-8-sig" if self.kind == "csv" and not text.isascii() else "utf-8")


def write_file(path: Path, text: str, encoding: str) -> None:
    with replacing(ready_for_writing(path)) as partial:
        partial.write_text(text, encoding=encoding)
    say(f"Wrote {path}", "dim")


def ready_for_writing(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
