"""The probe `rename`: a name gives way to an unfamiliar one, in the passage, the question and the answers alike."""

import re
from itertools import pairwise
from random import Random

from engine.augment.passage import Edit
from engine.augment.probes.change import Change, ProbeSources
from engine.augment.probes.english import LETTERS, MONTHS, WEEKDAYS, invented_name, question_word
from engine.augment.words import STOP_WORDS, find_words
from engine.data.examples import Example

_NATIONALITY = re.compile(r"(ish|ese|[aei]ans?|cans?|nch|ic|ists?)$")
_AFTER_AN_ARTICLE = re.compile(r"\b(?:[Tt]he|[Aa]n?)\s+(?:(?:[A-Z][\w.'-]*|of)\s+)*$")


def rename(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    asked = LETTERS.findall(" ".join([example.question, *example.answers]))
    names = [word for word in dict.fromkeys(asked) if _can_be_renamed(word, example)]
    if not names or not question_word(example.question):  # In other languages, capitals need not mark names.
        return None
    old = re.compile(rf"\b{re.escape(random.choice(names))}\b")
    new = invented_name(random, example.passage + example.question)
    edits = [Edit(*found.span(), new) for found in old.finditer(example.passage)]
    return Change(old.sub(new, example.question), edits, [old.sub(new, answer) for answer in example.answers])


def _can_be_renamed(word: str, example: Example) -> bool:
    """It must be a plain name, and no other word may lean on it, as "French" does on "France"."""
    if len(word) < 3 or not word.istitle() or word.lower() in STOP_WORDS:
        return False
    if word in (*MONTHS, *WEEKDAYS) or _NATIONALITY.search(word):
        return False
    everything = " ".join([example.passage, example.question, *example.answers])
    for other in set(LETTERS.findall(everything)) - {word}:
        if other.lower().startswith(word[:4].lower()) or (other[:2] == word[:2] and _NATIONALITY.search(other)):
            return False
    whole = re.compile(rf"\b{re.escape(word)}\b")
    # "The Senate" and "a Methodist" say what a thing is, which a question may need.
    if any(
        _AFTER_AN_ARTICLE.search(everything[max(0, m.start() - 80) : m.start()]) for m in whole.finditer(everything)
    ):
        return False
    words = find_words(example.passage)
    return any(whole.match(this.text) and this.sentence == last.sentence for last, this in pairwise(words))
