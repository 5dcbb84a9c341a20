"""Rows of token lists with BIO tags."""

import json

import pandas as pd
import pytest

from engine.data.examples import Example, Span
from engine.data.io.formats import read_dataset
from engine.errors import InputError
from tests.support.data import CASES, write_json

ROW = {"question": ["who", "sang", "it", "first"], "context": ["Ada", "Finch", "Bo", "sang"]}
HIVES = Example(
    "a",
    "who tends the hives",
    "The hives are tended by Mara and Tobin .",
    ("Mara", "Tobin"),
    (Span(24, 28), Span(33, 38)),
    answers_are_parts=True,
)


def read(tmp_path, *rows):
    return read_dataset(write_json(tmp_path / "rows.json", rows))


def test_tokens_are_joined_and_tags_give_the_spans():
    assert read_dataset(CASES / "tokens.json").examples == (HIVES,)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".csv", lambda frame, path: frame.to_csv(path)),
        (".csv", lambda frame, path: frame.map(lambda cell: f" {cell} ".replace(", ", ",\u00a0")).to_csv(path)),
        (".xlsx", lambda frame, path: frame.to_excel(path)),
        (".parquet", lambda frame, path: frame.to_parquet(path)),
        (".json", lambda frame, path: frame.to_json(path)),
        (".json", lambda frame, path: write_json(path, frame.to_dict("list"))),
    ],
)
def test_every_way_of_saving_them_gives_the_same_example(tmp_path, suffix, write):
    write(pd.DataFrame(json.loads((CASES / "tokens.json").read_text())["data"]), tmp_path / f"rows{suffix}")
    assert read_dataset(tmp_path / f"rows{suffix}").examples == (HIVES,)


@pytest.mark.parametrize(
    ("labels", "answers"),
    [
        ({"label": ["B", "I", "B", "O"]}, ("Ada Finch", "Bo")),
        ({"tags": ["B-ANS", "E-ANS", "S-ANS", "O"]}, ("Ada Finch", "Bo")),
        ({"answer": ["I", "I", "O", "I"]}, ("Ada Finch", "sang")),
        ({"label": ["O", "O", "O", "O"]}, ()),
        ({"answer": "Bo", "answer_start": 2}, ("Bo",)),
        ({"answer": ["Ada", "Finch"]}, ("Ada Finch",)),
        ({"answer": ["Ada", "Bo"]}, ("Ada", "Bo")),
    ],
)
def test_equally_long_lists_are_one_question(tmp_path, labels, answers):
    dataset = read(tmp_path, ROW | labels)
    (example,) = dataset.examples
    assert (example.question, example.passage, example.answers) == ("who sang it first", "Ada Finch Bo sang", answers)
    assert tuple(span.of(example.passage) for span in example.spans) == answers
    assert (dataset.labelled, dataset.problems) == (True, {})


def test_tokens_without_tags_are_unlabelled(tmp_path):
    dataset = read(tmp_path, ROW, {"question": ["who", "?"], "context": "Ada sang."})
    assert ([e.question for e in dataset.examples], dataset.labelled) == (["who sang it first", "who ?"], False)


def test_chinese_tokens_get_no_spaces_and_chinese_columns_stay_columns(tmp_path):
    row = {"question": ["住", "哪里"], "context": ["他", "住在", "北京", "。"], "label": ["O", "O", "B", "O"]}
    (example,) = read(tmp_path, row).examples
    assert (example.passage, example.spans) == ("他住在北京。", (Span(3, 5),))
    columns = {"question": ["他住哪里", "她住哪里"], "context": ["他多年来住在北京。", "她多年来住在上海。"]}
    assert [example.passage for example in read(tmp_path, columns).examples] == columns["context"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": ["B", "O"]}, "4 tokens in its passage, but 2 tags"),
        ({"label": [1, 2, 0, 0]}, "not B, I and O"),
        ({"spans": [[0, 2]]}, "may count tokens or characters"),
        ({"start": [0, 2]}, "may count tokens or characters"),
        ({"question": ["Who?", "Why?"], "context": "Ada sang."}, "several questions"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, ROW | fields)


def test_multispanqa(real_data):
    dataset = read_dataset(real_data / "multispanqa/valid_half.json")
    assert (len(dataset.examples), sum(len(e.spans) for e in dataset.examples), dataset.problems) == (323, 974, {})
    assert all(len(e.spans) == int(dict(e.columns)["num_span"]) for e in dataset.examples)
