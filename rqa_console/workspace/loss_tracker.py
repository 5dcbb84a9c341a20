"""Collecting the training losses from which a run's warnings are worked out."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from engine.evaluation.diagnosis import LOSSES_AT_EACH_END, Losses, RunWarning, diagnose
from engine.events import Score


class LossTracker:
    """Keeps a run's first and latest few losses, and gives its warnings, such as that it has diverged.

    The live log, the database and studies all get their warnings here, so they agree.
    """

    def __init__(self) -> None:
        # Both hold (step, loss) pairs, in the order of the steps.
        self._first_losses: deque[tuple[int, float]] = deque()
        self._latest_losses: deque[tuple[int, float]] = deque(maxlen=LOSSES_AT_EACH_END)

    def add(self, step: int, loss: float | None) -> None:
        """Record a step's loss, unless it is None because it overflowed.

        Going back to an earlier step, as a resumed run does, forgets the losses from that step on.
        """
        if loss is None:
            return
        for points in (self._first_losses, self._latest_losses):
            while points and points[-1][0] >= step:
                points.pop()
        if len(self._first_losses) < LOSSES_AT_EACH_END:
            self._first_losses.append((step, loss))
        self._latest_losses.append((step, loss))

    def warnings(
        self, spec: Mapping[str, Any], score: Score | None, steps: int, best_at_start: bool = False
    ) -> list[RunWarning]:
        """The warnings, such as that it diverged, for a run with these losses after it has trained for `steps`.

        `score` is over all the data sets together. `best_at_start` says that no evaluation beat the one at step 0.
        """
        first = [loss for _, loss in self._first_losses]
        latest = [loss for _, loss in self._latest_losses]
        return diagnose(spec, score, Losses(first, latest, steps), best_at_start)
