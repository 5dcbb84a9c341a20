"""Words, sentences and stop words, found without changing the text."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from engine.data.scripts import WORD, is_mark, is_unspaced

STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every either neither no all both few many much more most other such
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers
    herself it its itself they them their theirs themselves who whom whose which what when where why how
    am is are was were be been being have has had having do does did doing done
    can could may might must shall should will would
    about above across after against along among around as at before behind below between by down during for from
    in into near of off on onto out over per since through to toward towards under until up upon with within without
    and or but nor so yet if because although though while whether than then there here
    not only also just very too again ever once own same
    """.split()  # noqa: SIM905 - as prose, related words can share a line
)
_ABBREVIATIONS = frozenset({"mr", "mrs", "ms", "dr", "prof", "st", "mt", "gen", "sen", "gov", "rep", "jr", "sr", "vs"})
_CHUNK = re.compile(r"\S+")
_MRQA_MARKER = re.compile(r"\[(?:DOC|PAR|TLE|SEP)\]")
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\n\r]|\[[A-Z]{3}\]")


class Word(NamedTuple):
    """A run of non-blanks that has a letter or digit, less the punctuation around it. `$3.50` is one word.

    In a text without blanks, it is one character.
    """

    start: int
    end: int
    text: str
    sentence: int
    opening: int
    """Where its opening quotes or brackets begin."""


@lru_cache(maxsize=8)  # Every copy of a passage starts from the same words.
def find_words(text: str) -> tuple[Word, ...]:
    words: list[Word] = []
    sentence = 0
    for chunk in (WORD if is_unspaced(text) else _CHUNK).finditer(text):
        if not any(map(str.isalnum, chunk[0])) or _MRQA_MARKER.fullmatch(chunk[0]):
            continue
        start, end = chunk.span()
        start = max(start, words[-1].end if words else 0)
        while _is_punctuation(text[start]):
            start += 1
        while _is_punctuation(text[end - 1]):
            end -= 1
        while end < len(text) and is_mark(text[end]):
            end += 1
        if words:
            sentence += _ends_sentence(words[-1].text, text[words[-1].end : start])
        words.append(Word(start, end, text[start:end], sentence, chunk.start()))
    return tuple(words)


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in "%#@"


def _ends_sentence(word: str, gap: str) -> bool:
    abbreviated = word.lower() in _ABBREVIATIONS or all(len(part) == 1 and part.isalpha() for part in word.split("."))
    return bool(_SENTENCE_END.search(gap.removeprefix(".") if abbreviated else gap))
