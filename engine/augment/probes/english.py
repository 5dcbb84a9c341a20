"""Rough helpers for English text, which the probes share. They use no part-of-speech tagger."""

import re
from random import Random

from engine.augment.words import STOP_WORDS
from engine.data.examples import Example

_QUESTION_WORD = re.compile(r"\b(what|which|who|whom|whose|when|where|why|how)\b", re.IGNORECASE)
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
LETTERS = re.compile(r"[^\W\d_]+")
_WORD = re.compile(r"[^\W_]+")
_STEM_LENGTH = 4
_CONSONANTS = "bdfgklmnprstvz"
_VOWELS = "aeiou"
_NAME_ENDINGS = ("n", "r", "l", "k", "ra", "no", "vin", "ski", "ton", "mar")


def find_question_word(question: str) -> re.Match[str] | None:
    """Find the word that asks the question. That is the first, except in "When Ada died, who built it?"."""
    matches = list(_QUESTION_WORD.finditer(question))
    if not matches:
        return None
    first = matches[0]
    if len(matches) > 1 and first[0].lower() == "when" and "," in question[: matches[1].start()]:
        return matches[1]
    return first


def word_stems(text: str) -> set[str]:
    """The first four letters of each word that is not a stop word, so that "build" and "built" count as the same."""
    return {word[:_STEM_LENGTH] for word in _WORD.findall(text.lower()) if word not in STOP_WORDS}


def question_and_answer_stems(example: Example) -> set[str]:
    """The stems of an example's question and answers. Text that shares none of them cannot answer the question."""
    return word_stems(" ".join([example.question, *example.answers]))


def invent_name(random: Random, existing_text: str) -> str:
    """Make up a pronounceable name whose first letters occur nowhere in `existing_text`."""
    while True:
        syllables = [random.choice(_CONSONANTS) + random.choice(_VOWELS) for _ in range(2)]
        name = "".join(syllables) + random.choice(_NAME_ENDINGS)
        if name[:_STEM_LENGTH] not in existing_text.lower():
            return name.capitalize()
