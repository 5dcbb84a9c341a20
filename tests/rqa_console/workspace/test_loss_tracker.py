"""The log, the database and the run folder give the same warnings."""

import pytest

from engine.events import Ended, Evaluated, Queued
from rqa_console.event_log import EventDescriber
from tests.support.runs import add, queued_run, scores, started, stepped


def steps(first, last, loss):
    return [stepped(step, loss) for step in range(first, last + 1)]


@pytest.mark.parametrize(
    ("training", "diverged"),
    [
        (steps(1, 30, 1), False),
        (steps(1, 15, 1) + steps(16, 30, 9), True),
        (steps(1, 2, None) + steps(3, 15, 1) + steps(16, 29, 9) + steps(30, 30, None), True),
        ([*steps(1, 15, 1), *steps(16, 28, 90), Queued(), *started(step=15), *steps(16, 30, 1)], False),
    ],
    ids=["steady", "rising", "rising with overflows", "rising only in a superseded attempt"],
)
def test_a_rising_loss_is_noticed_everywhere_or_nowhere(lab, workspace, training, diverged):
    events = [*started(), *training, Evaluated(30, scores(50), kept=True), Ended("done")]
    folder = add(queued_run(workspace), *events)
    describer = EventDescriber()
    logged = [line for event in events for line in describer.new_warnings(event)]

    warnings = lab.run(1).warnings
    assert [warning["kind"] for warning in warnings] == (["diverged"] if diverged else [])
    assert folder.warnings() == warnings
    assert logged == [f"warning at step 30: {warning['message']}" for warning in warnings]


def test_a_resumed_worker_does_not_take_its_first_losses_for_the_runs_first():
    describer = EventDescriber()
    events = [*steps(11, 25, 1), *steps(26, 40, 9), Evaluated(40, scores(50), kept=True)]
    assert not any(describer.new_warnings(event) for event in events)
