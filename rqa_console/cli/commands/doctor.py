"""`doctor`."""

import typer
from rich.table import Table as RichTable
from rich.text import Text

from engine.errors import InputError
from rqa_console.cli.common import AsJson, open_lab, show, show_json
from rqa_console.reports.render.text import one_line

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(context: typer.Context, as_json: AsJson = False) -> None:
    """Check torch, the GPU, WordNet, models, data, disk and database."""
    findings = open_lab(context).doctor()
    problems = [finding.check for finding in findings if finding.state == "problem"]
    if as_json:
        show_json({"ok": not problems, "checks": [finding._asdict() for finding in findings]})
    else:
        grid = RichTable.grid(padding=(0, 2))
        for _ in range(2):
            grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for check, state, found, mend in findings:
            grid.add_row(Text(check), Text(state, _STYLES[state]), Text(one_line(found)))
            if mend:
                grid.add_row("", Text("mend", "dim"), Text(one_line(mend), "bold"))
        show(grid)
    if problems:
        raise InputError(f"To be mended: {', '.join(problems)}.")
