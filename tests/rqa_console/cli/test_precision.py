import pytest

from engine.events import Prepared
from engine.model.device import cpu_half_precisions
from engine.spec import parse_spec
from rqa_console.progress import RunProgress
from rqa_console.studies.catalog import Catalog
from tests.support.runs import queued_run


def test_a_run_in_bf16_says_so_and_its_model_answers_in_bf16_unless_told_otherwise(rqa, lab, small, small_flags):
    done = rqa("run", "finetune", *small_flags, "--max-steps", 2, "--precision", "bf16", "--json")
    assert (done.json["status"], done.json["spec"]["precision"]) == ("done", "bf16")
    assert lab.history(lab.run(1)).attempts[0].precision == "bfloat16"
    assert ("slow" in done.err) == ("bf16" not in cpu_half_precisions())
    assert "This CPU has bf16" not in done.err

    def asked(*flags):
        return rqa("ask", "What is in it?", "--text", "The pan holds butter.", "--json", *flags).json["answers"]

    exported = lab.export_model(1, "exported")
    assert asked("--from", 1) == asked("--model", exported) == asked("--from", 1, "--precision", "bf16")
    assert asked("--from", 1) != asked("--from", 1, "--precision", "fp32")
    stored = {answer.id: answer.text for answer in lab.answers(1)}
    assert lab.predict(small["val"], run=1, limit=small["limit"]) == stored
    refused = rqa("predict", small["val"], "--from", 1, "--precision", "int8", "-o", "other.json")
    assert (refused.status, "precision cannot be 'int8'" in refused.err) == (2, True)


def test_only_a_precision_other_than_auto_changes_the_fingerprint():
    def fingerprint(**fields):
        return Catalog().fingerprint(parse_spec({"recipe": "baseline", **fields}), [])

    assert fingerprint() == fingerprint(precision="auto") != fingerprint(precision="fast")


@pytest.mark.usefixtures("paused")
def test_the_tip_is_shown_once_however_many_runs_give_it(lab, workspace, capfd):
    runs = [lab.run(queued_run(workspace).id) for _ in range(3)]
    display = RunProgress(runs)
    for run in runs:
        display.show_event(run.id, Prepared(3, "CPU", "float32", 2, {}, "Try --precision fast."))
    assert capfd.readouterr().err.count("--precision fast") == 1
