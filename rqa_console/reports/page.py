"""A report as one HTML page, which needs no other file and no network. `page.html` is its template."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from rich.text import Text

from engine.files import atomic_write, prepare_output_file
from rqa_console.reports.figure import Figure, Panel, svg_as_uri
from rqa_console.reports.figure_images import marker_character, render_small_panel
from rqa_console.reports.render.narrow_table import narrow_table
from rqa_console.reports.render.table import Column, Table
from rqa_console.reports.render.terminal import style_of
from rqa_console.reports.render.text import terminal_safe
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.diff import Diff

_EXAMPLES_EACH_WAY = 3
_CHARACTERS_ACROSS_A_PRINTED_PAGE = 110


class PageSection(NamedTuple):
    """One table of a page, with its figure, its verdict and the examples that were won and lost."""

    table: Table
    figure: Figure | None
    verdict: Conclusion
    diff: Diff | None = None


@dataclass(frozen=True, repr=False)
class Page:
    """The content of an HTML report on a comparison or a study."""

    title: str
    caveats: Sequence[str]
    """Notes that apply to the whole report. They are shown once at the top, and not under each table."""
    parts: Sequence[PageSection]
    warnings: Sequence[str]
    provenance: Sequence[Table]
    """Tables of the settings, data and machines behind the scores."""
    commands: Sequence[str]
    """The shell commands that repeat the runs."""
    study_file: tuple[str, str] | None = None
    """The name and the text of the study's file."""
    curves: Sequence[Figure] = ()
    """The learning curves. All the panels of a figure have the same lines."""

    def html(self) -> str:
        """Render the page. All of users' text is escaped."""
        environment = Environment(
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_printable_if_text,
        )
        source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        return environment.from_string(source).render(
            page=self,
            table_parts=_table_parts,
            narrow_table=narrow_table,
            cell_classes=_cell_classes,
            panel_images=_panel_images,
            curve_image=_curve_image,
            marker_character=marker_character,
            styled_segments=_styled_segments,
            examples_each_way=_EXAMPLES_EACH_WAY,
        )

    def save(self, path: Path) -> None:
        """Write the page to an HTML file, atomically."""
        text = self.html()
        with atomic_write(prepare_output_file(path)) as temporary:
            temporary.write_text(text, encoding="utf-8")


def _printable_if_text(value: object) -> object:
    """Remove control characters from a value that the template prints."""
    # Jinja's `Markup` is a subclass of str. It must pass unchanged, or it would be escaped a second time.
    return terminal_safe(value) if type(value) is str else value


def _table_parts(table: Table) -> list[Table]:
    """A table cut into parts that each fit the width of a printed page."""
    return table.merged().split(_CHARACTERS_ACROSS_A_PRINTED_PAGE, fold_titles=True)


def _cell_classes(column: Column, cell: str) -> str:
    """A cell's CSS classes: one for its layout, and its colour under the name that the terminal uses."""
    layout = ""
    if column.number_format is not None:
        layout = "number"
    elif column.wraps:
        layout = "wraps"
    return f"{layout} {style_of(column, cell)}"


def _panel_images(figure: Figure) -> list[str]:
    """A data URI for each of a figure's panels, so that the panels can stack on a phone.

    The template puts each in an `img` element, where an SVG cannot run scripts.
    """
    return [replace(figure, title="", panels=[panel], notes=()).as_uri() for panel in figure.panels]


def _curve_image(panel: Panel) -> str:
    """A data URI for a panel of learning curves. It has no legend, since the template writes one for all the panels."""
    return svg_as_uri(render_small_panel(panel))


def _styled_segments(text: Text) -> Iterator[tuple[str, str]]:
    """Cut rich text wherever its style changes. Yields each segment, and the names of the styles that cover it."""
    boundaries = {0, len(text)}
    for span in text.spans:
        boundaries.update((span.start, span.end))
    for start, end in pairwise(sorted(boundaries)):
        styles = [str(span.style) for span in text.spans if span.start <= start < span.end]
        yield text.plain[start:end], " ".join(styles)
