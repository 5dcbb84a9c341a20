"""Run folders written by hand, for tests of what reads them."""

import time

from engine import events
from engine.run_files import WEIGHTS
from engine.spec import parse_spec
from rqa_console.jobs.submit.enqueue import enqueue_all
from rqa_console.machine.environment import current_environment
from rqa_console.workspace import journal
from rqa_console.workspace.record import ModelOrigin, Parent, RunRecord


def queued_run(workspace, name="run", parents=(), recipe="finetune", **fields):
    spec = parse_spec({"recipe": recipe, **({} if parents else {"model": "some/model"}), **fields}, len(parents))
    record = RunRecord(
        name=name,
        spec=spec.model_dump(mode="json"),
        fingerprint=name,
        parents=[Parent(parent.record.uuid, parent.id) for parent in parents],
        model=None if parents else ModelOrigin("some/model", "abc", is_folder=False),
        data={},
        launch_env=current_environment(workspace),
    )
    return enqueue_all(workspace, [record])[0]


def add(run, *new):
    for event in new:
        journal.append(run.journal, event)
    return run


def started(step=0, total_steps=3):
    return events.Started(step, "box", 123), events.Prepared(total_steps, "CPU", "float32", 2, {"torch": "2.13.0"})


def stepped(step, loss=1.0):
    return events.Stepped(step, loss, 3e-5, 100.0, 5.0)


def scores(f1, decoder="exact", datasets=("all", "race"), n=1):
    return [events.Score(split="val", dataset=name, decoder=decoder, f1=f1, em=f1 / 2, n=n) for name in datasets]


def answered(passage="Ada built it.", f1=100.0):
    prediction = events.StoredPrediction(text="Ada", start=0, f1=f1, em=f1)
    question = events.AnsweredQuestion(
        position=0, id="q", question="Who?", answers=["Ada"], spans=[[0, 3]], predictions={"exact": prediction}
    )
    return events.Answered("val", "race", passage, [question])


def ended_run(workspace, name="run", status="done", error=None, f1=50.0, **fields):
    run = add(queued_run(workspace, name, **fields), *started(), *(stepped(step, 4.0 - step) for step in (1, 2, 3)))
    add(run, events.Evaluated(3, scores(f1), kept=True))
    if status == "done":
        add(run, answered(), events.Scored(3, scores(f1)))
    (run.path / WEIGHTS).mkdir()
    (run.path / WEIGHTS / "model.safetensors").write_bytes(bytes(5000))
    return add(run, events.Ended(status, error))


def until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.05)
    return value
