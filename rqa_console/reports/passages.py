"""A passage with answers marked in it."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from rqa_console.reports.text import printable

_CHARACTERS_AROUND_A_MARK = 110


class Mark(NamedTuple):
    start: int
    end: int
    style: str


def marked(passage: str, marks: Sequence[Mark]) -> Text:
    """The whole passage on one line. Every character keeps its place, so the marks' offsets hold."""
    text = Text(printable(passage.translate({ord(blank): " " for blank in "\r\n\t"})))
    for start, end, style in marks:
        text.stylize(style, start, end)
    return text


def excerpt(passage: str, marks: Sequence[Mark]) -> Text:
    """The stretches around the marks, cut between words."""
    whole, stretches = marked(passage, marks), list[list[int]]()
    for start, end, _ in sorted(marks) or [Mark(0, 0, "")]:
        first = whole.plain.rfind(" ", 0, max(0, start - _CHARACTERS_AROUND_A_MARK)) + 1
        last = whole.plain.find(" ", end + _CHARACTERS_AROUND_A_MARK) % (len(passage) + 1)
        if stretches and first <= stretches[-1][1] + 1:
            stretches[-1][1] = max(stretches[-1][1], last)
        else:
            stretches.append([first, last])
    shown = Text(" … ").join(whole[first:last] for first, last in stretches)
    return Text.assemble("… " * (stretches[0][0] > 0), shown, " …" * (stretches[-1][1] < len(passage)))
