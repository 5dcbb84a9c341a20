"""The little English that the probes know. It takes no tagger, and so is rough."""

import re
from random import Random

from engine.augment.words import STOP_WORDS

QUESTION_WORD = re.compile(r"\b(what|which|who|whom|whose|when|where|why|how)\b", re.IGNORECASE)
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
LETTERS = re.compile(r"[^\W\d_]+")
_WORD = re.compile(r"[^\W_]+")
_STEM_LENGTH = 4


def question_word(question: str) -> re.Match[str] | None:
    """The first, unless it opens a clause before the question, as in "When Ada died, who built it?"."""
    found = list(QUESTION_WORD.finditer(question))
    if len(found) > 1 and found[0][0].lower() == "when" and "," in question[: found[1].start()]:
        return found[1]
    return next(iter(found), None)


def stems(text: str) -> set[str]:
    """The first letters of each content word, so that "build" meets "built"."""
    return {word[:_STEM_LENGTH] for word in _WORD.findall(text.lower()) if word not in STOP_WORDS}


def invented_name(random: Random, taken: str) -> str:
    """A name that can be pronounced, and that is nowhere in `taken`."""
    while True:
        syllables = (random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(2))
        name = "".join(syllables) + random.choice(["n", "r", "l", "k", "ra", "no", "vin", "ski", "ton", "mar"])
        if name[:_STEM_LENGTH] not in taken.lower():
            return name.capitalize()
