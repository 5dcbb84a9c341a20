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
    """A class of words and a place. The default is every word."""

    words: EditWords = "any"
    place: EditPlace = "any"
    own_answers: int | None = None
    """How many of the passage's first answers are the question's own, if not all. The others are only spared."""

    def __post_init__(self) -> None:
        for name, value, choices in (("edit_words", self.words, EditWords), ("edit_place", self.place, EditPlace)):
            if value not in get_args(choices):
                raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}")

    @property
    def depends_on_question(self) -> bool:
        return self.place in ("answer-sentence", "other-sentences")

    @property
    def needs_wordnet(self) -> bool:
        return self.words not in ("any", "function")

    def in_place(self, text: str, answers: Sequence[Span]) -> list[Word]:
        """The words in its place, of any class."""
        words = find_words(text)
        if self.place == "any":
            return list(words)
        if self.depends_on_question:
            own = answers[: self.own_answers]
            answering = {w.sentence for w in words if any(w.start < a.end and a.start < w.end for a in own)}
            return [word for word in words if (word.sentence in answering) == (self.place == "answer-sentence")]
        lengths, seen, found = Counter(word.sentence for word in words), Counter[int](), []
        for word in words:
            if _THIRDS[int(3 * (seen[word.sentence] + 0.5) / lengths[word.sentence])] == self.place:
                found.append(word)
            seen[word.sentence] += 1
        return found

    def chosen(self, text: str, answers: Sequence[Span]) -> list[Word]:
        """The words in its place that are of its class."""
        return [word for word in self.in_place(text, answers) if self.words == "any" or self._has_class(word.text)]

    def _has_class(self, word: str) -> bool:
        if (word := word.lower()) in STOP_WORDS or self.words == "function":
            return word in STOP_WORDS and self.words == "function"
        return wordnet.word_class(word) == self.words
