"""Figures and pages in commands: drawn in the terminal, or written to a file."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType

from engine.errors import InputError
from rqa_console.cli.common import console, say
from rqa_console.cli.output import Output
from rqa_console.reports.render.exports import FIGURE_SUFFIXES
from rqa_console.reports.render.table import Table

if TYPE_CHECKING:
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.page import Page
    from rqa_console.reports.scores.grid import GridView

GridFigure = Annotated[
    str | None,
    typer.Option(metavar="bars|heat", help="Draw the table too. -o FILE.png, .svg or .pdf saves the figure."),
]


def picture_in(file: str | None) -> Path | None:
    return Path(file).expanduser() if file and file.lower().endswith(FIGURE_SUFFIXES) else None


def page_in(file: str | None, kind: str | None, as_json: bool) -> Path | None:
    if not file or not file.lower().endswith((".html", ".htm")):
        return None
    if kind or as_json:
        raise InputError(f"{file} would be a page, so it takes no --format or --json.")
    return Path(file).expanduser()


def write_page(page: "Page", path: Path) -> None:
    page.save(path)
    say(f"Wrote {path}", "dim")


def grid_sender(
    figure: str | None, kind: str | None, file: str | None, as_json: bool
) -> Callable[[Table, Callable[[], Any], "GridView"], None]:
    """Checks the flags now, and returns what sends a grid's table and figure where they say."""
    if figure not in (None, "bars", "heat"):
        raise InputError(f"There is no figure {figure!r}. Choose bars or heat.")
    output = Output.of(as_json, kind, None if (picture := picture_in(file)) else file)

    def send(table: Table, as_dict: Callable[[], Any], grid: "GridView") -> None:
        drawn = grid.figure(table.title, figure) if figure or picture else None
        if drawn and picture:
            write_figure(drawn, picture)
        output.send([table], as_dict, [table, *([drawn_figure(drawn)] if drawn and not picture else [])])

    return send


def write_figure(figure: "Figure", path: Path) -> None:
    from rqa_console.reports.figure_files import save_figure

    save_figure(figure, path)
    say(f"Wrote {path}", "dim")


def drawn_figure(figure: "Figure") -> RenderableType:
    from rqa_console.reports.figure_text import draw_figure

    terminal = console()
    return draw_figure(figure, terminal.width, in_colour=bool(terminal.color_system) and not terminal.no_color)
