"""`rqa sync`, read back by the trackers' own readers."""

import hashlib
import socket
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import sqlalchemy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from engine.errors import InputError
from engine.events import Ended, Evaluated, Queued, Scored
from rqa_console.lab import tracker_sync
from rqa_console.store import points
from rqa_console.trackers import tracker_connector
from rqa_console.trackers.base import TrackerDown
from rqa_console.trackers.mlflow_errors import explaining_errors
from rqa_console.workspace.curves import MetricValue
from tests.support.runs import add, queued_run, scores, started, stepped


def from_tensorboard():
    (folder,) = Path("board").iterdir()
    reader = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    assert "_hparams_/session_start_info" in reader.summary_metadata
    return {tag: [(point.step, point.value) for point in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


def mlflow_client():
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    (run,) = client.search_runs([client.get_experiment_by_name("workspace").experiment_id])
    return client, run


def from_mlflow():
    client, run = mlflow_client()
    assert run.data.params["recipe"] == "finetune"
    histories = {name: client.get_metric_history(run.info.run_id, name) for name in run.data.metrics}
    return {name: sorted((point.step, point.value) for point in history) for name, history in histories.items()}


@pytest.fixture(params=["tensorboard", "mlflow"])
def tracker(request, workspace):
    """The arguments of `rqa sync` for a tracker, and a function that reads its (step, value) pairs by series."""
    if request.param == "mlflow":
        return ("mlflow", f"sqlite:///{workspace.root}/mlflow.db"), from_mlflow
    return ("tensorboard", "board"), from_tensorboard


def test_every_step_of_a_resumed_run_arrives_once(rqa, lab, workspace, paused, tracker):
    arguments, read = tracker
    run = add(queued_run(workspace), *started(total_steps=6), *(stepped(step, step / 2) for step in (1, 2, 3, 4)))
    add(run, Ended("interrupted"))
    assert rqa("sync", *arguments, "--json").json["runs"] == 1
    lab.label(1, name="renamed")
    add(run, Queued(), *started(step=2, total_steps=6), *(stepped(step, step / 2) for step in (3, 4, 5, 6)))
    final = scores(50, datasets=("all", "a/b c"))
    add(run, Evaluated(6, final, True), Scored(6, final), Ended("done"))
    rqa("sync", *arguments)
    assert rqa("sync", *arguments, "--json").json == {"runs": 0, "values": 0}
    held = read()
    assert held["loss"] == [(step, step / 2) for step in range(1, 7)]
    assert held["val/f1"] == held["val/a/b c/f1"] == held["result/val/f1"] == [(6, 50)]
    if arguments[0] == "mlflow":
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
    assert refused.status == 2
    assert "Nothing is lost" in refused.err
    assert "secret" not in refused.err


def evaluation(step, f1_by_dataset):
    return Evaluated(step, [scores(f1, datasets=[name])[0] for name, f1 in f1_by_dataset.items()], True)


def finished_run(workspace, **fields):
    return add(queued_run(workspace, **fields), *started(), stepped(1), Ended("done"))


def test_data_sets_with_similar_names_stay_apart(rqa, workspace, tracker):
    arguments, read = tracker
    names = ["all", "C#", "C++", "C_", "a b", "a/b", "/a/b", "..", "x" * 300 + "1", "x" * 300 + "2"]
    f1_by_dataset = {name: float(number) for number, name in enumerate(names)}
    add(queued_run(workspace), *started(), stepped(1), evaluation(1, f1_by_dataset), Ended("interrupted"))
    assert rqa("sync", *arguments).status == 0
    held = {name: series for name, series in read().items() if name.endswith("/f1")}
    assert sorted(held.values()) == [[(1, f1)] for f1 in f1_by_dataset.values()]
    sharp = "val/C#/f1" if arguments[0] == "tensorboard" else "val/C_number_sign-04022884/f1"
    assert held[sharp] == [(1, 1)]
    assert rqa("sync", *arguments, "--json").json["values"] == 0


def test_a_series_that_an_earlier_release_began_continues_under_its_name(rqa, workspace, tracker, monkeypatch):
    arguments, read = tracker
    run = add(queued_run(workspace), *started(), stepped(1), evaluation(1, {"all": 1, "dev.v2": 2}))
    add(run, Ended("interrupted"))
    with monkeypatch.context() as earlier:
        earlier.setattr(points, "_series_names", lambda keys, *_: {key: points._name_up_to_0_3(key) for key in keys})
        rqa("sync", *arguments)
    add(run, Queued(), *started(step=1), stepped(2), evaluation(2, {"all": 3, "dev.v2": 4}), Ended("interrupted"))
    rqa("sync", *arguments)
    held = {name: series for name, series in read().items() if name.endswith("/f1")}
    assert held == {"val/f1": [(1, 1), (2, 3)], "val/dev_v2/f1": [(1, 2), (2, 4)]}


def test_an_unset_setting_is_left_out_so_that_its_column_stays_numeric(rqa, workspace):
    finished_run(workspace)
    finished_run(workspace, patience=3)
    rqa("sync", "tensorboard", "board")
    sent = []
    for folder in sorted(Path("board").iterdir()):
        (content,) = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams").values()
        sent.append(metadata.parse_session_start_info_plugin_data(content).hparams)
    assert "patience" not in sent[0]
    assert sent[1]["patience"].number_value == 3
    assert "None" not in [value.string_value for value in sent[0].values()]


@pytest.mark.parametrize("first_was_synced_by", ["this release", "an earlier release"])
def test_runs_whose_hashes_share_six_digits_get_a_folder_each(rqa, workspace, first_was_synced_by):
    uuids = ("run-2162", "run-2198")
    (mark,) = {hashlib.sha256(uuid.encode()).hexdigest()[:6] for uuid in uuids}
    for uuid, loss in zip(uuids, (1.0, 2.0), strict=True):
        run = add(queued_run(workspace), *started(), stepped(1, loss), Ended("done"))
        replace(run.record, uuid=uuid).write(run.path)
    rqa("sync", "tensorboard", "board", 1)
    if first_was_synced_by == "an earlier release":
        next(Path("board").iterdir()).rename(f"board/0001-run.{mark}")
    assert rqa("sync", "tensorboard", "board", "--json").json["runs"] == 1
    readers = [EventAccumulator(str(folder)).Reload() for folder in sorted(Path("board").iterdir())]
    assert [[point.value for point in reader.Scalars("loss")] for reader in readers] == [[1.0], [2.0]]


def test_a_store_takes_one_sync_at_a_time_however_it_is_spelled(rqa, workspace):
    finished_run(workspace)
    Path("link").symlink_to(workspace.root)
    other_spelling = f"sqlite:///{workspace.root}/link/mlflow.db"
    with tracker_connector("mlflow", f"sqlite:///{workspace.root}/mlflow.db", "workspace") as connect:
        connect()
        assert "Another `rqa sync` is writing there" in rqa("sync", "mlflow", other_spelling).err
        assert rqa("sync", "mlflow", other_spelling, "--experiment", "other").status == 0
    assert rqa("sync", "mlflow", other_spelling, "--json").json["runs"] == 1
    assert rqa("sync", "mlflow", f"sqlite:///{workspace.root}/mlflow.db", "--json").json["runs"] == 0


@pytest.fixture
def no_retries(monkeypatch):
    """Makes `--follow` fail the test where it would wait to try again."""
    monkeypatch.setattr(tracker_sync, "_SECONDS_AFTER_A_FAILURE", "it would try again")


def test_what_is_deleted_in_mlflow_stays_deleted_and_ends_a_follow(rqa, lab, workspace, no_retries):
    uri = f"sqlite:///{workspace.root}/mlflow.db"
    run = add(queued_run(workspace), *started(), stepped(1), Ended("interrupted"))
    rqa("sync", "mlflow", uri)
    client, mlflow_run = mlflow_client()
    add(run, Queued(), *started(step=1), stepped(2), Ended("done"))

    with tracker_connector("mlflow", uri, "workspace") as connect:
        tracker = connect()
        client.delete_run(mlflow_run.info.run_id)  # While a sync is under way.
        assert tracker.send(lab.run(1), [MetricValue("loss", 2, 1.0, 0.0)]) == 0
    assert rqa("sync", "mlflow", uri, "--json").json == {"runs": 0, "values": 0}

    finished_run(workspace)
    with tracker_connector("mlflow", uri, "workspace") as connect:
        tracker = connect()
        client.delete_experiment(mlflow_run.info.experiment_id)
        with pytest.raises(InputError, match="mlflow experiments restore"):
            tracker.send(lab.run(2), [])
    refused = rqa("sync", "mlflow", uri, "--follow")
    assert refused.status == 2
    assert "mlflow experiments restore" in refused.err


@pytest.mark.parametrize(
    ("uri", "message"),
    [("./mlruns", "sqlite:///mlflow.db"), ("nonsense://here", "unsupported URI"), ("sqlite:///junk", "not a database")],
)
def test_a_store_that_can_never_work_ends_a_follow(rqa, workspace, no_retries, monkeypatch, uri, message):
    monkeypatch.setattr("mlflow.store.db.utils.MAX_RETRY_COUNT", 1)
    finished_run(workspace)
    Path("junk").write_text("junk" * 1000)
    refused = rqa("sync", "mlflow", uri, "--follow")
    if uri == "./mlruns" and refused.status == 0:
        pytest.skip("this MLflow still takes a folder")
    assert refused.status == 2
    assert message in refused.err
    assert "Nothing is lost" not in refused.err


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (200, InputError),
        (401, InputError),
        (404, InputError),
        (405, InputError),
        (429, TrackerDown),
        (502, TrackerDown),
    ],
)
def test_only_a_server_that_may_recover_counts_as_down(monkeypatch, status, error):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"<html>")

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with (
            tracker_connector("mlflow", f"http://127.0.0.1:{server.server_port}", "any") as connect,
            pytest.raises(error),
        ):
            connect()
        server.shutdown()


def test_a_log_folder_that_can_never_be_made_ends_a_follow(rqa, workspace, no_retries):
    finished_run(workspace)
    Path("file").touch()
    refused = rqa("sync", "tensorboard", "file/board", "--follow")
    assert refused.status == 2
    assert "cannot be written" in refused.err


def test_a_database_that_is_locked_counts_as_down(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/mlflow.db", connect_args={"timeout": 0})
    with engine.connect() as one, engine.connect() as other:
        one.exec_driver_sql("BEGIN EXCLUSIVE")
        with pytest.raises(TrackerDown, match="database is locked"), explaining_errors(str(engine.url)):
            other.exec_driver_sql("BEGIN EXCLUSIVE")
    engine.dispose()
