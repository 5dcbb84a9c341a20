"""Training toward the labelled answers, as `baseline` and `finetune` do, with a teacher or an adversary if asked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.data.windows import Window
from engine.model.reader import ForwardOutput
from engine.spec import SupervisedSpec
from engine.training.batches import WindowPool
from engine.training.freezing import freeze_lowest
from engine.training.losses import loss_named
from engine.training.method import Setup, prefixed, under
from engine.training.methods.adversary import Adversary
from engine.training.methods.distillation import Teacher
from engine.training.methods.mentions import QuestionPool, any_mention_loss
from engine.training.mixing import weights_of
from engine.training.shuffled import ShuffledTraining


class Supervised(ShuffledTraining[Any]):
    """A batch holds windows or, with the loss `mentions`, questions with all their windows."""

    def __init__(self, spec: SupervisedSpec, setup: Setup) -> None:
        if spec.frozen_share:
            freeze_lowest(setup.reader.model, spec.frozen_share)
        self._window_loss = None if spec.draws_questions else loss_named(spec.loss)
        pool = (WindowPool if self._window_loss else QuestionPool)(list(setup.train.values()))
        super().__init__(spec, setup, pool)
        self._teacher = None
        if spec.teacher:
            drawn = map(pool.windows_of, sorted(self.ever_drawn()))
            self._teacher = Teacher(spec, setup, [(windows, index) for windows, own in drawn for index in own])
        self._reading: ForwardOutput | None = None
        """The forward pass that `losses` has just made, for the other terms to share."""
        self._adversary, self._adversary_weight = None, spec.adversary or 0.0
        if spec.adversary is not None:
            mixed = zip(setup.train, weights_of(spec.mix, list(setup.train)), strict=True)
            self._adversary = Adversary(setup.reader, [name for name, passes in mixed if passes], spec.seed)
            self.train_too(self._adversary.weights.values(), spec.adversary_lr)

    @property
    def _own_weights(self) -> dict[str, Tensor]:
        return self._adversary.weights if self._adversary else {}

    def batch(self, steps_done: int) -> list[Any]:
        if self._window_loss:
            return super().batch(steps_done)
        random = np.random.default_rng([self.spec.seed, steps_done])
        return [question.thinned(self.spec.share_without_answer, random) for question in super().batch(steps_done)]

    def backward(self, batch: Sequence[Any], steps_done: int) -> dict[str, Tensor]:
        def shares(piece: Sequence[Any]) -> dict[str, Tensor]:
            return {name: values.sum() / len(batch) for name, values in self.metrics(piece).items()}

        measured = self.backprop.backward_and_measure(batch, shares, self._own_weights.values())
        # The logged loss leaves the contest with an adversary out, so that it compares with other runs'.
        measured["loss"] = measured.pop("reader_loss", measured["loss"])
        return measured

    def losses(self, piece: Sequence[Any]) -> Tensor:
        """The loss of each window or question in a piece of a batch. A plug-in's method may replace it."""
        self._reading = self._read(piece)
        if self._window_loss:
            return self._window_loss(self._reading)
        return any_mention_loss(self._reading.logits, piece, self.reader.device)

    def _groups(self, piece: Sequence[Any]) -> list[Sequence[Window]]:
        """The windows that share a softmax."""
        return [[item] if self._window_loss else item.windows for item in piece]

    def _read(self, piece: Sequence[Any]) -> ForwardOutput:
        return self.reader.read([window for group in self._groups(piece) for window in group])

    def metrics(self, piece: Sequence[Any]) -> dict[str, Tensor]:
        """Those losses with the teacher's and the adversary's terms, and the terms themselves."""
        found, reading = {"loss": self.losses(piece)}, self._reading
        self._reading = None
        if not (self._teacher or self._adversary):
            return found
        reading = reading or self._read(piece)
        if self._teacher:
            found["loss"], found["teacher_loss"] = self._teacher.losses(
                reading.logits, self._groups(piece), found["loss"]
            )
        if self._adversary:
            sureness, own, is_right = self._adversary.judge(reading)
            found |= {"reader_loss": found["loss"], "adversary_loss": own, "adversary_accuracy": 100.0 * is_right}
            found["loss"] = found["loss"] + self._adversary_weight * sureness + own
        return found

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | prefixed("adversary", self._own_weights)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict({name: value for name, value in state.items() if not name.startswith("adversary.")})
        with torch.no_grad():
            for name, weight in under("adversary", state).items():
                self._own_weights[name].copy_(weight)
