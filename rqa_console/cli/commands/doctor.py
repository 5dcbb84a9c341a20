"""The command `doctor`, which checks the installation and the workspace."""

import typer
from rich.table import Table as RichTable
from rich.text import Text

from engine.errors import InputError
from rqa_console.cli.common import AsJson, open_lab, show, show_json
from rqa_console.reports.render.text import one_line

_STATE_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(context: typer.Context, as_json: AsJson = False) -> None:
    """Check the installation and the workspace, and suggest fixes.

    It checks torch, the GPU, WordNet, models, data, the disk and the database.
    """
    findings = open_lab(context).doctor()
    failed_checks = [finding.check for finding in findings if finding.state == "problem"]
    if as_json:
        show_json({"ok": not failed_checks, "checks": [finding._asdict() for finding in findings]})
    else:
        grid = RichTable.grid(padding=(0, 2))
        grid.add_column("check", no_wrap=True)
        grid.add_column("state", no_wrap=True)
        grid.add_column("detail", overflow="fold")
        for check, state, detail, fix in findings:
            grid.add_row(Text(check), Text(state, _STATE_STYLES[state]), Text(one_line(detail)))
            if fix:
                grid.add_row("", Text("fix", "dim"), Text(one_line(fix), "bold"))
        show(grid)
    if failed_checks:
        raise InputError(f"These checks found a problem: {', '.join(failed_checks)}.")
