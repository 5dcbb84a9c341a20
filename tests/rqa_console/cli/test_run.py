import shlex
import shutil

import pytest

from rqa_console.lab.queue import wait_for_queue
from tests.support.data import qa, squad, write_json
from tests.support.processes import spawn

RUN_KEYS = {"id", "name", "status", "step", "pid", "parents", "folder", "error", "spec", "results"}


def with_overrides(flags, overrides):
    """Both are lists of a flag, its value, the next flag and so on."""
    kept = [pair for pair in zip(flags[::2], flags[1::2], strict=True) if pair[0] not in overrides]
    return [*(word for pair in kept for word in pair), *overrides]


def test_a_run_from_flags_to_tables(rqa, workspace, small_flags):
    (workspace.root / "engine.py").write_text("raise SystemExit('a user file has shadowed our package')")
    done = rqa("run", "finetune", *small_flags, "--epochs", 2, "--name", "first", "--json")
    run = done.json
    assert (done.status, run["status"], run["step"], run["pid"]) == (0, "done", 6, None)
    assert set(run) >= RUN_KEYS
    assert run["folder"] == str(workspace.runs / "0001-first")
    assert {(score["dataset"], score["decoder"], score["n"]) for score in run["results"]} == {
        (dataset, decoder, 24) for dataset in ("all", "recipes") for decoder in ("exact", "course")
    }
    assert "tokenizing train data" in done.err
    assert "\x1b" not in done.err
    assert rqa("ls", "--json").json == [run]
    shown = rqa("show", "first").out
    assert f"{run['results'][0]['f1']:.2f}" in shown
    assert "torch 2." in shown
    assert "step 6/6: loss" in rqa("logs", 1, "-f").out


def test_a_failed_run_gives_status_1_and_says_why_in_ls(rqa, small_flags):
    failed = rqa("run", "finetune", *with_overrides(small_flags, ["--lr", "1e30"]))
    assert failed.status == 1
    assert "NaN" in failed.err
    assert "NaN" in rqa("ls").out
    assert rqa("wait", 1).status == 1


def test_the_repeat_command_makes_the_same_run(rqa, paused, small_flags):
    first = rqa("run", "baseline", *small_flags, "--set", "keep=last", "--set", "clip=1", "-d", "--json").json
    again = rqa(*shlex.split(rqa("show", 1, "--json").json["command"])[1:], "-d", "--json").json
    assert (again["id"], again["spec"], again["fingerprint"]) == (2, first["spec"], first["fingerprint"])


def test_commas_sweep(rqa, paused, small_flags):
    runs = rqa("run", "finetune", *small_flags, "--seed", "1,2", "--set", "keep=best,last", "-d", "--json").json
    assert [run["name"] for run in runs] == [f"finetune-seed{n}-{keep}" for n in (1, 2) for keep in ("best", "last")]
    assert len({run["fingerprint"] for run in runs}) == 4


def test_swept_paths_that_end_alike_give_different_names(rqa, workspace, paused, small):
    for folder in ("a/bert", "b/bert", "c/other"):
        shutil.copytree(small["model"], workspace.root / folder)
    runs = rqa("run", "eval", "--model", "a/bert,b/bert,c/other", "--val", small["val"], "-d", "--json").json
    assert [run["name"] for run in runs] == ["eval-a_bert", "eval-b_bert", "eval-other"]


def test_no_secret_is_stored(rqa, workspace, paused, small_flags, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    rqa("run", "finetune", *small_flags, "-d")
    stored = (workspace.runs / "0001-finetune/run.json").read_text()
    assert "OMP_NUM_THREADS" in stored
    assert "hf_secret" not in stored


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--val", "nowhere"], "no data 'nowhere'"),
        (["--val", "cut.json"], "cut.json is cut off"),
        (["--val", "unlabelled.json"], "no answers"),
        (["--model", "./nothing"], "no model folder"),
        (["--overlap", 384], "lower overlap to 352"),
        (["--max-length", 600], "at most 512 tokens"),
        (["--set", "epocs=2"], "Did you mean 'epochs'"),
        (["--epochs", "2,two"], "epochs cannot be 'two'"),
        (["--name", "123"], "digits alone"),
        (["--from", "7"], "no run '7'"),
        (["--seed", ",".join(map(str, range(101))), "--epochs", ",".join(map(str, range(1, 101)))], "limit is 10,000"),
    ],
)
def test_bad_input_gets_one_message_and_queues_nothing(rqa, workspace, small_flags, flags, message):
    (workspace.root / "cut.json").write_text('{"data": [{"paragraphs": [')
    write_json(workspace.root / "unlabelled.json", squad(("Ada built it.", qa("Ada", 0) | {"answers": []})))
    refused = rqa("run", "finetune", *with_overrides(small_flags, flags))
    assert (refused.status, refused.out, refused.err.count("error: ")) == (2, "", 1)
    assert message in refused.err
    assert workspace.folder_names() == []


def test_a_model_that_cannot_be_downloaded(workspace, small_flags, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = spawn("run", "finetune", *with_overrides(small_flags, ["--model", "nobody/nothing"]))
    errors = command.communicate()[1]
    assert command.returncode == 2
    assert "could not be downloaded" in errors
    assert "Traceback" not in errors


@pytest.mark.slow
def test_eight_at_once_in_a_new_workspace(lab, small_flags):
    commands = [spawn("run", "finetune", *small_flags, "--max-steps", 1, "--seed", seed, "-d") for seed in range(8)]
    assert [command.wait() for command in commands] == [0] * 8
    wait_for_queue(lab)
    assert [(run.id, run.status) for run in lab.runs()] == [(n, "done") for n in range(1, 9)]
    assert {run.spec["seed"] for run in lab.runs()} == set(range(8))
