"""Plug-ins, from the example's three parts to the faults that a plug-in can have."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch

from engine import plugins
from engine.errors import InputError
from engine.model.reader import ForwardOutput
from tests.support.console import console

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin.py"
ALL_THREE = ["--augment", "upper", "--loss", "smoothed"]
METHOD_IN_THE_GUIDE = re.search(r"(?s)def distilled.*?(?=```)", (EXAMPLE.parents[1] / "docs/plugins.md").read_text())[0]
TAUGHT = f"""
from typing import Annotated, Literal
from engine.spec import FinetuneSpec, Reads, Recipe

class TaughtSpec(FinetuneSpec):
    recipe: Literal["taught"] = "taught"
    mentor: Annotated[str | None, Reads("mentor", "run or model", required=True)] = None

{METHOD_IN_THE_GUIDE}
RECIPES = [Recipe(TaughtSpec, distilled)]
"""


@pytest.fixture
def plug_in(workspace, monkeypatch):
    def plug_in(code=None):
        path = workspace.root / "mine.py"
        path.write_text(code or EXAMPLE.read_text())
        monkeypatch.setenv("RQA_PLUGINS", str(path))
        return path

    return plug_in


def test_its_parts_run_from_flags_and_its_runs_outlive_it(rqa, plug_in, small_flags, monkeypatch):
    path = plug_in()
    assert "--noise VALUE" in rqa("run", "noisy", "--help").out
    runs = rqa("run", "noisy", *small_flags, *ALL_THREE, "--max-steps", 4, "--noise", "0,0.5", "--json").json
    assert runs[0]["loss"] != runs[1]["loss"]
    path.unlink()
    monkeypatch.delenv("RQA_PLUGINS")
    (panel,) = rqa("plot", 2, "--metric", "noise", "--json").json["panels"]
    assert panel["series"][0]["points"] == [[1, 0.5], [2, 0.375], [3, 0.25], [4, 0.125]]
    assert len(rqa("ls", "--recipe", "noisy", "--json").json) == 2
    assert "noise" in rqa("compare", 1, 2, "--format", "csv").out.splitlines()[0]
    assert rqa("show", 2, "--json").json["command"].startswith("RQA_PLUGINS=mine.py rqa run noisy")
    assert (
        rqa("export", 2, "exported").status == rqa("predict", small_flags[5], "--from", 2, "-o", "p.json").status == 0
    )
    assert "noise | 0.5" in " ".join(Path("exported/README.md").read_text().split())


def test_its_loss_is_torchs_label_smoothing_on_each_window(plug_in):
    plug_in()
    logits, lengths, answers = torch.randn(2, 6, 2), (6, 4), torch.tensor([[1, 2], [0, 3]])
    logits[1, 4:] = -torch.inf
    reading = ForwardOutput([], logits, None, None)
    vars(reading)["answers"] = answers
    expected = [
        torch.nn.functional.cross_entropy(own[:length].T, answer, label_smoothing=0.1)
        for own, length, answer in zip(logits, lengths, answers, strict=True)
    ]
    torch.testing.assert_close(plugins.with_plugin_entries("LOSSES", {})["smoothed"](reading), torch.stack(expected))


def test_its_augmentation_can_be_previewed_and_spares_the_answer(rqa, plug_in, small):
    plug_in()
    for shown in rqa("data", "augment", small["train"], "--augment", "upper", "--alpha", 1, "--json").json:
        original, edited = (shown["passages"][name] for name in ("original", "upper"))
        assert original["text"] != edited["text"]
        assert original["text"].upper() == edited["text"].upper()
        assert original["text"][slice(*original["spans"][0])] == edited["text"][slice(*edited["spans"][0])]


def test_its_content_is_in_the_fingerprint_of_the_runs_that_use_it(lab, plug_in, small, paused):
    def fingerprints():
        return [lab.submit("finetune", **small, loss=loss).record.fingerprint for loss in ("window", "smoothed")]

    plug_in()
    before = fingerprints()
    plug_in(EXAMPLE.read_text().replace("smoothing=0.1", "smoothing=0.2"))
    assert [old == new for old, new in zip(before, fingerprints(), strict=True)] == [True, False]


@pytest.mark.slow
def test_a_study_keeps_the_plug_in_that_it_started_with(lab, workspace, plug_in, small, paused, monkeypatch):
    path = plug_in()
    fields = small | {"max_steps": 2, "augment": "upper", "loss": "smoothed"}
    start = json.dumps(fields.pop("model"))
    (workspace.root / "s.toml").write_text(
        "[defaults]\n"
        + "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())
        + f'[stages.first]\nrecipe = "noisy"\nmodel = {start}\nnoise = [0.1, 0.2]\n'
        + '[stages.second]\nrecipe = "noisy"\nfrom = { best = "first" }\n'
        + '[[tables]]\ntitle = "Noise"\nstages = ["first"]\nby = ["noise"]\n'
    )
    lab.run_study("s.toml")
    path.write_text("raise SystemExit")
    monkeypatch.delenv("RQA_PLUGINS")
    paused.release()
    lab.wait_for_study("s")
    assert [run.status for run in lab.runs()] == ["done"] * 3
    assert "0.2" in json.dumps(lab.report_study("s").as_dict())


@pytest.mark.slow
async def test_its_parts_run_from_the_form_and_its_metric_is_plotted_live(lab, workspace, plug_in, small):
    plug_in()
    async with console(workspace, (100, 30)) as user:
        await user.press("n")
        await user.see("New run")
        await user.fill(recipe="noisy", **small, noise=0.5, epochs=10_000, augment="upper", loss="smoothed", alpha=1)
        await user.see("Launch 1 run", "«")
        await user.press("ctrl+r")
        await user.hear("Queued")
        await user.until(lambda: lab.run(1).step > 2)
        await user.press("enter")
        await user.see("● train")
        await user.press("m")
        await user.see("grad_norm")
        await user.press(*"noise", "enter")
        await user.lose_sight_of("grad_norm")
        chart = user.app.screen.query("Chart").first()
        await user.until(lambda: chart.drawing.title == "noise")

        def last_point():
            return chart.drawing.series[0].points[-1]

        last_step, _ = last_point()
        await user.until(lambda: last_point()[0] > last_step)
        assert 0.4 < last_point()[1] < 0.5


@pytest.mark.slow
def test_a_new_role_is_pinned_waited_for_and_kept(lab, plug_in, small, paused):
    plug_in(TAUGHT)
    mentor = lab.submit("finetune", **small, max_steps=1, name="wise")
    pupil = lab.submit("taught", **small, max_steps=1, mentor="wise")
    assert pupil.record.inputs["mentor"][0].revision == mentor.record.fingerprint
    lab.cancel(pupil)
    paused.release()
    lab.wait(mentor)
    assert [item.spared for item in lab.garbage(weights=True) if item.run] == [f"run {pupil.id} needs it to resume"]
    assert lab.wait(*lab.resume(pupil))[0].status == "done"
    for wrong, message in (({}, "needs mentor"), ({"mentor": "99"}, "mentor '99' is neither a run")):
        with pytest.raises(InputError, match=message):
            lab.submit("taught", **small, **wrong)


def test_an_installed_one_is_found_by_its_entry_point(rqa, tmp_path, monkeypatch):
    (info := tmp_path / "site" / "mine-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rqa.plugins]\nmine = installed_plugin\n")
    shutil.copy(EXAMPLE, info.parent / "installed_plugin.py")
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(plugins, "_installed", plugins._installed.__wrapped__)
    assert "Fine-tune with noise" in rqa("run", "--help").out
    del sys.modules["installed_plugin"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def broken():\n    1 / 0\nbroken()", r'(?s)raised ZeroDivisionError.*mine.py", line 2, in broken'),
        ("def (", r"(?s)raised SyntaxError.*line 1"),
        ("x = 1", "adds nothing"),
        ("LOSSES = {'window': len}", "that name is taken"),
        ("LOSSES = [len]", "must be a dict"),
        (TAUGHT.replace("mentor:", "name:"), "a name that rqa uses"),
    ],
)
def test_a_faulty_one_gets_a_message_and_leaves_the_other_commands_working(rqa, lab, plug_in, small, code, message):
    plug_in(code)
    with pytest.raises(InputError, match=message) as refusal:
        lab.submit("finetune", **small, loss="mine")
    assert "engine/" not in str(refusal.value)
    assert rqa("ls").status == 0


def test_an_augmentation_that_returns_text_is_told_what_to_return(rqa, plug_in, small):
    plug_in("AUGMENTATIONS = {'mine': lambda passage, *others: passage.text}")
    assert "must return a list of Edit" in rqa("data", "augment", small["train"], "--augment", "mine").err


def test_one_that_raises_in_training_fails_the_run_with_its_own_traceback(lab, plug_in, small):
    plug_in("def mine(reading):\n    return reading.nothing\nLOSSES = {'mine': mine}")
    (run,) = lab.wait(lab.submit("finetune", **small, loss="mine"))
    assert run.status == "failed"
    assert 'mine.py", line 2, in mine' in run.error
    assert "loop.py" not in run.error


def test_its_probe_is_scored_like_any_other(rqa, plug_in, small):
    plug_in()
    rqa("run", "eval", "--model", small["model"], "--val", small["val"], "--limit", 8)
    (row,) = rqa("probe", 1, "--probe", "polite", "--json").json["rows"]
    assert (row["probe"], row["n"]) == ("polite", 8)
    assert "Please tell me:" in rqa("data", "augment", small["val"], "--augment", "polite", "--seed", 1).out


@pytest.mark.parametrize("edit", ["Edit(0, 3, None)", "Edit(0.0, 3, 'x')", "(0, 3, 'x')"])
@pytest.mark.parametrize(
    "table", ["AUGMENTATIONS = {{'mine': lambda *_: [{}]}}", "PROBES = {{'mine': lambda *_: Change(edits=[{}])}}"]
)
def test_an_edit_of_the_wrong_types_gets_a_message(rqa, plug_in, small, table, edit):
    plug_in(f"from engine.augment import Change, Edit\n{table.format(edit)}")
    refused = rqa("data", "augment", small["train"], "--augment", "mine")
    assert (refused.status, "two whole numbers and a string" in refused.err) == (2, True)


@pytest.mark.parametrize("change", ["question=5", "answers=[None] * len(example.answers)"])
def test_a_change_whose_texts_are_no_strings_gets_a_message(rqa, plug_in, small, change):
    plug_in(f"from engine.augment import Change\nPROBES = {{'mine': lambda example, *_: Change({change})}}")
    refused = rqa("data", "augment", small["train"], "--augment", "mine")
    assert (refused.status, "must be strings" in refused.err) == (2, True)


def test_what_it_prints_stays_out_of_the_json(rqa, plug_in, small):
    plug_in("print('loading')\ndef mine(*_):\n    print('editing')\n    return []\nAUGMENTATIONS = {'mine': mine}")
    outcome = rqa("data", "augment", small["train"], "--augment", "mine", "--json")
    assert outcome.json[0]["passages"]["mine"]
    assert {"loading", "editing"} <= set(outcome.err.split())


@pytest.mark.slow
def test_once_edited_it_still_finds_the_files_beside_it(lab, workspace, plug_in, small, paused):
    (workspace.root / "reason.txt").write_text("read from beside it")
    path = plug_in(
        "from pathlib import Path\n"
        "REASON = Path(__file__).with_name('reason.txt').read_text()\n"
        "def mine(reading):\n"
        "    raise ValueError(REASON)\n"
        "LOSSES = {'mine': mine}"
    )
    run = lab.submit("finetune", **small, loss="mine")
    path.write_text("# edited\n" * 5)
    paused.release()
    (run,) = lab.wait(run)
    assert run.error.startswith(f"The plug-in {path} raised ValueError: read from beside it")
    assert "raise ValueError(REASON)" in run.error
