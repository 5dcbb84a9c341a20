"""Training on answers: window by window, or on all the windows of a question at once."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from engine.data.windows import Window, Windows
from engine.model.reader import Reader
from engine.spec import ShuffledSpec
from engine.training.batches import WindowPool
from engine.training.methods.mentions import Question, QuestionPool
from engine.training.shuffled import ShuffledTraining


class Supervised(ShuffledTraining[Window]):
    def __init__(self, spec: ShuffledSpec, reader: Reader, datasets: Mapping[str, Windows]) -> None:
        pool = WindowPool([(windows, windows.trainable()) for windows in datasets.values()])
        super().__init__(spec, reader, pool, list(datasets))

    def _backward(self, batch: Sequence[Window], steps_done: int) -> Tensor:
        return self._reader.backward(batch)


class AnyMention(ShuffledTraining[Question]):
    """One softmax spans a question's windows, as the decoder compares them, and any mention of an answer is right."""

    def __init__(self, spec: ShuffledSpec, reader: Reader, datasets: Mapping[str, Windows]) -> None:
        super().__init__(spec, reader, QuestionPool(list(datasets.values())), list(datasets))

    def batch(self, steps_done: int) -> list[Question]:
        random = np.random.default_rng([self._spec.seed, steps_done])
        return [question.thinned(self._spec.share_without_answer, random) for question in super().batch(steps_done)]

    def _backward(self, batch: Sequence[Question], steps_done: int) -> Tensor:
        return self._reader.backward_of(batch, lambda piece: self._summed_loss(piece) / len(batch))

    def _summed_loss(self, questions: Sequence[Question]) -> Tensor:
        put = self._reader.device.put
        windows = [window for question in questions for window in question.windows]
        owner = np.repeat(range(len(questions)), [len(question.windows) for question in questions])
        owns = put(owner == np.arange(len(questions))[:, None]).bool()
        row, first, last = put(np.array([(i, *place) for i, w in enumerate(windows) for place in w.mentions])).T
        logits = self._reader.forward(windows)
        of_all = torch.where(owns[..., None], logits.logsumexp(1), -torch.inf).logsumexp(1)
        of_mentions = torch.where(owns[:, row], logits[row, first, 0] + logits[row, last, 1], -torch.inf).logsumexp(1)
        return (of_all.sum() - of_mentions.sum()) / 2
