"""Passages with answer spans highlighted in them."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from rqa_console.reports.render.text import terminal_safe

_CONTEXT_CHARACTERS = 110
_WHITE_SPACE_TO_SPACE = str.maketrans("\r\n\t", "   ")


class Highlight(NamedTuple):
    """A span of characters, and the rich style to draw it in."""

    start: int
    end: int
    style: str


class Bracketed(NamedTuple):
    """A highlight that is also enclosed in `brackets`, such as "[]", so that it shows without colour."""

    start: int
    end: int
    style: str
    brackets: str


def bracketed(passage: str, spans: Sequence[Bracketed]) -> Text:
    """The whole passage on one line, with each span styled and enclosed in its brackets."""
    text = _highlighted(passage, [Highlight(span.start, span.end, span.style) for span in spans])

    # Where brackets meet, closing ones come before opening ones, and the longer span stands outside.
    closing_rank, opening_rank = 0, 1
    # Each is (position, order among the brackets at that position, bracket, style).
    insertions = []
    for index, span in enumerate(spans):
        insertions.append((span.start, (opening_rank, -span.end, index), span.brackets[0], span.style))
        insertions.append((span.end, (closing_rank, -span.start, -index), span.brackets[1], span.style))

    result = Text()
    copied_up_to = 0
    for position, _, bracket, style in sorted(insertions):
        if copied_up_to < position:
            result.append(text[copied_up_to:position])
        result.append(bracket, style)
        copied_up_to = position
    if copied_up_to < len(text):
        result.append(text[copied_up_to:])
    return result


def excerpt(passage: str, highlights: Sequence[Highlight]) -> Text:
    """The parts of a passage around its highlights, with "…" for what is left out. With none, its opening."""
    text = _highlighted(passage, highlights)
    ranges = _context_ranges(text.plain, highlights or [Highlight(0, 0, "")])
    body = Text(" … ").join(text[start:end] for start, end in ranges)
    prefix = "… " if ranges[0][0] > 0 else ""
    suffix = " …" if ranges[-1][1] < len(passage) else ""
    return Text.assemble(prefix, body, suffix)


def _context_ranges(text: str, highlights: Sequence[Highlight]) -> list[tuple[int, int]]:
    """The start and end of the text around each highlight, widened to whole words. Ranges that touch are merged."""
    ranges: list[tuple[int, int]] = []
    for highlight in sorted(highlights):
        start = text.rfind(" ", 0, max(0, highlight.start - _CONTEXT_CHARACTERS)) + 1
        end = text.find(" ", highlight.end + _CONTEXT_CHARACTERS)
        if end == -1:
            end = len(text)
        if ranges and start <= ranges[-1][1] + 1:
            start, previous_end = ranges.pop()  # The previous range is replaced by one that covers both.
            end = max(end, previous_end)
        ranges.append((start, end))
    return ranges


def _highlighted(passage: str, highlights: Sequence[Highlight]) -> Text:
    """The whole passage on one line, styled. Every character keeps its position, so that the offsets hold."""
    text = Text(terminal_safe(passage.translate(_WHITE_SPACE_TO_SPACE)))
    for start, end, style in highlights:
        text.stylize(style, start, end)
    return text
