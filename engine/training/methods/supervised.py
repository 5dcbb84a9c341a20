"""Training toward the labelled answers, as `baseline` and `finetune` do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from engine.spec import SupervisedSpec
from engine.training.batches import WindowPool
from engine.training.freezing import freeze_lowest
from engine.training.losses import loss_named
from engine.training.method import Setup
from engine.training.methods.mentions import QuestionPool, any_mention_loss
from engine.training.shuffled import ShuffledTraining


class Supervised(ShuffledTraining[Any]):
    """A batch holds windows or, with the loss `mentions`, questions with all their windows."""

    def __init__(self, spec: SupervisedSpec, setup: Setup) -> None:
        if spec.frozen_share:
            freeze_lowest(setup.reader.model, spec.frozen_share)
        self._window_loss = None if spec.draws_questions else loss_named(spec.loss)
        super().__init__(spec, setup, (WindowPool if self._window_loss else QuestionPool)(list(setup.train.values())))

    def batch(self, steps_done: int) -> list[Any]:
        if self._window_loss:
            return super().batch(steps_done)
        random = np.random.default_rng([self.spec.seed, steps_done])
        return [question.thinned(self.spec.share_without_answer, random) for question in super().batch(steps_done)]

    def backward(self, batch: Sequence[Any], steps_done: int) -> Tensor:
        return self.backprop.backward(batch, lambda piece: self.losses(piece).sum() / len(batch))

    def losses(self, piece: Sequence[Any]) -> Tensor:
        """The loss of each window or question in a piece of a batch."""
        return self._window_loss(self.reader.read(piece)) if self._window_loss else any_mention_loss(self.reader, piece)
