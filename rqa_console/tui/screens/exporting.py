"""The dialog that exports a table, a figure or a whole report to a file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from rqa_console.lab.run_reports import export_path, write_export
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.table import Table
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.keys import bind
from rqa_console.tui.screens.dialogs import Prompt, PromptField

if TYPE_CHECKING:
    from rqa_console.reports.page import Page

EXPORT = bind("Export", "Write the table, the figure or a whole report to a file")


def ask_to_export(
    app: LabApp,
    default_name: str,
    tables: Sequence[Table],
    make_figure: Callable[[], Figure | None],
    make_page: "Callable[[], Page] | None" = None,
) -> None:
    """Ask for a file name, and write the tables, the figure or the HTML page, as the name's suffix says."""
    warned_paths: set[Path] = set()

    def export(typed: dict[str, str]) -> None:
        path = export_path(app.lab, typed["File"].strip())
        if path.is_file() and path not in warned_paths:
            warned_paths.add(path)
            raise InputError(f"{path} already exists. Press Enter again to replace it.")
        if make_page and path.suffix.lower() == ".html":
            make_page().save(path)
        else:
            write_export(app.lab, path, tables, make_figure)
        app.show_notice(f"Wrote {path}")

    about = "End the name in .md, .csv, .tex or .json for the table, or in .png, .svg or .pdf for the figure."
    if make_page:
        about += " End it in .html for a whole report."
    app.push_screen(Prompt("Export", [PromptField("File", f"{default_name}.md")], export, about))
