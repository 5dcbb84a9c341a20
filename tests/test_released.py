"""What each release stored must open whole. An archive in `released/` is a workspace that the release itself made.

It holds a toy model and its data, a finished run, a child that was cancelled part way, and `ls.json`: what
`rqa ls --json` printed then.
"""

import json
import tarfile
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.gz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def listed_then(request, workspace):
    with tarfile.open(request.param) as archive:
        archive.extractall(workspace.root, filter="data")
    return json.loads((workspace.root / "ls.json").read_text())


def within(old, new):
    """Later versions may add keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.mark.parametrize("database", ["migrated", "rebuilt"])
def test_its_runs_read_as_they_did(rqa, lab, workspace, listed_then, database):
    if database == "rebuilt":
        workspace.database.unlink()
    assert within(listed_then, rqa("ls", "--json").json)
    assert len(lab.curves(lab.run(1)).loss) == lab.run(1).total_steps
    assert rqa("compare", 1, 1, "--json").json["rows"][0]["f1"] == listed_then[0]["f1"]


def test_its_weights_predict_their_scores(rqa, listed_then):
    rqa("export", 1, "exported")
    rqa("predict", "data.json", "--model", "exported", "-o", "predicted.json")
    assert rqa("score", "predicted.json", "data.json", "--json").json["f1"] == listed_then[0]["f1"]


@pytest.mark.slow
def test_its_checkpoint_resumes_and_its_fingerprints_hold(rqa, lab, listed_then):
    assert rqa("resume", 2, "--json").json["status"] == "done"
    assert lab.history(lab.run(2)).attempts[-1].first_step == listed_then[1]["step"] > 0
    repeated = rqa(*rqa("show", 1, "--json").json["command"].split()[1:], "--json").json
    assert repeated["fingerprint"] == listed_then[0]["fingerprint"]
