"""The commands that the console runs from a form: predict, export, gc and the others."""

import json
import shlex

import pytest
import typer

from engine.events import Queued
from rqa_console.cli import main
from rqa_console.cli.app import app
from rqa_console.cli.main import describe_command
from rqa_console.lab.command_process import CommandProcess
from rqa_console.lab.commands import Command
from rqa_console.lab.drafts import join_list
from rqa_console.tui.counterparts import TOOLS
from tests.support.console import console
from tests.support.runs import add, ended_run, queued_run, until


def declared(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    return command


async def open_tool(user, name):
    await user.press("ctrl+p", *TOOLS[name], "enter")


async def test_each_tools_form_has_a_box_for_every_flag(workspace):
    async with console(workspace) as user:
        for name in TOOLS.keys() - {"doctor"}:  # It has no flag, and so no form.
            await open_tool(user, name)
            boxes = [row.field for row in user.app.screen.form.listing.rows if row.field]
            parameters = [item for item in declared(name).params if item.name not in ("as_json", "yes")]
            assert len(set(boxes)) == len(parameters), name
            await user.press("escape")


@pytest.mark.parametrize("text", ["-x", "--json", "--workspace", "~", "a b, c", "$(touch x); 'y' \"z\""])
def test_typed_text_reaches_the_command_as_it_was_typed(text):
    texts = {"predictions": text, "data": join_list([text, "second"]), "name": text}
    _, *words = shlex.split(describe_command("score").shell_line(texts))
    _, (_, *arguments) = main._take_workspace_flags(words)
    values = declared("score").make_context("score", arguments).params
    assert (values["predictions"], list(values["data"]), values["name"]) == (text, [text, "second"], text)
    assert not values["as_json"]


async def test_a_missing_value_and_the_commands_own_error_are_shown_and_the_form_is_kept(workspace):
    async with console(workspace) as user:
        await open_tool(user, "import")
        await user.press("ctrl+r")
        await user.see("Fill in folder")
        await user.press(*"nowhere", "ctrl+r")
        await user.see("✗ failed", "error:", "nowhere")
        await user.hear("Import runs failed")
        await user.press("escape")
        await user.see("rqa import nowhere")


async def test_exporting_a_row_of_seeds_asks_which(workspace):
    for seed, f1 in ((1, 10.0), (2, 20.0)):
        ended_run(workspace, f"a-seed{seed}", f1=f1, seed=seed)
    async with console(workspace) as user:
        await user.press("e")
        await user.see("Choose the run to export", "F1 10.00", "F1 20.00")
        await user.press("down", "enter")
        await user.see("rqa export 2 model-a-seed2")


async def test_freeing_disk_space_asks_first(workspace):
    weights = ended_run(workspace).path / "best"
    async with console(workspace) as user:
        await open_tool(user, "gc")
        await user.press("1", "ctrl+r")
        await user.see("Free 5 kB?", "remove")
        await user.press("enter", "n")
        await user.see("Nothing was removed")
        assert weights.exists()
        await user.press("escape", "ctrl+r")
        await user.see("Free 5 kB?")
        await user.press("enter", "y")
        await user.see("Freed 5 kB")
    assert not weights.exists()


async def test_an_outside_file_is_scored_and_an_existing_output_is_replaced_only_after_asking(workspace):
    (workspace.root / "gold.csv").write_text("id,question,context,answer\na,Who?,Ada did.,Ada\nb,What?,A mill.,mill\n")
    (workspace.root / "theirs.json").write_text('{"a": "Ada", "b": "wrong"}')
    (workspace.root / "scores.json").write_text("mine")
    async with console(workspace) as user:
        await user.press("f4", "O", *"theirs.json", *["tab"] * 4, *"scores.json", "ctrl+r")
        await user.see("Replace this file?")
        await user.press("n")
        assert not user.app.tasks
        await user.press("ctrl+r", "y")
        await user.see("✓ done")
    assert json.loads((workspace.root / "scores.json").read_text())["f1"] == 50


async def test_a_task_goes_on_behind_other_screens_and_quitting_asks(workspace, paused):
    weights = ended_run(workspace).path / "best"
    async with console(workspace) as user:
        await open_tool(user, "gc")
        await user.press("1", "ctrl+r", "f6")
        await user.see("Free 5 kB?")
        await user.press("q")
        await user.see("Stop 1 task and quit?")
        await user.press("y")
    (task,) = user.app.tasks
    until(lambda: not task.is_running)
    assert weights.exists()


async def test_two_tasks_that_run_at_once_are_given_different_outputs(workspace, monkeypatch):
    monkeypatch.setattr(CommandProcess, "is_running", True)  # As if each took long, however soon it really ends.
    async with console(workspace) as user:
        for _ in range(2):
            user.app.open_tool("data augment", {"data": "mine.csv", "output": "out.json"})
            await user.see("rqa data augment")
            await user.press("ctrl+r", "escape", "escape")
        assert [task.output_paths[0].name for task in user.app.tasks] == ["out.json", "out-2.json"]


@pytest.mark.parametrize(("end", "status"), [("stop", "cancelled"), ("abandon", "queued")])
def test_stopping_a_task_cancels_the_run_that_it_follows_and_quitting_does_not(workspace, lab, paused, end, status):
    run = queued_run(workspace)
    task = CommandProcess(workspace, "Watch", Command("watch", "", []), {}, 80, on_end=lambda task: None)
    # Only once it follows the run does it print what the run waits for.
    until(lambda: add(run, Queued("waiting for a GPU")) and "for a GPU" in "".join(task.lines))
    getattr(task, end)()
    until(lambda: not task.is_running)
    assert lab.run(1).status == status


@pytest.mark.slow
async def test_predictions_equal_the_commands_and_a_long_task_shows_progress_and_stops(workspace, lab, small, rqa):
    (run,) = lab.wait(lab.submit("finetune", **small, max_steps=2))
    rows = [f"q{number},Who built mill {number}?,{'Ada built it. ' * 400}" for number in range(3000)]
    (workspace.root / "long.csv").write_text("\n".join(["id,question,context", *rows]))
    async with console(workspace) as user:
        await user.press("W", *small["val"], "ctrl+r")
        await user.see("Wrote 280 predictions", seconds=120)
        await user.press("f2", "W", *"long.csv", "ctrl+r")
        await user.see("%  predicting", "predictions-1-2.jsonl", seconds=120)
        await user.press("x")
        await user.see("■ cancelled")
    assert [path.name for path in workspace.root.glob("*predictions*")] == ["predictions-1.jsonl"]
    rqa("predict", small["val"], "--from", run.id, "-o", "same.jsonl")
    assert (workspace.root / "same.jsonl").read_text() == (workspace.root / "predictions-1.jsonl").read_text()
