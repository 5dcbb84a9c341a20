"""How each language's answers are cut into tokens for EM and F1. MLQA's seven follow Lewis et al. (2020)."""

import re
import string
import unicodedata
from collections.abc import Iterable

from engine.data.scripts import mostly_unspaced

_ARTICLES = {
    "en": r"\b(?:a|an|the)\b",
    "es": r"\b(?:un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(?:ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(?:của|là|cái|chiếc|những)\b",
    "ar": "\u0627\u0644",  # MLQA's script blanks it out inside words too, and scores must compare with that script's.
}
MLQA_LANGUAGES = (*_ARTICLES, "hi", "zh")
_TOKENS = {"zh": r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+", "ja": r"\S", "th": r"\S"}
_NO_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)


def answer_tokens(text: str, language: str | None = None) -> list[str]:
    """With no language, by SQuAD's rule, which knows only ASCII punctuation and English articles."""
    text = text.lower().translate(_NO_ASCII_PUNCTUATION)
    if language:
        text = "".join(character for character in text if unicodedata.category(character)[0] != "P")
    if articles := _ARTICLES.get(language or "en"):
        text = re.sub(articles, " ", text)
    return re.findall(_TOKENS[language], text) if language in _TOKENS else text.split()


def language_code(typed: str) -> str:
    """`zh` for `ZH-cn`."""
    if not (match := re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)*", typed.strip().lower())):
        raise ValueError("give an ISO 639 code, such as de, zh or ja")
    return match[1]


def metric_name(language: str | None) -> str:
    return "SQuAD's rule" if language is None else f"the rule for the language {language}"


def language_problem(passages: Iterable[str], language: str | None) -> str | None:
    if language in _TOKENS or not mostly_unspaced(passages):
        return None
    return (
        f"its text has no blanks between words, so {metric_name(language)} gives a near miss no credit. "
        "Give --language zh, ja or th"
    )
