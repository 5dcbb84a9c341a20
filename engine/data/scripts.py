"""Words in any script. In one that is written without blanks, such as Chinese or Thai, each character is a word."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice

# Thai and Lao, Tibetan, Myanmar, Khmer, kana, and Han with its extensions.
_UNSPACED = (
    "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)
UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
WORD = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")
_TEXTS_TO_JUDGE_BY = 200


def is_mark(character: str) -> bool:
    """An accent or a vowel sign, which belongs to the letter before it."""
    return unicodedata.category(character)[0] == "M"


def splits_a_word(text: str, place: int) -> bool:
    if not 0 < place < len(text):
        return False
    pair = text[place - 1 : place + 1]
    in_letters = all(character.isalnum() or is_mark(character) for character in pair)
    return in_letters and (is_mark(pair[1]) or not UNSPACED_CHARACTER.search(pair))


def count_words(text: str) -> int:
    if not is_unspaced(text):
        return len(text.split())
    return sum(any(map(str.isalnum, word)) for word in WORD.findall(text))


def is_unspaced(text: str) -> bool:
    """Whether it has more characters of such scripts than blank-separated words."""
    return not text.isascii() and len(UNSPACED_CHARACTER.findall(text)) > len(text.split())


def mostly_unspaced(texts: Iterable[str]) -> bool:
    verdicts = list(map(is_unspaced, islice(texts, _TEXTS_TO_JUDGE_BY)))
    return 2 * sum(verdicts) > len(verdicts)
