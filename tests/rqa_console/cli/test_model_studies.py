"""The bundled studies that end in a model, and the studies under benchmarks/."""

import json
from pathlib import Path

import pytest

from rqa_console.studies.catalog import Catalog
from rqa_console.studies.expansion import Expansion
from rqa_console.studies.sources import read_study
from tests.support.data import qa, squad, write_json

MEASURED = Path(__file__).parents[3] / "benchmarks" / "studies"
OUT_OF_DOMAIN = ["duorc", "race", "relation_extraction"]
FOLDERS = {
    "indomain_train": ["newsqa", "nat_questions"],
    "oodomain_train": OUT_OF_DOMAIN,
    "oodomain_val": OUT_OF_DOMAIN,
}


def cells(study, **overrides):
    return Expansion(read_study(str(study), Path(), overrides), Catalog()).planned_runs


@pytest.mark.parametrize("study", ["strongest", "compact", "best"])
def test_nothing_is_chosen_on_the_reported_questions(study):
    assert not any(cell.best_ofs for cell in cells(study))
    assert {cell.spec.keep for cell in cells(study) if cell.spec.recipe == "finetune"} == {"last"}


def test_compact_learns_from_the_very_runs_of_strongest():
    made = {cell.name: cell.fingerprint for cell in cells("strongest") if cell.name != "large-plain"}
    assert made.items() < {cell.name: cell.fingerprint for cell in cells("compact")}.items()


@pytest.mark.parametrize(("study", "measured"), [("strongest", "final"), ("compact", "final"), ("best", "results")])
def test_the_reported_scores_are_of_the_very_runs_of_the_bundled_study(study, measured):
    bundled = {cell.fingerprint for cell in cells(study, preset=["0.2"])}
    assert bundled < {cell.fingerprint for cell in cells(MEASURED / f"{measured}.toml")}


@pytest.mark.slow
def test_on_another_encoder_best_ends_in_a_run_that_can_be_used(rqa, workspace, models):
    for folder, names in FOLDERS.items():
        (workspace.root / "datasets" / folder).mkdir(parents=True)
        for name in names:
            paragraphs = [(f"Ada built {folder} {name} {n}.", qa("Ada", 0, f"{name}{n}")) for n in range(8)]
            write_json(workspace.root / "datasets" / folder / name, squad(*paragraphs))
    assert rqa("study", "run", "best", "--model", models["bert"]).status == 0
    assert rqa("predict", "oodomain_val", "--from", "best", "-o", "answers.json").status == 0
    asked = rqa("ask", "Who?", "--from", "best", "--text", "Ada built oodomain_val duorc 3.", "--json").json
    assert asked["answer"] == json.loads((workspace.root / "answers.json").read_text())["duorc3"] != ""
    assert rqa("export", "best", "exported").status == 0
    assert len(list((workspace.root / "exported").rglob("model.safetensors"))) == 3


@pytest.mark.slow
def test_on_ones_own_files_strongest_and_compact_end_in_runs_that_can_be_used(rqa, workspace, models):
    for name in ("mine", "held"):
        rows = [f"Who built {n}?,Ada built {name * (n > 1)}{n}.,{'Ada' * bool(n % 4)}" for n in range(8)]
        (workspace.root / f"{name}.csv").write_text("\n".join(["question,context,answer", *rows]))
    for study, members in (("strongest", 3), ("compact", 1)):
        ran = rqa("study", "run", study, "--model", models["bert"], "--train", "mine.csv", "--val", "held.csv")
        assert ran.status == 0
        assert {run["excluded_from_training"] for run in rqa("ls", "--recipe", "finetune", "--json").json} == {2}
        assert rqa("predict", "held.csv", "--from", study, "-o", "answers.json").status == 0
        scored = rqa("score", "answers.json", "held.csv", "--json").json
        assert scored["f1"] == rqa("show", study, "--json").json["f1"]
        assert rqa("export", study, study).status == 0
        assert len(list((workspace.root / study).rglob("model.safetensors"))) == members
        asked = rqa("ask", "Who?", "--model", study, "--text", "Ada built it.", "--set", "no_answer=off", "--json")
        assert asked.json["answer"]
