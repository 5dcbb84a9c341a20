"""Finding a text's words and sentences, with their offsets, and the list of English stop words."""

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
_TEXT_BETWEEN_SPACES = re.compile(r"\S+")
_MRQA_MARKER = re.compile(r"\[(?:DOC|PAR|TLE|SEP)\]")
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\n\r]|\[[A-Z]{3}\]")


class Word(NamedTuple):
    """A word of a text: what stands between two spaces, without the punctuation around it. `$3.50` is one word.

    In a script that is written without spaces, each character is a word.
    """

    start: int
    end: int
    text: str
    sentence: int
    """The number of the word's sentence, from 0."""
    opening: int
    """The offset of the quotes or brackets that open before the word, or `start` if there are none."""


@lru_cache(maxsize=8)  # Every copy of a passage starts from the same words.
def find_words(text: str) -> tuple[Word, ...]:
    """Split a text into words, and number their sentences. Lone punctuation and markers such as [PAR] are skipped."""
    chunk_pattern = WORD if is_unspaced(text) else _TEXT_BETWEEN_SPACES
    words: list[Word] = []
    sentence = 0
    for chunk in chunk_pattern.finditer(text):
        if not any(map(str.isalnum, chunk[0])) or _MRQA_MARKER.fullmatch(chunk[0]):
            continue
        start, end = chunk.span()
        if words:
            start = max(start, words[-1].end)  # The previous word may have taken a combining mark from this chunk.
        while _is_punctuation(text[start]):
            start += 1
        while _is_punctuation(text[end - 1]):
            end -= 1
        while end < len(text) and is_mark(text[end]):  # An accent or a vowel sign belongs to the letter before it.
            end += 1
        if words and _ends_sentence(words[-1].text, gap=text[words[-1].end : start]):
            sentence += 1
        opening = chunk.start()  # Before any quotes or brackets that open the word.
        words.append(Word(start, end, text[start:end], sentence, opening))
    return tuple(words)


def _is_punctuation(character: str) -> bool:
    """Whether a character is punctuation to strip from a word's ends. %, # and @ count as part of the word."""
    return unicodedata.category(character)[0] == "P" and character not in "%#@"


def _ends_sentence(word: str, gap: str) -> bool:
    """Whether a sentence ends in the `gap` that follows a word. The full stop of "Dr." or "U.S." does not end one."""
    is_initials = all(len(part) == 1 and part.isalpha() for part in word.split("."))
    if word.lower() in _ABBREVIATIONS or is_initials:
        gap = gap.removeprefix(".")
    return bool(_SENTENCE_END.search(gap))
