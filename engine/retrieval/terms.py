"""Splitting text into the terms by which BM25 matches a question to a window."""

import re
import unicodedata
from functools import cache
from itertools import pairwise

from Stemmer import Stemmer

from engine.data.scripts import UNSPACED_CHARACTER

TERMS_VERSION = 1
"""Raise this when a text would give other terms, so that cached indexes are not used."""

# Korean has spaces, but joins particles to its words, so whole words would seldom match.
_UNSPACED_RUN = re.compile(f"((?:{UNSPACED_CHARACTER.pattern}|[\uac00-\ud7a3])+)")
# `\w` leaves out accents that have no composed form, and the vowel signs of India's scripts.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")


def search_terms(text: str) -> list[str]:
    """A text's words, in lower case and stemmed as English. All punctuation is ignored, so nothing is an operator.

    A script without spaces gives each character, and each pair of neighbouring ones.
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    pieces = [text] if text.isascii() else _UNSPACED_RUN.split(text)  # Spaced and unspaced text alternate.
    words = _WORD.findall(" ".join(pieces[::2]))
    terms: list[str] = Stemmer("english", 0).stemWords(words)  # A stemmer cannot be shared between threads.
    for run in pieces[1::2]:
        terms += run
        terms += [first + second for first, second in pairwise(run)]
    return terms


def question_terms(question: str) -> list[str]:
    """A question's distinct terms, without English stop words unless it has no others.

    Words such as "what" and "did" are rare in documents, so BM25 would take them for telling ones.
    """
    terms = list(dict.fromkeys(search_terms(question)))
    return [term for term in terms if term not in _stop_terms()] or terms


@cache
def _stop_terms() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN_PLUS

    return frozenset(search_terms(" ".join(STOPWORDS_EN_PLUS)))
