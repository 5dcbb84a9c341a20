"""The simple probes: a typo, lower case, filler sentences, and a question cut to its question word."""

from itertools import groupby
from random import Random

from engine.augment.passage import Edit
from engine.augment.probes.change import Change, ProbeSources
from engine.augment.probes.english import LETTERS, question_word, stems
from engine.augment.words import STOP_WORDS, find_words
from engine.data.examples import Example

_FILLERS_A_SIDE = 2
_FILLER_WORDS = range(5, 41)


def typo(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Two neighbouring letters change places in a content word of the question. Its first letter stays."""
    text = example.question
    words = [word for word in LETTERS.finditer(text) if len(word[0]) > 3 and word[0].lower() not in STOP_WORDS]
    places = [
        i for word in words for i in range(word.start() + 1, word.end() - 1) if text[i].lower() != text[i + 1].lower()
    ]
    if not places:
        return None
    at = random.choice(places)
    return Change(text[:at] + text[at + 1] + text[at] + text[at + 2 :])


def lower_case(example: Example, random: Random, sources: ProbeSources) -> Change:
    def lowered(text: str) -> str:
        return "".join(map(str.lower, text))  # One by one, as the edits are: a whole word's last sigma differs.

    edits = [Edit(i, i + 1, letter.lower()) for i, letter in enumerate(example.passage) if letter != letter.lower()]
    return Change(lowered(example.question), edits, list(map(lowered, example.answers)))


def filler(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Sentences that share no content word with the question or its answers, and so cannot answer it."""
    avoided = stems(" ".join([example.question, *example.answers]))
    found: dict[str, None] = {}
    for other in sources.unrelated_to(example, random):
        fitting = [one for one in _sentences(other.passage) if avoided.isdisjoint(stems(one))]
        found |= dict.fromkeys(one for one in fitting if one not in example.passage)
        if len(found) >= 2 * _FILLERS_A_SIDE:
            chosen, end = list(found), len(example.passage)
            before, after = (" ".join(chosen[first : first + _FILLERS_A_SIDE]) for first in (0, _FILLERS_A_SIDE))
            return Change(edits=[Edit(0, 0, f"{before} "), Edit(end, end, f" {after}")])
    return None


def no_question(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    return Change(f"{found[0].capitalize()}?") if (found := question_word(example.question)) else None


def _sentences(text: str) -> list[str]:
    grouped = (list(words) for _, words in groupby(find_words(text), lambda word: word.sentence))
    return [f"{text[words[0].start : words[-1].end]}." for words in grouped if len(words) in _FILLER_WORDS]
