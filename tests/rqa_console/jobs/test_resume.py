"""Stopping and resuming real workers."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from engine.run_files import CHECKPOINT, read_checkpoint_info
from tests.support.runs import until


@pytest.fixture(params=["finetune", pytest.param("reptile", marks=pytest.mark.slow)])
def longer(request, small):
    """The recipe and fields of a run that lasts long enough to be killed halfway."""
    steps = {"finetune": 180, "reptile": 40}[request.param]
    return small | {"recipe": request.param, "epochs": 99, "max_steps": steps, "eval_every": 50, "keep": "last"}


def weights(run):
    return (run.folder / "best/model.safetensors").read_bytes()


def checkpointed_step(run):
    checkpoint = read_checkpoint_info(run.folder)
    return checkpoint.step if checkpoint else 0


def losses(workspace, run):
    with closing(sqlite3.connect(workspace.database)) as database:
        return database.execute("SELECT step, loss FROM steps WHERE run_id = ? ORDER BY step", [run.id]).fetchall()


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(lab, workspace, longer):
    broken = lab.submit(**longer, checkpoint_seconds=0.3)
    unbroken = lab.submit(**longer)
    until(lambda: checkpointed_step(broken) > 0)
    os.kill(lab.run(broken).pid, signal.SIGKILL)
    assert lab.wait(broken)[0].status == "interrupted"
    broken, unbroken = lab.wait(*lab.resume(broken), unbroken)
    assert lab.history(broken).attempts[1].first_step > 0
    assert weights(broken) == weights(unbroken)
    assert losses(workspace, broken) == losses(workspace, unbroken)
    assert broken.results == unbroken.results != []
    assert not (broken.folder / CHECKPOINT).exists()


@pytest.mark.parametrize("status", ["cancelled", "interrupted"])
@pytest.mark.slow
def test_cancel_and_sigterm_write_a_checkpoint_first(lab, small, status):
    run = lab.submit("finetune", **small, epochs=100_000)
    until(lambda: lab.run(run).step > 2)
    if status == "cancelled":
        lab.cancel(run)
    else:
        os.kill(lab.run(run).pid, signal.SIGTERM)
    (run,) = lab.wait(run)
    assert run.status == status
    assert read_checkpoint_info(run.folder).step == run.step


@pytest.mark.slow
def test_a_child_waits_for_its_parent_and_starts_from_its_weights(lab, small):
    parent = lab.submit("baseline", **small)
    child = lab.submit("eval", parents=[parent], val=small["val"], limit=small["limit"])
    assert until(lambda: lab.run(child).activity) == "waiting for its parent, run 1"
    parent, child = lab.wait(parent, child)
    assert child.results == parent.results != []


def test_data_that_changed_after_submission_fails_the_run(lab, paused, small, demo_data, tmp_path):
    data = tmp_path / "mine.json"
    data.write_bytes((demo_data / "cooking_val/recipes.json").read_bytes())
    run = lab.submit("eval", model=small["model"], val=data)
    data.write_bytes((demo_data / "cooking_train/recipes.json").read_bytes())
    paused.release()
    (run,) = lab.wait(run)
    assert run.status == "failed"
    assert "mine.json has changed" in run.error
    assert "has changed" in "".join(lab.log(run))
