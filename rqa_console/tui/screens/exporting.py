"""Asking where to export a table or a figure."""

from collections.abc import Callable, Sequence
from pathlib import Path

from textual.binding import Binding

from engine.errors import InputError
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.table import Table
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, Question

EXPORT = Binding("e", "export", "Export", tooltip="Write the table or the figure to a file")


def ask_to_export(screen: LabScreen, name: str, tables: Sequence[Table], figure: Callable[[], Figure | None]) -> None:
    app, warned_of = screen.app, set[Path]()

    def write(typed: dict[str, str]) -> None:
        path = app.lab.export_path(typed["File"].strip())
        if path.is_file() and path not in warned_of:
            warned_of.add(path)
            raise InputError(f"{path} exists. Enter again replaces it.")
        app.say(f"Wrote {app.lab.export(path, tables, figure)}")

    about = "The table goes to .md, .csv, .tex or .json, and the figure to .png, .svg or .pdf."
    app.push_screen(Prompt("Export", [Question("File", f"{name}.md")], write, about))
