import os
import pty
import signal

import pytest

from tests.support.processes import RQA
from tests.support.runs import until


class Terminal:
    """A command in a real pseudo-terminal."""

    def __init__(self, *arguments):
        self.pid, self.device = pty.fork()
        if not self.pid:
            for inherited in (signal.SIGHUP, signal.SIGINT):  # A suite under nohup or & ignores these.
                signal.signal(inherited, signal.SIG_DFL)
            os.execve(RQA, [RQA, *map(str, arguments)], os.environ | {"TERM": "xterm", "COLUMNS": "120"})

    def expect(self, text):
        seen = b""
        while text.encode() not in seen:
            seen += os.read(self.device, 4096)

    def type(self, keys):
        os.write(self.device, keys)

    def exit_status(self):
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def test_closing_the_terminal_leaves_the_run_going(lab, small_flags):
    terminal = Terminal("run", "finetune", *small_flags, "--epochs", 100_000)
    terminal.expect("tokens/s")
    os.close(terminal.device)
    assert terminal.exit_status() == -signal.SIGHUP
    step = lab.run(1).step
    until(lambda: lab.run(1).step > step + 10)
    assert lab.run(1).status == "running"


@pytest.mark.parametrize(("reply", "status"), [(b"\n", "queued"), (b"c\n", "cancelled")])
def test_ctrl_c_asks_what_should_become_of_the_run(lab, paused, small_flags, reply, status):
    terminal = Terminal("run", "finetune", *small_flags)
    terminal.expect("queued")
    terminal.type(b"\x03")
    terminal.expect("or cancel?")
    terminal.type(reply)
    assert terminal.exit_status() == 1
    assert lab.run(1).status == status
