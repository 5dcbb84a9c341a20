"""Asking where to export a table or a figure."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.table import Table
from rqa_console.tui.keys import key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField

if TYPE_CHECKING:
    from rqa_console.reports.page import Page

EXPORT = key("Export", "Write the table, the figure or a whole report to a file")


def ask_to_export(
    screen: LabScreen,
    name: str,
    tables: Sequence[Table],
    figure: Callable[[], Figure | None],
    page: "Callable[[], Page] | None" = None,
) -> None:
    app, warned_of = screen.app, set[Path]()

    def write(typed: dict[str, str]) -> None:
        path = app.lab.export_path(typed["File"].strip())
        if path.is_file() and path not in warned_of:
            warned_of.add(path)
            raise InputError(f"{path} exists. Enter again replaces it.")
        page().save(path) if page and path.suffix.lower() == ".html" else app.lab.export(path, tables, figure)
        app.say(f"Wrote {path}")

    about = "The table goes to .md, .csv, .tex or .json, and the figure to .png, .svg or .pdf."
    about += " A whole report goes to .html." * bool(page)
    app.push_screen(Prompt("Export", [PromptField("File", f"{name}.md")], write, about))
