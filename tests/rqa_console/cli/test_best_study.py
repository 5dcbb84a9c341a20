"""The bundled study `best`, and the studies behind docs/results.md."""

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


def cells(study):
    return Expansion(read_study(str(study), Path(), {}), Catalog()).cells


def test_nothing_in_it_is_chosen_on_the_reported_questions():
    assert not any(cell.contests for cell in cells("best"))
    assert {cell.spec.keep for cell in cells("best") if cell.spec.recipe == "finetune"} == {"last"}


def test_the_results_table_is_of_its_very_runs():
    assert {cell.fingerprint for cell in cells("best")} < {c.fingerprint for c in cells(MEASURED / "results.toml")}


@pytest.mark.slow
def test_on_another_encoder_it_ends_in_a_run_that_can_be_used(rqa, workspace, models):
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
