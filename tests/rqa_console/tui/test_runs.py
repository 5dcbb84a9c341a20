"""The table of runs, the screen of one run, and the palette."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from engine.events import Ended, Scored
from rqa_console.lab.reading import watch_runs
from rqa_console.machine.gpus import Gpu
from rqa_console.studies.demo_data import write_demo_data
from rqa_console.tui.arranging import RunTableLayout
from rqa_console.workspace.record import StudyPlacement
from rqa_console.workspace.study_progress import StudyProgress, write_progress
from tests.support.console import console
from tests.support.runs import add, ended_run, queued_run, scores, started, stepped


def listed(user):
    """The run id in each row of the table, from the top."""
    return [row.run.id for row in user.app.screen.listing.rows]


def in_study(run):
    """Make a run part of the study `s`."""
    replace(run.record, study=StudyPlacement("s", "a", {})).write(run.path)
    return run


def in_sweep(run, sweep):
    replace(run.record, sweep=sweep).write(run.path)
    return run


async def test_the_plots_follow_the_selected_run_live(workspace, paused):
    ended_run(workspace)
    running = add(queued_run(workspace), *started(), stepped(1, 7))
    with running.leased():
        async with console(workspace) as user:
            await user.see("● train 7.00", "1 running")
            add(running, stepped(2, 6))
            await user.see("● train 6.00", "2/3")
            await user.press("down")
            await user.see("● train 1.00")
            add(running, Ended("failed", "The disk is full."))
            await user.hear("Run 2 (run) failed. The disk is full.")


def test_children_stand_under_their_parents_and_the_newest_family_comes_first(workspace, lab, paused):
    first = ended_run(workspace)
    ended_run(workspace)
    child = queued_run(workspace, parents=[first])
    queued_run(workspace, parents=[first])
    queued_run(workspace, parents=[child])
    rows = RunTableLayout().apply(watch_runs(lab).poll().runs, {})
    assert [f"{row.tree_lines}{row.run.id}" for row in rows] == ["1", "├ 3", "│ └ 5", "└ 4", "2"]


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
        await user.press("L", *"123", "down", *"a, b", "enter")
        await user.see("digits alone mean an id", "a, b")
        await user.press("up", *"new", "enter")
        await user.see("Run 1 (new)")
    assert lab.run("new").record.tags == ["a", "b"]


async def test_a_failed_run_shows_its_cause_first(workspace):
    ended_run(workspace, status="failed", error="The loss became NaN.", keep="best")
    async with console(workspace, (80, 24)) as user:
        await user.press("enter")
        await user.see("1 Overview", "kept step 3", "✗ failed: The loss became NaN.")
        assert "NaN" in user.lines[2]
        await user.press("tilde", "l")
        await user.see("Loss, smoothed 0.6 (log scale)")


async def test_a_run_deleted_from_another_shell_gives_a_notice(workspace, lab):
    ended_run(workspace)
    async with console(workspace) as user:
        await user.press("enter")
        await user.see("1 Overview")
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
        await user.see("Set up a new run with this run's settings")
        await user.press("escape", "ctrl+p", *"clone")
        await user.see("Clone (y)")
        await user.lose_sight_of("Cancel (x)")
        await user.press("enter")
        await user.see("rqa run finetune --model some/model@abc")


async def test_cancelling_asks_first(workspace, lab, paused):
    queued_run(workspace)
    async with console(workspace) as user:
        await user.press("x")
        await user.see("Stop 1 run?", "Stop (y)", "Keep going (n)")
        await user.press("n")
        assert lab.run(1).status == "queued"
        await user.press("x", "y")
        await user.see("■ cancelled")


async def test_a_long_study_is_one_row_above_its_running_run_and_raises_no_toasts(workspace, paused):
    runs = [
        in_study(queued_run(workspace, f"a-lr{lr}-seed{seed}", lr=lr, seed=seed))
        for lr in range(12)
        for seed in (1, 2, 3)
    ]
    for run, f1 in zip(runs, (10, 20, 30), strict=False):
        add(run, *started(), Scored(3, scores(f1)), Ended("done"))
    for number in range(30):
        ended_run(workspace, f"later{number}")
    with add(runs[3], *started(), stepped(1)).leased():
        async with console(workspace, (80, 24)) as user:
            await user.see("study s · 36 runs", "3/36", "a-lr1-seed1")
            assert "running" in user.line_with("a-lr1-seed1")
            add(runs[3], Ended("done"))
            await user.see("4/36")
            assert user.notices == ""
            await user.press("home", "enter", *["down"] * 12)
            await user.see("20.00 ±10.0")
            await user.press("right", "down", "left")
            await user.until(lambda: user.app.screen.listing.current.run.name == "a-lr0")
            await user.press("space")
            await user.see("3 marked")


async def test_settings_that_differ_are_columns_and_a_choice_is_remembered(workspace):
    ended_run(workspace, "slow", lr=0.001)
    ended_run(workspace, "fast", lr=0.25)
    async with console(workspace, (120, 30)) as user:
        await user.see("0.25")
        assert "epochs" not in user.screen
        await user.press("comma", *"epochs", "enter")
        await user.see(" epochs")
        await user.until(lambda: not user.app.unfinished_changes)
    async with console(workspace, (120, 30)) as user:
        await user.see(" epochs", "0.25")
        await user.press("slash", *"rl=1")
        await user.see("No run has a setting or a metric named 'rl'")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("lr=0.001 f1>50 status=done", ["high"]),
        ("LR = 1e-3", ["low", "high", "waiting"]),
        ("lr!=0.001", ["edited"]),
        ("f1<=33.34 f1=33.33", ["low"]),
        ("augment=rd,rs", ["edited"]),
        ("augment=none HIGH", ["high"]),
        ("name~ait", ["waiting"]),
    ],
)
def test_a_filter_finds_the_same_runs_in_ls_and_in_the_console(rqa, lab, workspace, paused, text, names):
    ended_run(workspace, "low", f1=100 / 3, lr=0.001)
    ended_run(workspace, "high", f1=80, lr=0.001)
    ended_run(workspace, "edited", f1=80, augment="rd")
    queued_run(workspace, "waiting", lr=0.001)
    assert [run["name"] for run in rqa("ls", "--where", text, "--json").json] == names
    assert [row.run.name for row in RunTableLayout(filter_text=text).apply(watch_runs(lab).poll().runs, {})] == names[
        ::-1
    ]
    assert "takes a number" in rqa("ls", "--where", "f1>high").err


async def test_the_palette_jumps_to_a_run_a_study_and_data(workspace):
    write_demo_data(workspace.bundled_data)
    ended_run(workspace, "needle")
    async with console(workspace) as user:
        for typed, entry, landmark in (
            ("needle", "Run 1 needle", "Run 1 (needle) · finetune"),
            ("study demo", "Study demo", "Studies › Study demo"),  # noqa: RUF001
            ("cooking_val json", "Data demo/cooking_val/recipes.json", "280 questions"),
        ):
            await user.press("ctrl+p", *typed)
            await user.see(entry)
            await user.press("enter")
            await user.see(landmark)


def test_a_sweep_from_a_run_in_an_open_group_stands_under_that_run(workspace, lab, paused):
    first_sweep = [in_sweep(ended_run(workspace, f"a{lr}", lr=lr), "a#1") for lr in (1, 2)]
    for lr in (3, 4):
        in_sweep(queued_run(workspace, f"b{lr}", parents=[first_sweep[1]], lr=lr), "b#1")
    rows = RunTableLayout().apply(watch_runs(lab).poll().runs, {})
    assert [row.tree_lines + row.run.name for row in rows] == ["a", "  a2", "  └ b", "      b4", "      b3", "  a1"]


async def test_a_studys_row_counts_the_runs_that_it_has_yet_to_queue(workspace, paused):
    in_study(ended_run(workspace, "a"))
    in_study(queued_run(workspace, "b"))
    workspace.studies.mkdir(parents=True)
    write_progress(workspace, "s", StudyProgress(runs=[1, 2], not_queued=4))
    async with console(workspace, (120, 30)) as user:
        await user.see("study s · 6 runs", "1/6")


async def test_deleting_names_the_runs_children_and_its_study(workspace, paused):
    parent = in_study(ended_run(workspace, "parent"))
    ended_run(workspace, "child", parents=[parent])
    workspace.studies.mkdir(parents=True)
    write_progress(workspace, "s", StudyProgress(runs=[1]))
    async with console(workspace) as user:
        await user.press("d")
        await user.see("1 other run started", "from here (2)", "study s loses 1 run")


async def test_a_clone_that_pins_its_model_does_not_differ_in_it(workspace):
    ended_run(workspace, "original", lr=0.1)
    ended_run(workspace, "clone", model="some/model@abc", lr=0.2)
    async with console(workspace, (200, 30)) as user:
        await user.see(" lr ")
        assert "model" not in user.screen


async def test_the_footer_offers_only_the_keys_that_suit_the_selected_run(workspace, paused):
    ended_run(workspace, status="failed")
    ended_run(workspace)
    queued_run(workspace)
    offered = []
    async with console(workspace, (120, 30)) as user:
        for _ in range(3):
            await user.press("home", *["down"] * len(offered))
            offered.append({label for label in ("Cancel", "Export", "Run/resume") if label in user.footer})
    assert offered == [{"Cancel"}, {"Export"}, {"Run/resume"}]


async def test_the_theme_and_the_sort_order_are_remembered(workspace):
    for name, f1 in (("high", 90), ("low", 10)):
        ended_run(workspace, name, f1=f1)
    async with console(workspace) as user:
        await user.press("s", *"f1", "enter", "ctrl+p", *"theme", "enter", *"textual-light", "enter")
    async with console(workspace) as user:
        await user.see("F1↓")
        assert (user.app.theme, listed(user)) == ("textual-light", [1, 2])


async def test_each_tab_keeps_its_place_and_its_key_leads_back_to_its_first_screen(workspace):
    write_demo_data(workspace.bundled_data)
    ended_run(workspace)
    async with console(workspace) as user:
        await user.press("enter", "4", "f4", "slash", *"cooking_val json", "enter", "enter", "down", "down")
        row = user.line_with("▸")
        await user.press("f2")
        await user.see("max_answer_length")
        await user.press("f4")
        await user.see(row)
        await user.press("f4")
        await user.see("File or folder")


async def test_a_long_notice_is_cut_short_stays_in_its_tab_and_can_be_read_later(workspace):
    ended_run(workspace)
    async with console(workspace) as user:
        user.app.warn("The first line.\nThe second line.")
        await user.until(lambda: user.app._notifications)
        assert [toast.message for toast in user.app._notifications] == ["The first line. … Press N to read all of it."]
        await user.press("f4")
        assert not user.app._notifications
        await user.press("N")
        await user.see("The second line.")


async def test_the_queue_is_reordered_and_paused_and_names_each_runs_gpu(workspace, lab, paused, monkeypatch):
    monkeypatch.setattr("rqa_console.machine.gpus.read_gpus", lambda: {"GPU-b": Gpu("GPU-b", 1)})
    running, *_ = [queued_run(workspace, name) for name in ("busy", "second", "third", "fourth")]
    with running.leased():
        running.lease().start_heartbeat("GPU-b")
        add(running, *started())
        async with console(workspace) as user:
            await user.press("Q")
            await user.until(lambda: "GPU 1" in user.line_with("busy"))
            await user.press("end", "T", "end", "K", "h")
            await user.see("paused: press h")
            state = lab.queue_state()
            assert [entry.run.name for entry in state.entries] == ["busy", "fourth", "third", "second"]
            assert state.is_paused
            await user.press("h")
            assert not lab.queue_state().is_paused
