"""How each language's answers are cut into tokens for EM and F1, and telling the language from the script.

MLQA's seven languages follow Lewis et al. (2020), and
Korean follows KorQuAD 1.0's evaluation script.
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
    "ar": "\u0627\u0644",  # MLQA's script blanks it out inside words too, and scores must compare with that script's.
}
MLQA_LANGUAGES = (*_ARTICLES, "hi", "zh")
_TOKENS = {"zh": r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+", "ja": r"\S", "th": r"\S"}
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
_MIN_SHARE_OF_KANA = 0.1
_MIN_SHARE_OF_QUESTIONS = 0.8


def answer_tokens(text: str, language: str | None = None) -> list[str]:
    """With no language, by SQuAD's rule, which knows only ASCII punctuation and English articles."""
    text = unicodedata.normalize("NFC", text)  # An accent may be stored in its letter or after it, and looks the same.
    if language == "ko":
        return _KOREAN_QUOTES_AND_BRACKETS.sub(" ", text).lower().translate(_NO_ASCII_PUNCTUATION).split()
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


def count_languages(passages: Iterable[str]) -> Counter[str]:
    """Given each question's passage, count the questions in zh, ja, ko and th. All others count under ""."""
    return Counter(map(cache(_language_by_script), passages))


def main_language(counts: Mapping[str, int]) -> str | None:
    """The language that nearly all of the counted questions are in, if their script tells one."""
    for language, count in counts.items():
        if language and count >= _MIN_SHARE_OF_QUESTIONS * sum(counts.values()):
            return language
    return None


def _language_by_script(passage: str) -> str:
    """Other scripts do not tell a language: Latin, Arabic and Devanagari each serve many."""
    text = passage[:_CHARACTERS_TO_JUDGE_BY]
    if text.isascii():
        return ""
    count = {name: len(script.findall(text)) for name, script in _SCRIPTS.items()}
    han_or_kana = count["han"] + count["kana"]
    # A word in an alphabet weighs as much as one character of these scripts, so that quoted names do not decide.
    weights = {"": len(_ALPHABETIC_WORD.findall(text)), "ko": count["hangul"], "th": count["thai"]}
    weights["ja" if count["kana"] > _MIN_SHARE_OF_KANA * han_or_kana else "zh"] = han_or_kana
    return max(weights, key=weights.__getitem__)


def metric_name(language: str | None) -> str:
    return "SQuAD's rule" if language is None else f"the rule for the language {language}"


def language_problem(passages: Iterable[str], language: str | None) -> str | None:
    if language in _TOKENS or not mostly_unspaced(passages):
        return None
    return (
        f"its text has no blanks between words, so {metric_name(language)} gives a near miss no credit. "
        "Give --language zh, ja or th"
    )
