import io
import shutil

import pytest

from rqa_console.workspace.paths import Workspace
from tests.support.processes import spawn
from tests.support.runs import ended_run, queued_run


def ids(outcome):
    return [run["id"] for run in outcome.json]


def test_ls_filters(rqa, workspace):
    ended_run(workspace)
    ended_run(workspace, recipe="baseline", status="failed")
    rqa("label", 1, "--tag", "good", "--tag", "old")
    rqa("label", 1, "--untag", "old")
    assert ids(rqa("ls", "--status", "failed", "--json")) == ids(rqa("ls", "--recipe", "baseline", "--json")) == [2]
    assert (ids(rqa("ls", "--tag", "good", "--json")), ids(rqa("ls", "--tag", "old", "--json"))) == ([1], [])
    assert rqa("ls", "--status", "finished").status == 2


@pytest.mark.parametrize("name", ["[DOC] [/x] :smile:", "'; DROP TABLE runs; --", "../../up", "$(id) 50%_x"])
def test_a_name_stays_text(rqa, workspace, name):
    assert ended_run(workspace, name).path.parent == workspace.runs
    assert name in rqa("ls").out
    assert name in rqa("show", name).out


def test_control_codes_never_reach_the_terminal(rqa, workspace):
    ended_run(workspace, "a\x1b[2Jb", status="failed", error="\x1b]0;title\x07")
    assert "\x1b" not in rqa("ls").out + rqa("show", 1).out


def test_a_name_means_its_latest_run(rqa, workspace):
    ended_run(workspace, "twin")
    ended_run(workspace, "twin")
    assert rqa("show", "twin", "--json").json["id"] == 2


def test_ids_are_never_reused(rqa, workspace):
    run = ended_run(workspace)
    assert rqa("rm", 1, "--yes").status == 0
    assert not run.path.exists()
    workspace.database.unlink()
    assert ended_run(workspace).id == 2


def test_rm_spares_active_runs_and_what_they_need(rqa, workspace, paused):
    queued_run(workspace, parents=[ended_run(workspace)])
    assert [rqa("rm", run, "--yes").status for run in (1, 2)] == [2, 2]
    rqa("cancel", 2)
    assert ids(rqa("rm", 1, 2, "--yes", "--json")) == [1, 2]


@pytest.mark.parametrize(("reply", "kept"), [("y\n", [False, True, True, True]), ("", [True] * 4)])
def test_gc_asks_then_removes_weights_and_keeps_scores(rqa, lab, workspace, paused, monkeypatch, reply, kept):
    runs = [ended_run(workspace, status=status) for status in ("done", "done", "done", "cancelled")]
    queued_run(workspace, parents=[runs[1]])
    lab.label(3, tag=["keep"])
    monkeypatch.setattr("sys.stdin", io.StringIO(reply))
    outcome = rqa("gc", "--weights")
    assert "Free 5 kB?" in outcome.err
    assert "run 5 needs it" in outcome.out
    assert [run.has_weights for run in runs] == kept
    assert lab.run(1).f1 == 50


@pytest.mark.parametrize("reply", ["n\n", "y\n", ""])
def test_without_a_terminal_rm_needs_yes(rqa, workspace, monkeypatch, reply):
    run = ended_run(workspace)
    monkeypatch.setattr("sys.stdin", io.StringIO(reply))
    outcome = rqa("rm", 1)
    assert (outcome.status, "--yes" in outcome.err, run.has_weights) == (2, True, True)


def test_by_default_gc_clears_the_cache_and_leaves_weights(rqa, workspace):
    run = ended_run(workspace)
    workspace.cache.mkdir()
    (workspace.cache / "tokens.npz").write_bytes(bytes(30))
    assert rqa("gc", "--yes", "--json").json["freed"] == 30
    assert (run.has_weights, workspace.cache.exists()) == (True, False)


def test_a_run_without_weights_cannot_be_a_parent(rqa, workspace, small):
    ended_run(workspace)
    rqa("gc", 1, "--yes")
    assert "have been removed" in rqa("run", "eval", "--from", 1, "--val", small["val"]).err


def test_import_renumbers_runs_keeps_their_parents_and_makes_no_duplicates(rqa, workspace, tmp_path):
    elsewhere = Workspace.at(tmp_path / "elsewhere")
    parent = ended_run(elsewhere, "parent")
    child = ended_run(elsewhere, "child", parents=[parent], f1=60)
    ended_run(workspace)
    assert ids(rqa("import", child.path, "--json")) == [2]
    assert [run["new"] for run in rqa("import", elsewhere.root, "--json").json] == [True, False]
    assert [(run["name"], run["parents"], run["f1"]) for run in rqa("ls", "--json").json[1:]] == [
        ("child", [3], 60),
        ("parent", [], 50),
    ]


def test_an_imported_run_never_starts_by_itself(rqa, tmp_path):
    run = queued_run(Workspace.at(tmp_path / "elsewhere"))
    assert rqa("import", run.path, "--json").json[0]["status"] == "interrupted"


def test_import_rebuilds_a_lost_database(rqa, workspace):
    ended_run(workspace)
    assert ids(rqa("import", "runs", "--json")) == [1]
    assert workspace.database.exists()


def test_a_copied_or_broken_folder_is_left_out_with_a_warning(rqa, workspace):
    shutil.copytree(ended_run(workspace).path, workspace.runs / "0002-copy")
    (ended_run(workspace).path / "run.json").write_text("{")
    listed = rqa("ls", "--json")
    assert ids(listed) == [1]
    assert "clashes with run 1" in listed.err
    assert "cannot be read" in listed.err


def test_a_name_that_the_locale_cannot_write_is_escaped(workspace, monkeypatch):
    ended_run(workspace, name="Zoë")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    listing, _ = spawn("ls").communicate()
    assert "Zo\\xeb" in listing
