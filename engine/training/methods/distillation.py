"""Distillation (Hinton, Vinyals and Dean, 2015): matching a teacher's start and end distributions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from engine.data.windows import Window
from engine.evaluation.decoding import Logits
from engine.model.reader import Reading
from engine.spec import SupervisedSpec
from engine.training.batches import WindowPool
from engine.training.method import Setup
from engine.training.methods.teacher_logits import teacher_logits

# Far enough below any real logit to have no probability, and unlike -inf safe to multiply by 0.
_NEVER = -1e9


@dataclass(frozen=True, slots=True)
class TaughtWindow(Window):
    teacher_logits: Logits
    """(1 + its passage tokens, 2): for "no answer", and then for each."""
    has_label: bool


class Teacher:
    """A teacher's logits for the windows that a run will draw, and the loss that they add."""

    def __init__(self, spec: SupervisedSpec, setup: Setup, pool: WindowPool, drawn: Iterable[int]) -> None:
        self._spec, self._pool, self._device = spec, pool, setup.reader.device
        places = sorted(drawn)
        self._logits = dict(zip(places, teacher_logits(setup, list(map(pool.locate, places))), strict=True))

    def window(self, place: int) -> TaughtWindow:
        windows, index = self._pool.locate(place)
        w, has_label = windows[index], windows.examples[windows.example_of[index]].has_label
        layout = w.ids, w.segments, w.passage_start, w.passage_length, w.answer
        return TaughtWindow(*layout, self._logits[place], has_label, dataset=w.dataset)

    def losses(self, reading: Reading, windows: Sequence[TaughtWindow], gold: Tensor) -> tuple[Tensor, Tensor]:
        """Each window's whole loss, and the teacher's term alone. A window with no label has only that."""
        logits = np.full(reading.logits.shape, _NEVER, np.float32)
        counts = np.zeros((*logits.shape[:2], 1), bool)
        for row, window in enumerate(windows):
            places = np.r_[0, window.passage_places]
            logits[row, places], counts[row, places] = np.maximum(window.teacher_logits, _NEVER), True
        put = self._device.put
        taught = distillation_loss(
            reading.logits, put(logits, torch.float32), put(counts, torch.bool), self._spec.temperature
        )
        share = put(np.array([self._spec.teacher_weight if w.has_label else 1 for w in windows]), torch.float32)
        return share * taught + (1 - share) * gold, taught


def distillation_loss(student: Tensor, teacher: Tensor, counts: Tensor, temperature: float) -> Tensor:
    """From logits shaped (windows, width, 2) to (windows,): KL(teacher, student), as a mean of start and end.

    Only the tokens in `counts`, (windows, width, 1), take part. The square keeps the gradient's size the same.
    """
    ours, theirs = (torch.where(counts, logits / temperature, _NEVER).log_softmax(1) for logits in (student, teacher))
    return (theirs.exp() * (theirs - ours)).sum(1).mean(1) * temperature**2
