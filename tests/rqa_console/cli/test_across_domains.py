"""Leaving a data set out, and tables with a column for each."""

import json
import shutil
from pathlib import Path
from statistics import fmean

import pytest

from tests.support.graded import graded_run

LEAVING_OUT = """
[stages.plain]
recipe = "finetune"
leave_out = ["voyages", "inventions"]
"""


@pytest.fixture
def write_study(workspace, small, demo_data):
    def write_study(stages, **defaults):
        fields = small | {"train": str(demo_data / "history_train"), "val": str(demo_data / "history_val")}
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in (fields | {"max_steps": 3} | defaults).items())
        Path("s.toml").write_text(f"[defaults]\n{''.join(lines)}{stages}")
        return "s.toml"

    return write_study


def names(run):
    return {split: [file.name for file in files] for split, files in run.record.data.items()}


def test_a_left_out_data_set_is_only_tested_and_its_rows_are_joined(rqa, lab, write_study):
    study = write_study(LEAVING_OUT + LEAVING_OUT.replace("plain", "edited") + 'augment = "rd"')
    assert rqa("study", "run", study).status == 0
    runs = lab.runs()
    assert names(runs[0]) == {"train": ["inventions"], "val": ["inventions"], "test": ["voyages"]}
    f1s = [next(s["f1"] for s in run.results if (s["split"], s["decoder"]) == ("test", "exact")) for run in runs]
    ((plain, edited),) = (table["rows"] for table in rqa("study", "report", study, "--json").json["tables"])
    assert (plain["stage"], edited["stage"]) == ("plain", "edited")
    assert edited["datasets"] == pytest.approx({"voyages": f1s[2], "inventions": f1s[3]})
    assert edited["macro_f1"] == pytest.approx(fmean(f1s[2:]))
    assert edited["Macro average ΔF1"] == pytest.approx(fmean(f1s[2:]) - fmean(f1s[:2]))
    assert edited["Worst F1"] == pytest.approx(min(f1s[2:]))
    same = rqa("compare", 1, 2, 3, 4, "--by-dataset", "--json").json["rows"]
    assert [(row["Method"], row["datasets"]) for row in same] == [(r["stage"], r["datasets"]) for r in (plain, edited)]
    assert (
        f"{edited['voyages F1']:.1f} / {edited['voyages EM']:.1f}"
        in rqa("study", "report", study, "--format", "tex").out
    )
    assert rqa("study", "report", study, "-o", "r.pdf").status == 0
    assert Path("r.pdf").read_bytes().startswith(b"%PDF")
    assert "writes a folder" in rqa("study", "report", study, "-o", "r.docx").err
    assert "writes a folder" in rqa("export", 4, "x.onnx").err

    with Path(study).open("a") as file:
        file.write(
            '\n[[tables]]\ntitle = "Each"\nstages = ["plain", "edited"]\nagainst = "plain"\nfigure = { x = "stage" }'
        )
    assert "scored on different files" in rqa("study", "plan", study).err
    (table,) = rqa("study", "report", study, "--json").json["tables"]
    assert [row["F1"] for row in table["rows"]] == pytest.approx(f1s)
    assert [row["ΔF1"] for row in table["rows"][2:]] == pytest.approx([f1s[2] - f1s[0], f1s[3] - f1s[1]])
    bars = lab.report_study(study).sections[0].figure.panels[0]
    assert (bars.categories, [bar.value for bar in bars.bars[0]]) == (["plain", "edited"], pytest.approx(f1s[::2]))

    Path(study).write_text(Path(study).read_text().replace("against", "againts"))
    assert "Did you mean 'against'?" in rqa("study", "report", study).err


def test_children_and_winners_keep_to_their_own_left_out_data_set(lab, write_study):
    more = '[stages.more]\nrecipe = "finetune"\nfrom = { best = "plain" }\n'
    cells = lab.plan_study(write_study(f"{LEAVING_OUT}lr = [1e-3, 1e-4]\n{more}")).stages["more"]
    assert [cell.spec.leave_out for cell in cells] == ["voyages", "inventions"]
    for cell in cells:
        (best_of,) = cell.best_ofs
        assert {group[0].spec.leave_out for group in best_of.candidates} == {cell.spec.leave_out}


@pytest.mark.parametrize(
    "link", ['from = "all"', 'settings = { best = "all" }', 'from = { run = "earlier" }'], ids=lambda link: link[:12]
)
def test_what_saw_the_data_set_cannot_give_weights_or_settings(rqa, lab, write_study, small, demo_data, paused, link):
    lab.submit("finetune", **small | {"train": demo_data / "history_train"}, name="earlier")
    refused = rqa(
        "study", "run", write_study(f'[stages.all]\nrecipe = "finetune"\nlr = [1e-3, 1e-4]\n{LEAVING_OUT}{link}')
    )
    assert "voyages is to be left out, but it is in the train data of" in refused.err
    assert len(lab.runs()) == 1


def test_a_name_that_matches_nothing_is_refused(rqa, write_study, paused):
    assert (
        "data sets are: inventions, voyages"
        in rqa("study", "run", write_study(LEAVING_OUT.replace("voyages", "voyges"))).err
    )


def test_a_transfer_matrix_has_a_row_for_each_training_set(rqa, write_study, demo_data, quick):
    for name in ("voyages", "inventions"):
        shutil.copy(demo_data / "history_train" / f"{name}.json", name)
    stage = '[stages.one]\nrecipe = "finetune"\ntrain = [["voyages"], ["inventions"]]\n'
    study = write_study(f'{stage}[[tables]]\ntitle = "Transfer"\nstages = "one"\ncolumns = "dataset"')
    (table,) = rqa("study", "report", study, "--json").json["tables"]
    assert [(row["train"], row["Status"]) for row in table["rows"]] == [("voyages", "ready"), ("inventions", "ready")]


def test_the_macro_average_weighs_data_sets_equally(rqa, workspace):
    for gain in (0, 30):  # 80 questions in two data sets, and then 2 more in the first.
        graded_run(workspace, [50.0 + gain * (number // 2 % 2) for number in range(82)], lr=1e-3 * (1 + gain))
    first, second = rqa("compare", 1, 2, "--by-dataset", "--json").json["rows"]
    assert (first["Method"], second["Method"]) == ("run lr=0.001", "run lr=0.031")
    assert (second["datasets"], second["macro_f1"]) == ({"duorc": 50, "race": 80}, 65)
    assert (second["race verdict"], second["duorc verdict"], second["worst_dataset"]) == (
        "ahead",
        "within noise",
        "duorc",
    )
    assert "███  80.0" in rqa("compare", 1, 2, "--figure", "heat").out
    assert "30.0 [30.0, 30.0]" in rqa("compare", 1, 2, "--figure", "bars").out


def test_a_reference_with_seeds_is_named_as_their_mean(rqa, write_study):
    study = write_study('[stages.a]\nrecipe = "eval"\n[stages.b]\nrecipe = "finetune"', seed=[1, 2], limit=4)
    assert "against the mean of a over 2 seeds" in rqa("study", "run", study).out
