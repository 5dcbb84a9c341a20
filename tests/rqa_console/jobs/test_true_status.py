"""A run's status follows its worker's lock and heartbeat, and never a process id."""

import json
import os
import socket
import time

import pytest

from rqa_console.workspace.lease import SILENCE_SECONDS
from tests.support.runs import add, queued_run, started


@pytest.fixture
def running(workspace, paused):
    return add(queued_run(workspace), *started())


def leave_heartbeat(run, host, pid, age_seconds=0):
    path = run.path / "worker.heartbeat"
    path.write_text(json.dumps({"host": host, "pid": pid}))
    os.utime(path, (time.time() - age_seconds,) * 2)


def test_a_run_is_running_while_its_lock_is_held(lab, running):
    with running.leased():
        assert lab.run(1).status == "running"
    assert (lab.run(1).status, lab.run(1).pid) == ("interrupted", None)


def test_a_process_id_that_was_reused_after_a_reboot_fools_nobody(lab, running):
    leave_heartbeat(running, socket.gethostname(), os.getpid())
    assert lab.run(1).status == "interrupted"


def test_another_hosts_worker_is_judged_by_its_heartbeat(lab, running):
    leave_heartbeat(running, "other-login-node", 2**22 + 1)
    assert lab.run(1).status == "running"
    leave_heartbeat(running, "other-login-node", os.getpid(), SILENCE_SECONDS + 1)
    assert lab.run(1).status == "interrupted"


def test_cancel_reaches_another_host_through_a_file(lab, running):
    leave_heartbeat(running, "other-login-node", os.getpid())
    assert lab.cancel(1)[0].status == "running"
    assert running.cancel_requested
