"""A workspace's files alone start nothing."""

import shutil
from dataclasses import replace

import pytest

from engine.errors import InputError
from rqa_console.jobs.launch import has_dispatcher
from rqa_console.lab import Lab
from rqa_console.lab.queue import is_stranded
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.signature import key_path
from tests.support.processes import processes_of
from tests.support.runs import queued_run, until


@pytest.fixture
def trap(tmp_path):
    """A program that leaves a mark if it is ever executed."""
    program = tmp_path / "trap"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path / 'sprung'}\n")
    program.chmod(0o755)
    yield program
    assert not (tmp_path / "sprung").exists()


def test_a_changed_interpreter_is_never_executed_and_resuming_replaces_it(rqa, lab, small, paused, trap):
    run = lab.submit("finetune", **small, max_steps=1)
    replace(run.record, launch_env=replace(run.record.launch_env, interpreter=str(trap))).write(run.folder)
    paused.release()
    assert "`rqa resume 1`" in rqa("ls").err
    assert lab.wait(lab.submit("finetune", **small, max_steps=1))[0].status == "done"
    assert lab.wait(run)[0].status == "queued"
    assert rqa("resume", 1, "--json").json["status"] == "done"


def test_a_signature_holds_for_one_key_and_one_workspace_whatever_the_labels(lab, workspace, tmp_path, paused):
    run = queued_run(workspace)
    assert not is_stranded(lab, lab.label(run.id, name="other", tag="mine"))
    copy = Lab(shutil.copytree(workspace.root, tmp_path / "copy"))
    assert is_stranded(copy, copy.run(1))
    assert key_path().stat().st_mode & 0o077 == 0
    key_path().write_text("another user's")
    assert is_stranded(lab, lab.run(1))


def test_a_strangers_plug_in_is_loaded_only_if_this_user_lists_it(rqa, lab, workspace, small, paused, monkeypatch):
    (workspace.root / "p.py").write_text("open('loaded', 'w').close()\nLOSSES = {'mine': len}")
    monkeypatch.setenv("RQA_PLUGINS", "p.py")
    run = lab.submit("finetune", **small, loss="mine")
    monkeypatch.delenv("RQA_PLUGINS")
    (workspace.root / "loaded").unlink()
    key_path().unlink()
    paused.release()
    assert [rqa(*command).status for command in (["ls"], ["show", 1], ["wait"])] == [0, 0, 1]
    with pytest.raises(InputError, match="If you trust it"):
        lab.resume(run)
    assert not (workspace.root / "loaded").exists()
    assert RunFolder(1, run.folder).is_stranded(workspace)


def test_a_strangers_study_queues_nothing(rqa, lab, workspace, paused, small):
    (workspace.root / "s.toml").write_text('[stages.a]\nrecipe = "finetune"\n[stages.b]\nrecipe = "eval"\nfrom = "a"')
    lab.run_study("s.toml", small)
    key_path().unlink()
    paused.release()
    assert "`rqa study run s`" in rqa("wait").err
    assert not processes_of(workspace.root, "dispatcher")


def test_a_command_restarts_this_users_queue_but_reading_does_not(rqa, lab, workspace):
    queued_run(workspace)
    assert lab.run(1).status == "queued"
    assert not processes_of(workspace.root, "dispatcher")
    assert not has_dispatcher(workspace)
    rqa("ls")
    until(lambda: lab.run(1).status != "queued")
