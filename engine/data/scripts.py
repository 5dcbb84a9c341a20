"""Words in any writing system.

An *unspaced* script, such as Chinese or Thai, has no spaces between words. There each character counts as a word.
"""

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
_TEXTS_TO_SAMPLE = 200


def is_mark(character: str) -> bool:
    """Whether the character is an accent or a vowel sign, which belongs to the letter before it."""
    return unicodedata.category(character)[0] == "M"


def splits_a_word(text: str, offset: int) -> bool:
    """Whether cutting the text before the character at `offset` would cut a word in two."""
    if not 0 < offset < len(text):
        return False
    neighbours = text[offset - 1 : offset + 1]
    if not all(character.isalnum() or is_mark(character) for character in neighbours):
        return False
    if is_mark(text[offset]):
        return True
    return not UNSPACED_CHARACTER.search(neighbours)


def count_words(text: str) -> int:
    """The number of words. In a script without spaces, each character counts as one and punctuation as none."""
    if not is_unspaced(text):
        return len(text.split())
    return sum(any(map(str.isalnum, word)) for word in WORD.findall(text))


def is_unspaced(text: str) -> bool:
    """Whether a text is mainly in a script without spaces: it has more such characters than space-separated words."""
    return not text.isascii() and len(UNSPACED_CHARACTER.findall(text)) > len(text.split())


def mostly_unspaced(texts: Iterable[str]) -> bool:
    """Whether more than half of the texts are in a script without spaces, judging by the first few."""
    sample = list(islice(texts, _TEXTS_TO_SAMPLE))
    unspaced_count = sum(map(is_unspaced, sample))
    return unspaced_count > len(sample) / 2
