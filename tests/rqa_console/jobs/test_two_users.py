"""Two real users in one setgid folder, with a umask of 002."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from rqa_console.machine.environment import with_rqa_importable
from tests.support.processes import kill_all
from tests.support.runs import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.getuid() != 0, reason="only root can act as two users")]
GROUP = 61_000
ANN = 61_001
BOB = 61_002
# They may pass through root's folders, where Python may be installed. That gives them no right to write.
TO_FIND_PYTHON = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]


@pytest.fixture
def shared():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        os.chown(root, ANN, GROUP)
        root.chmod(0o2775)
        yield root
        kill_all(root)


@pytest.fixture
def rqa_as(shared):
    """A function that runs an rqa command as a user, checks its exit status, and returns its JSON."""

    def rqa_as(user, *arguments, status=0):
        home = {"HOME": str(shared / f"home-{user}"), "XDG_CONFIG_HOME": "", "USER": str(user)}
        home["OMP_NUM_THREADS"] = str(os.cpu_count())  # A run then takes the whole CPU, and the next one waits.
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={GROUP}", *TO_FIND_PYTHON]
        command = [*become, sys.executable, "-B", "-m", "rqa_console", *map(str, arguments), "--json"]
        done = subprocess.run(
            command, cwd=shared, env=with_rqa_importable(os.environ | home), umask=0o002, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    if subprocess.run(["setpriv", f"--reuid={ANN}", *TO_FIND_PYTHON, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let root become another user")
    return rqa_as


def test_each_run_executes_as_its_submitter_and_its_files_are_the_groups(rqa_as, shared, small_flags):
    def worker_uid(run):
        return psutil.Process(until(lambda: rqa_as(BOB, "show", run)["pid"])).uids().real

    rqa_as(ANN, "run", "finetune", *small_flags, "--epochs", 10_000, "--detach")
    rqa_as(BOB, "run", "finetune", *small_flags, "--epochs", 10_000, "--detach")
    assert worker_uid(1) == ANN
    until(lambda: rqa_as(BOB, "show", 1)["step"])
    assert [run["status"] for run in rqa_as(ANN, "ls")] == ["running", "queued"]
    rqa_as(BOB, "cancel", 1)
    assert worker_uid(2) == BOB
    rqa_as(ANN, "cancel", 2)
    rqa_as(BOB, "resume", 1, "--detach")
    assert worker_uid(1) == BOB
    rqa_as(BOB, "cancel", 1)
    for path in [shared / "results.db", *(shared / "runs").rglob("*")]:
        assert (path.stat().st_mode & 0o060, path.stat().st_gid) == (0o060, GROUP), path
    rqa_as(ANN, "rm", 1, 2, "--yes")
    assert not any((shared / "runs").iterdir())
