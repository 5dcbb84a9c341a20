"""Distillation (Hinton, Vinyals and Dean, 2015): matching a teacher's start and end distributions.

A *group* is the windows that share one softmax: a single window or, with the loss `mentions`, a question's windows.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.data.tokens import Ints
from engine.data.windows import Window
from engine.spec import SupervisedSpec
from engine.training.method import Setup
from engine.training.methods.teacher_logits import WindowRef, teacher_logits

# Far enough below any real logit to have no probability, and unlike -inf safe to multiply by 0.
_MASKED_LOGIT = -1e9


class Teacher:
    """A teacher's logits for the windows that a run will train on, and the distillation loss that they give."""

    def __init__(self, spec: SupervisedSpec, setup: Setup, window_refs: Sequence[WindowRef]) -> None:
        """Get the teacher model's logits in advance, for `window_refs`: each window that the student may train on."""
        self._spec = spec
        self._device = setup.reader.device
        keys = [(windows.dataset, index) for windows, index in window_refs]
        self._logits = dict(zip(keys, teacher_logits(setup, window_refs), strict=True))
        torch.manual_seed(spec.seed)  # Loading the teacher draws random numbers, and the cache may have spared that.
        self._is_unlabelled = {windows.dataset: windows.lack_labels() for windows in setup.train.values()}

    def mix_losses(
        self, logits: Tensor, groups: Sequence[Sequence[Window]], gold_loss: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each group's weighted mean of the distillation loss and `gold_loss`, and the distillation loss alone.

        A group is the windows that share one softmax, and `logits` are the student's for all the groups' windows in
        turn, shaped (windows, width, 2). A group that has no label takes only the distillation loss.
        """
        put = self._device.put
        student_rows, padded_teacher, padded_mask = self._pad_groups(groups, width=logits.shape[1])
        # Each group's windows are joined into one sequence: (groups, tokens, 2), and (groups, tokens, 1) for the mask.
        student = logits[put(student_rows)].flatten(1, 2)
        teacher = put(padded_teacher, torch.float32).flatten(1, 2)
        mask = put(padded_mask, torch.bool).flatten(1, 2)
        teacher_loss = distillation_loss(student, teacher, mask, self._spec.temperature)  # (groups,)

        weights = put(np.array([self._teacher_weight(group[0]) for group in groups]), torch.float32)
        return weights * teacher_loss + (1 - weights) * gold_loss, teacher_loss

    def _teacher_weight(self, window: Window) -> float:
        """The share of this window's loss that comes from distillation. It is all of it if there is no gold label."""
        if self._is_unlabelled[window.dataset][window.index]:
            return 1.0
        return self._spec.teacher_weight

    def _pad_groups(
        self, groups: Sequence[Sequence[Window]], width: int
    ) -> tuple[Ints, NDArray[np.float32], NDArray[np.bool_]]:
        """Pad groups of windows that share one softmax into arrays, of `size` windows a group and `width` tokens each.

        Returns each window's row in the student's logits (groups, size), the teacher's logits (groups, size, width, 2),
        and a mask of the tokens that take part (groups, size, width, 1). A short group's spare slots are masked.
        """
        shape = len(groups), max(map(len, groups))
        student_rows = np.zeros(shape, np.int64)
        teacher = np.full((*shape, width, 2), _MASKED_LOGIT, np.float32)
        mask = np.zeros((*shape, width, 1), bool)
        row = 0
        for group_index, group in enumerate(groups):
            for slot, window in enumerate(group):
                positions = np.r_[0, window.passage_places]  # The first token stands for "no answer".
                window_logits = self._logits[window.dataset, window.index]
                student_rows[group_index, slot] = row
                teacher[group_index, slot, positions] = np.maximum(window_logits, _MASKED_LOGIT)
                mask[group_index, slot, positions] = True
                row += 1
        return student_rows, teacher, mask


def distillation_loss(student: Tensor, teacher: Tensor, mask: Tensor, temperature: float) -> Tensor:
    """KL(teacher || student) for each group of windows that share a softmax, as a mean over starts and ends.

    The logits are shaped (groups, tokens, 2). Only the tokens in `mask`, shaped (groups, tokens, 1), take part.
    """
    student_log_probs = torch.where(mask, student / temperature, _MASKED_LOGIT).log_softmax(1)
    teacher_log_probs = torch.where(mask, teacher / temperature, _MASKED_LOGIT).log_softmax(1)
    divergence = (teacher_log_probs.exp() * (teacher_log_probs - student_log_probs)).sum(1)  # (groups, 2)
    # The square keeps the gradient's size the same at any temperature.
    return divergence.mean(1) * temperature**2
