"""Refusing a flag that takes one value and was given two. The parser would keep the last, and drop the first."""

from copy import copy
from typing import Any

from typer.core import TyperGroup, TyperOption

from engine.errors import InputError


class CheckedGroup(TyperGroup):
    """A group of commands that checks its own flags, and those of each command in it, for repeats."""

    hint_for_repeats = "Give it once."

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_repeated_flags(self, ctx, args, self.hint_for_repeats)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, command_args = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_repeated_flags(command, ctx, command_args, self.hint_for_repeats)
        return name, command, command_args


def _refuse_repeated_flags(command: Any, context: Any, arguments: list[str], hint: str) -> None:
    if context.resilient_parsing:  # The shell is completing a word.
        return
    options = [option for option in command.params if _takes_one_value(option)]
    # The command's own parser knows which words are flags. On a copy whose flags all repeat, it keeps every value.
    repeatable = copy(command)
    repeatable.params = [_made_repeatable(option) if option in options else option for option in command.params]
    # A resilient parser passes over other mistakes, which the real one then reports.
    quiet_context = command.context_class(repeatable, resilient_parsing=True)
    values_by_name, _, _ = repeatable.make_parser(quiet_context).parse_args(list(arguments))
    for option in options:
        values = list(dict.fromkeys(values_by_name.get(option.name, ())))
        if len(values) > 1:
            flag = max(option.opts, key=len)
            raise InputError(f"{flag} is given twice, as {values[0]!r} and as {values[1]!r}.", hint)


def _takes_one_value(parameter: Any) -> bool:
    return isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.is_flag or parameter.count)


def _made_repeatable(option: TyperOption) -> TyperOption:
    repeatable = copy(option)
    repeatable.multiple = True
    return repeatable
