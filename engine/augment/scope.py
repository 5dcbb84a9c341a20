"""Which of a passage's words an operation may touch: by their class, and by their place."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from engine.augment import wordnet
from engine.augment.words import STOP_WORDS, Word, find_words
from engine.data.examples import Span

EditWords = Literal["any", "noun", "verb", "adjective", "adverb", "function"]
EditPlace = Literal["any", "start", "middle", "end", "answer-sentence", "other-sentences"]
_THIRDS = ("start", "middle", "end")


@dataclass(frozen=True)
class Scope:
    """A restriction of edits to one class of words, and to one place in the passage. The default allows every word."""

    words: EditWords = "any"
    place: EditPlace = "any"
    own_answers: int | None = None
    """How many of the passage's first answers belong to this question, if not all. The rest are only protected."""

    def __post_init__(self) -> None:
        for name, value, choices in (("edit_words", self.words, EditWords), ("edit_place", self.place, EditPlace)):
            if value not in get_args(choices):
                raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}")

    @property
    def depends_on_question(self) -> bool:
        """Whether the place is defined by the answer, so that questions cannot share an edited passage."""
        return self.place in ("answer-sentence", "other-sentences")

    @property
    def needs_wordnet(self) -> bool:
        return self.words not in ("any", "function")

    def select_words(self, text: str, answers: Sequence[Span]) -> list[Word]:
        """The words of the text that are in the part that `place` names, and of the class `words`, such as "noun"."""
        words = self.words_in_place(text, answers)
        if self.words == "any":
            return words
        return [word for word in words if self._is_of_class(word.text.lower())]

    def _is_of_class(self, word: str) -> bool:
        """Whether a lower-case word is of the scope's class. A stop word is always of the class "function"."""
        if self.words == "function":
            return word in STOP_WORDS
        return word not in STOP_WORDS and wordnet.word_class(word) == self.words

    def words_in_place(self, text: str, answers: Sequence[Span]) -> list[Word]:
        """The words in the part of the text that `place` names: a third of each sentence, or certain sentences."""
        words = find_words(text)
        if self.place == "any":
            return list(words)
        if self.place in _THIRDS:
            return _words_in_third(words, self.place)
        # `answers` begins with this question's own, and `own_answers` is their number, or None if all are its own.
        # The rest belong to other questions on the passage.
        answer_sentences = _sentences_with_answers(words, answers[: self.own_answers])
        if self.place == "answer-sentence":
            return [word for word in words if word.sentence in answer_sentences]
        return [word for word in words if word.sentence not in answer_sentences]


def _sentences_with_answers(words: Sequence[Word], answers: Sequence[Span]) -> set[int]:
    """The numbers of the sentences that have a word inside one of the answers."""
    sentences: set[int] = set()
    for answer in answers:
        sentences |= {word.sentence for word in words if word.start < answer.end and answer.start < word.end}
    return sentences


def _words_in_third(words: Sequence[Word], third: str) -> list[Word]:
    """The words that lie in the given third of their sentence: its "start", "middle" or "end"."""
    sentence_lengths = Counter(word.sentence for word in words)
    words_before = Counter[int]()
    selected = []
    for word in words:
        centre = words_before[word.sentence] + 0.5  # The middle of this word, in words from its sentence's start.
        third_index = int(3 * centre / sentence_lengths[word.sentence])
        if _THIRDS[third_index] == third:
            selected.append(word)
        words_before[word.sentence] += 1
    return selected
