"""What rqa measures in a data file in order to choose a run's settings. It needs no tokenizer."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from engine.data.documents import DOCUMENT_COLUMNS, MIN_DOCUMENTS, document_names
from engine.data.examples import DataSet
from engine.evaluation.languages import count_languages
from engine.workload import count_words_and_punctuation

# Fitted so that the estimate is a little above what BERT's and RoBERTa's tokenizers give on English prose.
_TOKENS_PER_WORD_OR_SIGN = 1.25
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class DataProfile:
    """Counts that add up over files, so that a setting does not depend on how the data is cut into files."""

    labelled: int
    unanswerable: int
    unlabelled: int
    passages: int
    answer_tokens: dict[int, int]
    """From an estimated length in tokens to the number of labelled answers that have it."""
    languages: dict[str, int]
    """As `count_languages` gives them."""
    documents: dict[str, list[str]]
    """A few values of each column that can name a document: enough to tell whether it does."""
    columns: list[str]

    @classmethod
    def of(cls, dataset: DataSet) -> Self:
        examples = dataset.examples
        labelled = len(examples) if dataset.labelled else 0
        answers = [example.spans[0].of(example.passage) for example in examples if example.spans]
        return cls(
            labelled=labelled,
            unanswerable=dataset.unanswerable,
            unlabelled=len(examples) + len(dataset.left_out) - labelled,
            passages=len({example.passage for example in examples}),
            answer_tokens=dict(Counter(map(estimated_tokens, answers))),
            languages=dict(count_languages(example.passage for example in examples)),
            documents={column: sorted(names)[:MIN_DOCUMENTS] for column, names in document_names(examples).items()},
            columns=list(dict.fromkeys(name for example in examples for name, _ in example.columns)),
        )

    @classmethod
    def total(cls, profiles: Sequence["DataProfile"]) -> Self:
        """The profile of several files together."""
        return cls(
            labelled=sum(profile.labelled for profile in profiles),
            unanswerable=sum(profile.unanswerable for profile in profiles),
            unlabelled=sum(profile.unlabelled for profile in profiles),
            passages=sum(profile.passages for profile in profiles),
            answer_tokens=dict(sum((Counter(profile.answer_tokens) for profile in profiles), Counter())),
            languages=dict(sum((Counter(profile.languages) for profile in profiles), Counter())),
            documents={
                column: _distinct(profile.documents[column] for profile in profiles) for column in DOCUMENT_COLUMNS
            },
            columns=_distinct(profile.columns for profile in profiles),
        )

    def answer_length(self, share: float) -> int:
        """The length in tokens that this share of the answers do not exceed. 0 if there are no answers."""
        needed = share * sum(self.answer_tokens.values())
        covered = 0
        for length in sorted(self.answer_tokens):
            covered += self.answer_tokens[length]
            if covered >= needed:
                return length
        return 0


def estimated_tokens(text: str) -> int:
    """Long words and other alphabets take more tokens than their word count suggests, so their bytes count too."""
    by_words = count_words_and_punctuation(text) * _TOKENS_PER_WORD_OR_SIGN
    by_bytes = len(text.encode()) / _BYTES_PER_TOKEN
    return math.ceil(max(by_words, by_bytes))


def _distinct(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(value for values in lists for value in values))
