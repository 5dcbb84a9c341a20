"""Help text in which flags and commands stand in sections, by task.

A flag or a command names its section with Typer's `rich_help_panel`. Typer uses that only in its rich help, which would
double the time that every command takes to start, so the sections are drawn here. They appear in the order of their
first members.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

_LONGEST_SUMMARY = 200


class SectionedCommand(TyperCommand):
    """A command whose help lists its flags in sections."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """The words of the usage line, such as `[OPTIONS] RUN...`, where Typer would write `{RUN...}...`."""
        arguments = [parameter for parameter in self.params if isinstance(parameter, TyperArgument)]
        return ["[OPTIONS]", *map(_argument_name, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the help for a command's arguments and flags, with each flag under the heading that it names."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                # Typer's own row would add the argument's Python type.
                sections["Arguments"].append((_argument_name(parameter), parameter.help or ""))
                continue
            row = parameter.get_help_record(ctx)
            if row:  # A hidden flag has none.
                title = getattr(parameter, "rich_help_panel", None) or "Options"
                sections.setdefault(title, []).append(row)
        write_sections(formatter, sections)


class SectionedGroup(TyperGroup):
    """A group whose help lists its commands in sections, each with the first sentence of its help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write the help's list of subcommands, with each under the heading that its `rich_help_panel` names."""
        names = self.list_commands(ctx)
        name_width = max(map(len, names))  # One width for all sections, so that the summaries line up.
        sections: dict[str, list[tuple[str, str]]] = {}
        for name in names:
            command: Any = self.get_command(ctx, name)
            row = (name.ljust(name_width), command.get_short_help_str(_LONGEST_SUMMARY))
            sections.setdefault(command.rich_help_panel or "Commands", []).append(row)
        write_sections(formatter, sections)


def write_sections(formatter: Any, sections: Mapping[str, Sequence[tuple[str, str]]]) -> None:
    """Write each section's title and its rows of a name and a description. Empty sections are left out."""
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)


def _argument_name(argument: TyperArgument) -> str:
    """An argument's metavar, in square brackets if the argument is optional."""
    name = str(argument.metavar).strip("[]")
    return name if argument.required else f"[{name}]"
