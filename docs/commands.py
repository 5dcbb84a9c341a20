"""Write commands.md from the commands' own help. Run it as `python docs/commands.py`.

A test fails if the page is out of date.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from rqa_console.cli.app import app

PAGE = Path(__file__).with_suffix(".md")
_WIDTH = 110


def reference() -> str:
    """The Markdown of the whole page."""
    opening = "# Commands\n\nThis page is the commands' own help, as `python docs/commands.py` writes it.\n"
    return "\n".join([opening, *_sections(typer.main.get_command(app), "rqa", parent_context=None)])


def _sections(command: Any, name: str, parent_context: Any) -> Iterator[str]:
    """Yield a section with a command's help, and then one for each of its subcommands."""
    context = command.context_class(command, parent_context, name, terminal_width=_WIDTH, **command.context_settings)
    yield f"## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n"
    if isinstance(command, TyperGroup):
        for child_name in command.list_commands(context):
            yield from _sections(command.get_command(context, child_name), child_name, context)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
