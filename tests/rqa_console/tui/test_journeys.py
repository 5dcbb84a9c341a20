"""Whole journeys through the console, with real workers."""

import csv
import shlex

import pytest

from engine.data.io.formats import read_dataset
from tests import monkey
from tests.support.console import console


def plotted_steps(user):
    """The number of points in the chart of the training loss."""
    drawing = user.app.screen.query("Chart").first().drawing
    if not drawing:
        return 0
    label = "train" if "train" in drawing.lines else ""  # The line has a label only beside other losses.
    return len(drawing.lines[label])


@pytest.mark.slow
async def test_compose_launch_watch_cancel_and_resume(workspace, lab, small):
    async with console(workspace, (80, 24)) as user:
        await user.see("no runs in this workspace")
        await user.press("n")
        await user.see("New run")
        await user.fill(**small, epochs=100_000, eval_every=100_000, name="first")
        await user.see("Launch 1 run")
        await user.press("ctrl+r")
        await user.see("Run 1 (first)", "tokens/s", seconds=120)
        seen = plotted_steps(user)
        await user.until(lambda: plotted_steps(user) > seen)

        await user.press("x", "y")
        await user.hear("Run 1 (first) was cancelled")
        await user.see("■ cancelled")
        stopped_at = lab.run(1).step
        await user.press("r")
        await user.until(lambda: user.app.snapshot.runs[1].step > stopped_at)
        await user.press("enter", "3")
        await user.see("tokens/s")
        assert [attempt.first_step for attempt in lab.history(lab.run(1)).attempts] == [0, stopped_at]
        await user.press("q")
    assert lab.run(1).status == "running"


@pytest.mark.slow
async def test_mark_two_runs_compare_them_and_read_a_disagreement(workspace, lab, small):
    async with console(workspace) as user:
        await user.press("n")
        await user.see("New run")
        await user.fill(**small, max_steps="0, 12", keep="last", eval_every=6)
        await user.see("Launch 2 runs")
        await user.press("ctrl+r")
        await user.hear("Run 2 (finetune-max_steps12) is done: F1", seconds=120)
        await user.lose_sight_of("running")
        await user.press("end", "space", "up", "space", "c")
        first, second = lab.compare(1, 2).as_dict()["rows"]
        await user.see("95% interval", f"{second['delta_f1_low']:+.2f} to {second['delta_f1_high']:+.2f}")
        assert f"{first['f1']:.2f}" in user.line_with("reference")

        await user.press("down", "enter")
        await user.see("Answers of runs 1 and 2", "disagreeing", "gold")
        before, after = user.app.screen.listing.current.answers
        assert before.text != after.text
        assert before in lab.answers(lab.run(1))
        assert after in lab.answers(lab.run(2))
        await user.see(before.question, "«", "{")


async def test_the_forms_command_queues_the_same_runs(workspace, lab, small, rqa, paused):
    async with console(workspace) as user:
        await user.press("n")
        await user.see("New run")
        await user.fill(**small, name="it's $HOME", augment="rd, rs", alpha=0.2, clean="true")
        await user.see("Launch 2 runs", "Preview", "«")
        await user.press("ctrl+y", "escape", "ctrl+r")
        await user.hear("Queued 2 runs")
        command = user.app.clipboard
    assert rqa(*shlex.split(command)[1:], "--detach").status == 0
    runs = [(run.name, run.spec, run.record.fingerprint) for run in lab.runs()]
    assert runs[:2] == runs[2:]


@pytest.mark.slow
async def test_start_a_study_watch_its_table_fill_and_open_a_rows_run(workspace, small):
    fields = "\n".join(f"{name} = {value!r}" for name, value in small.items())
    (workspace.root / "mine.toml").write_text(f'[stages.rates]\nrecipe = "finetune"\n{fields}\nwarmup = [0.0, 0.5]\n')
    async with console(workspace, (200, 50)) as user:
        await user.press("t")
        await user.see("mine.toml")
        await user.press("end", "enter")
        await user.see("2 runs: 0 done, 2 ready")
        await user.press("r", "down", "down")
        await user.type("max_steps=2")
        await user.press("enter")
        await user.see("2 runs: 2 done", "scaled down", "reference", seconds=120)
        await user.hear("The study mine has ended")
        await user.press("2", "down", "enter")
        await user.see("Run 2 (rates-warmup0.5)")


@pytest.mark.slow
async def test_from_a_table_with_its_own_columns_to_a_verdict_and_an_answer(workspace, lab, small, demo_data):
    examples = read_dataset(demo_data / "cooking_val" / "recipes.json", "recipes").examples[:70]
    with (workspace.root / "mine.csv").open("w") as file:
        csv.writer(file).writerows(
            [("question", "review", "said"), *((e.question, e.passage, e.answers[0]) for e in examples)]
        )
    async with console(workspace, (160, 45)) as user:
        await user.press("f4")
        await user.see("mine.csv")
        await user.press("enter")
        await user.see("Press M to map the columns")
        await user.press("M", "down", *"review", "down", *"said", "enter")
        await user.see("70 questions", f"«{examples[0].answers[0]}»")
        await user.press("i", *"distractor", "enter")
        await user.see("distractor: «answer»")
        await user.press("H", "enter")
        await user.see("mine-split/test", "No two of these files share")
        await user.press("n")
        await user.see("New run")
        await user.fill(model=small["model"], lr="0, 0.003", max_steps=8, keep="last")
        await user.see("Launch 2 runs", "steps in all")
        await user.press("ctrl+r")
        await user.until(lambda: [run.status for run in user.app.snapshot.runs.values()] == ["done"] * 2)
        await user.see("2/2")
        await user.press("home", "c")
        await user.see("differs from finetune-lr0 (run 1)", "too little data to judge", "of mine-split/test")
        await user.press("f5", "ctrl+g")
        await user.see("Questions")
        await user.press("enter")
        stored = [lab.answers(run, "test")[0] for run in (2, 1)]
        await user.see(*(f"{answer.confidence:4.0%}  {answer.text}"[:40] for answer in stored), seconds=120)


@pytest.mark.slow
async def test_probe_calibrate_and_search_from_a_run(workspace, lab, small):
    lab.wait(lab.submit("finetune", **small, max_steps=4))
    async with console(workspace, (160, 45)) as user:
        await user.press("C")
        await user.see("80% accuracy cannot be promised", "% wrong")
        await user.press("escape", "P", *"typo", "enter")
        await user.see("F1 before", seconds=120)
        await user.press("down", "enter")
        await user.see("Answers of runs 2 and 3")
        await user.press("f2", "home", "S", "down", "2", "enter")
        await user.see("2 runs: 2 done", "The best trial is", "val F1 by lr", seconds=120)
    # The other trial is the first run itself, which is reused.
    assert [run.spec for run in lab.runs()[3:]] == [lab.run(1).spec | {"lr": 1e-5}]


@pytest.mark.slow
async def test_random_keys_cannot_crash_the_console(workspace, quick):
    pressed = await monkey.press_keys(workspace.root, quick["model"], keys=400, seed=1)
    assert len(pressed) > 8
