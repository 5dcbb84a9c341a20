"""The loss `mentions`, and what it trains on: whole questions, with every mention of their answers marked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from engine.data.spans import mentions
from engine.data.windows import Window, Windows
from engine.model.device import Device
from engine.training.batches import Pool

# A question's windows are all in memory at once.
MAX_WINDOWS = 8
_NO_ANSWER = (0, 0)


@dataclass(frozen=True, slots=True)
class MarkedWindow(Window):
    mentions: Sequence[tuple[int, int]]
    """The first and last token of each."""


@dataclass(frozen=True)
class QuestionWindows:
    """A question's windows. Its length is in tokens."""

    windows: Sequence[MarkedWindow]
    has_label: bool = True

    def __len__(self) -> int:
        return sum(map(len, self.windows))

    def thinned(self, share_without_mention: float, random: np.random.Generator) -> Self:
        """Keeps the windows with the labelled place, then those with a mention, then some of the others."""
        shuffled = [self.windows[index] for index in random.permutation(len(self.windows))]
        shuffled.sort(key=lambda window: (window.answer == _NO_ANSWER, not window.mentions))
        if not shuffled[0].mentions:
            # Each window must say "no answer" by itself, so they share no softmax. With no label, a teacher decides.
            others = [] if self.has_label else shuffled[1:MAX_WINDOWS]
            return replace(self, windows=[replace(shuffled[0], mentions=[_NO_ANSWER]), *others])
        kept = [window for window in shuffled if window.mentions or random.random() < share_without_mention]
        return replace(self, windows=kept[:MAX_WINDOWS])


class QuestionPool(Pool[QuestionWindows]):
    """The trainable questions. An unlabelled one counts as having an answer, since it may."""

    def __init__(self, datasets: Sequence[Windows]) -> None:
        examples, has_answer = [], []
        for windows in datasets:
            trainable = np.unique(windows.example_of[windows.trainable()])
            may_hold = windows.hold_answers() | windows.lack_labels()
            examples.append(trainable)
            has_answer.append(np.isin(trainable, windows.example_of[may_hold]))
        super().__init__(datasets, examples, has_answer)

    def windows_of(self, index: int) -> tuple[Windows, range]:
        windows, number = self._datasets[self._part[index]], self._example[index]
        return windows, range(*np.searchsorted(windows.example_of, [number, number + 1]))

    def __getitem__(self, index: int) -> QuestionWindows:
        windows, rows = self.windows_of(index)
        example = windows.examples[self._example[index]]
        places = {*example.spans, *(span for text in example.answers for span in mentions(example.passage, text))}
        marked = []
        for row in rows:
            w = windows[row]
            found = sorted(
                {w.answer, *(windows.tokens_of(row, place) or _NO_ANSWER for place in places)} - {_NO_ANSWER}
            )
            layout = w.ids, w.segments, w.passage_start, w.passage_length, w.answer
            marked.append(MarkedWindow(*layout, found, dataset=w.dataset, index=row))
        return QuestionWindows(marked, example.has_label)


def any_mention_loss(logits: Tensor, questions: Sequence[QuestionWindows], device: Device) -> Tensor:
    """Each question's loss. One softmax spans its windows, as the decoder compares them, and any mention is right.

    `logits` are those of all their windows in turn, shaped (windows, width, 2).
    """
    put = device.put
    windows = [window for question in questions for window in question.windows]
    owner = np.repeat(range(len(questions)), [len(question.windows) for question in questions])  # (windows,)
    owns = put(owner == np.arange(len(questions))[:, None]).bool()  # (questions, windows)
    # Each mention's window, first token and last token: three of (mentions,)
    row, first, last = put(np.array([(i, *place) for i, w in enumerate(windows) for place in w.mentions])).T
    of_all = torch.where(owns[..., None], logits.logsumexp(1), -torch.inf).logsumexp(1)  # (questions, 2)
    scores = logits[row, first, 0] + logits[row, last, 1]  # (mentions,)
    of_mentions = torch.where(owns[:, row], scores, -torch.inf).logsumexp(1)  # (questions,)
    return (of_all.sum(1) - of_mentions) / 2
