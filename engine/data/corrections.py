"""Telling the runs that rqa 0.1 got wrong because of what is in a file, so that studies do not reuse them."""

from dataclasses import dataclass
from typing import Self

from engine.data.examples import DataSet
from engine.data.scripts import is_unspaced
from engine.evaluation.metrics import has_an_empty_gold
from engine.workload import words_and_signs


@dataclass(frozen=True)
class Corrections:
    """What rqa now does with a file that 0.1 did not."""

    examples: bool = False
    """It reads other examples from it."""
    scores: bool = False
    words: bool = False
    """It finds words in its text, which has no blanks."""
    longest_answer: int = 0
    """In words and signs, since the tokenizer is not known here. 0.1 trained an answer that fits no window as none."""
    misread_by_0_2: bool = False
    """rqa 0.2 read other examples from it too."""

    @classmethod
    def of(cls, dataset: DataSet) -> Self:
        places = (example.spans[0].of(example.passage) for example in dataset.examples if example.spans)
        return cls(
            dataset.reread,
            any(has_an_empty_gold(example.answers) for example in dataset.examples),
            any(map(is_unspaced, {example.passage for example in dataset.examples})),
            max(map(words_and_signs, places), default=0),
            dataset.misread_by_0_2,
        )
