"""Opening the console. Textual takes longer to load than the newest runs take to read, so those are drawn first."""

import os
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from rqa_console.lab import Lab
from rqa_console.lab.reading import watch_runs
from rqa_console.tui.preferences import Preferences
from rqa_console.tui.tabs import TAB_KEYS
from rqa_console.tui.widgets.list_columns import CURSOR, SCROLLBAR_WIDTH, fit_columns, render_cells
from rqa_console.tui.widgets.run_columns import RunColumns
from rqa_console.workspace.snapshot import Snapshot

if TYPE_CHECKING:
    from rqa_console.lab.commands import Command

_ENTER_FULL_SCREEN = "\x1b[?1049h"
_LEAVE_FULL_SCREEN = "\x1b[?1049l"
_CLEAR_AND_GO_HOME = "\x1b[2J\x1b[H"
_LINES_AROUND_THE_TABLE = 4


def run_console(workspace: str | None, describe_command: "Callable[[str], Command]") -> int:
    """Run the console until the user quits, and return its exit status."""
    lab = Lab(workspace)
    with _terminal_while_loading():
        snapshot = watch_runs(lab).glance()
        if snapshot:
            _draw_first_screenful(snapshot)
        # A key's effect waits for Textual's next frame. Only what has changed is drawn, so more frames cost nothing.
        os.environ.setdefault("TEXTUAL_FPS", "120")
        from rqa_console.tui.app import ConsoleApp
        from rqa_console.tui.driver import ConsoleDriver

        app = ConsoleApp(lab.workspace.root, describe_command)
        app.driver_class = ConsoleDriver
    app.run()
    # The user may quit while an action, such as deleting a run, goes on in a thread. Python waits for it to end.
    if app.unfinished_changes:
        print("Finishing what you asked for...", file=sys.stderr)
    return app.return_code or 0


@contextmanager
def _terminal_while_loading() -> Iterator[None]:
    """Go to the full screen, and keep the keys that are typed meanwhile for the console, unchanged and not echoed."""
    usual_mode = termios.tcgetattr(sys.stdin)
    quiet_mode = list(usual_mode)
    quiet_mode[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
    quiet_mode[tty.IFLAG] &= ~termios.ICRNL  # Enter must stay a carriage return.
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet_mode)
    print(_ENTER_FULL_SCREEN + _CLEAR_AND_GO_HOME, end="", flush=True)
    try:
        yield
    except BaseException:
        print(_LEAVE_FULL_SCREEN, end="", flush=True)  # Otherwise Textual does, when the console closes.
        raise
    finally:
        # Textual restores the mode that it finds, so it must find the usual one.
        termios.tcsetattr(sys.stdin, termios.TCSANOW, usual_mode)


def _draw_first_screenful(snapshot: Snapshot) -> None:
    """Print the tabs and the top of the table of runs, where the console's first screen will have them."""
    width, height = os.get_terminal_size()
    console = Console(width=width)
    preferences = Preferences()
    layout = preferences.run_table_layout
    rows = layout.apply(snapshot.runs, snapshot.studies)
    columns = RunColumns(snapshot, rows).build(preferences.run_table_columns, marked=(), arrangement=layout)
    fitted_columns = fit_columns(columns, width - len(CURSOR) - SCROLLBAR_WIDTH)

    tabs = "   ".join(f"{key} {name.title()}" for name, key in TAB_KEYS.items())
    header = render_cells([column.title for column, _ in fitted_columns], fitted_columns, console)
    lines = [
        [Segment(f"rqa   {tabs}")],
        [Segment("Runs", Style(bold=True))],
        [Segment("Reading the runs…", Style(dim=True))],
        list(Segment.apply_style(header, Style(bold=True))),
    ]
    # The table has about the upper half of the screen, above the preview.
    for row in rows[: (height - _LINES_AROUND_THE_TABLE) // 2 - 1]:
        cells = [column.cell(row, column_width) for column, column_width in fitted_columns]
        lines.append(render_cells(cells, fitted_columns, console))
    for line in lines[: height - 1]:
        console.print(Segments([Segment(" "), *line, Segment.line()]), crop=True)
