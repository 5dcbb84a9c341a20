"""The loss `mentions`, and what it trains on: whole questions, with every mention of their answers marked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from engine.data.examples import Span
from engine.data.spans import find_mentions
from engine.data.windows import Window, Windows
from engine.model.device import Device
from engine.training.batches import Pool

# The most windows of one question to train on, since they are all in memory at once.
MAX_WINDOWS = 8
_NO_ANSWER = (0, 0)


@dataclass(frozen=True, slots=True)
class MarkedWindow(Window):
    """A window, and every place in it where one of its question's answers is mentioned."""

    mentions: Sequence[tuple[int, int]]
    """The first and last token of each mention."""


@dataclass(frozen=True)
class QuestionWindows:
    """A question's windows. Its length is their number of tokens."""

    windows: Sequence[MarkedWindow]
    has_label: bool = True

    def __len__(self) -> int:
        return sum(map(len, self.windows))

    def subsample(self, share_without_mention: float, random: np.random.Generator) -> Self:
        """Choose at most `MAX_WINDOWS` windows to train on.

        First come those with the labelled answer, then those that mention its text elsewhere, and then a random
        share of the others.
        """
        ranked = [self.windows[index] for index in random.permutation(len(self.windows))]
        ranked.sort(key=lambda window: (window.answer == _NO_ANSWER, not window.mentions))
        if ranked[0].mentions:
            chosen = [window for window in ranked if window.mentions or random.random() < share_without_mention]
            return replace(self, windows=chosen[:MAX_WINDOWS])

        # No window mentions an answer, so the target is "no answer". Every window should predict that on its own, which
        # a softmax over several would not teach. So only one window is trained on.
        chosen = [replace(ranked[0], mentions=[_NO_ANSWER])]
        if not self.has_label:  # The answer may be in any window, and a teacher model gives the targets.
            chosen += ranked[1:MAX_WINDOWS]
        return replace(self, windows=chosen)


class QuestionPool(Pool[QuestionWindows]):
    """A pool whose items are the trainable questions. An unlabelled one counts as having an answer, since it may."""

    def __init__(self, datasets: Sequence[Windows]) -> None:
        """Pool the trainable questions of the data sets. An unlabelled one counts as having an answer, as it may."""
        examples = []
        has_answer = []
        for windows in datasets:
            trainable_examples = np.unique(windows.example_of[windows.trainable()])
            may_hold_answer = windows.hold_answers() | windows.lack_labels()
            examples.append(trainable_examples)
            has_answer.append(np.isin(trainable_examples, windows.example_of[may_hold_answer]))
        super().__init__(datasets, examples, has_answer)

    def locate(self, index: int) -> tuple[Windows, range]:
        """The data set of the question at this pool index, and the indices there of all the question's windows."""
        windows = self._datasets[self._dataset_index[index]]
        example_index = self._example_index[index]
        start, end = np.searchsorted(windows.example_of, [example_index, example_index + 1])
        return windows, range(start, end)

    def __getitem__(self, index: int) -> QuestionWindows:
        """A question's windows, marked with its labelled answers and with every other mention of their texts."""
        windows, window_indices = self.locate(index)
        example = windows.examples[self._example_index[index]]
        spans = set(example.spans)
        for answer in example.answers:
            spans.update(find_mentions(example.passage, answer))
        marked = [_mark_window(windows, window_index, spans) for window_index in window_indices]
        return QuestionWindows(marked, example.has_label)


def _mark_window(windows: Windows, index: int, spans: set[Span]) -> MarkedWindow:
    """The window at `index`, marked with the tokens of those character `spans` of the passage that it holds whole."""
    window = windows[index]
    token_spans = {window.answer}
    for span in spans:
        tokens = windows.tokens_of(index, span)
        if tokens:
            token_spans.add(tokens)
    token_spans.discard(_NO_ANSWER)  # This is `window.answer` in a window that lacks the labelled answer.
    return MarkedWindow(
        window.ids,
        window.segments,
        window.passage_start,
        window.passage_length,
        window.answer,
        mentions=sorted(token_spans),
        dataset=window.dataset,
        index=index,
    )


def any_mention_loss(logits: Tensor, questions: Sequence[QuestionWindows], device: Device) -> Tensor:
    """Each question's loss: half the negative log of the probability of predicting any mention of its answer.

    One softmax spans a question's windows, since the decoder compares spans across them. `logits` are those of all the
    questions' windows in turn, shaped (windows, width, 2). Halving gives the scale of the usual span loss.
    """
    window_counts = [len(question.windows) for question in questions]
    question_of_window = np.repeat(range(len(questions)), window_counts)  # (windows,)
    in_question = device.put(question_of_window == np.arange(len(questions))[:, None]).bool()  # (questions, windows)

    windows = [window for question in questions for window in question.windows]
    mention_table = []
    for row, window in enumerate(windows):
        mention_table += [(row, start, end) for start, end in window.mentions]
    rows, starts, ends = device.put(np.array(mention_table)).T  # Each is (mentions,).

    # The softmax's denominators, for the start and the end, over all the tokens of a question's windows.
    window_totals = logits.logsumexp(1)  # (windows, 2)
    log_denominators = torch.where(in_question[..., None], window_totals, -torch.inf).logsumexp(1)  # (questions, 2)
    mention_scores = logits[rows, starts, 0] + logits[rows, ends, 1]  # (mentions,)
    log_numerators = torch.where(in_question[:, rows], mention_scores, -torch.inf).logsumexp(1)  # (questions,)
    return (log_denominators.sum(1) - log_numerators) / 2
