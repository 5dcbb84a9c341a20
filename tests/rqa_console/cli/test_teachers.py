"""Teachers and generated questions, from the command line and in studies."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from engine.errors import InputError
from rqa_console.lab import Lab
from rqa_console.lab.data import read_data
from rqa_console.studies.catalog import Catalog
from rqa_console.studies.parsing import parse_study
from rqa_console.studies.planning import Known, Plan
from tests.support.graded import scoring
from tests.support.models import save_generator
from tests.support.runs import ended_run

STAGES = """
[defaults]
model = "some/model"
seed = [1, 2]

[stages.student]
recipe = "finetune"
teacher = { best = "big" }

[stages.big]
recipe = "finetune"
lr = [1e-5, 2e-5]
"""


def plan_of(text, runs=()):
    return Plan(parse_study("mine", text, "mine.toml", {}), Catalog(), runs)


def test_a_student_waits_for_the_best_teacher_of_its_seed_whose_weights_are_kept():
    first = plan_of(STAGES)
    assert [(one.planned_run.stage, one.state) for one in first.runs] == [("big", "ready")] * 4 + [
        ("student", "waiting")
    ] * 2
    done = [
        Known(n, one.planned_run.fingerprint, "done", True, scoring(one.planned_run.spec.lr))
        for n, one in enumerate(first.runs[:4], 1)
    ]
    plan = plan_of(STAGES, done)
    students = [one.planned_run for one in plan.having("ready")]
    teachers = [cell.reads["teacher"] for cell in students]
    assert [(cell.spec.seed, cell.spec.lr) for cell in teachers] == [(1, 2e-5), (2, 2e-5)]
    assert [cell.spec.seed for cell in students] == [1, 2]
    assert {cell.fingerprint for cell in teachers} <= plan.weights_to_keep()


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ('{ stage = "big" }', "line 8 .*one run for each seed and fold, and this gives 2"),
        ('{ stage = "bog" }', "line 8 .*no stage named 'bog'"),
        ('{ stag = "big" }', "To name a run of this study"),
        ('{ stage = "student" }', "form a cycle"),
    ],
)
def test_a_mistake_in_naming_it(typed, problem):
    with pytest.raises(InputError, match=problem):
        plan_of(STAGES.replace('{ best = "big" }', typed))


def test_a_teacher_cannot_bring_in_a_data_set_that_is_left_out(rqa, lab, quick, demo_data):
    data = {"train": str(demo_data / "history_train"), "val": str(demo_data / "history_val")}
    lab.wait(lab.submit("finetune", name="big", **quick | data))
    with pytest.raises(InputError, match="voyages is to be left out, but it is in the train data of run 1"):
        lab.submit("finetune", teacher="big", leave_out="voyages", **quick | data)


def test_an_imported_student_names_its_own_teacher(rqa, lab, quick, tmp_path):
    def repeat_command():
        return rqa("--workspace", other.workspace.root, "show", "student", "--json").json["command"]

    teacher = lab.submit("finetune", **quick)
    (student,) = lab.wait(lab.submit("finetune", **quick, teacher="1", name="student"))
    other = Lab(tmp_path / "other")
    ended_run(other.workspace, "unrelated")
    other.import_runs(student.folder)
    assert f"--teacher {teacher.record.uuid}" in repeat_command()
    other.import_runs(teacher.folder)
    assert "--teacher 3" in repeat_command()

    # An earlier rqa kept the id that the teacher had where it was trained.
    imported = other.run("student")
    replace(imported.record, spec=student.spec).write(imported.folder)
    other.import_runs(other.workspace.runs)
    assert (other.run("student").spec["teacher"], other.run(3).record.uuid) == ("3", teacher.record.uuid)


@pytest.mark.slow
def test_from_plain_text_to_a_taught_student(rqa, lab, small, models, tmp_path):
    Path("mills.txt").write_text("\n\n".join(f"The mill {n} was built by Ada in Oslo." for n in range(6)))
    generator = str(save_generator(tmp_path / "t5"))
    flags = ["--generator", generator, "--model", small["model"], "--set", "min_f1=0", "--without", small["val"]]
    written = rqa("data", "generate", "mills.txt", "-o", "made.json", *flags, "--json").json
    assert written["questions"] == len(read_data(lab, "made.json")[0].examples) > 0
    assert rqa("data", "generate", "mills.txt", "-o", "again.json", *flags, "--json").json["run"] == 1
    assert Path("again.json").read_bytes() == Path("made.json").read_bytes()
    assert rqa("show", 1).status == rqa("export", 1, "reader").status == 0
    assert not Path("reader/questions.json").exists()

    Path("mine.toml").write_text(
        f"""
        [defaults]
        model = {json.dumps(small["model"])}
        val = {json.dumps(small["val"])}
        [stages.questions]
        recipe = "generate"
        train = "mills.txt"
        generator = {json.dumps(generator)}
        min_f1 = 0
        [stages.big]
        recipe = "finetune"
        model = {json.dumps(str(models["roberta"]))}
        train = {json.dumps(small["train"])}
        limit = 8
        max_steps = 1
        keep = "best"
        [stages.student]
        recipe = "finetune"
        train = {json.dumps(small["train"])}
        limit = 8
        max_steps = 2
        keep = "last"
        teacher = {{ stage = "big" }}
        generated = {{ stage = "questions" }}
        mix = "generated:2"
        """
    )
    assert rqa("study", "run", "mine.toml").status == 0
    assert [run.name for run in lab.runs()] == ["generate", "big", "student"]
    assert (lab.run(3).spec["teacher"], lab.run(3).spec["generated"]) == ("2", "1")
    assert rqa("study", "run", "mine.toml", "--json").json["queued"] == []
    (table,) = rqa("study", "report", "mine.toml", "--json").json["tables"]
    assert [row["Tuned"] for row in table["rows"]] == [
        "†",
        "†",
    ]  # The teacher's weights were chosen on these questions.
    refused = rqa("run", "finetune", "--from", 2, "--train", "made.json", "--val", small["val"], "--set", "generated=2")
    assert "must name a run of the recipe generate" in refused.err
