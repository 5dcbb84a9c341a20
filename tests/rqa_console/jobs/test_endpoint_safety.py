"""An API key reaches only the endpoint that it was given for, and no file makes rqa send anything."""

import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from engine.errors import InputError
from rqa_console.lab import Lab
from rqa_console.lab.form import write_search
from tests.support.chat_server import ChatServer, completion, error, first_word
from tests.support.processes import kill_all
from tests.support.runs import until

KEY = "sk-made-up-0123456789"
OTHER_KEY = "sk-another-9876543210"


@pytest.fixture
def fields(server, small):
    return {"model": "m", "endpoint": server.url, "val": small["val"], "limit": 3}


def keys_sent(server):
    return {request.key for request in server.requests}


def test_the_key_is_in_no_file_even_if_the_server_repeats_it(rqa, lab, server, fields, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda request: error(401, f"Incorrect key {request.key}")
    assert "status 401" in lab.wait(lab.submit("prompt", **fields, notify="true"))[0].error
    server.respond = lambda request: completion(f"It is {request.key}")
    assert lab.wait(lab.submit("prompt", **fields))[0].status == "done"
    assert rqa("compare", 2, "-o", "report.html").status == 0
    assert keys_sent(server) == {KEY}
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


def test_each_run_gets_its_submitters_key_and_not_the_dispatchers(lab, server, fields, quick, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OTHER_KEY)
    training = lab.submit("finetune", **quick | {"max_steps": 100_000, "epochs": 100_000})
    until(lambda: lab.run(training).step)

    monkeypatch.delenv("OPENAI_API_KEY")
    (keyless,) = lab.wait(lab.submit("prompt", **fields))
    assert keys_sent(server) == {"none"}
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for use in (lab.answerer, lab.probe):
        with pytest.raises(InputError, match="unset OPENAI_API_KEY"):
            use(keyless)

    server.requests.clear()
    (keyed,) = lab.wait(lab.submit("prompt", **fields | {"model": "n"}))
    assert keys_sent(server) == {KEY}
    assert lab.run(training).status == "running"
    monkeypatch.setenv("OPENAI_API_KEY", OTHER_KEY)
    with pytest.raises(InputError, match="another OPENAI_API_KEY"):
        lab.answerer(keyed)


def test_a_run_waits_for_its_own_key_and_a_wrong_one_is_replaced_by_resuming(lab, server, fields, monkeypatch):
    released = threading.Event()
    server.respond = lambda request: (released.wait(), error(401, "No"))[1]
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    first, second = (lab.submit("prompt", **fields | {"model": name}) for name in "mn")
    until(lambda: server.host in (lab.run(second).activity or ""))
    with ChatServer() as other:
        monkeypatch.setenv("OPENAI_API_KEY", OTHER_KEY)
        lab.wait(lab.submit("prompt", **fields | {"endpoint": other.url}))
        assert keys_sent(other) == {OTHER_KEY}
    released.set()
    assert lab.wait(first)[0].status == "failed"
    until(lambda: "waiting for its key" in (lab.run(second).activity or ""))
    assert keys_sent(server) == {KEY}

    server.respond = first_word
    assert lab.wait(*lab.resume(first))[0].status == "done"
    assert server.requests[-1].key == OTHER_KEY
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert lab.wait(second)[0].status == "done"
    assert server.requests[-1].key == KEY


@pytest.mark.parametrize("how", ["copied", "imported", "record edited", "database edited"])
def test_someone_elses_run_sends_nothing(lab, workspace, server, fields, small, tmp_path, monkeypatch, how):
    done = lab.submit("prompt", **fields | {"limit": None}, shots=1, train=small["train"])
    lab.wait(done)
    server.respond = lambda request: error(400, "No")
    lab.wait(lab.submit("prompt", **fields | {"model": "n"}))
    kill_all(workspace.root)
    if how == "copied":
        lab = Lab(shutil.copytree(workspace.root, tmp_path / "copy"))
    elif how == "imported":
        lab = Lab(tmp_path / "other")
        lab.import_runs(workspace.runs)
    elif how == "record edited":
        for record in workspace.runs.glob("*/run.json"):
            record.write_text(record.read_text().replace("/v1", "/v1/../v1"))
    else:
        lab.runs()
        with closing(sqlite3.connect(workspace.database)) as database, database:
            database.execute("UPDATE runs SET spec = replace(spec, '/v1', '/v1/../v1')")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.requests.clear()
    for use in (
        lambda: lab.answerer(1),
        lambda: lab.predict(small["train"], run=1),
        lambda: lab.probe(1),
        lambda: lab.add_seeds(lab.plan_seeds(1)),
        lambda: write_search(lab, 1, "shots 1 4", "3", ""),
        lambda: lab.resume(2),
    ):
        with pytest.raises(InputError, match="cannot tell that you queued it"):
            use()
    assert (server.requests, len(lab.runs()), lab.run(1).f1 is not None) == ([], 2, True)


def test_someone_elses_study_sends_nothing_until_its_endpoint_is_typed(lab, workspace, server, fields, tmp_path):
    stage = "\n".join(f"{name} = {value!r}" for name, value in fields.items())
    Path("s.toml").write_text(f'[stages.llm]\nrecipe = "prompt"\n{stage}')
    server.respond = lambda request: error(400, "No")
    lab.wait(*lab.run_study("s.toml"))
    kill_all(workspace.root)
    copy = Lab(shutil.copytree(workspace.root, tmp_path / "copy"), warn=print)
    server.respond = first_word
    server.requests.clear()
    with pytest.raises(InputError, match="cannot tell that you started it"):
        copy.run_study("s.toml")
    assert not server.requests
    copy.cancel_study("s")
    assert [run.status for run in copy.wait(*copy.run_study("s.toml", {"endpoint": server.url}))] == ["done"]
