"""The simple probes: a typo, lower case, filler sentences, and a question cut to its question word."""

from itertools import groupby
from random import Random

from engine.augment.passage import Edit
from engine.augment.probes.change import Change, ProbeSources
from engine.augment.probes.english import LETTERS, find_question_word, question_and_answer_stems, word_stems
from engine.augment.words import STOP_WORDS, find_words
from engine.data.examples import Example

_MIN_TYPO_WORD_LENGTH = 4
_FILLERS_PER_SIDE = 2
_FILLER_WORD_COUNTS = range(5, 41)


def typo(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Swap two neighbouring letters in a content word of the question. The word's first letter stays."""
    question = example.question
    offsets = []
    for word in LETTERS.finditer(question):
        if len(word[0]) < _MIN_TYPO_WORD_LENGTH or word[0].lower() in STOP_WORDS:
            continue
        for offset in range(word.start() + 1, word.end() - 1):
            if question[offset].lower() != question[offset + 1].lower():
                offsets.append(offset)
    if not offsets:
        return None
    offset = random.choice(offsets)
    swapped = question[offset + 1] + question[offset]
    return Change(question=question[:offset] + swapped + question[offset + 2 :])


def lower_case(example: Example, random: Random, sources: ProbeSources) -> Change:
    """Put the question, the passage and the answers into lower case."""
    edits = []
    for offset, character in enumerate(example.passage):
        if character != character.lower():
            edits.append(Edit(offset, offset + 1, character.lower()))
    answers = [_lower_each_letter(text) for text in example.answers]
    return Change(question=_lower_each_letter(example.question), edits=edits, answers=answers)


def _lower_each_letter(text: str) -> str:
    """Lower-case a text letter by letter, as the passage's edits do. `str.lower` treats a final Greek sigma apart."""
    return "".join(character.lower() for character in text)


def filler(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Add two sentences from other passages at each end of the passage.

    They share no content word with the question or its answers, and so cannot answer it.
    """
    avoided_stems = question_and_answer_stems(example)
    fillers: list[str] = []
    for other in sources.unrelated_to(example, random):
        for sentence in _medium_length_sentences(other.passage):
            is_new = sentence not in fillers and sentence not in example.passage
            if is_new and avoided_stems.isdisjoint(word_stems(sentence)):
                fillers.append(sentence)
            if len(fillers) == 2 * _FILLERS_PER_SIDE:
                before = " ".join(fillers[:_FILLERS_PER_SIDE])
                after = " ".join(fillers[_FILLERS_PER_SIDE:])
                end = len(example.passage)
                return Change(edits=[Edit(0, 0, f"{before} "), Edit(end, end, f" {after}")])
    return None


def no_question(example: Example, random: Random, sources: ProbeSources) -> Change | None:
    """Cut the question down to its question word, such as "Who?", to show how much a model guesses without it."""
    question_word = find_question_word(example.question)
    if not question_word:
        return None
    return Change(question=f"{question_word[0].capitalize()}?")


def _medium_length_sentences(text: str) -> list[str]:
    """The sentences of a text that have 5 to 40 words, each ending in a full stop."""
    sentences = []
    for _, group in groupby(find_words(text), lambda word: word.sentence):
        words = list(group)
        if len(words) in _FILLER_WORD_COUNTS:
            sentences.append(text[words[0].start : words[-1].end] + ".")
    return sentences
