"""How each language's answers are split into tokens for EM and F1, and detecting the language from the script.

MLQA's seven languages follow Lewis et al. (2020), and Korean follows KorQuAD 1.0's evaluation script.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache

from engine.data.scripts import mostly_unspaced

_ARTICLES = {
    "en": r"\b(?:a|an|the)\b",
    "es": r"\b(?:un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(?:ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(?:của|là|cái|chiếc|những)\b",
    "ar": "\u0627\u0644",  # MLQA's script removes it inside words too, and our scores must match that script's.
}
MLQA_LANGUAGES = (*_ARTICLES, "hi", "zh")
# Languages written without spaces. Each character is a token, except that Chinese keeps runs of other scripts whole.
_TOKEN_PATTERNS = {"zh": r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+", "ja": r"\S", "th": r"\S"}
_NO_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_KOREAN_QUOTES_AND_BRACKETS = re.compile("['\"<>()\u2018\u2019\u3008-\u300b]")

_SCRIPTS = {
    "han": re.compile("[\u3400-\u4dbf\u4e00-\u9fff]"),
    "kana": re.compile("[\u3041-\u3096\u30a1-\u30fa]"),
    "hangul": re.compile("[\uac00-\ud7a3]"),
    "thai": re.compile("[\u0e01-\u0e5b]"),
}
_ALPHABETIC_WORD = re.compile("[A-Za-z\u00c0-\u0dff]+")  # Latin, Greek, Cyrillic, Arabic and the scripts of India
_CHARACTERS_TO_JUDGE_BY = 500
_MIN_SHARE_OF_KANA = 0.1  # Japanese mixes kana with Han characters, and Chinese has none.
_MIN_SHARE_OF_QUESTIONS = 0.8


def answer_tokens(text: str, language: str | None = None) -> list[str]:
    """Normalize an answer and split it into tokens: lower-case it, and remove punctuation and articles.

    With no language, this follows SQuAD's rule, which knows only ASCII punctuation and English articles.
    """
    text = unicodedata.normalize("NFC", text)  # An accent may be stored in its letter or after it, and looks the same.
    if language == "ko":
        return _KOREAN_QUOTES_AND_BRACKETS.sub(" ", text).lower().translate(_NO_ASCII_PUNCTUATION).split()
    text = text.lower().translate(_NO_ASCII_PUNCTUATION)
    if language:
        text = "".join(character for character in text if unicodedata.category(character)[0] != "P")
    articles = _ARTICLES.get(language or "en")
    if articles:
        text = re.sub(articles, " ", text)
    if language in _TOKEN_PATTERNS:
        return re.findall(_TOKEN_PATTERNS[language], text)
    return text.split()


def language_code(typed: str) -> str:
    """Reduce a language tag such as `ZH-cn` to its ISO 639 code, `zh`. Raises a ValueError for anything else."""
    match = re.fullmatch(r"([a-z]{2,3})(?:[-_]\w+)*", typed.strip().lower())
    if not match:
        raise ValueError("give an ISO 639 code, such as de, zh or ja")
    return match[1]


def count_languages(passages: Iterable[str]) -> Counter[str]:
    """Given each question's passage, count the questions in zh, ja, ko and th. All others count under ""."""
    detect = cache(_detect_language)  # Many questions share a passage.
    return Counter(detect(passage) for passage in passages)


def main_language(counts: Mapping[str, int]) -> str | None:
    """The language of nearly all the questions, given the result of `count_languages`. None if there is none."""
    for language, count in counts.items():
        if language and count >= _MIN_SHARE_OF_QUESTIONS * sum(counts.values()):
            return language
    return None


def _detect_language(passage: str) -> str:
    """Return zh, ja, ko or th by the passage's main script, or "" for a script that many languages share."""
    text = passage[:_CHARACTERS_TO_JUDGE_BY]
    if text.isascii():
        return ""
    characters = {name: len(script.findall(text)) for name, script in _SCRIPTS.items()}
    han_and_kana = characters["han"] + characters["kana"]
    han_language = "ja" if characters["kana"] > _MIN_SHARE_OF_KANA * han_and_kana else "zh"
    # A word in an alphabet weighs as much as one character of these scripts, so that quoted names do not decide.
    weights = {
        "": len(_ALPHABETIC_WORD.findall(text)),
        "ko": characters["hangul"],
        "th": characters["thai"],
        han_language: han_and_kana,
    }
    return max(weights, key=lambda language: weights[language])


def metric_name(language: str | None) -> str:
    """What a message calls the rule by which answers in this language are scored."""
    return "SQuAD's rule" if language is None else f"the rule for the language {language}"


def language_problem(passages: Iterable[str], language: str | None) -> str | None:
    """A warning if the passages have no spaces between words, but `language` is scored by splitting at spaces.

    It has no full stop, so that the caller can continue the last sentence.
    """
    if language in _TOKEN_PATTERNS or not mostly_unspaced(passages):
        return None
    return (
        f"The text has no spaces between words, so {metric_name(language)} gives no F1 to a partly right answer. "
        "Give --language zh, ja or th"
    )
