"""A passage with answers marked in it."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from rqa_console.reports.render.text import printable

_CHARACTERS_AROUND_A_MARK = 110


class Highlight(NamedTuple):
    start: int
    end: int
    style: str


def marked(passage: str, marks: Sequence[Highlight]) -> Text:
    """The whole passage on one line. Every character keeps its place, so the marks' offsets hold."""
    text = Text(printable(passage.translate({ord(blank): " " for blank in "\r\n\t"})))
    for start, end, style in marks:
        text.stylize(style, start, end)
    return text


class Bracketed(NamedTuple):
    start: int
    end: int
    style: str
    brackets: str


def bracketed(passage: str, marks: Sequence[Bracketed]) -> Text:
    """Brackets repeat what the styles say, for a terminal with no colour."""
    whole = marked(passage, [Highlight(*mark[:3]) for mark in marks])
    # At one place, brackets close before any opens, and the longer mark stands outside.
    inserts = [(mark.start, 1, -mark.end, index, mark.brackets[0], mark.style) for index, mark in enumerate(marks)]
    inserts += [(mark.end, 0, -mark.start, -index, mark.brackets[1], mark.style) for index, mark in enumerate(marks)]
    shown, done = Text(), 0
    for place, *_, bracket, style in sorted(inserts):
        shown.append(whole[done:place] if done < place else "").append(bracket, style)
        done = place
    return shown.append(whole[done:] if done < len(whole) else "")


def excerpt(passage: str, marks: Sequence[Highlight]) -> Text:
    """The stretches around the marks, cut between words."""
    whole, stretches = marked(passage, marks), list[list[int]]()
    for start, end, _ in sorted(marks) or [Highlight(0, 0, "")]:
        first = whole.plain.rfind(" ", 0, max(0, start - _CHARACTERS_AROUND_A_MARK)) + 1
        last = whole.plain.find(" ", end + _CHARACTERS_AROUND_A_MARK) % (len(passage) + 1)
        if stretches and first <= stretches[-1][1] + 1:
            stretches[-1][1] = max(stretches[-1][1], last)
        else:
            stretches.append([first, last])
    shown = Text(" … ").join(whole[first:last] for first, last in stretches)
    return Text.assemble("… " * (stretches[0][0] > 0), shown, " …" * (stretches[-1][1] < len(passage)))
