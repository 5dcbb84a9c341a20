"""Properties that every screen of the console must have."""

import asyncio
import csv
import re
import sys
import threading
from pathlib import Path

import pytest
import typer
from rich.cells import cell_len
from typer.core import TyperGroup

from rqa_console.cli.app import app
from rqa_console.tui.counterparts import KEY_LABELS, TOOLS
from rqa_console.tui.notices import SafeNotification
from rqa_console.tui.widgets.bars import active_keys
from rqa_console.workspace.paths import Workspace
from tests.support.console import console
from tests.support.graded import graded_run
from tests.support.runs import ended_run

# Markup, control codes, right-to-left text and wide characters.
NAMES = [
    "[DOC] [/b] [@click=app.quit]x",
    "\x1b[31mred\x07\u202e",
    "مرحبا بالعالم",
    "问答系统的鲁棒性研究与实验",
    "plain",
]
# The keys that lead to each screen or pane in turn, and a text that shows it has been reached.
TOUR = [
    ([], "Runs"),
    (["enter"], "Loss"),
    (["2"], "question word"),
    (["4"], "max_answer_length"),
    (["escape", "a"], "gold"),
    (["escape", "asterisk", "c"], "reference"),
    (["2"], "Method"),
    (["3"], "Why"),
    (["4"], "Val F1"),
    (["escape", "escape", "y"], "rqa run finetune"),
    (["escape", "e"], "rqa export"),
    (["escape", "Q"], "No run is queued"),
    (["escape", "N"], "Notice"),
    (["escape", "t"], "bundled"),
    (["end", "enter"], "0 done"),
    (["2"], "Results"),
    (["f4"], "mine.csv"),
    (["enter"], "5 questions"),
    (["2"], "Length in words"),
    (["f5"], "The answer will appear here"),
    (["f6"], "Free disk space"),
    (["f2", "C"], "Calibration"),
]


@pytest.fixture
def awkward(workspace, small):
    """A workspace whose runs, questions, study and data file hold text that is hard to display."""
    for name in NAMES:
        graded_run(workspace, [100.0] * len(NAMES), name, asked=NAMES)
    (workspace.root / "mine.toml").write_text(
        f'title = "[/b]"\n[stages.a]\nrecipe = "eval"\nmodel = "{small["model"]}"\n'
    )
    with (workspace.root / "mine.csv").open("w") as file:
        csv.writer(file).writerows([("question", "context", "answer"), *((n, f"{n} Ada", "Ada") for n in NAMES)])
    return workspace


async def tour(user):
    """Visit every screen, and yield on each."""
    for keys, landmark in TOUR:
        await user.press(*keys)
        await user.see(landmark)
        yield


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_every_key_has_one_meaning_and_is_in_the_manual(awkward, size):
    manual = (Path(__file__).parents[3] / "docs/console.md").read_text()
    async with console(awkward, size) as user:
        meanings = {}
        async for _ in tour(user):
            assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", user.screen)
            assert {cell_len(line) for line in user.lines} == {size[0]}
            assert "Help" in user.footer
            assert "Help" not in user.lines[-2]
            for label, binding, _ in active_keys(user.app.screen):
                assert meanings.setdefault(label, binding.description) == binding.description
                name_in_manual = {"⏎": "enter", "spc": "space", "←→": "←"}.get(label, label.replace("^", "ctrl+"))
                assert f"`{name_in_manual}`" in manual


def command_names(command, prefix=""):
    """Every command that can be typed after `rqa`. All of `rqa run`'s recipes share one form, and count as one."""
    for name, child in command.commands.items():
        if isinstance(child, TyperGroup) and name != "run":
            yield from command_names(child, f"{name} ")
        else:
            yield prefix + name


def test_every_command_has_one_counterpart_in_the_console():
    assert sorted([*TOOLS, *KEY_LABELS]) == sorted(command_names(typer.main.get_command(app)))


async def test_the_keys_that_stand_for_commands_exist(awkward, tmp_path):
    labels = set()
    async with console(awkward) as user:
        async for _ in tour(user):
            labels |= {binding.description for _, binding, _ in active_keys(user.app.screen)}
    async with console(Workspace.at(tmp_path / "empty")) as user:
        labels |= {binding.description for _, binding, _ in active_keys(user.app.screen)}
    assert set(KEY_LABELS.values()) <= labels


async def test_awkward_text_stays_text_and_keeps_columns_aligned(awkward):
    def x_positions(text):
        return [cell_len(line[: line.index(text)]) for line in user.lines if text in line]

    async with console(awkward, (120, 30)) as user:
        await user.see(NAMES[0], "\ufffd[31mred", *NAMES[2:])
        assert x_positions("✓ done")[:5] == x_positions("Status") * 5
        await user.press("a")
        await user.see("gold", NAMES[0], *NAMES[2:])
        assert x_positions("Ada   ")[:5] == x_positions("Gold") * 5


async def test_no_file_is_touched_on_the_ui_thread(awkward):
    ui_thread = threading.current_thread()
    touched_on_ui_thread = []
    touched_in_background = []
    listening = True  # An audit hook cannot be removed.

    def listen(event, arguments):
        is_io = event in ("open", "sqlite3.connect", "os.listdir", "os.scandir")
        if listening and is_io and str(awkward.root) in str(arguments[0]):
            touched = touched_on_ui_thread if threading.current_thread() is ui_thread else touched_in_background
            touched.append(arguments[0])

    sys.addaudithook(listen)
    async with console(awkward) as user:
        async for _ in tour(user):
            pass
    listening = False
    assert touched_in_background
    assert touched_on_ui_thread == []


async def test_statuses_differ_without_colour(workspace, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    for status in ("done", "failed", "cancelled", "interrupted"):
        ended_run(workspace, status=status)
    async with console(workspace, (80, 24)) as user:
        await user.press("space")
        await user.see("✓ done", "✗ failed", "■ cancelled", "! interrupted", "◆4", "▸  3")


@pytest.mark.parametrize(
    "target",
    [
        "widgets.chart_text.plot_lines",
        "screens.run.RunScreen.sync_with_workspace",
        "screens.run.RunScreen.compose_body",
        "screens.run.RunScreen._read_details",
        "app.ConsoleApp.open_run",
    ],
)
async def test_an_internal_error_becomes_a_notice_and_a_log_entry(workspace, monkeypatch, target):
    ended_run(workspace)
    async with console(workspace) as user:
        with monkeypatch.context() as patch:
            patch.setattr(f"rqa_console.tui.{target}", lambda *arguments, **options: 1 / 0)
            user.app.simulate_key("enter")
            while not user.app.reported_bugs:
                await asyncio.sleep(0.03)
        await asyncio.sleep(0.3)
        user.app.reported_bugs.clear()
        await user.hear("ZeroDivisionError")
        assert "Traceback" in (workspace.internal / "console.log").read_text()
        await user.press("f2", "enter")
        await user.see("kept step 3")


def test_a_notice_that_has_expired_asks_for_no_negative_timer():
    late = SafeNotification("done", timeout=-1)
    assert late.has_expired
    assert late.time_left > 0
