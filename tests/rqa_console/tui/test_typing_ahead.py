"""Keys that are sent before the console is ready for them have the same effect as slow typing."""

import os
import pty
import select
import subprocess
import termios
import threading
import time

import pytest

from rqa_console.tui.driver import EscapeKeepingParser
from rqa_console.tui.screens.data import browsing
from tests.support.console import console, key_event
from tests.support.processes import RQA
from tests.support.runs import ended_run


async def test_a_field_is_found_and_filled_in_one_burst(workspace):
    async with console(workspace, at_once=True) as user:
        await user.press("n", "tab", *"mine", "ctrl+f", *"lr", "enter", *"0.5", "ctrl+f", *"model", "enter", "a")
        await user.see("rqa run finetune --model a --lr 0.5 --name mine")


async def test_a_filter_and_a_label_act_on_the_run_that_they_would_with_pauses(workspace, lab):
    for name in ("study", "other", "newest"):
        ended_run(workspace, name)
    async with console(workspace, at_once=True) as user:
        await user.press("slash", *"study", "enter", "L", *"tidy", "enter")
        await user.press("escape", "slash", *"tidy", "enter", "L", "down", *"seen", "enter")
    assert [(run.name, run.tags) for run in lab.runs()] == [("tidy", ["seen"]), ("other", []), ("newest", [])]


async def test_keys_wait_for_data_that_is_being_read_until_the_user_gives_up(workspace, monkeypatch):
    (workspace.root / "mine.csv").write_text("question,context,answer\nWho?,Ada did.,Ada\n")
    may_finish = threading.Event()
    monkeypatch.setattr(browsing, "read_data", lambda *arguments: may_finish.wait() and [])
    async with console(workspace) as user:
        await user.press("f4")
        for key in ("enter", "n"):
            user.app.post_message(key_event(key))
        await user.see("Reading the data", "Keys wait; esc drops them")
        await user.press("escape")
        await user.see("File or folder")
        assert "New run" not in user.lines[1]
        may_finish.set()


def test_in_a_real_terminal_keys_typed_with_the_command_arrive_and_the_terminal_is_restored(workspace, lab):
    ended_run(workspace, "first")
    lab.runs()  # Builds the database, from which the first screenful is drawn.
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    mode_before = termios.tcgetattr(terminal)
    os.write(keyboard, b"?\x1bLtidy\rq")
    process = subprocess.Popen([RQA], cwd=workspace.root, stdin=terminal, stdout=terminal, stderr=terminal)
    drawn = b""
    try:
        deadline = time.monotonic() + 120  # It only keeps a broken test from hanging.
        while time.monotonic() < deadline:
            if select.select([keyboard], [], [], 0.2)[0]:
                drawn += os.read(keyboard, 1 << 16)
            elif process.poll() is not None:
                break
    finally:
        process.kill()
    assert (process.returncode, lab.run(1).name) == (0, "tidy")
    assert drawn.index(b"first") < drawn.index(b"Quit")
    assert (drawn.count(b"\x1b[?1049h"), drawn.count(b"\x1b[?1049l")) == (1, 1)
    assert termios.tcgetattr(terminal) == mode_before


@pytest.mark.parametrize(
    ("chunks", "keys"),
    [
        (["\x1bn"], ["escape", "n"]),
        (["\x1b", "\x12"], ["escape", "ctrl+r"]),
        (["\x1b\x1b/x\x1bb"], ["escape", "escape", "slash", "x", "escape", "b"]),
        (["\x1b\x1bOS\x1b", "[B"], ["escape", "f4", "down"]),
        (["\x1bb"], ["ctrl+left"]),
    ],
)
def test_an_esc_is_kept_however_soon_the_next_key_follows(chunks, keys):
    parser = EscapeKeepingParser()
    assert [event.key for chunk in chunks for event in parser.feed(chunk)] == keys
