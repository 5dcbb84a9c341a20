"""Keys that are sent before the console is ready for them have the same effect as slow typing."""

import threading

from rqa_console.tui.screens.data import browsing
from tests.support.console import console, key_event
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
