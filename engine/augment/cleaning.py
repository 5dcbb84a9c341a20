"""The paper's cleaning: lower-case letters, with one blank between words."""

import re
import unicodedata
from itertools import pairwise

from engine.augment.passage import Passage
from engine.data.examples import Span
from engine.data.spans import trimmed

_BLANKS = re.compile(" {2,}")


class _Letters(dict[int, str]):
    """A table for `str.translate`. Letter by letter, so that an answer is cleaned the same alone as in its passage."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        kept = unicodedata.category(character)[0] in "LM"
        self[code] = character.lower() if kept else "" if character in "'\u2019" else " "
        return self[code]


_LETTERS = _Letters()


def cleaned(passage: Passage) -> Passage:
    """An answer that had no letters ends up as an empty span."""
    spans = [*passage.answers, *(mark.span for mark in passage.marks)]
    cuts = sorted({0, len(passage.text), *(offset for span in spans for offset in span)})
    text, offsets = "", {0: 0}
    for start, end in pairwise(cuts):
        part = _BLANKS.sub(" ", passage.text[start:end].translate(_LETTERS))
        text += part.lstrip(" ") if text[-1:] in ("", " ") else part
        offsets[end] = len(text)
    text = text.rstrip(" ")

    def moved(span: Span) -> Span:
        return trimmed(text, Span(*(min(offsets[offset], len(text)) for offset in span)))

    marks = (mark._replace(span=moved(mark.span)) for mark in passage.marks)
    return Passage(text, tuple(map(moved, passage.answers)), tuple(marks))
