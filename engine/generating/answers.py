"""Picking stretches of a passage that could answer a question. The rules are rough, and a reader checks them later."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from random import Random
from typing import NamedTuple

from engine.augment.words import STOP_WORDS, Word, find_words
from engine.data.examples import Span

_MAX_ANSWER_WORDS = 6
_CONTEXT_WORDS_EACH_SIDE = 40
_SENTENCE_ENDS = (".", "!", "?")


class PickedAnswer(NamedTuple):
    """A stretch of a passage to ask a question about, and the text around it that the generator sees."""

    answer: Span
    context: Span


def pick_answers(passage: str, per_100_words: float, seed: int) -> list[PickedAnswer]:
    """Pick likely answers at random: names and numbers first, and then other phrases between stop words.

    No text is picked twice. The picks are returned in the order of the passage.
    """
    words = find_words(passage)
    random = Random(f"{seed} {passage}".encode(errors="surrogatepass"))
    names = list(_find_phrases(passage, words, names_only=True))
    phrases = list(_find_phrases(passage, words, names_only=False))
    random.shuffle(names)
    random.shuffle(phrases)

    wanted_count = max(1, round(per_100_words * len(words) / 100))
    picks_by_text: dict[str, PickedAnswer] = {}
    for first, last in names + phrases:
        if len(picks_by_text) >= wanted_count:
            break
        answer = Span(words[first].start, words[last].end)
        context = _find_context(passage, words, first, last)
        picks_by_text.setdefault(answer.of(passage).lower(), PickedAnswer(answer, context))
    return sorted(picks_by_text.values())


def _find_context(passage: str, words: Sequence[Word], first: int, last: int) -> Span:
    """The sentence of the words `first` to `last` and the sentence before it, or as much of those as lies near them."""
    sentence = words[first].sentence
    nearby = words[max(0, first - _CONTEXT_WORDS_EACH_SIDE) : last + 1 + _CONTEXT_WORDS_EACH_SIDE]
    context_words = [word for word in nearby if word.sentence in (sentence - 1, sentence)]
    end = context_words[-1].end
    if passage.startswith(_SENTENCE_ENDS, end):
        end += 1
    start = context_words[0].opening  # This includes any quotes or brackets that open before the word.
    return Span(start, end)


def _find_phrases(passage: str, words: Sequence[Word], names_only: bool) -> Iterator[tuple[int, int]]:
    """Yield the first and last index of each short run of words that has no stop word and no punctuation in it.

    With `names_only`, each word must also begin with a capital or have a digit.
    """
    clauses = _number_clauses(passage, words)

    def run_key(index: int) -> tuple[bool, int]:
        return _can_be_in_answer(words[index].text, names_only), clauses[index]

    for (is_phrase, _), run in groupby(range(len(words)), run_key):
        indices = list(run)
        if not is_phrase or len(indices) > _MAX_ANSWER_WORDS:
            continue
        first = indices[0]
        opens_sentence = first == 0 or words[first - 1].sentence != words[first].sentence
        if names_only and opens_sentence and len(indices) == 1:
            continue  # A sentence's first word has a capital whether or not it is a name.
        yield first, indices[-1]


def _number_clauses(passage: str, words: Sequence[Word]) -> list[int]:
    """For each word, the number of its clause. A new one begins wherever more than spaces lie between two words."""
    clause = 0
    clauses = [clause]
    for word, next_word in pairwise(words):
        if passage[word.end : next_word.start].strip(" "):
            clause += 1
        clauses.append(clause)
    return clauses


def _can_be_in_answer(word: str, names_only: bool) -> bool:
    """Whether the word is no stop word and, with `names_only`, looks like a name or a number."""
    before_apostrophe = re.split("['\u2019]", word.lower())[0]  # "I've" has a capital, and is no name.
    if before_apostrophe in STOP_WORDS:
        return False
    if names_only:
        return word[0].isupper() or any(map(str.isdigit, word))
    return True
