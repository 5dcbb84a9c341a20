"""What all commands share: the lab, the two output streams, and the usual arguments."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any

import typer
from rich.console import Console, RenderableType
from rich.text import Text

from rqa_console.cli.completion import data_names, run_names
from rqa_console.lab import Lab
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import draw, plain_lines
from rqa_console.reports.render.text import printable
from rqa_console.reports.resolved import resolved_lines
from rqa_console.workspace.views import Run

_PIPE_WIDTH = 1000
_MAX_RESOLVED_LINES = 6

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Return at once; the runs go on.")]
Backend = Annotated[
    str | None, typer.Option(metavar="local|slurm", help="Where to run. [default: as rqa.toml says, else local]")
]
Notify = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Run this at the end, however it ends, with JSON on its input.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
OneRun = Annotated[
    str, typer.Argument(metavar="RUN", help="An id, or a name for its latest run.", autocompletion=run_names)
]
ManyRuns = Annotated[list[str], typer.Argument(metavar="RUN...", help="Ids or names.", autocompletion=run_names)]
AnyRuns = Annotated[
    list[str] | None, typer.Argument(metavar="[RUN...]", help="Ids or names.", autocompletion=run_names)
]
Data = Annotated[list[str], typer.Argument(metavar="DATA...", help="Files or folders.", autocompletion=data_names)]


def console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if is_terminal else _PIPE_WIDTH
    )


def open_lab(context: typer.Context) -> Lab:
    """Every command that looks at runs also sets this user's queue going again, as after a reboot."""
    root = context.find_root()
    lab = Lab(root.params["workspace"], warn=warn, on_task=lambda task: say(f"{task}...", "dim"), progress=False)
    if root.invoked_subcommand not in (None, "data", "doctor", "score", "resume"):
        lab.restart_queue()
    return lab


def say(message: str, style: str = "") -> None:
    """For progress and messages. Results go to standard output."""
    console(stderr=True).print(Text(printable(message), style), soft_wrap=True)


def warn(message: str) -> None:
    say(f"warning: {message}", "yellow")


def say_resolved(runs: Iterable[tuple[str, Mapping[str, Any], Mapping[str, str]]]) -> None:
    """Say what rqa chose for some runs, given each one's name, spec and reasons. What they share is said once."""
    names_by_line: dict[str, set[str]] = {}
    all_names = set()
    for name, spec, resolved in runs:
        all_names.add(name)
        for line in resolved_lines(spec, resolved):
            names_by_line.setdefault(line, set()).add(name)
    for line, names in islice(names_by_line.items(), _MAX_RESOLVED_LINES):
        say(line if names == all_names else f"[{', '.join(sorted(names)[:_MAX_RESOLVED_LINES])}] {line}")
    if len(names_by_line) > _MAX_RESOLVED_LINES:
        say("`rqa show RUN` has the settings of the other runs.")


def show(*parts: Table | RenderableType) -> None:
    output = console()
    for index, part in enumerate(parts):
        if index:
            output.print()
        if isinstance(part, str):  # Left unfolded, so that a command can be copied.
            output.print(printable(part), soft_wrap=True)
        elif isinstance(part, Table) and (lines := plain_lines(part, output.width)):
            print("\n".join(lines), flush=True)
        else:
            with output.capture() as drawn:
                output.print(draw(part, output.width) if isinstance(part, Table) else part)
            print(*(line.rstrip() for line in drawn.get().splitlines()), sep="\n", flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_runs_json(runs: Sequence[Run]) -> None:
    show_json([run.as_dict() for run in runs])


def ask(question: str) -> str:
    """The first letter of the reply, or nothing if there is nobody to ask."""
    print(f"{printable(question)} ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower()[:1]


def split_commas(values: Sequence[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
