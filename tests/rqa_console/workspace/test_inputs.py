"""A run's inputs are pinned, checked and kept from deletion, and stored files tolerate missing and unknown keys."""

import json
import shutil

import pytest

from engine.errors import InputError
from engine.events import Ended
from rqa_console.workspace.inputs import locate
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.study_progress import read_progress
from tests.support.models import save_language_model
from tests.support.runs import add


@pytest.fixture
def done(lab, small, paused):
    """A function that submits a run and marks it as done, without running it."""

    def done(recipe="finetune", **fields):
        fields = (fields | {"val": small["val"]}) if fields else small
        run = lab.submit(recipe, **fields)
        shutil.copytree(small["model"], run.folder / "best")
        add(RunFolder(run.id, run.folder), Ended("done"))
        return run

    return done


def spared(lab):
    """Why `rqa gc --weights` would keep each run's weights, by run id."""
    return {item.run.id: item.spared for item in lab.garbage(weights=True) if item.run and item.spared}


def test_gc_and_rm_spare_the_grandparent_of_a_lone_combine(lab, small, done):
    parent = done("eval", parents=[done()])
    lab.submit("combine", parents=[parent], val=small["val"])
    assert spared(lab) == {1: "run 3 needs it", 2: "run 3 needs it"}
    with pytest.raises(InputError, match="Run 3 still needs the weights of run 1"):
        lab.remove(1)


def test_gc_spares_weights_that_a_run_names_by_their_folder(lab, small, done):
    first = done()
    done()
    lab.submit("finetune", **small | {"model": first.folder / "best"})
    assert spared(lab) == {1: "run 3 needs it"}
    lab.cancel(3)
    assert spared(lab) == {1: "run 3 needs it to resume"}


def test_a_lone_parents_own_parents_are_counted_at_submission(lab, small, done):
    parent = done("combine", parents=[done(), done(), done()], method="average")
    with pytest.raises(InputError, match="shares is for 2 members, but there are 4"):
        lab.submit("combine", parents=[parent], val=small["val"], shares=0.3)


def test_the_language_head_is_pinned_by_content(lab, workspace, small, tmp_path, paused):
    head = save_language_model(tmp_path / "head", "distilbert")
    runs = [lab.submit("mlm", **small, head_from=folder) for folder in (head, shutil.copytree(head, tmp_path / "copy"))]
    weights = bytearray((head / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (head / "model.safetensors").write_bytes(weights)
    changed = lab.submit("mlm", **small, head_from=head)
    assert runs[0].record.fingerprint == runs[1].record.fingerprint != changed.record.fingerprint
    with pytest.raises(InputError, match="has changed since the run was submitted"):
        locate(workspace, runs[0].record.inputs["head"][0])


def test_stored_files_may_lack_newer_keys_and_hold_unknown_ones(lab, workspace, done):
    path = done().folder / "run.json"
    stored = json.loads(path.read_text())
    path.write_text(json.dumps({key: stored[key] for key in stored.keys() - {"inputs", "note"}} | {"later": 1}))
    workspace.database.unlink()
    assert lab.run(1).record.fingerprint == stored["fingerprint"]
    workspace.studies.mkdir()
    progress = workspace.studies / "s.progress.json"
    progress.write_text('{"runs": [1], "later": 1}')
    assert read_progress(workspace, "s").runs == [1]
    progress.write_text('{"runs": "many"}')
    assert "cannot be read: runs cannot be 'many'" in read_progress(workspace, "s").error
