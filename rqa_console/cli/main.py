"""The entry point: the list of commands, and errors as one plain message."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from engine.errors import RqaError
from rqa_console.cli.commands import (
    browse,
    compare,
    control,
    data,
    doctor,
    generate,
    housekeeping,
    models,
    probe,
    scoring,
    study,
    sync,
)
from rqa_console.cli.common import say
from rqa_console.cli.recipes import RecipeGroup
from rqa_console.cli.repeated_flags import CheckedGroup
from rqa_console.workspace.paths import Workspace

BAD_INPUT = 2
# At Python's 700, the garbage collector walks every listed run often enough to delay keys.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


class _RunFirst(CheckedGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(super().list_commands(ctx), key=lambda name: name not in ("demo", "run", "study"))


# Plain help, because Typer's rich help would double the time that every command takes to start.
app = typer.Typer(
    cls=_RunFirst,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    workspace: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where runs and results.db are. [default: $RQA_WORKSPACE, else here]"),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """An experiment console for robust question answering. With no command, it opens the console."""
    if version:
        from importlib.metadata import version as version_of

        print(f"rqa {version_of('rqa')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise RqaError("The console needs a terminal. `rqa --help` lists the commands that need none.")
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        from rqa_console.tui.app import ConsoleApp

        console = ConsoleApp(Workspace.at(workspace).root)
        console.run()
        if console.unfinished_changes:  # Python waits for their threads before it exits.
            say("Finishing what you asked for...", "dim")
        raise typer.Exit(console.return_code or 0)


app.add_typer(
    typer.Typer(cls=RecipeGroup, no_args_is_help=True), name="run", help="Queue a run, or a sweep, and follow it."
)
app.add_typer(study.app, name="study", cls=CheckedGroup)
data.app.command("generate")(generate.generate)
app.add_typer(data.app, name="data", cls=CheckedGroup)
app.add_typer(sync.app, name="sync", cls=CheckedGroup)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": study.demo,
    "ls": browse.ls,
    "show": browse.show_run,
    "logs": browse.logs,
    "compare": compare.compare,
    "diff": compare.diff,
    "plot": compare.plot,
    "calibrate": compare.calibrate,
    "probe": probe.probe,
    "watch": control.watch,
    "wait": control.wait,
    "cancel": control.cancel,
    "resume": control.resume,
    "label": housekeeping.label,
    "rm": housekeeping.rm,
    "gc": housekeeping.gc,
    "import": housekeeping.import_runs,
    "predict": models.predict,
    "ask": models.ask,
    "score": scoring.score,
    "export": models.export,
    "doctor": doctor.doctor,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)


def main() -> None:
    atexit.register(gc.freeze)  # Python would else search every object for garbage, only to exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a locale that lacks some of a user's characters.
    try:
        app(_workspace_first(sys.argv[1:]), prog_name="rqa")
    except RqaError as error:
        say(f"error: {error}", "red")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(f"error: {error.strerror or error}{f': {os.fsdecode(error.filename)}' if error.filename else ''}", "red")
        sys.exit(BAD_INPUT)


def _workspace_first(arguments: list[str]) -> list[str]:
    """`--workspace` belongs to `rqa` itself, but may be typed anywhere."""
    for index, argument in enumerate(arguments):
        if argument == "--":
            break
        end = index + (2 if argument == "--workspace" else 1)
        if argument.partition("=")[0] == "--workspace" and end <= len(arguments):
            return arguments[index:end] + _workspace_first(arguments[:index] + arguments[end:])
    return arguments
