"""`--notify`: a command runs once, however a run or a study ends."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

from rqa_console.jobs.launch import has_dispatcher
from rqa_console.jobs.notifications import Notification, waiting_notifications
from rqa_console.lab import Lab
from tests.support.processes import kill_all
from tests.support.runs import until

NOTIFY = "cat >> received.jsonl"


def received(lab, count=1):
    """Wait for `count` notifications and until no process could send more. Returns all that have arrived."""
    path = Path("received.jsonl")
    root = str(lab.workspace.root)
    until(lambda: path.exists() and path.read_text().count("\n") >= count)
    lab.restart_queue()
    until(lambda: not has_dispatcher(lab.workspace))
    until(lambda: not any(root in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])))
    return [json.loads(line) for line in path.read_text().splitlines()]


def start_endless_run(lab, quick):
    run = lab.submit("finetune", **quick | {"max_steps": 100_000}, notify=NOTIFY)
    until(lambda: lab.run(run).step)
    return lab.run(run)


def test_each_run_of_a_sweep_notifies_and_its_name_reaches_no_shell(rqa, lab, quick, small_flags, monkeypatch):
    monkeypatch.setenv("WHERE", "received.jsonl")
    name = "$(touch hacked); `touch hacked`"
    sweep_flags = ["--max-steps", 5, "--seed", "1,2", "--name", name]
    rqa("run", "finetune", *small_flags, *sweep_flags, "--notify", 'cat >> "$WHERE"', "-d")
    first, second = received(lab, 2)
    assert [(content["id"], content["status"]) for content in (first, second)] == [(1, "done"), (2, "done")]
    assert first.items() >= lab.run(1).as_dict().items()
    assert first["text"].startswith(f"Run 1 ({name}-seed1): done")
    assert not Path("hacked").exists()
    assert "WHERE" not in (lab.run(1).folder / "run.json").read_text()


def test_a_run_that_fails(lab, quick, paused, tmp_path):
    data = shutil.copytree(quick["train"], tmp_path / "train")
    lab.submit("finetune", **quick | {"train": data}, notify=NOTIFY)
    shutil.rmtree(data)
    paused.release()
    lab.restart_queue()
    (content,) = received(lab)
    assert content["status"] == "failed"
    assert "has gone" in content["text"]


def test_a_cancelled_run_notifies_again_after_a_resume(lab, quick):
    run = start_endless_run(lab, quick)
    lab.cancel(run)
    assert [content["status"] for content in received(lab)] == ["cancelled"]
    lab.resume(run)
    lab.cancel(run)
    assert len(received(lab, 2)) == 2


@pytest.mark.parametrize("with_the_dispatcher", [False, True])
def test_a_killed_run(rqa, lab, quick, with_the_dispatcher):
    run = start_endless_run(lab, quick)
    if with_the_dispatcher:
        kill_all(lab.workspace.root)
        until(lambda: lab.run(run).status == "interrupted")
        rqa("ls")
    else:
        psutil.Process(run.pid).kill()
    assert [content["status"] for content in received(lab)] == ["interrupted"]


@pytest.mark.parametrize(("steps", "status"), [(5, "done"), (100_000, "cancelled")])
def test_a_study_notifies_once_for_all_its_runs(rqa, lab, quick, steps, status):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in (quick | {"max_steps": steps}).items())
    Path("s.toml").write_text(
        f'[defaults]\n{lines}[stages]\na = {{ recipe = "finetune" }}\nb = {{ recipe = "finetune", from = "a" }}'
    )
    rqa("study", "run", "s.toml", "--notify", NOTIFY, "--detach")
    if status == "cancelled":
        until(lambda: lab.run(1).step)
        lab.cancel_study("s")
    (content,) = received(lab)
    assert content["study"] == "s"
    assert content["status"] == status
    assert content["total"] == 2
    assert content["runs"][0]["status"] == status


def test_a_copy_of_the_workspace_sends_nothing(lab, quick, paused, tmp_path):
    lab.cancel(lab.submit("finetune", **quick, notify=NOTIFY))
    copy = Lab(shutil.copytree(lab.workspace.root, tmp_path / "copy"))
    assert waiting_notifications(lab.workspace)
    assert not waiting_notifications(copy.workspace)
    assert not any(b"received.jsonl" in file.read_bytes() for file in copy.workspace.root.rglob("*") if file.is_file())


def test_a_failing_command_is_logged_and_not_repeated(lab, quick):
    lab.submit("finetune", **quick, notify=f"{NOTIFY}; exit 3")
    assert len(received(lab)) == 1
    assert "ended with status 3" in (lab.workspace.internal / "notify.log").read_text()


@pytest.fixture
def renamed(lab, tmp_path):
    """A function that renames the workspace and returns its new Lab. The test's working folder goes with it."""
    yield lambda: Lab(lab.workspace.root.rename(tmp_path / "renamed"), warn=lambda message: None)
    kill_all(tmp_path / "renamed")


@pytest.mark.parametrize("left_behind", ["nothing", "a link", "a new workspace"])
def test_it_arrives_by_itself_after_the_workspace_is_renamed(lab, quick, renamed, left_behind):
    run = start_endless_run(lab, quick)
    moved = renamed()
    if left_behind == "a link":
        lab.workspace.root.symlink_to(moved.workspace.root)
    elif left_behind == "a new workspace":
        assert lab.submit("finetune", **quick, notify="true").id == 1
    psutil.Process(run.pid).terminate()
    assert [(content["id"], content["status"]) for content in received(moved)] == [(1, "interrupted")]


def test_a_queued_run_notifies_once_it_is_resumed_in_the_renamed_workspace(lab, quick, paused, renamed):
    lab.submit("finetune", **quick, notify=NOTIFY)
    moved = renamed()
    paused.release()
    moved.resume(1)
    assert [content["status"] for content in received(moved)] == ["done"]


def test_a_command_from_before_workspaces_had_a_uuid_still_waits(workspace):
    old = Notification.for_study(workspace, "old")
    old.path.parent.mkdir(parents=True)
    old.path.write_text("{}")
    new = Notification.for_study(workspace, "new")
    new.ask(NOTIFY)
    assert waiting_notifications(workspace) == [new, old]
