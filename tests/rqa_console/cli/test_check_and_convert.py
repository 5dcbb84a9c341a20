import pytest

from engine.data.io.formats import read_dataset
from tests.support.data import qa, squad, write_json

COUNTS = ("questions", "passages", "repaired", "unanswerable", "unlocated")


@pytest.fixture
def flawed(workspace):
    nothing = {"id": "a-2", "question": "Why?", "answers": []}
    content = squad(("Ada built it.", qa("Ada", 4, id="a"), qa("Bo", 0, id="a", question="Who else?"), nothing))
    return write_json(workspace.root / "flawed.json", content)


def test_check_counts_flaws_and_finds_what_files_share_by_text(rqa, workspace, flawed):
    other = workspace.root / "other.csv"
    other.write_text("question,context\nWHO?,ada  built it.\nWho else?,Bo sank it.\n")
    found = rqa("data", "check", flawed, other, "--json").json
    assert [found[key] for key in (*COUNTS, "repeated_ids")] == [5, 3, 1, 1, 1, 1]
    assert found["shared"] == [{"files": ["flawed", "other"], "questions": 1, "passages": 1}]
    assert found["files"][0]["words"]["question"] == {"median": 1, "max": 2}
    assert "only for `rqa predict`: other" in rqa("data", "check", flawed, other).out


def test_convert_writes_true_offsets_and_unique_ids(rqa, workspace, flawed):
    assert rqa("data", "convert", flawed, "-o", "clean.json").status == 0
    before, after = read_dataset(flawed), read_dataset(workspace.root / "clean.json")
    assert [example.id for example in after.examples] == ["a", "a-3", "a-2"]
    assert [(e.answers, e.spans) for e in after.examples] == [(e.answers, e.spans) for e in before.examples]
    assert after.count("repaired") == 0


def test_convert_never_turns_withheld_answers_into_unanswerable_questions(rqa, workspace, flawed):
    (workspace.root / "open.csv").write_text("question,context\nWho?,Ada.\n")
    rqa("data", "convert", "open.csv", "-o", "open.json")
    assert not read_dataset(workspace.root / "open.json").labelled
    assert rqa("data", "convert", "open.csv", flawed, "-o", "both.json").status == 2


@pytest.mark.parametrize("command", ["convert", "check"])
def test_the_data_itself_is_never_written_over(rqa, flawed, command):
    before = flawed.read_bytes()
    assert (rqa("data", command, flawed, "-o", flawed).status, flawed.read_bytes()) == (2, before)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("formats/covid_qa.json", {"questions": 1380, "repaired": 234, "unlocated": 0}),
        ("formats/xquad.de.json", {"questions": 1190, "unlocated": 0}),
        ("formats/squad_v2.json", {"questions": 14, "unanswerable": 6}),
        ("formats/hf_rows.json", {"questions": 14, "unanswerable": 6}),
        ("formats/rows_no_offsets.csv", {"questions": 150, "repaired": 0, "unlocated": 0}),
        ("formats/simpletransformers.json", {"questions": 4, "unlocated": 0}),
        ("mrqa/NewsQA_sample.jsonl", {"questions": 17}),
        ("datasets/oodomain_test/race", {"questions": 419, "unanswerable": 0}),
    ],
)
def test_real_files_give_their_counts_before_and_after_converting(rqa, real_data, name, expected):
    found = rqa("data", "check", real_data / name, "--json").json
    assert {key: found[key] for key in expected} == expected
    rqa("data", "convert", real_data / name, "-o", "clean.json")
    converted = rqa("data", "check", "clean.json", "--json").json
    assert [converted[key] for key in COUNTS] == [0 if key == "repaired" else found[key] for key in COUNTS]
