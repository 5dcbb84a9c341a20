"""The text cleaning of Lin and Zhou (2022): only lower-case letters remain, with one space between words."""

import re
import unicodedata
from itertools import pairwise

from engine.augment.passage import Passage
from engine.data.examples import Span
from engine.data.spans import trim_span

_REPEATED_SPACES = re.compile(" {2,}")
_APOSTROPHES = "'\u2019"


class _CleaningTable(dict[int, str]):
    """A table for `str.translate` that lower-cases letters, drops apostrophes, and turns all else into spaces.

    It works letter by letter, so that an answer is cleaned in the same way alone as in its passage.
    """

    def __missing__(self, code: int) -> str:
        """Work out and cache the replacement of a character, the first time that it is met."""
        character = chr(code)
        is_letter_or_accent = unicodedata.category(character)[0] in "LM"
        if is_letter_or_accent:
            self[code] = character.lower()
        elif character in _APOSTROPHES:
            self[code] = ""
        else:
            self[code] = " "
        return self[code]


_CLEANING_TABLE = _CleaningTable()


def clean_passage(passage: Passage) -> Passage:
    """Reduce a passage to lower-case words, and move its spans to match. An answer with no letters becomes empty."""
    # Cleaning the text in segments between the spans' ends gives the new offset of each of those ends.
    spans = [*passage.answers, *(mark.span for mark in passage.marks)]  # A mark shows where an earlier edit was made.
    boundaries = sorted({0, len(passage.text), *(offset for span in spans for offset in span)})
    text = ""
    new_offsets = {0: 0}
    for start, end in pairwise(boundaries):
        segment = _REPEATED_SPACES.sub(" ", passage.text[start:end].translate(_CLEANING_TABLE))
        if not text or text.endswith(" "):
            segment = segment.lstrip(" ")
        text += segment
        new_offsets[end] = len(text)
    text = text.rstrip(" ")

    def move(span: Span) -> Span:
        start = min(new_offsets[span.start], len(text))
        end = min(new_offsets[span.end], len(text))
        return trim_span(text, Span(start, end))

    answers = tuple(move(answer) for answer in passage.answers)
    marks = tuple(mark._replace(span=move(mark.span)) for mark in passage.marks)
    return Passage(text, answers, marks)
