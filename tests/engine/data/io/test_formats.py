import gzip
import json

import pytest

from engine.data.examples import Span
from engine.data.io.formats import read_dataset
from engine.data.io.writing import write_squad
from engine.errors import InputError
from tests.support.data import qa, squad, write_json

MRQA_LINE = {
    "context": "[DOC] Ada  Lovelace built it.",
    "qas": [
        {
            "qid": "m1",
            "question": "Who?",
            "answers": ["Ada Lovelace", "Ada"],
            "detected_answers": [{"text": "ada lovelace", "char_spans": [[6, 18]]}],
        }
    ],
}


def read(tmp_path, *paragraphs):
    return read_dataset(write_json(tmp_path / "set", squad(*paragraphs)))


@pytest.mark.parametrize(
    ("passage", "start", "true_start"),
    [("One\r\nTwo\r\nOslo", 8, 10), ("😀 Oslo", 3, 2), ("Oslo and then, far away, Oslo", 22, 25), ("Oslo", 99, 0)],
)
def test_a_wrong_offset_moves_to_the_nearest_occurrence_and_is_counted(tmp_path, passage, start, true_start):
    dataset = read(tmp_path, (passage, qa("Oslo", start)))
    assert dataset.examples[0].spans == (Span(true_start, true_start + 4),)
    assert dataset.count("repaired") == 1


def test_an_answer_that_is_nowhere_is_kept_for_scoring_and_counted(tmp_path):
    dataset = read(tmp_path, ("Ada built it.", qa("Grace", 0)))
    assert (dataset.examples[0].answers, dataset.examples[0].spans) == (("Grace",), ())
    assert dataset.describe_problems() == [
        "set: 1 question had an answer that is not in the passage. Such questions are scored, but not trained on."
    ]


def test_passages_are_not_stripped(tmp_path):
    dataset = read(tmp_path, (" Ada built it.", qa("Ada", 1)))
    assert (dataset.examples[0].passage, dataset.examples[0].spans) == (" Ada built it.", (Span(1, 4),))
    assert dataset.count("repaired") == 0


def test_an_answer_that_starts_on_a_space_is_trimmed(tmp_path):
    dataset = read(tmp_path, ("It is open now.", qa(" open", 5)))
    assert (dataset.examples[0].spans, dataset.count("repaired")) == ((Span(6, 10),), 0)


def test_no_question_is_lost_or_merged(tmp_path):
    dataset = read(tmp_path, ("Ada built it.", qa("Ada", 0, id=7)), ("Bo built it.", qa("Bo", 0, id="7")))
    assert [(example.id, example.answers) for example in dataset.examples] == [("7", ("Ada",)), ("7", ("Bo",))]
    assert dataset.describe_problems() == [
        "set: 1 question repeated another question's id. No question is dropped for that."
    ]


def test_a_lone_surrogate_is_replaced_one_for_one(tmp_path):
    dataset = read(tmp_path, ("\ud83d Ada built it.", qa("Ada", 2)))
    assert (dataset.examples[0].passage, dataset.count("repaired")) == ("\ufffd Ada built it.", 0)


def test_squad_2_has_unanswerable_questions(tmp_path):
    dataset = read(tmp_path, ("Text.", {"id": "q", "question": "Who?", "answers": [], "is_impossible": True}))
    assert dataset.labelled
    assert dataset.examples[0].answers == ()


@pytest.mark.parametrize("header", ["", '{"header": {"dataset": "x"}}\n'])
@pytest.mark.parametrize("name", ["News.jsonl", "News.jsonl.gz"])
def test_mrqa_spans_have_inclusive_ends(tmp_path, header, name):
    content = (header + json.dumps(MRQA_LINE) + "\n").encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    dataset = read_dataset(tmp_path / name)
    (example,) = dataset.examples
    assert (dataset.name, example.id, example.answers) == ("News", "m1", ("Ada Lovelace", "Ada"))
    assert example.spans[0].of(example.passage) == "Ada  Lovelace"


def test_a_bom_indentation_and_crlf_change_nothing(tmp_path):
    content = squad(("Ada built it.", qa("Ada", 0)))
    (tmp_path / "saved").write_bytes(json.dumps(content, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_dataset(tmp_path / "saved").examples == read_dataset(write_json(tmp_path / "clean", content)).examples


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut", json.dumps(squad(("Ada", qa("Ada", 0))))[:-20].encode(), "cut off at line 1"),
        ("cut.gz", gzip.compress(json.dumps(MRQA_LINE).encode())[:-20], "cut off"),
        ("page", b"<html>Not found</html>", "not valid JSON at line 1, column 1"),
        ("empty", b"", "holds no questions"),
        ("latin", "{'café': 1}".encode("latin-1"), "not UTF-8"),
        ("bare", json.dumps(squad(("Ada", {"id": "q"}))).encode(), r"paragraphs\[0\] qas\[0\] has no 'question'"),
        ("deep", b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_dataset(tmp_path / name)


def test_a_limit_picks_the_same_questions_whatever_their_order(tmp_path):
    qas = [qa("Ada", 0, id=f"q{number}") for number in range(30)]
    forward, backward = (read(tmp_path, ("Ada", *order)).limited(5).examples for order in (qas, qas[::-1]))
    assert len(forward) == 5
    assert forward == backward[::-1]


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_written_examples_read_back_the_same(tmp_path, name):
    impossible = {"id": "c", "question": "When?", "answers": [], "is_impossible": True}
    dataset = read(tmp_path, ("Zoë and Zoë", qa("Zoë", 8, id="a"), qa("Bo", 0, id="b"), impossible))
    write_squad(tmp_path / name, dataset.examples)
    assert read_dataset(tmp_path / name).examples == dataset.examples


@pytest.mark.parametrize(
    ("name", "questions", "repaired"),
    [("mrqa/SQuAD.jsonl.gz", 10_507, 0), ("formats/covid_qa.json", 1380, 234), ("formats/squad_v2.json", 14, 0)],
)
def test_real_files(real_data, name, questions, repaired):
    dataset = read_dataset(real_data / name)
    assert (len(dataset.examples), dataset.count("repaired")) == (questions, repaired)
