import sqlite3
from contextlib import closing

from engine.events import Ended
from rqa_console.tui.arranging import Arrangement
from tests.support.console import console
from tests.support.runs import add, ended_run, queued_run, started, stepped


def listed(user):
    return [row.id for row in user.app.screen.listing.rows]


async def test_the_plots_follow_the_selected_run_live(workspace, paused):
    ended_run(workspace)
    running = add(queued_run(workspace), *started(), stepped(1, 7))
    with running.claimed():
        async with console(workspace) as user:
            await user.see("● 7.00", "1 running")
            add(running, stepped(2, 6))
            await user.see("● 6.00", "2/3")
            await user.press("down")
            await user.see("● 1.00")
            add(running, Ended("failed", "The disk is full."))
            await user.hear("Run 2 (run) failed. The disk is full.")


def test_children_stand_under_their_parents_and_the_newest_family_comes_first(workspace, lab, paused):
    first, _ = ended_run(workspace), ended_run(workspace)
    child = queued_run(workspace, parents=[first])
    queued_run(workspace, parents=[first])
    queued_run(workspace, parents=[child])
    rows = Arrangement().apply(lab.watcher().poll().runs)
    assert [f"{row.branch}{row.id}" for row in rows] == ["1", "├ 3", "│ └ 5", "└ 4", "2"]


async def test_sorting_and_filtering_keep_the_cursor_on_its_run(workspace, paused):
    for name, f1 in (("low", 10), ("high", 90), ("middle", 50)):
        ended_run(workspace, name, f1=f1)
    queued_run(workspace, "unscored")
    async with console(workspace) as user:
        await user.press("down", "s", *"f1", "enter")
        await user.until(lambda: listed(user) == [2, 3, 1, 4])
        await user.pilot.click("Listing", offset=(user.line_with("F1↓").index("F1"), 0))
        await user.until(lambda: listed(user) == [1, 3, 2, 4])
        assert user.app.screen.current_run().name == "middle"
        await user.press("slash", *"DONE h", "enter")
        await user.see("1 of 4 match")
        assert listed(user) == [2]
        await user.press("escape")
        await user.until(lambda: len(listed(user)) == 4)


async def test_delete_asks_first(workspace, lab):
    for _ in range(3):
        ended_run(workspace)
    async with console(workspace) as user:
        await user.press("space", "space", "d")
        await user.see("Delete 2 runs?")
        await user.press("enter")
        await user.lose_sight_of("Delete 2 runs?")
        assert len(lab.runs()) == 3
        await user.press("d", "y")
        await user.until(lambda: listed(user) == [1])
    assert [run.id for run in lab.runs()] == [1]


async def test_a_refused_label_keeps_what_was_typed(workspace, lab):
    ended_run(workspace)
    async with console(workspace) as user:
        await user.press("e", *"123", "down", *"a, b", "enter")
        await user.see("digits alone mean an id", "a, b")
        await user.press("up", *"new", "enter")
        await user.see("Run 1 (new)")
    assert lab.run("new").record.tags == ["a", "b"]


async def test_a_failed_run_shows_its_cause_first(workspace):
    ended_run(workspace, status="failed", error="The loss became NaN.")
    async with console(workspace, (80, 24)) as user:
        await user.press("enter")
        await user.see("1 Curves", "best step 3", "✗ failed: The loss became NaN.")
        assert "NaN" in user.lines[2]
        await user.press("s", "l")
        await user.see("Loss, smoothed 0.6 (log scale)")


async def test_a_run_deleted_from_another_shell_gives_a_notice(workspace, lab):
    ended_run(workspace)
    async with console(workspace) as user:
        await user.press("enter")
        await user.see("1 Curves")
        lab.remove(1)
        await user.hear("Run 1 has been deleted")
        await user.see("no runs in this workspace")


async def test_a_locked_database_gives_a_notice_and_the_table_goes_on(workspace):
    ended_run(workspace, "before")
    async with console(workspace) as user:
        with closing(sqlite3.connect(workspace.database, timeout=30)) as other:
            other.execute("BEGIN EXCLUSIVE")
            ended_run(workspace, "meanwhile")
            await user.hear("locked")
            await user.see("before", "meanwhile")


async def test_the_palette_and_the_help_offer_the_screens_keys(workspace):
    ended_run(workspace)
    async with console(workspace) as user:
        await user.press("question_mark")
        await user.see("Compose a run with this one's settings")
        await user.press("escape", "ctrl+p", *"clone")
        await user.see("Clone (y)")
        await user.lose_sight_of("Cancel (x)")
        await user.press("enter")
        await user.see("rqa run finetune --model some/model@abc")
