"""A report as one HTML page, which needs no other file and no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from rich.text import Text

from engine.files import ready_for_writing, replacing
from rqa_console.reports.figure import Figure
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.terminal import style_of
from rqa_console.reports.render.text import printable
from rqa_console.reports.scores.conclusion import Conclusion
from rqa_console.reports.scores.diff import Diff

_EXAMPLES_EACH_WAY = 3
_CHARACTERS_ACROSS_A_SHEET = 110


class PageSection(NamedTuple):
    """A table, with what it shows and the answers behind that."""

    table: Table
    figure: Figure | None
    verdict: Conclusion
    diff: Diff | None = None


@dataclass(frozen=True, repr=False)
class Page:
    title: str
    caveats: Sequence[str]
    parts: Sequence[PageSection]
    warnings: Sequence[str]
    provenance: Sequence[Table]
    commands: Sequence[str]
    study_file: tuple[str, str] | None = None
    """Its name and its text."""

    def html(self) -> str:
        templates = Environment(
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: printable(value) if type(value) is str else value,
        )
        template = templates.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
        return template.render(
            page=self,
            pieces=lambda table: table.merged().split(_CHARACTERS_ACROSS_A_SHEET, fold_titles=True),
            pictures=_pictures,
            stretches=_stretches,
            style_of=style_of,
            examples_each_way=_EXAMPLES_EACH_WAY,
        )

    def save(self, path: Path) -> None:
        text = self.html()
        with replacing(ready_for_writing(path)) as partial:
            partial.write_text(text, encoding="utf-8")


def _pictures(figure: Figure) -> list[str]:
    """One for each panel, so that they can stand in a column on a phone. In an `img`, an SVG can run nothing."""
    return [replace(figure, title="", panels=[panel], notes=()).as_uri() for panel in figure.panels]


def _stretches(text: Text) -> Iterator[tuple[str, str]]:
    """The text in pieces, each with the words of the styles that lie on it."""
    cuts = sorted({0, len(text), *(place for span in text.spans for place in span[:2])})
    for start, end in pairwise(cuts):
        yield text.plain[start:end], " ".join(str(span.style) for span in text.spans if span.start <= start < span.end)
