"""Where a command's figures and HTML pages go: drawn in the terminal, or written to a file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer
from rich.console import RenderableType

from engine.errors import InputError
from rqa_console.cli.common import say
from rqa_console.cli.output import TableOutput
from rqa_console.reports.render.exports import FIGURE_SUFFIXES
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import make_console

if TYPE_CHECKING:
    from rqa_console.reports.figure import Figure
    from rqa_console.reports.page import Page
    from rqa_console.reports.scores.grid import GridView

GridFigure = Annotated[
    str | None,
    typer.Option(
        metavar="bars|heat",
        help="Also draw the table as bars or a heat map. -o FILE.png, .svg or .pdf saves the figure.",
    ),
]


@dataclass(frozen=True)
class GridOutput:
    """Where a grid of scores goes, as a table and perhaps also as a figure."""

    table_output: TableOutput
    figure_kind: str | None
    """The value of `--figure`, which is "bars" or "heat"."""
    image_path: Path | None
    """The file to save the figure in. With none, the figure is drawn in the terminal."""

    @classmethod
    def from_flags(cls, figure_kind: str | None, as_json: bool, table_format: str | None, file: str | None) -> Self:
        """Check `--figure`, `--json`, `--format` and `--output`, whose file may be for the table or the figure."""
        if figure_kind not in (None, "bars", "heat"):
            raise InputError(f"There is no figure {figure_kind!r}. Choose bars or heat.")
        image_path = as_image_path(file)
        table_file = None if image_path else file
        return cls(TableOutput.from_flags(as_json, table_format, table_file), figure_kind, image_path)

    def send(self, table: Table, as_dict: Callable[[], Any], grid: "GridView") -> None:
        """Print or write a grid's table, and its figure if one was asked for. `as_dict()` gives the JSON."""
        on_screen: list[Table | RenderableType] = [table]
        wants_figure = self.figure_kind or self.image_path
        figure = grid.figure(table.title, self.figure_kind) if wants_figure else None
        if figure and self.image_path:
            write_figure(figure, self.image_path)
        elif figure:
            on_screen.append(figure_for_terminal(figure))
        self.table_output.send([table], as_dict, on_screen)


def as_image_path(file: str | None) -> Path | None:
    """The value of `--output` as a path, if it names an image file."""
    if file and file.lower().endswith(FIGURE_SUFFIXES):
        return Path(file).expanduser()
    return None


def as_page_path(file: str | None, table_format: str | None, as_json: bool) -> Path | None:
    """The value of `--output` as a path, if it names an HTML file. Raises if another format was also asked for."""
    if not file or not file.lower().endswith((".html", ".htm")):
        return None
    if table_format or as_json:
        raise InputError(f"{file} is an HTML page, so it takes no --format or --json. Leave that flag out.")
    return Path(file).expanduser()


def write_page(page: "Page", path: Path) -> None:
    page.save(path)
    say(f"Wrote {path}", "dim")


def write_figure(figure: "Figure", path: Path) -> None:
    from rqa_console.reports.figure_files import save_figure

    save_figure(figure, path)
    say(f"Wrote {path}", "dim")


def figure_for_terminal(figure: "Figure") -> RenderableType:
    """A figure drawn in characters, at the terminal's width and in colour if the terminal has it."""
    from rqa_console.reports.figure_text import draw_figure

    console = make_console()
    has_colour = bool(console.color_system) and not console.no_color
    return draw_figure(figure, console.width, in_colour=has_colour)
