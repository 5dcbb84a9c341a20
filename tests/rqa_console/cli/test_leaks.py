"""A score on questions that a run or an ancestor has met is marked, or left out, wherever it is shown."""

import shutil

import pytest

from engine.data.io.writing import write_squad
from engine.errors import InputError
from engine.run_files import EXPOSURE
from rqa_console.lab import Lab
from tests.support.data import documents
from tests.support.processes import kill_all

SEEN, UNSEEN, CHOSEN = documents([1] * 10, "seen"), documents([1] * 24, "unseen"), documents([1] * 6, "chosen")


@pytest.fixture(scope="module")
def made(tmp_path_factory, models):
    """`parent` trains on SEEN and picks its checkpoint on CHOSEN. `child` and `bare` are scored on all three."""
    root = tmp_path_factory.mktemp("leaks")
    write_squad(root / "train.json", SEEN + CHOSEN[:2])
    write_squad(root / "seen.json", SEEN)
    write_squad(root / "chosen.json", CHOSEN)
    write_squad(root / "scored.json", SEEN + UNSEEN + CHOSEN)
    lab, model = Lab(root, progress=False), models["bert"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        lab.submit("finetune", name="parent", model=model, train="train.json", val="chosen.json", keep="best", epochs=1)
        lab.submit("eval", name="between", parents=["parent"], val="seen.json")
        lab.submit("eval", name="child", parents=["between"], val="scored.json")
        lab.submit("eval", name="bare", model=model, val="scored.json")
        assert {run.status for run in lab.wait(*lab.runs())} == {"done"}
    kill_all(root)
    return root


@pytest.fixture(autouse=True)
def copied(made, workspace):
    shutil.copytree(made, workspace.root, dirs_exist_ok=True)


def test_overlap_is_dropped_from_training_and_counted_everywhere(rqa, lab, tmp_path):
    assert rqa("show", "parent", "--json").json["excluded_from_training"] == 2
    assert rqa("ls", "--json").json[0]["excluded_from_training"] == 2
    card = (lab.export_model("parent", tmp_path / "model") / "README.md").read_text()
    assert "Left out of training: 2 questions" in card
    assert "trained_on" not in [warning["kind"] for warning in lab.run("parent").warnings]


@pytest.mark.parametrize("removed", [[], ["parent", "between"]])
def test_a_comparison_leaves_out_what_an_ancestor_trained_on_and_marks_what_it_chose_on(rqa, lab, workspace, removed):
    lab.remove(*removed)
    workspace.database.unlink()
    compared = rqa("compare", "bare", "child", "--json").json
    assert (compared["n"], compared["trained_on"]) == (30, 10)
    assert "Left out: 10 questions on passages that run 3 or an ancestor trained on." in compared["notes"]
    assert [row["tuned"] for row in compared["rows"]] == [False, True]
    assert "Questions: scored 30." in rqa("compare", "bare", "child", "--by-dataset").out


def test_a_score_on_training_data_has_a_warning_and_is_not_compared(rqa, lab, tmp_path):
    (warning,) = [one for one in rqa("ls", "--json").json[1]["warnings"] if one["kind"] == "trained_on"]
    assert "10 of its 10 val questions" in warning["message"]
    assert "10 of its 10 val questions" in (lab.export_model("between", tmp_path / "model") / "README.md").read_text()
    with pytest.raises(InputError, match="none is left to compare on"):
        lab.compare("bare", "between")


def test_it_holds_for_weights_named_by_their_folder_and_for_a_parent_that_stored_no_record_of_it(lab):
    parent = lab.run("parent")
    (parent.folder / EXPOSURE).write_bytes(b"damaged")
    (run,) = lab.wait(lab.submit("eval", model=parent.folder / "best", val="scored.json"))
    assert run.results[0]["trained_on"] == 10
    assert lab.compare("bare", run).comparison.rows[1].tuned


def test_a_listed_score_comes_with_its_data_and_split(rqa):
    assert "val: chosen.json" in rqa("ls").out.splitlines()[2]
    assert rqa("ls", "--json").json[0]["scored_on"] == {"split": "val", "data": ["chosen.json"], "part": ""}
