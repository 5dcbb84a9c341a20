"""Reading a command's flags from its declaration, so that the console's form for it cannot differ from them."""

import inspect
import re
from typing import Any

import typer
from typer.core import TyperArgument

from rqa_console.cli.app import app
from rqa_console.lab.commands import Command, Parameter

_DEFAULT_IN_HELP = re.compile(r"\s*\[default: (.*)\]$")
_FLAGS_FOR_SCRIPTS = {"--json", "--yes"}


def read_declaration(name: str) -> Command:
    """Describe a command such as "predict" or "data fetch". The flags that only scripts need are left out."""
    command: Any = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    parameters = [_describe_parameter(parameter) for parameter in command.params]
    for_people = [parameter for parameter in parameters if parameter.flag not in _FLAGS_FOR_SCRIPTS]
    return Command(name, " ".join(inspect.cleandoc(command.help).split()), for_people)


def _describe_parameter(parameter: Any) -> Parameter:
    """Convert one of Typer's arguments or options."""
    metavar = (parameter.metavar or "").strip("[].")
    flag = "" if isinstance(parameter, TyperArgument) else max(parameter.opts, key=len)
    help_text = parameter.help or ""

    default = ""
    default_in_help = _DEFAULT_IN_HELP.search(help_text)
    if default_in_help:
        default = default_in_help[1]
        help_text = help_text[: default_in_help.start()]
    elif parameter.default is False:
        default = "no"
    elif parameter.default is not None:
        default = str(parameter.default)

    return Parameter(
        name=flag.removeprefix("--") or metavar.lower(),
        flag=flag,
        metavar=metavar,
        help=help_text.removesuffix(" Repeatable."),
        default=default,
        section=parameter.rich_help_panel or "",
        is_list=parameter.multiple or parameter.nargs == -1,
        is_required=parameter.required,
    )
