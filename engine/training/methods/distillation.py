"""Distillation (Hinton, Vinyals and Dean, 2015): matching a teacher's start and end distributions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from engine.data.windows import Window
from engine.spec import SupervisedSpec
from engine.training.method import Setup
from engine.training.methods.teacher_logits import Located, teacher_logits

# Far enough below any real logit to have no probability, and unlike -inf safe to multiply by 0.
_NEVER = -1e9


class Teacher:
    """A teacher's logits for the windows that a run will draw, and the loss that they add."""

    def __init__(self, spec: SupervisedSpec, setup: Setup, wanted: Sequence[Located]) -> None:
        self._spec, self._device = spec, setup.reader.device
        places = [(windows.dataset, index) for windows, index in wanted]
        self._logits = dict(zip(places, teacher_logits(setup, wanted), strict=True))
        self._lack_labels = {windows.dataset: windows.lack_labels() for windows in setup.train.values()}

    def losses(self, logits: Tensor, groups: Sequence[Sequence[Window]], gold: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's whole loss, and the teacher's term alone. A group with no label has only that.

        A group's windows share one softmax. `logits` are those of all the windows in turn: (windows, width, 2).
        """
        shape = len(groups), max(map(len, groups))
        rows = np.zeros(shape, np.int64)  # Where a group is short, its spare places count for nothing.
        theirs = np.full((*shape, logits.shape[1], 2), _NEVER, np.float32)
        counts = np.zeros((*shape, logits.shape[1], 1), bool)
        members = (((number, turn), w) for number, group in enumerate(groups) for turn, w in enumerate(group))
        for row, (slot, window) in enumerate(members):
            places = np.r_[0, window.passage_places]
            rows[slot], counts[slot][places] = row, True
            theirs[slot][places] = np.maximum(self._logits[window.dataset, window.index], _NEVER)
        put, weight = self._device.put, self._spec.teacher_weight
        student, teacher = logits[put(rows)].flatten(1, 2), put(theirs, torch.float32).flatten(1, 2)
        taught = distillation_loss(student, teacher, put(counts, torch.bool).flatten(1, 2), self._spec.temperature)
        shares = [1 if self._lack_labels[first.dataset][first.index] else weight for first, *_ in groups]
        share = put(np.array(shares), torch.float32)
        return share * taught + (1 - share) * gold, taught


def distillation_loss(student: Tensor, teacher: Tensor, counts: Tensor, temperature: float) -> Tensor:
    """From logits shaped (groups, tokens, 2) to (groups,): KL(teacher, student), as a mean of start and end.

    Only the tokens in `counts`, (groups, tokens, 1), take part. The square keeps the gradient's size the same.
    """
    ours, theirs = (torch.where(counts, logits / temperature, _NEVER).log_softmax(1) for logits in (student, teacher))
    return (theirs.exp() * (theirs - ours)).sum(1).mean(1) * temperature**2
