"""Whatever has checksums is verified, however it is named."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from engine.checksums import updating_weights, verify
from engine.errors import InputError
from engine.model.combination import Combination
from tests.support.models import save_generator
from tests.support.runs import until

WRONG = "model.safetensors is damaged: its checksum is wrong"


def zero(path):
    """Overwrite some bytes in the file with zeros."""
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 3 // 4)
        file.write(bytes(600))


@pytest.fixture
def best(lab, quick):
    """A finished run's weights."""
    return lab.wait(lab.submit("finetune", **quick))[0].folder / "best"


def by_a_link(best):
    Path("linked").symlink_to(best)
    return "linked"


def by_links_to_its_files(best):
    Path("files").mkdir()
    for file in best.iterdir():
        Path("files", file.name).symlink_to(file)
    return "files"


def moved_behind_a_link(best):
    best.symlink_to(best.rename(Path("bigger-disk").absolute()))
    return best


def in_a_copy_of_the_run(best):
    return shutil.copytree(best.parent, Path("copy")) / "best"


def as_a_linked_member(best):
    Path("ensemble").mkdir()
    Path("ensemble/member-1").symlink_to(best)
    Combination("ensemble", 1, shares=[1.0]).write(Path("ensemble"))
    return "ensemble"


@pytest.mark.parametrize(
    "name",
    [
        lambda best: os.path.relpath(best),
        lambda best: f"{best}/../best/",
        by_a_link,
        by_links_to_its_files,
        moved_behind_a_link,
        in_a_copy_of_the_run,
        as_a_linked_member,
    ],
)
def test_zeroed_weights_are_refused_under_any_name(rqa, quick, best, name):
    zero(best / "model.safetensors")
    refused = rqa("run", "eval", "--model", name(best), "--val", quick["val"])
    assert (refused.status, WRONG in refused.err) == (2, True), refused.err


def test_zeroed_weights_are_refused_by_every_command(rqa, lab, quick, best, small_flags):
    zero(best / "model.safetensors")
    for command in (
        ["ask", "Who?", "--text", "Ada did.", "--model", best],
        ["ask", "Who?", "--text", "Ada did.", "--from", 1],
        ["predict", quick["val"], "-o", "answers.json", "--model", best],
        ["run", "finetune", *small_flags, "--teacher", best],
        ["run", "finetune", *small_flags, "--teacher", 1],
        ["run", "combine", "--from", 1, "--from", 1, "--val", quick["val"]],
        ["export", 1, "out", "--onnx"],
    ):
        refused = rqa(*command)
        assert (refused.status, WRONG in refused.err) == (2, True), (command, refused.err)
    assert len(lab.runs()) == 1


@pytest.mark.parametrize("kept_bytes", [lambda text: 0, lambda text: text.index("\n") + 1, lambda text: len(text) - 3])
def test_an_emptied_or_cut_list_does_not_pass(rqa, best, kept_bytes):
    listed = best.with_name("best.sha256")
    os.truncate(listed, kept_bytes(listed.read_text()))
    refused = rqa("export", 1, "out")
    assert (refused.status, "best.sha256" in refused.err) == (2, True)
    listed.unlink()  # As the message advises.
    assert rqa("export", 1, "out").status == 0


def test_other_files_beside_the_weights_do_no_harm(lab, best, models):
    (best / "README.md").write_text("Mine.")
    (best / "._model.safetensors").write_text("macOS made this.")
    shutil.copytree(models["bert"], best / "retrained")
    verify(best)
    verify(best / "retrained")


def test_a_member_of_an_ensemble_is_verified_by_its_own_path(models, tmp_path):
    with updating_weights(tmp_path):
        first, second = (shutil.copytree(models["bert"], tmp_path / "best" / f"member-{n}") for n in (1, 2))
    zero(second / "model.safetensors")
    verify(first)
    for folder in (second, second.parent):
        with pytest.raises(InputError, match=f"member-2/{WRONG}"):
            verify(folder)


def test_an_export_has_checksums_for_its_weights_and_its_settings_may_be_edited(rqa, lab, quick, best):
    folder = shutil.copytree(lab.export_model(1, "out"), Path("sent"))
    subprocess.run(["sha256sum", "--check", "rqa.sha256"], cwd=folder, check=True)
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"mine": 1}))
    verify(folder)
    zero(folder / "model.safetensors")
    refused = rqa("run", "eval", "--model", folder, "--val", quick["val"])
    assert (refused.status, WRONG in refused.err) == (2, True)


def test_an_attempt_that_leaves_damaged_weights_alone_does_not_vouch_for_them(best):
    zero(best / "model.safetensors")
    with updating_weights(best.parent):
        pass
    with pytest.raises(InputError, match=WRONG):
        verify(best)


def test_a_run_that_starts_over_keeps_no_damaged_file(lab, quick):
    run = lab.submit("finetune", **quick | {"max_steps": 100})
    until(lambda: lab.run(run).step)
    assert lab.wait(*lab.cancel(run))[0].status == "cancelled"
    tokenizer = run.folder / "best/tokenizer.json"
    zero(tokenizer)
    (run.folder / "checkpoint.safetensors").unlink()
    assert lab.wait(*lab.resume(run))[0].status == "done"
    assert tokenizer.read_bytes() == Path(quick["model"], "tokenizer.json").read_bytes()
    verify(run.folder / "best")


def test_altered_questions_are_neither_written_out_nor_trained_on(rqa, lab, quick, tmp_path):
    generator = save_generator(tmp_path / "t5")
    command = ["data", "generate", quick["train"], "-o", "made.json", "--model", quick["model"]]
    assert rqa(*command, "--generator", generator, "--json").json["run"] == 1
    right = Path("made.json").read_text()
    questions = lab.run(1).folder / "best/questions.json"
    questions.write_text(questions.read_text().replace("mill", "hill"))

    for use in (
        lambda: lab.save_generated(1, "made.json"),
        lambda: lab.submit("finetune", **quick | {"train": questions}),
        lambda: lab.submit("finetune", **quick, generated="1"),
    ):
        with pytest.raises(InputError, match=r"questions\.json is damaged"):
            use()
    again = rqa(*command, "--generator", generator, "--json")
    assert (again.json["run"], Path("made.json").read_text()) == (2, right)
    assert "Run 2 generates the questions again" in again.err


def test_one_damaged_record_does_not_stop_other_questions_from_being_generated(lab, quick, tmp_path):
    fields = {"model": quick["model"], "generator": str(save_generator(tmp_path / "t5"))}
    (first,) = lab.wait(lab.generate(quick["train"], **fields))
    zero(first.folder / "run.json")
    assert lab.save_generated(*lab.wait(lab.generate(quick["val"], **fields)), "made.json") == 20
