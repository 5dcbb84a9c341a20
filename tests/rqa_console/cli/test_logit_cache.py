"""The logit cache as commands show it."""

import sys
from pathlib import Path

from engine.model.reader import Reader
from rqa_console.store import work_done
from rqa_console.store.database import open_store
from rqa_console.workspace.forecast import Timing


def test_scoring_again_and_predicting_compute_nothing(rqa, workspace, small, tmp_path, monkeypatch):
    flags = ["--model", small["model"], "--val", small["val"], "--json"]
    first = rqa("run", "eval", *flags).json
    assert (first["windows_computed"], first["windows_cached"]) == (first["results"][0]["n"], 0)

    # A worker that imported transformers would now fail.
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/transformers.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    assert rqa("run", "eval", *flags, "--max-answer-length", 2).status == 0
    again = rqa("show", 2, "--json").json
    assert (again["windows_computed"], again["windows_cached"]) == (0, first["windows_computed"])
    assert "were in the logit cache" in rqa("logs", 2).out

    # The cached run's time says nothing of the model's speed.
    with open_store(workspace.database) as store:
        timings = [Timing.of(run, run.workload) for run in work_done.timed_runs(store)]
    assert [timing.scored_tokens > 0 for timing in timings] == [False, True]

    with monkeypatch.context() as patch:
        patch.setattr(Reader, "load", lambda *arguments: sys.exit("a model was loaded"))
        assert rqa("predict", small["val"], "--from", 1, "-o", "cached.jsonl").status == 0
    assert rqa("gc", "--yes").status == 0
    workspace.config.write_text("[cache]\nlogits_gb = 0\n")
    assert rqa("predict", small["val"], "--from", 1, "-o", "uncached.jsonl").status == 0
    assert Path("cached.jsonl").read_text() == Path("uncached.jsonl").read_text()
    assert not (workspace.cache / "logits").exists()
