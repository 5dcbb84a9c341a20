"""Refusing a flag that takes one value but was given two. The parser alone would silently drop the first."""

from copy import copy
from typing import Any

from typer.core import TyperOption

from engine.errors import InputError
from rqa_console.cli.help import SectionedGroup


class CheckedGroup(SectionedGroup):
    """A group of commands that checks its own flags, and those of each command in it, for repeats."""

    hint_for_repeats = "Give it once."

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeated_flags(self, ctx, args, self.hint_for_repeats)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Find the subcommand as Typer does, and raise if one of its single-valued flags is given two values."""
        name, command, command_args = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_repeated_flags(command, ctx, command_args, self.hint_for_repeats)
        return name, command, command_args


def _refuse_repeated_flags(command: Any, context: Any, arguments: list[str], hint: str) -> None:
    """Raise an InputError, which ends with `hint`, if a flag that takes one value is given two different ones."""
    if context.resilient_parsing:  # The shell is completing a word.
        return
    values_by_name = _parse_keeping_repeats(command, arguments)
    for option in filter(_takes_one_value, command.params):
        distinct_values = list(dict.fromkeys(values_by_name.get(option.name, ())))
        if len(distinct_values) > 1:
            flag = max(option.opts, key=len)
            first, second = distinct_values[:2]
            raise InputError(f"{flag} is given twice, as {first!r} and as {second!r}.", hint)


def _parse_keeping_repeats(command: Any, arguments: list[str]) -> dict[str, Any]:
    """Parse a command's arguments as if each flag could be repeated. Returns the values by parameter name.

    Only the command's own parser knows which words are flags, so it is used on a copy of the command.
    """
    lenient_command = copy(command)
    lenient_command.params = []
    for parameter in command.params:
        if _takes_one_value(parameter):
            parameter = copy(parameter)
            parameter.multiple = True
        lenient_command.params.append(parameter)
    # A resilient parser passes over other mistakes, which the real one then reports.
    context = command.context_class(lenient_command, resilient_parsing=True)
    values_by_name, _, _ = lenient_command.make_parser(context).parse_args(list(arguments))
    return dict(values_by_name)


def _takes_one_value(parameter: Any) -> bool:
    return isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.is_flag or parameter.count)
