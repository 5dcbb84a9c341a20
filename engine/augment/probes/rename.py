"""The probe `rename`: replace a name by an invented one, in the passage, the question and the answers alike."""

import re
from itertools import pairwise
from random import Random

from engine.augment.passage import Edit
from engine.augment.probes.change import Change, ProbeSources
from engine.augment.probes.english import LETTERS, MONTHS, WEEKDAYS, find_question_word, invent_name
from engine.augment.words import STOP_WORDS, find_words
from engine.data.examples import Example

_NATIONALITY_ENDING = re.compile(r"(ish|ese|[aei]ans?|cans?|nch|ic|ists?)$")
# Matches text that ends in an article, or in an article and the start of a longer name, such as "the Bank of ".
_ENDS_IN_ARTICLE = re.compile(r"\b(?:[Tt]he|[Aa]n?)\s+(?:(?:[A-Z][\w.'-]*|of)\s+)*$")
_CHARACTERS_TO_SEARCH_FOR_ARTICLE = 80


def rename(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Pick a name from the question or the answers, and replace it everywhere by an invented one."""
    words = LETTERS.findall(" ".join([example.question, *example.answers]))
    names = [word for word in dict.fromkeys(words) if _can_be_renamed(word, example)]
    is_english = find_question_word(example.question) is not None  # In other languages, capitals need not mark names.
    if not names or not is_english:
        return None
    old_name = _whole_word_pattern(random.choice(names))
    new_name = invent_name(random, example.passage + example.question)
    return Change(
        question=old_name.sub(new_name, example.question),
        edits=[Edit(match.start(), match.end(), new_name) for match in old_name.finditer(example.passage)],
        answers=[old_name.sub(new_name, answer) for answer in example.answers],
    )


def _can_be_renamed(word: str, example: Example) -> bool:
    """Whether a word is a plain proper name, which can be replaced without losing anything that the question needs."""
    if len(word) < 3 or not word.istitle() or word.lower() in STOP_WORDS:
        return False
    if word in (*MONTHS, *WEEKDAYS) or _NATIONALITY_ENDING.search(word):
        return False
    all_text = " ".join([example.passage, example.question, *example.answers])
    if _has_related_word(word, all_text):  # Renaming "France" would cut its link to "French".
        return False
    # "The Senate" and "a Methodist" say what a thing is, which a question may need.
    if _follows_an_article(word, all_text):
        return False
    return _occurs_inside_a_sentence(word, example.passage)


def _has_related_word(name: str, text: str) -> bool:
    """Whether another word of the text seems to derive from the name, as "French" does from "France"."""
    for other in set(LETTERS.findall(text)) - {name}:
        if other.lower().startswith(name[:4].lower()):  # As in "Italy" and "Italian".
            return True
        if other[:2] == name[:2] and _NATIONALITY_ENDING.search(other):  # As in "France" and "French".
            return True
    return False


def _follows_an_article(name: str, text: str) -> bool:
    """Whether the name comes after "the" or "a" anywhere in the text, alone or as part of a longer name."""
    for match in _whole_word_pattern(name).finditer(text):
        search_from = max(0, match.start() - _CHARACTERS_TO_SEARCH_FOR_ARTICLE)
        if _ENDS_IN_ARTICLE.search(text[search_from : match.start()]):
            return True
    return False


def _occurs_inside_a_sentence(name: str, passage: str) -> bool:
    """Whether the name occurs other than as a sentence's first word, where any word would have a capital."""
    pattern = _whole_word_pattern(name)
    word_pairs = pairwise(find_words(passage))
    return any(pattern.match(word.text) and word.sentence == previous.sentence for previous, word in word_pairs)


def _whole_word_pattern(word: str) -> re.Pattern[str]:
    return re.compile(rf"\b{re.escape(word)}\b")
