"""On a full disk, runs fail cleanly, and the commands that free space still work."""

import errno
import json
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from safetensors.torch import load_file

from engine.errors import InputError
from engine.events import Ended, Scored
from engine.run_files import read_checkpoint_info
from rqa_console.jobs.launch import dispatcher_lease
from rqa_console.lab import Lab
from tests.support.processes import kill_all
from tests.support.runs import add, ended_run, queued_run, scores, started, stepped, until


@pytest.fixture
def small_disk(workspace, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    kill_all(disk)
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, spare_bytes=0):
    """Fill the disk, except for `spare_bytes`. Returns the file that fills it."""
    filler = disk / f"filler-{len(list(disk.glob('filler*')))}"
    with pytest.raises(OSError, match=str(errno.ENOSPC)):
        filler.write_bytes(bytes(8 << 20))
    os.truncate(filler, filler.stat().st_size - spare_bytes)
    return filler


def checkpointed_run(lab, small):
    run = lab.submit("finetune", **small, epochs=100_000, checkpoint_seconds=0.2)
    until(lambda: read_checkpoint_info(run.folder))
    return lab.run(run)


def assert_failed_with_its_checkpoint(run):
    assert run.status == "failed"
    assert "disk is full" in run.error
    assert read_checkpoint_info(run.folder).step > 0
    assert load_file(run.folder / "best/model.safetensors")


@pytest.mark.slow
def test_a_full_disk_fails_the_run_and_it_resumes_once_there_is_room(small_disk, small, warned):
    lab = Lab(small_disk, warn=warned.append)
    run = checkpointed_run(lab, small)
    filler = fill(small_disk)
    (run,) = lab.wait(run)
    assert_failed_with_its_checkpoint(run)
    filler.unlink()
    lab.resume(run)
    until(lambda: lab.run(run).step > run.step + 5)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_a_checkpoint_that_cannot_be_written_leaves_the_last_good_one(lab, small):
    run = checkpointed_run(lab, small)
    psutil.Process(run.pid).rlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    assert_failed_with_its_checkpoint(lab.wait(run)[0])


@pytest.mark.parametrize("has_a_backlog", [False, True])
def test_rm_frees_a_full_disk(rqa, small_disk, warned, has_a_backlog):
    lab = Lab(small_disk, warn=warned.append)
    kept = queued_run(lab.workspace)
    add(kept, Ended("cancelled"))
    removed = ended_run(lab.workspace)
    assert len(lab.runs()) == 2
    if has_a_backlog:  # The database cannot take this in with the space that `rm` frees.
        add(kept, *started(), *map(stepped, range(1, 2000)), Scored(3, scores(50)), Ended("done"))
    filler = fill(small_disk)

    assert rqa("--workspace", small_disk, "rm", 2, "-y").status == 0
    assert shutil.disk_usage(small_disk).free >= 5000
    assert not removed.path.exists()
    assert [run.id for run in lab.runs()] == [1]
    filler.unlink()
    assert [run.id for run in lab.runs()] == [1]
    with closing(sqlite3.connect(lab.workspace.database)) as sql:
        assert sql.execute("SELECT id FROM runs").fetchall() == [(1,)]
    assert ended_run(lab.workspace).id == 3


def test_rm_frees_space_first_where_even_a_rename_needs_some(lab, workspace, monkeypatch):
    run = ended_run(workspace)
    rename = Path.rename

    def rename_if_there_is_room(path, target):
        if (run.path / "best/model.safetensors").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_if_there_is_room)
    lab.remove(1)
    assert lab.runs() == []
    assert list(workspace.runs.iterdir()) == []


def test_gc_frees_a_full_disk(rqa, small_disk):
    run = ended_run(Lab(small_disk).workspace)
    fill(small_disk)
    assert rqa("--workspace", small_disk, "gc", "--weights", "-y", "--json").json["freed"] == 5000
    assert not run.has_weights


def test_on_a_full_disk_a_study_can_be_cancelled_so_that_its_runs_can_be_removed(rqa, small_disk, quick):
    lab = Lab(small_disk)
    paused = dispatcher_lease(lab.workspace)
    assert paused.acquire()
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in quick.items())
    Path("s.toml").write_text(f'[stages.a]\nrecipe = "finetune"\n{lines}')
    lab.run_study("s.toml")
    fill(small_disk)
    assert rqa("--workspace", small_disk, "rm", 1, "-y").status == 2
    assert rqa("--workspace", small_disk, "study", "cancel", "s").status == 0
    assert rqa("--workspace", small_disk, "rm", 1, "-y").status == 0
    assert not lab.studies()["s"].active
    paused.release()


@pytest.mark.parametrize("spare_bytes", [0, 12_000])
def test_import_and_export_say_that_the_disk_is_full_and_leave_nothing(lab, small_disk, quick, spare_bytes):
    lab.wait(lab.submit("finetune", **quick))
    on_small_disk = Lab(small_disk)
    ended_run(on_small_disk.workspace)
    assert len(on_small_disk.runs()) == 1
    filler = fill(small_disk, spare_bytes)
    for command in (lambda: on_small_disk.import_runs("runs"), lambda: lab.export_model(1, small_disk / "out")):
        with pytest.raises(InputError, match=rf"^The disk that holds {small_disk}\S* is full \(No space left"):
            command()
    assert shutil.disk_usage(small_disk).free >= spare_bytes - 4096
    filler.unlink()
    assert [(run.id, is_new) for run, is_new in on_small_disk.import_runs("runs")] == [(2, True)]
