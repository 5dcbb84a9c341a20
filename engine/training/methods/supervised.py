"""Training toward the labelled answers, as `baseline` and `finetune` do, with a teacher or an adversary if asked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.data.windows import Window
from engine.model.reader import ForwardOutput
from engine.spec import SupervisedSpec
from engine.training.batches import Pool, WindowPool
from engine.training.freezing import freeze_lowest
from engine.training.losses import Loss, find_loss
from engine.training.method import Setup, add_prefix, select_prefix
from engine.training.methods.adversary import Adversary
from engine.training.methods.distillation import Teacher
from engine.training.methods.mentions import QuestionPool, any_mention_loss
from engine.training.methods.teacher_logits import WindowRef
from engine.training.mixing import dataset_weights_of
from engine.training.shuffled import ShuffledTraining


class Supervised(ShuffledTraining[Any]):
    """Standard fine-tuning on labelled answers. A plug-in's method may subclass it, and override `losses` or `step`.

    The items of a batch are windows or, with the loss `mentions`, questions with their windows.
    """

    def __init__(self, spec: SupervisedSpec, setup: Setup) -> None:
        """Set up training on labelled answers, with distillation and domain-adversarial training if asked for."""
        if spec.frozen_share:
            freeze_lowest(setup.reader.model, spec.frozen_share)

        self._window_loss: Loss | None = None
        pool: Pool[Any]
        if spec.draws_questions:  # The loss `mentions` needs all of a question's windows in the same batch.
            pool = QuestionPool(list(setup.train.values()))
        else:
            self._window_loss = find_loss(spec.loss)
            pool = WindowPool(list(setup.train.values()))
        super().__init__(spec, setup, pool)

        self._teacher = None
        if spec.teacher:
            self._teacher = Teacher(spec, setup, self._list_trained_windows())

        self._adversary = None
        self._adversary_loss_weight = spec.adversary or 0.0
        self._adversary_parameters: dict[str, Tensor] = {}
        if spec.adversary is not None:  # With a weight of 0, its classifier still trains, but leaves the encoder alone.
            dataset_weights = dataset_weights_of(spec.mix, list(setup.train))
            trained_datasets = [name for name, weight in zip(setup.train, dataset_weights, strict=True) if weight]
            self._adversary = Adversary(setup.reader, trained_datasets, spec.seed)
            self._adversary_parameters = self._adversary.weights
            self.add_trained_weights(self._adversary_parameters.values(), spec.adversary_lr)

    def _list_trained_windows(self) -> list[WindowRef]:
        """Every window that some step of the run may train on."""
        window_refs = []
        for pool_index in sorted(self.all_batch_indices()):
            windows, window_indices = self._pool.locate(pool_index)
            window_refs += [(windows, index) for index in window_indices]
        return window_refs

    def batch(self, steps_done: int) -> list[Any]:
        """The next step's windows, or its questions with a sample of the windows of each."""
        batch = super().batch(steps_done)
        if not self.spec.draws_questions:
            return batch
        random = np.random.default_rng([self.spec.seed, steps_done])
        return [question.subsample(self.spec.share_without_answer, random) for question in batch]

    def backward(self, batch: Sequence[Any], steps_done: int) -> dict[str, Tensor]:
        """Set the gradients to those of the batch's mean loss, and return the batch's mean of each metric."""

        def forward(micro_batch: Sequence[Any]) -> dict[str, Tensor]:
            return {name: values.sum() / len(batch) for name, values in self.metrics(micro_batch).items()}

        means = self.backprop.backward(batch, forward, self._adversary_parameters.values())
        # The logged loss leaves the adversarial terms out, so that it can be compared with other runs'.
        if "reader_loss" in means:
            means["loss"] = means.pop("reader_loss")
        return means

    def losses(self, micro_batch: Sequence[Any]) -> Tensor:
        """The loss of each window or question of a micro-batch. A plug-in may override this."""
        return self._gold_losses(micro_batch, self._forward(micro_batch))

    def metrics(self, micro_batch: Sequence[Any]) -> dict[str, Tensor]:
        """The `loss` of each window or question, with any distillation and domain-adversarial terms in it.

        Those terms are also returned by themselves, for the log.
        """
        if not self._teacher and not self._adversary:
            return {"loss": self.losses(micro_batch)}

        uses_built_in_losses = type(self).losses is Supervised.losses
        if uses_built_in_losses:
            output = self._forward(micro_batch)  # All the terms share this forward pass.
            loss = self._gold_losses(micro_batch, output)
        else:  # A plug-in's `losses` runs the model in its own way, so the other terms need a pass of their own.
            loss = self.losses(micro_batch)
            output = self._forward(micro_batch)

        metrics = {"loss": loss}
        if self._teacher:
            loss, teacher_loss = self._teacher.mix_losses(output.logits, self._softmax_groups(micro_batch), loss)
            metrics["teacher_loss"] = teacher_loss
        if self._adversary:
            terms = self._adversary.loss_terms(output)
            metrics["reader_loss"] = loss
            metrics["adversary_loss"] = terms.adversary_loss
            metrics["adversary_accuracy"] = 100.0 * terms.is_correct
            loss = loss + self._adversary_loss_weight * terms.encoder_loss + terms.adversary_loss
        metrics["loss"] = loss
        return metrics

    def _softmax_groups(self, micro_batch: Sequence[Any]) -> list[Sequence[Window]]:
        """For each item, the windows that share one softmax: a question's windows, or a window alone."""
        if self.spec.draws_questions:
            return [question.windows for question in micro_batch]
        return [[window] for window in micro_batch]

    def _forward(self, micro_batch: Sequence[Any]) -> ForwardOutput:
        """Run the model on all the windows of the micro-batch's items."""
        windows = [window for group in self._softmax_groups(micro_batch) for window in group]
        return self.reader.read(windows)

    def _gold_losses(self, micro_batch: Sequence[Any], output: ForwardOutput) -> Tensor:
        """Each item's loss against its labelled answer, given the micro-batch's forward pass."""
        if self._window_loss:  # It is None if the items are whole questions.
            return self._window_loss(output)
        return any_mention_loss(output.logits, micro_batch, self.reader.device)

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | add_prefix("adversary", self._adversary_parameters)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        optimizer_state = {name: value for name, value in state.items() if not name.startswith("adversary.")}
        super().load_state_dict(optimizer_state)
        with torch.no_grad():
            for name, weight in select_prefix("adversary", state).items():
                self._adversary_parameters[name].copy_(weight)
