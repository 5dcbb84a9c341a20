import gzip
import hashlib
import json
import random

import pytest

from engine.data.io import mrqa
from engine.data.io.formats import read_dataset
from rqa_console.datasets import downloads
from rqa_console.reports.runs import OWN_CUT_NOTE
from tests.support.data import example
from tests.support.mirror import serving

RACE, PARTS = "dev/RACE.jsonl.gz", ("oodomain_train", "oodomain_val", "oodomain_test")


def mrqa_file(passages):
    lines = [{"header": {"dataset": "made up"}}]
    for number in range(passages):
        answer = {"answers": ["Oslo"], "detected_answers": [{"text": "Oslo", "char_spans": [[0, 3]]}]}
        qas = [{"qid": f"{number}-{i}", "question": f"Where {i}?", **answer} for i in range(1 + number % 4)]
        lines.append({"context": f"Oslo had {number} ships.", "qas": qas})
    return gzip.compress("\n".join(map(json.dumps, lines)).encode(), mtime=0)


@pytest.fixture(autouse=True)
def without_pauses_or_proxies(monkeypatch):
    monkeypatch.setattr(downloads, "PAUSES_SECONDS", (0, 0))
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def mirror(monkeypatch):
    """Serves a made-up RACE of 400 questions, whose checksum takes the real one's place."""
    content = mrqa_file(160)
    md5 = hashlib.md5(content).hexdigest()
    monkeypatch.setattr(mrqa, "SOURCES", [s._replace(md5=md5) if s.file == RACE else s for s in mrqa.SOURCES])
    with serving({RACE: content}) as server:
        yield server


def files_under(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_cut_has_the_courses_sizes_and_is_the_same_from_any_mirror(rqa, workspace, mirror, tmp_path):
    done = rqa("data", "fetch", "race", "--mirror", mirror.url)
    parts = [read_dataset(workspace.datasets / folder / "race") for folder in PARTS]
    assert (done.status, [len(part.examples) for part in parts]) == (0, [127, 128, 145])
    assert sum(len({example.passage for example in part.examples}) for part in parts) == 160
    assert OWN_CUT_NOTE in done.out
    (tmp_path / "dev").mkdir()
    (tmp_path / RACE).write_bytes(mirror.files[RACE])
    rqa("data", "fetch", "race", "--mirror", tmp_path, "--workspace", tmp_path / "other")
    assert files_under(tmp_path / "other/datasets") == files_under(workspace.datasets)


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_is_exact_even_where_passages_have_many_questions(seed):
    chance = random.Random(seed)
    examples = [example(f"Passage {n}") for n in range(200) for _ in range(chance.randint(4, 15))]
    parts = mrqa.cut_by_passage(examples, {"a": 700, "b": 126, "c": None})
    assert [len(part) for part in parts.values()] == [700, 126, len(examples) - 826]


@pytest.mark.parametrize(
    ("faults", "resumed"), [(["cut"] * 4, True), ([503, 429], False), (["cut", "no ranges"], True)], ids=str
)
def test_it_gets_past_faults(rqa, workspace, mirror, faults, resumed):
    mirror.faults = list(faults)
    assert rqa("data", "fetch", "oodomain_val/race", "--mirror", mirror.url).status == 0
    assert (mirror.asked[-1][1] > 0) == resumed
    assert list(files_under(workspace.datasets)) == ["oodomain_val/race"]


def test_a_later_command_goes_on_from_where_one_gave_up(rqa, workspace, mirror):
    mirror.faults = ["cut", 503, 503]
    assert rqa("data", "fetch", "race", "--mirror", mirror.url).status == 2
    assert not workspace.datasets.exists()
    assert rqa("data", "fetch", "race", "--mirror", mirror.url).status == 0
    assert mirror.asked[-1] == (RACE, len(mirror.files[RACE]) // 2)
    assert not files_under(workspace.internal / "downloads")


def test_a_spoilt_beginning_is_downloaded_again(rqa, workspace, mirror):
    (workspace.internal / "downloads/dev").mkdir(parents=True)
    (workspace.internal / f"downloads/{RACE}.partial").write_bytes(b"<html>")
    assert rqa("data", "fetch", "race", "--mirror", mirror.url).status == 0


def test_a_wrong_checksum_leaves_nothing(rqa, workspace, mirror):
    mirror.files[RACE] = mrqa_file(161)
    refused = rqa("data", "fetch", "race", "--mirror", mirror.url)
    assert (refused.status, f"{RACE} has the wrong checksum" in refused.err) == (2, True)
    assert not workspace.datasets.exists()
    assert not files_under(workspace.internal / "downloads")


def test_a_missing_file_does_not_hold_up_the_others(rqa, workspace, mirror):
    done = rqa("data", "fetch", "oodomain_val", "--mirror", mirror.url, "--json")
    assert (done.status, [file["outcome"] for file in done.json["files"]]) == (2, ["failed", "written", "failed"])


def test_when_mrqas_own_server_fails_the_hub_is_named(rqa, mirror, monkeypatch):
    monkeypatch.setattr(mrqa, "HOME", mirror.url)
    assert "mrqa-workshop/mrqa" in rqa("data", "fetch", "duorc").err


def test_a_users_file_is_kept_and_no_cut_that_would_overlap_it_is_added(rqa, workspace, mirror):
    (workspace.datasets / "oodomain_train").mkdir(parents=True)
    (workspace.datasets / "oodomain_train/RACE.json").write_text("mine")
    done = rqa("data", "fetch", "race", "--mirror", mirror.url, "--json")
    assert (done.status, [file["outcome"] for file in done.json["files"]]) == (0, ["kept", "skipped", "skipped"])
    assert (files_under(workspace.datasets), mirror.asked) == ({"oodomain_train/RACE.json": b"mine"}, [])


def test_a_deleted_part_of_our_own_cut_is_put_back(rqa, workspace, mirror):
    rqa("data", "fetch", "race", "--mirror", mirror.url)
    before = files_under(workspace.datasets)
    (workspace.datasets / "oodomain_val/race").unlink()
    rqa("data", "fetch", "race", "--mirror", mirror.url)
    assert files_under(workspace.datasets) == before


def test_a_run_names_the_command_and_then_reports_say_that_the_cut_differs(rqa, mirror, models):
    run = ("run", "eval", "--model", models["bert"], "--limit", 5)
    for refused in (rqa(*run), rqa("study", "run", "paper", "--model", models["bert"])):
        assert (refused.status, "rqa data fetch" in refused.err) == (2, True)
    rqa("data", "fetch", "race", "--mirror", mirror.url)
    assert OWN_CUT_NOTE in rqa(*run).out
    assert OWN_CUT_NOTE in rqa("compare", 1, 1).out
    assert OWN_CUT_NOTE in rqa("study", "report", "paper", "--model", models["bert"]).out


def test_the_real_squad_file_over_a_cut_connection_and_with_a_wrong_byte(rqa, workspace, real_data):
    content = (real_data / "mrqa/SQuAD.jsonl.gz").read_bytes()
    with serving({"dev/SQuAD.jsonl.gz": content[:-1] + b"?"}) as mirror:
        command = ("data", "fetch", "indomain_val/squad", "--mirror", mirror.url)
        assert "wrong checksum" in rqa(*command).err
        mirror.files["dev/SQuAD.jsonl.gz"], mirror.faults = content, ["cut"]
        assert rqa(*command).status == 0
    fetched = read_dataset(workspace.datasets / "indomain_val/squad")
    assert (len(fetched.examples), fetched.own_cut) == (10_507, False)
