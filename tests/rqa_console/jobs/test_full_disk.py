import errno
import resource
import subprocess

import psutil
import pytest
from safetensors.torch import load_file

from engine.run_files import read_checkpoint_info
from rqa_console.lab import Lab
from tests.support.processes import kill_all
from tests.support.runs import until


@pytest.fixture
def small_disk(workspace, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    kill_all(disk)
    subprocess.run(["umount", "--lazy", disk], check=True)


def checkpointed_run(lab, small):
    run = lab.submit("finetune", **small, epochs=100_000, checkpoint_seconds=0.2)
    until(lambda: read_checkpoint_info(run.folder))
    return lab.run(run)


def assert_failed_but_kept(run):
    assert run.status == "failed"
    assert "disk is full" in run.error
    assert read_checkpoint_info(run.folder).step > 0
    assert load_file(run.folder / "best/model.safetensors")


@pytest.mark.slow
def test_a_full_disk_fails_the_run_and_it_resumes_once_there_is_room(small_disk, small, warned):
    lab = Lab(small_disk, warn=warned.append)
    run = checkpointed_run(lab, small)
    with pytest.raises(OSError, match=str(errno.ENOSPC)):
        (small_disk / "filler").write_bytes(bytes(8 << 20))
    (run,) = lab.wait(run)
    assert_failed_but_kept(run)
    (small_disk / "filler").unlink()
    lab.resume(run)
    until(lambda: lab.run(run).step > run.step + 5)


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux")
def test_a_checkpoint_that_cannot_be_written_leaves_the_last_good_one(lab, small):
    run = checkpointed_run(lab, small)
    psutil.Process(run.pid).rlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    assert_failed_but_kept(lab.wait(run)[0])
