"""Whole journeys through the console, with real workers.

Each is made twice: with a pause after every key, and with all keys sent at once. The second user stops to look only
where they have to wait for training, or where the test reads something from the screen.
"""

import csv
import shlex

import pytest
from safetensors.numpy import load_file

from engine.data.io.formats import read_dataset
from tests import monkey
from tests.support.console import console


@pytest.fixture(params=[False, True], ids=["with pauses", "all keys at once"])
def at_once(request):
    return request.param


def plotted_steps(user):
    """The number of points in the chart of the training loss."""
    drawing = user.app.screen.query("Chart").first().drawing
    return len(drawing.series[0].points) if drawing else 0


@pytest.mark.slow
async def test_compose_launch_watch_cancel_and_resume(workspace, lab, small, at_once):
    async with console(workspace, (80, 24), at_once=at_once) as user:
        await user.glance_at("no runs in this workspace")
        await user.press("n")
        await user.glance_at("New run")
        await user.fill(**small, epochs=100_000, eval_every=100_000, name="first")
        await user.glance_at("Launch 1 run")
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
async def test_mark_two_runs_compare_them_and_read_a_disagreement(workspace, lab, small, at_once):
    async with console(workspace, at_once=at_once) as user:
        await user.press("n")
        await user.glance_at("New run")
        await user.fill(**small, max_steps="0, 12", keep="last", eval_every=6)
        await user.glance_at("Launch 2 runs")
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


async def test_the_forms_command_queues_the_same_runs(workspace, lab, small, rqa, paused, at_once):
    async with console(workspace, at_once=at_once) as user:
        await user.press("n")
        await user.glance_at("New run")
        await user.fill(**small, name="it's $HOME", augment="rd, rs", alpha=0.2, clean="true")
        await user.glance_at("Launch 2 runs", "Preview", "«")
        await user.press("ctrl+y", "escape", "ctrl+r")
        await user.hear("Queued 2 runs")
        command = user.app.clipboard
    assert rqa(*shlex.split(command)[1:], "--detach").status == 0
    runs = [(run.name, run.spec, run.record.fingerprint) for run in lab.runs()]
    assert runs[:2] == runs[2:]


@pytest.mark.slow
async def test_start_a_study_watch_its_table_fill_and_open_a_rows_run(workspace, small, at_once):
    fields = "\n".join(f"{name} = {value!r}" for name, value in small.items())
    (workspace.root / "mine.toml").write_text(f'[stages.rates]\nrecipe = "finetune"\n{fields}\nwarmup = [0.0, 0.5]\n')
    async with console(workspace, (200, 50), at_once=at_once) as user:
        await user.press("t")
        await user.glance_at("mine.toml")
        await user.press("end", "enter")
        await user.glance_at("2 runs: 0 done, 2 ready")
        await user.press("r", "down", "down")
        await user.type("max_steps=2")
        await user.press("enter")
        await user.see("2 runs: 2 done", "scaled down", "reference", seconds=120)
        await user.hear("The study mine has ended")
        await user.press("2", "down", "enter")
        await user.glance_at("Answers of runs 1 and 2")
        await user.press("escape", "o")
        await user.see("Run 2 (rates-warmup0.5)")


@pytest.mark.slow
async def test_from_a_table_with_its_own_columns_to_a_verdict_and_an_answer(workspace, lab, small, demo_data, at_once):
    examples = read_dataset(demo_data / "cooking_val" / "recipes.json", "recipes").examples[:70]
    with (workspace.root / "mine.csv").open("w") as file:
        csv.writer(file).writerows(
            [("question", "review", "said"), *((e.question, e.passage, e.answers[0]) for e in examples)]
        )
    async with console(workspace, (160, 45), at_once=at_once) as user:
        await user.press("f4")
        await user.glance_at("mine.csv")
        await user.press("enter")
        await user.glance_at("Say which column holds what", "Its columns are: question, review, said")
        await user.press("down", *"review", "down", *"said", "enter")
        await user.glance_at("70 questions", f"«{examples[0].answers[0]}»")
        await user.press("i", *"distractor", "enter")
        await user.glance_at("distractor: «answer»")
        await user.press("H", "enter")
        await user.glance_at("mine-split/test", "No two of these files share")
        await user.press("n")
        await user.glance_at("New run")
        await user.fill(model=small["model"], lr="0, 0.003", max_steps=8, keep="last")
        await user.glance_at("Launch 2 runs", "steps in all")
        await user.press("ctrl+r")
        await user.until(lambda: [run.status for run in user.app.snapshot.runs.values()] == ["done"] * 2)
        await user.see("2/2")
        await user.press("home", "c")
        await user.see("differs from finetune-lr0 (run 1)", "too little data to judge", "of mine-split/test")
        await user.press("f5", "ctrl+g")
        await user.glance_at("Questions")
        await user.press("enter")
        stored = [lab.answers(run, "test")[0] for run in (2, 1)]
        await user.see(*(f"{answer.confidence:4.0%}  {answer.text}"[:40] for answer in stored), seconds=120)


@pytest.mark.slow
async def test_from_a_csv_to_a_verdict_with_three_seeds_and_an_exported_model(
    workspace, lab, small, demo_data, at_once
):
    examples = read_dataset(demo_data / "cooking_val" / "recipes.json", "recipes").examples
    with (workspace.root / "mine.csv").open("w") as file:
        rows = [(example.question, example.passage, example.answers[0]) for example in examples]
        csv.writer(file).writerows([("question", "context", "answer"), *rows])
    async with console(workspace, (80, 24), at_once=at_once) as user:
        await user.press("f4", "n")
        await user.fill(model=small["model"], max_steps="0, 4", name="mine")
        await user.press("ctrl+r")
        await user.hear("Run 2 (mine-max_steps4) is done", seconds=120)
        await user.press("home", "c", "E", "enter", "y")
        await user.see("Compare 4 runs")
        await user.until(lambda: not any(run.active for run in user.app.snapshot.runs.values()))
        await user.see("runs 2 3 4")
        await user.press("down", "o", "e", "ctrl+r")
        await user.see("✓ done", "Wrote model-mine-max_steps4", seconds=120)
    exported = workspace.root / "model-mine-max_steps4" / "model.safetensors"
    assert load_file(exported).keys() == load_file(lab.run(2).folder / "best" / "model.safetensors").keys()


@pytest.mark.slow
async def test_probe_calibrate_and_search_from_a_run(workspace, lab, small, at_once):
    lab.wait(lab.submit("finetune", **small, max_steps=4))
    async with console(workspace, (160, 45), at_once=at_once) as user:
        await user.press("C")
        await user.glance_at("80% accuracy cannot be promised", "% wrong")
        await user.press("escape", "P", *"typo", "enter")
        await user.see("F1 before", seconds=120)
        await user.press("down", "enter")
        await user.glance_at("Answers of runs 2 and 3")
        await user.press("f2", "home", "S", "down", "2", "enter")
        await user.see("2 runs: 2 done", "The best trial is", "val F1 by lr", seconds=120)
    # The other trial is the first run itself, which is reused.
    assert [run.spec for run in lab.runs()[3:]] == [lab.run(1).spec | {"lr": 1e-5}]


@pytest.mark.slow
async def test_random_keys_cannot_crash_the_console(workspace, quick):
    pressed = await monkey.press_keys(workspace.root, quick["model"], keys=400, seed=1)
    assert len(pressed) > 8
