"""What all commands share: the usual arguments and flags, opening the lab, and printing.

Results go to standard output, through the `show` functions. Messages go to standard error, through `say`.
"""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any

import typer
from rich.console import Console, RenderableType
from rich.text import Text

from rqa_console.cli.completion import complete_data, complete_run
from rqa_console.lab import Lab
from rqa_console.reports.render.console_link import CONSOLE_WIDTH, tell_console
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import draw_table, long_table_lines, make_console
from rqa_console.reports.render.text import terminal_safe
from rqa_console.reports.resolved import describe_chosen_settings
from rqa_console.workspace.run import Run

_MAX_CHOSEN_SETTING_LINES = 6
_MAX_NAMES_PER_LINE = 6
_COMMANDS_THAT_LEAVE_THE_QUEUE_ALONE = (None, "data", "doctor", "score", "resume")

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return at once, and leave the runs in the background.")]
Backend = Annotated[
    str | None, typer.Option(metavar="local|slurm", help="Where to run. [default: as rqa.toml says, else local]")
]
Notify = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND",
        help="A shell command to run at the end, even after a failure. It gets the result as JSON on stdin.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
OneRun = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A run's id or name. A shared name means the latest run.", autocompletion=complete_run
    ),
]
ManyRuns = Annotated[
    list[str], typer.Argument(metavar="RUN...", help="The runs' ids or names.", autocompletion=complete_run)
]
AnyRuns = Annotated[
    list[str] | None, typer.Argument(metavar="[RUN...]", help="The runs' ids or names.", autocompletion=complete_run)
]
Data = Annotated[
    list[str], typer.Argument(metavar="DATA...", help="Data files, or folders of them.", autocompletion=complete_data)
]


def open_lab(context: typer.Context) -> Lab:
    """Open the workspace. Commands that look at runs also restart this user's queue, as is needed after a reboot."""
    root = context.find_root()
    lab = Lab(root.params["workspace"], warn=warn, on_task=lambda task: say(f"{task}...", "dim"), progress=False)
    if root.invoked_subcommand not in _COMMANDS_THAT_LEAVE_THE_QUEUE_ALONE:
        lab.restart_queue()
    return lab


def say(message: str, style: str = "") -> None:
    """Print a message to standard error, in a rich style."""
    make_console(stderr=True).print(Text(terminal_safe(message), style), soft_wrap=True)


def warn(message: str) -> None:
    say(f"warning: {message}", "yellow")


def say_chosen_settings(runs: Iterable[tuple[str, Mapping[str, Any], Mapping[str, str]]]) -> None:
    """Say which settings rqa chose for some runs, given each run's name, its spec, and the reason for each choice.

    A line that holds for only some of the runs starts with their names.
    """
    names_by_line: dict[str, set[str]] = {}
    all_names = set()
    for name, spec, reasons in runs:
        all_names.add(name)
        for line in describe_chosen_settings(spec, reasons):
            names_by_line.setdefault(line, set()).add(name)

    for line, names in islice(names_by_line.items(), _MAX_CHOSEN_SETTING_LINES):
        if names == all_names:
            say(line)
        else:
            say(f"[{', '.join(sorted(names)[:_MAX_NAMES_PER_LINE])}] {line}")
    if len(names_by_line) > _MAX_CHOSEN_SETTING_LINES:
        say("`rqa show RUN` has the settings of the other runs.")


def show(*blocks: Table | RenderableType) -> None:
    """Print tables, text and rich renderables to standard output, with an empty line between them."""
    console = make_console()
    for index, block in enumerate(blocks):
        if index > 0:
            console.print()
        if isinstance(block, str):
            console.print(terminal_safe(block), soft_wrap=True)  # Not wrapped, so that a command in it can be copied.
        else:
            print("\n".join(_render_lines(block, console)), flush=True)


def _render_lines(block: Table | RenderableType, console: Console) -> list[str]:
    """The lines of a table or a renderable at the console's width, without the spaces that rich pads them with."""
    if isinstance(block, Table):
        lines = long_table_lines(block, console.width)  # A faster layout, which only a table of many rows gets.
        if lines:
            return lines
        block = draw_table(block, console.width)
    with console.capture() as capture:
        console.print(block)
    return [line.rstrip() for line in capture.get().splitlines()]


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_runs_json(runs: Sequence[Run]) -> None:
    show_json([run.as_dict() for run in runs])


def ask_for_letter(question: str) -> str:
    """Ask the user a question. Returns the first letter of the reply in lower case, or "" if there is no reply."""
    if CONSOLE_WIDTH:  # The console started this command, and asks in a dialog.
        tell_console(question=question.removesuffix(" [y/N]"))
    else:
        print(f"{terminal_safe(question)} ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower()[:1]


def split_commas(values: Sequence[str] | None) -> list[str]:
    """The items of a repeatable flag whose values may each be a comma-separated list."""
    items = [item.strip() for value in values or () for item in value.split(",")]
    return [item for item in items if item]
