"""Tables of runs that name one model with and without its revision, as a run and its clone do."""

from engine import events
from rqa_console.workspace.record import ModelOrigin
from tests.support import runs
from tests.support.graded import graded_run


def add_three_runs(add_run, monkeypatch):
    """Add a run, a clone of it with another seed, and a run on a later revision of the same model."""
    add_run("original", seed=1)
    add_run("clone", seed=2, model="some/model@abc")
    later = ModelOrigin("some/model", "def", is_folder=False)
    monkeypatch.setattr(runs, "ModelOrigin", lambda *arguments, **keywords: later)
    add_run("later", seed=1)


def test_tables_show_the_model_only_if_its_revision_differs(lab, workspace, monkeypatch):
    add_three_runs(lambda name, **fields: graded_run(workspace, [50.0] * 8, name, **fields), monkeypatch)
    assert lab.diff(1, 2).as_dict()["settings"] == {"seed": [1, 2]}
    rows = lab.compare(1, 2, 3).as_dict()["rows"]
    assert [row["runs"] for row in rows] == [[1, 2], [3]]
    assert [row["settings"]["model revision"] for row in rows] == ["abc", "def"]

    assert "some/model" not in lab.find([1, 2])._repr_html_()
    assert list(lab.find([1, 2]).to_pandas()["model"]) == ["some/model", "some/model"]
    shown = lab.find([1, 3])._repr_html_()
    assert "some/model@abc" in shown
    assert "some/model@def" in shown


def test_probes_share_a_row_only_if_they_share_a_revision(lab, workspace, monkeypatch):
    def add_probe(name, **fields):
        run = runs.queued_run(workspace, name, recipe="eval", probe="clean", **fields)
        runs.add(run, *runs.started(total_steps=0), runs.answered(), events.Scored(0, runs.scores(50)))
        runs.add(run, events.Ended("done"))

    add_three_runs(add_probe, monkeypatch)
    assert [model.label for model in lab.probe_table([1, 2]).models] == ["some/model"]
    assert [model.label for model in lab.probe_table([1, 3]).models] == ["some/model@abc", "some/model@def"]
