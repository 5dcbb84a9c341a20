"""Picking stretches of a passage that could answer a question. The rules are rough, and a reader checks them later."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from random import Random
from typing import NamedTuple

from engine.augment.words import STOP_WORDS, Word, find_words
from engine.data.examples import Span

_LONGEST_ANSWER, _WORDS_AROUND = 6, 40


class PickedAnswer(NamedTuple):
    answer: Span
    context: Span
    """Its sentence and the one before, or as much of those as lies near it."""


def pick_answers(passage: str, per_100_words: float, seed: int) -> list[PickedAnswer]:
    """Names and numbers first, and then other runs of words between stop words. No text is picked twice."""
    words, random = find_words(passage), Random(f"{seed} {passage}".encode(errors="surrogatepass"))
    names, phrases = list(_runs(passage, words, names=True)), list(_runs(passage, words, names=False))
    random.shuffle(names)
    random.shuffle(phrases)
    picks: dict[str, PickedAnswer] = {}
    for first, last in (*names, *phrases):
        if len(picks) >= max(1, round(per_100_words * len(words) / 100)):
            break
        near = words[max(0, first - _WORDS_AROUND) : last + 1 + _WORDS_AROUND]
        around = [word for word in near if 0 <= words[first].sentence - word.sentence <= 1]
        answer = Span(words[first].start, words[last].end)
        end = around[-1].end + (passage[around[-1].end : around[-1].end + 1] in tuple(".!?"))
        picks.setdefault(answer.of(passage).lower(), PickedAnswer(answer, Span(around[0].opening, end)))
    return sorted(picks.values())


def _runs(passage: str, words: Sequence[Word], names: bool) -> Iterator[tuple[int, int]]:
    """The first and last index of each run of fitting words that only blanks part."""
    clauses = [0]
    for word, following in pairwise(words):
        clauses.append(clauses[-1] + bool(passage[word.end : following.start].strip(" ")))

    def fits(index: int) -> bool:
        text = words[index].text
        is_stop_word = re.split("['\u2019]", text.lower())[0] in STOP_WORDS  # "I've" has a capital, and is no name.
        return not is_stop_word and (not names or text[0].isupper() or any(map(str.isdigit, text)))

    for (is_run, _), indices in groupby(range(len(words)), lambda index: (fits(index), clauses[index])):
        first, *others = indices
        # A sentence's first word has a capital whether or not it is a name.
        is_opener = not others and (not first or words[first - 1].sentence != words[first].sentence)
        if is_run and len(others) < _LONGEST_ANSWER and not (names and is_opener):
            yield first, first + len(others)
