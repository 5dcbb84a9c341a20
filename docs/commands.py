"""Writes commands.md from the commands' own help: `python docs/commands.py`. A test holds the page equal to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from rqa_console.cli.main import app

PAGE = Path(__file__).with_suffix(".md")
_WIDTH = 110


def reference() -> str:
    opening = "# Commands\n\nThis page is the commands' own help, as `python docs/commands.py` writes it.\n"
    return "\n".join([opening, *_sections(typer.main.get_command(app), "rqa", None)])


def _sections(command: Any, name: str, parent: Any) -> Iterator[str]:
    context = command.context_class(command, parent, name, terminal_width=_WIDTH, **command.context_settings)
    yield f"## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n"
    for child in command.list_commands(context) if hasattr(command, "list_commands") else ():
        yield from _sections(command.get_command(context, child), child, context)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
