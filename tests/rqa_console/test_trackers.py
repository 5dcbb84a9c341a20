"""`rqa sync`, read back by the trackers' own readers."""

import socket
from collections import Counter
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from engine.events import Ended, Evaluated, Queued, Scored
from tests.support.runs import add, queued_run, scores, started, stepped


def from_tensorboard():
    (folder,) = Path("board").iterdir()
    reader = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    assert "_hparams_/session_start_info" in reader.summary_metadata
    return {tag: [(one.step, one.value) for one in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


def mlflow_client():
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    (run,) = client.search_runs([client.get_experiment_by_name("workspace").experiment_id])
    return client, run


def from_mlflow():
    client, run = mlflow_client()
    assert run.data.params["recipe"] == "finetune"
    histories = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
    return {name: sorted((one.step, one.value) for one in history) for name, history in histories.items()}


@pytest.fixture(params=["tensorboard", "mlflow"])
def tracker(request, workspace):
    if request.param == "mlflow":
        return ("mlflow", f"sqlite:///{workspace.root}/mlflow.db"), from_mlflow
    return ("tensorboard", "board"), from_tensorboard


def test_every_step_of_a_resumed_run_arrives_once(rqa, lab, workspace, paused, tracker):
    place, read = tracker
    run = add(queued_run(workspace), *started(total_steps=6), *(stepped(step, step / 2) for step in (1, 2, 3, 4)))
    add(run, Ended("interrupted"))
    assert rqa("sync", *place, "--json").json["runs"] == 1
    lab.label(1, name="renamed")
    add(run, Queued(), *started(step=2, total_steps=6), *(stepped(step, step / 2) for step in (3, 4, 5, 6)))
    final = scores(50, datasets=("all", "a/b c?"))
    add(run, Evaluated(6, final, True), Scored(6, final), Ended("done"))
    rqa("sync", *place)
    assert rqa("sync", *place, "--json").json == {"runs": 0, "values": 0}
    held = read()
    assert held["loss"] == [(step, step / 2) for step in range(1, 7)]
    assert held["val/f1"] == held["val/a_b_c_/f1"] == held["result/val/f1"] == [(6, 50)]
    if place[0] == "mlflow":
        assert (mlflow_client()[1].info.status, mlflow_client()[1].info.run_name) == ("FINISHED", "renamed")


def test_it_follows_a_live_run_to_its_end(rqa, lab, quick):
    lab.submit("finetune", **quick | {"max_steps": 150})
    assert rqa("sync", "tensorboard", "board", "--follow").status == 0
    assert Counter(step for step, _ in from_tensorboard()["loss"]) == Counter(range(1, 151))


def test_a_torn_file_costs_nothing(rqa, workspace):
    add(queued_run(workspace), *started(), *map(stepped, (1, 2, 3)), Ended("done"))
    rqa("sync", "tensorboard", "board")
    (file,) = Path("board").glob("*/*")
    file.write_bytes(file.read_bytes()[:-9])
    rqa("sync", "tensorboard", "board")
    assert [step for step, _ in from_tensorboard()["loss"]] == [1, 2, 3]


def test_a_tracker_that_is_down_is_named_without_its_password(rqa, workspace):
    add(queued_run(workspace), *started(), stepped(1), Ended("done"))
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        refused = rqa("sync", "mlflow", f"http://me:secret@127.0.0.1:{unanswered.getsockname()[1]}")
    assert (refused.status, "Nothing is lost" in refused.err, "secret" in refused.err) == (2, True, False)
