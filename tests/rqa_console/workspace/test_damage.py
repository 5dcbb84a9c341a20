"""A damaged file affects only its own run, and commands that delete trust the run folders over the database."""

import errno
import gzip
import os
import signal
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from engine import files
from engine.checksums import seal_export
from engine.data.io import limits
from engine.errors import InputError
from engine.events import Ended, Queued, Started, Stepped
from engine.model import export_folder
from rqa_console.lab import Lab
from rqa_console.workspace.damage import damaged_runs
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder
from tests.support.runs import add, ended_run, queued_run, until


def zero(path, count=600):
    """Overwrite some bytes in the file with zeros."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 3 // 4)
        file.write(bytes(count))


def rename_key(path, text):
    """Damage a JSON file, by giving a key another name."""
    path.write_text(path.read_text().replace(text, '"other"'))


def test_gc_believes_the_folders_and_not_an_older_database(rqa, lab, workspace, monkeypatch):
    run = ended_run(workspace)
    stale = lab.runs()
    older = workspace.database.read_bytes()
    lab.label(1, tag="keep")
    workspace.database.write_bytes(older)
    rqa("gc", "--weights", "-y")
    assert rqa("ls", "--json").json[0]["tags"] == ["keep"]
    monkeypatch.setattr(lab, "runs", lambda **filters: stale)
    assert [item.spared for item in lab.garbage(weights=True)] == ["it is tagged keep"]
    assert run.has_weights


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("runs/0001-run/run.json", lambda path: rename_key(path, '"recipe"')),
        ("runs/0001-run/run.json", lambda path: path.write_text("")),
        ("runs/0001-run/events.jsonl", lambda path: rename_key(path, '"f1"')),
        (".rqa/studies/s.progress.json", Path.touch),
        (".rqa/last-id", lambda path: path.write_text("")),
    ],
)
def test_one_bad_file_costs_one_warning(rqa, lab, workspace, name, damage):
    ended_run(workspace)
    ended_run(workspace)
    workspace.studies.mkdir()
    damage(workspace.root / name)
    listed = rqa("ls", "--json")
    assert (listed.status, listed.err.count("warning"), name in listed.err) == (0, 1, True)
    assert listed.json[-1]["f1"] == 50
    if name.startswith("runs"):
        (found,) = damaged_runs(workspace)
        assert (name in found.cause, bool(found.hint)) == (True, True)
        refused = rqa("--workspace", "other", "import", "runs")
        assert (refused.status, Path("other/runs").exists()) == (2, False)
    assert [rqa(*command).status for command in (["gc", "--weights", "-y"], ["rm", 2, "-y"])] == [0, 0]
    assert queued_run(workspace).id == 3


@pytest.mark.slow
def test_doctor_lists_damage_with_its_fix(rqa, workspace):
    (ended_run(workspace).path / "run.json").write_text("{")
    assert "move the folder out of runs/" in rqa("doctor").out


@pytest.mark.parametrize("name", ["events.jsonl", "run.json"])
@pytest.mark.parametrize("was_listed", [False, True])
def test_a_queued_run_with_an_empty_file_is_not_queued_for_ever(rqa, lab, workspace, name, was_listed):
    run = queued_run(workspace)
    if was_listed:
        assert lab.runs()
    (run.path / name).write_text("")
    rqa("wait")
    if was_listed or name == "events.jsonl":
        assert [listed.status for listed in lab.runs()] == ["failed"]
        assert rqa("rm", 1, "-y").status == 0
    else:  # Its record was never readable, so the database does not know the run.
        assert lab.runs() == []


def test_strays_take_no_id_and_a_deleted_folder_is_not_done(rqa, lab, workspace, tmp_path):
    run = ended_run(workspace)
    (workspace.runs / "2026-12-01.tar").touch()
    (workspace.runs / "2026-12-02").mkdir()
    assert ended_run(workspace).id == 2
    assert lab.run(1).status == "done"
    run.path.rename(tmp_path / "away")
    assert [(found["status"], found["f1"]) for found in rqa("ls", "--json").json] == [("failed", 50), ("done", 50)]
    (tmp_path / "away").rename(run.path)
    assert rqa("ls", "--json").json[0]["status"] == "done"


def test_a_heartbeat_from_the_future_keeps_no_run_alive(lab, workspace):
    run = add(queued_run(workspace), Started(0, "elsewhere", 1))
    heartbeat = run.path / "worker.heartbeat"
    heartbeat.write_text('{"host": "elsewhere", "pid": 1}')
    assert lab.run(1).status == "running"
    os.utime(heartbeat, (0, heartbeat.stat().st_mtime + 86_400))
    assert lab.run(1).status == "interrupted"


def test_a_runs_time_leaves_out_its_pauses(rqa, workspace):
    def attempt(at):
        return Started(0, "box", 1, time=at), Stepped(1, 1.0, 0.1, 1.0, 1.0, time=at + 10)

    noticed_late = Ended("interrupted", time=700), Queued(time=1200)
    add(queued_run(workspace), *attempt(0), *noticed_late, *attempt(1300), Ended("done", time=1312))
    assert rqa("ls", "--json").json[0]["seconds"] == 22
    assert "22s" in rqa("ls").out


def test_the_next_gc_frees_what_a_killed_command_left(rqa, workspace):
    ended_run(workspace)
    rqa("label", 1, "--tag", "keep")
    left = ["runs/.0002-x.removed", "runs/0001-run/.best.removed", "runs/.staging", ".model.0123abcd.partial"]
    for name in (*left, ".mine.partial"):
        (workspace.root / name).mkdir()
        (workspace.root / name / "weights").write_bytes(bytes(10))
    assert rqa("gc", "-y", "--json").json["freed"] == 40
    assert [(workspace.root / name).exists() for name in (*left, ".mine.partial")] == [False] * 4 + [True]


def test_a_hang_up_during_an_export_leaves_nothing(rqa, lab, quick, tmp_path, monkeypatch):
    lab.wait(lab.submit("finetune", **quick))
    monkeypatch.setattr(
        "engine.model.export_folder.flush_with_permissions", lambda path: os.kill(os.getpid(), signal.SIGHUP)
    )
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        assert rqa("export", 1, tmp_path / "out" / "model").status == 129
    finally:
        signal.signal(signal.SIGHUP, usual)
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("damage", [zero, Path.unlink, lambda path: os.truncate(path, 100)])
def test_damaged_weights_are_neither_exported_nor_imported_nor_started_from(rqa, lab, quick, damage):
    (run,) = lab.wait(lab.submit("finetune", **quick))
    damage(run.folder / "best/model.safetensors")
    for command in (
        ["export", 1, "out"],
        ["--workspace", "other", "import", "runs"],
        ["run", "eval", "--from", 1, "--val", quick["val"]],
    ):
        refused = rqa(*command)
        assert (refused.status, "best/model.safetensors is" in refused.err) == (2, True), command


@pytest.mark.slow
def test_a_checksum_catches_zeros_inside_a_checkpoint(lab, small):
    run = lab.submit("finetune", **small, epochs=10_000)
    until(lambda: lab.run(run).step)
    lab.wait(*lab.cancel(run))
    zero(run.folder / "checkpoint.safetensors")
    assert "checkpoint.safetensors is damaged: its checksum is wrong" in lab.wait(*lab.resume(run))[0].error


def test_an_import_is_brought_up_to_date_unless_it_has_gone_its_own_way(lab, quick, tmp_path):
    ours, resumed = Lab(tmp_path / "ours"), Lab(tmp_path / "resumed")
    run = lab.submit("finetune", **quick | {"max_steps": 60})
    until(lambda: lab.run(run).step)
    worker = psutil.Process(lab.run(run).pid)
    worker.suspend()
    assert [other.import_runs(run.folder)[0][0].status for other in (ours, resumed)] == ["interrupted"] * 2
    worker.resume()
    ours.label(1, tag="mine")
    add(RunFolder(1, resumed.run(1).folder), Queued(), Ended("cancelled"))
    (run,) = lab.wait(run)
    ((updated, brought),) = ours.import_runs(run.folder)
    assert (updated.id, updated.status, updated.f1, updated.tags, brought) == (1, "done", run.f1, ["mine"], True)
    assert (len(ours.curves(1).metrics["loss"]), list(damaged_runs(ours.workspace))) == (60, [])
    assert [other.import_runs(run.folder)[0][1] for other in (ours, resumed)] == [False, False]


@pytest.mark.parametrize("name", ["log.txt", "best/vocab.txt"])
@pytest.mark.parametrize(
    "make", [lambda path: path.symlink_to("../run.json"), lambda path: path.symlink_to("."), os.mkfifo]
)
def test_import_refuses_links_and_pipes_by_name(rqa, workspace, name, make):
    make(ended_run(workspace).path / name)
    refused = rqa("--workspace", "other", "import", "runs")
    assert (refused.status, f"{name} is" in refused.err, Path("other/runs").exists()) == (2, True, False)


@pytest.mark.parametrize(("at", "queued"), [("_write", 0), ("_move", 5)])
def test_a_sweep_that_is_killed_queues_all_of_its_runs_or_none(lab, workspace, small, paused, monkeypatch, at, queued):
    def die(*arguments):
        if at == "_move":
            first_staged = min((workspace.runs / ".staged").iterdir())
            first_staged.rename(workspace.runs / first_staged.name)
        os._exit(0)

    child = os.fork()
    if child == 0:
        if at == "_write":
            monkeypatch.setattr("rqa_console.jobs.submit.enqueue.flush_with_permissions", die)
        else:
            monkeypatch.setattr(Workspace, "finish_queueing", die)
        try:
            lab.sweep("finetune", {name: [value] for name, value in small.items()} | {"seed": range(5)})
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert len(lab.runs()) == queued


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "data"
    path.write_bytes(bytes(2 << 20))
    first = files.sha256_of(path)
    with monkeypatch.context() as patch:
        patch.delattr("hashlib.file_digest")
        assert files.sha256_of(path) == first
    with path.open("ab") as file:
        file.write(b"1")
    assert files.sha256_of(path) != first


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("bomb.json.gz", lambda: gzip.compress(b"[" + b"{}," * 40_000_000, 1), "200 times its size"),
        ("blank.json", lambda: b" " * 2_000_000, "1,000,000 spaces"),
        ("dense.json", lambda: b"[" + b"{}," * 2000 + b"{}]", "1,000 objects"),
        (
            "chain.toml",
            lambda: "".join(f'[stages.s{n}]\nrecipe="eval"\nfrom="s{n + 1}"\n' for n in range(1200)).encode(),
            "limit is 100",
        ),
        ("number.toml", lambda: b"title = " + b"9" * 5000, "4,300 digits"),
    ],
)
def test_input_past_a_limit_is_refused_by_that_limit(rqa, workspace, monkeypatch, name, content, limit):
    monkeypatch.setattr(limits, "MAX_JSON_OBJECTS", 1000)
    (workspace.root / name).write_bytes(content())
    command = ["study", "plan"] if name.endswith("toml") else ["data", "check"]
    refused = rqa(*command, name)
    assert (refused.status, limit in refused.err) == (2, True), refused.err


def test_a_disk_without_flock_is_refused_at_once(lab, small, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with pytest.raises(InputError, match="no file locks"):
        lab.submit("finetune", **small)
    assert not lab.workspace.folder_names()


def test_windows_gets_one_line(rqa, monkeypatch):
    monkeypatch.setattr("rqa_console.workspace.paths.sys", SimpleNamespace(platform="win32"))
    assert rqa("ls").err == "error: rqa does not run on Windows itself. Run it in WSL: wsl --install\n"


def test_gc_and_a_second_export_leave_an_export_under_way_alone(rqa, lab, quick, monkeypatch):
    def meanwhile(folder):
        monkeypatch.setattr(export_folder, "seal_export", seal_export)
        assert rqa("gc", "--weights", "-y").status == 0
        with (
            pytest.raises(ZeroDivisionError),
            export_folder.staged_export(lambda: folder, {}, Path("out"), nullcontext()),
        ):
            raise ZeroDivisionError
        seal_export(folder)

    (run,) = lab.wait(lab.submit("finetune", **quick))
    weights = (run.folder / "best/model.safetensors").read_bytes()
    monkeypatch.setattr(export_folder, "seal_export", meanwhile)
    assert (lab.export_model(1, "out") / "model.safetensors").read_bytes() == weights
    assert not list(Path().glob(".out*"))


def test_a_removal_that_was_killed_after_its_rename_leaves_no_run_behind(lab, workspace):
    first = ended_run(workspace)
    ended_run(workspace)
    assert len(lab.runs()) == 2
    files.rename_to_hidden(first.path)
    assert [run.id for run in lab.runs()] == [2]
