import pytest

from engine.data.io.formats import read_dataset
from tests.support.data import qa, squad, write_json


@pytest.fixture
def data(workspace):
    return write_json(workspace.root / "mine.json", squad(("Long ago [/x] Ada built the first engine.", qa("Ada", 14))))


def test_augment_writes_data_that_reads_back_with_no_repair(rqa, data, no_wordnet):
    assert (
        rqa("data", "augment", data, "-o", "out.json", "--augment", "rs+rd", "--alpha", 0.5, "--n-aug", 3).status == 0
    )
    written = read_dataset(data.with_name("out.json"))
    assert written.count("repaired") == 0
    assert [example.spans[0].of(example.passage) for example in written.examples] == ["Ada"] * 4
    assert len({example.passage for example in written.examples}) > 1


def test_the_preview_marks_edits_and_the_answer_without_colour(rqa, data):
    shown = rqa("data", "augment", data, "--augment", "rd", "--alpha", 1).out
    assert "Long ago [/x] «Ada» built the first engine." in shown
    assert "«Ada» [-built-] [-the-]" in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "out.json"], "Say which edit"),
        (["-o", "mine.json", "--augment", "rd"], "the data itself"),
        (["--augment", "xx"], "choose from sr, ri, rs, rd"),
        (["--augment", "rd", "--alpha", 2], "alpha cannot be"),
        (["--augment", "sr"], "wordnet-base"),
    ],
)
def test_bad_requests(rqa, data, flags, message, no_wordnet):
    before = data.read_bytes()
    refused = rqa("data", "augment", data, *flags)
    assert (refused.status, data.read_bytes()) == (2, before)
    assert message in refused.err


def test_a_run_that_needs_wordnet_is_refused_before_it_is_queued(rqa, workspace, small_flags, no_wordnet):
    assert "wordnet-base" in rqa("run", "finetune", *small_flags, "--augment", "rd+ri").err
    assert workspace.folder_names() == []


def test_a_field_with_no_effect_is_pointed_out(rqa, paused, small_flags):
    queued = rqa("run", "finetune", *small_flags, "--alpha", "0.1,0.3", "-d", "--json")
    assert "alpha has no effect without augment" in queued.err
    assert queued.json[0]["fingerprint"] == queued.json[1]["fingerprint"]
