"""The entry point of `rqa`: opening the console or running a command, and turning errors into one plain message.

Each of the two imports what it needs, so that neither waits for the other's modules.
"""

import atexit
import gc
import io
import os
import signal
import sys
from typing import TYPE_CHECKING, NoReturn

from engine.errors import RqaError

if TYPE_CHECKING:
    from rqa_console.lab.commands import Command

EXIT_BAD_INPUT = 2
_WORKSPACE_FLAG = "--workspace"
_COMPLETION_VARIABLE = "_RQA_COMPLETE"  # A shell that asks for completions sets this, and passes no arguments.


def main() -> None:
    """Run the command line. A user's mistake or a file error becomes one line, with no traceback."""
    atexit.register(gc.freeze)  # Exit faster, by skipping the last garbage collection.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack some of a user's characters.
    workspaces, arguments = _take_workspace_flags(sys.argv[1:])
    names_no_command = not arguments and _COMPLETION_VARIABLE not in os.environ
    try:
        if names_no_command and len(set(workspaces)) <= 1:  # Two workspaces are an error, which the parser reports.
            sys.exit(_run_console(workspaces[0] if workspaces else None))
        _run_command([f"{_WORKSPACE_FLAG}={folder}" for folder in workspaces] + arguments)
    except RqaError as error:
        _exit_with_error(str(error))
    except OSError as error:
        message = str(error.strerror or error)
        if error.filename:
            message += f": {os.fsdecode(error.filename)}"
        _exit_with_error(message)


def describe_command(name: str) -> "Command":
    """The flags of a command such as "data fetch", for the console to build its form from."""
    from rqa_console.cli.declarations import read_declaration

    return read_declaration(name)


def _run_command(arguments: list[str]) -> None:
    from rqa_console.cli.app import app
    from rqa_console.reports.render.console_link import CONSOLE_WIDTH

    if CONSOLE_WIDTH:  # The console stops its commands by SIGINT, which they ignore if it was itself started so.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    app(arguments, prog_name="rqa")


def _run_console(workspace: str | None) -> int:
    """Open the interactive console, and return its exit status."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise RqaError("The console needs a terminal. `rqa --help` lists the commands that work without one.")
    gc.disable()  # Starting makes many objects and little garbage. The console switches this on once it has drawn.
    from rqa_console.tui.start import run_console

    return run_console(workspace, describe_command)


def _exit_with_error(message: str) -> NoReturn:
    from rqa_console.cli.common import say

    say(f"error: {message}", "red")
    sys.exit(EXIT_BAD_INPUT)


def _take_workspace_flags(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The value of each `--workspace`, and the other arguments. That flag belongs to `rqa`, but may stand anywhere."""
    workspaces = []
    others = []
    remaining = list(arguments)
    while remaining and remaining[0] != "--":  # After "--", nothing is a flag.
        argument = remaining.pop(0)
        if argument.startswith(f"{_WORKSPACE_FLAG}="):
            workspaces.append(argument.partition("=")[2])
        elif argument == _WORKSPACE_FLAG and remaining:
            workspaces.append(remaining.pop(0))
        else:
            others.append(argument)
    return workspaces, others + remaining
