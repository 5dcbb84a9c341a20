"""Random examples, written in every format that rqa reads, come back the same."""

import csv
import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.data.examples import Example, Span
from engine.data.io.formats import read_dataset
from engine.data.io.writing import write_squad
from engine.evaluation.metrics import grade

WORDS = [
    "Ada",
    "the",
    "1843",
    "2.50",
    "NA",
    "no",
    "a,b",
    '"q"',
    "it's",
    "[1]",
    "(2, 3)",
    "北",
    "आम",
    "é",
    "x;y",
    "\\n",
    ".",
]
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)


@st.composite
def example_lists(draw):
    """A few examples whose answers are phrases of their passages. The first has at least one answer."""
    examples = []
    for number in range(draw(st.integers(1, 4))):
        phrases = draw(st.lists(texts, min_size=1, max_size=4))
        prefix = f"P{number} "
        separator = draw(st.sampled_from(" \n\t"))
        passage = prefix + separator.join(phrases)

        min_answers = 0 if examples else 1
        phrase_indices = st.integers(0, len(phrases) - 1)
        spans = []
        for index in draw(st.lists(phrase_indices, min_size=min_answers, max_size=2, unique_by=phrases.__getitem__)):
            start = len(prefix) + sum(len(phrase + separator) for phrase in phrases[:index])
            spans.append(Span(start, start + len(phrases[index])))
        answers = tuple(span.of(passage) for span in spans)
        columns = (("topic", "t " + draw(texts)),)
        examples.append(Example(f"q{number}", draw(texts) + "?", passage, answers, tuple(spans), columns))
    return examples


def common_fields(example):
    return {"id": example.id, "question": example.question, **dict(example.columns)}


def span_objects(example):
    return [{"text": span.of(example.passage), "start": span.start, "end": span.end} for span in example.spans]


def as_hub_row(example):
    answers = {"text": list(example.answers), "answer_start": [span.start for span in example.spans]}
    return common_fields(example) | {"context": example.passage, "answers": answers}


def as_mrqa(example):
    detected = [
        {"text": span.of(example.passage), "char_spans": [[span.start, span.end - 1]]} for span in example.spans
    ]
    qa = {"qid": example.id, "question": example.question, "answers": example.answers, "detected_answers": detected}
    return {"context": example.passage, "qas": [qa | dict(example.columns)]}


def as_simpletransformers(example):
    return {"context": example.passage, "qas": [common_fields(example) | {"answers": span_objects(example)}]}


def as_label_studio(example):
    results = [{"value": span} for span in span_objects(example)]
    return {"data": common_fields(example) | {"text": example.passage}, "annotations": [{"result": results}]}


def as_prodigy(example):
    return common_fields(example) | {"text": example.passage, "spans": span_objects(example), "answer": "accept"}


def json_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def json_list(values):
    return json.dumps(list(values))


def data_frame(examples):
    return pd.DataFrame([as_hub_row(example) for example in examples])


def write_mrqa(path, examples):
    content = json_lines([{"header": {}}, *map(as_mrqa, examples)])
    path.write_bytes(gzip.compress(content.encode()))


def write_quoted_tsv(path, examples):
    data_frame(examples).to_csv(path, sep="\t", quoting=csv.QUOTE_ALL, encoding="utf-8-sig")


WRITERS = {
    "squad.json": write_squad,
    "squad.json.gz": write_squad,
    "mrqa.jsonl.gz": write_mrqa,
    "simple.json": lambda path, examples: path.write_text(json_list(map(as_simpletransformers, examples))),
    "rows.json": lambda path, examples: path.write_text(json_list(map(as_hub_row, examples))),
    "rows.jsonl": lambda path, examples: path.write_text(json_lines(map(as_hub_row, examples))),
    "columns.json": lambda path, examples: data_frame(examples).to_json(path),
    "tasks.json": lambda path, examples: path.write_text(json_list(map(as_label_studio, examples))),
    "prodigy.jsonl": lambda path, examples: path.write_text(json_lines(map(as_prodigy, examples))),
    "rows.csv": lambda path, examples: data_frame(examples).to_csv(path),
    "rows.tsv": write_quoted_tsv,
    "rows.xlsx": lambda path, examples: data_frame(examples).to_excel(path),
    "rows.parquet": lambda path, examples: data_frame(examples).to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=20)
@given(examples=example_lists())
def test_it_reads_back_what_was_written(tmp_path_factory, name, examples):
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](path, examples)
    assert list(read_dataset(path).examples) == examples


gold_texts = texts | texts.map(str.upper) | texts.map("{} ".format)


@given(example_lists(), st.lists(gold_texts, max_size=2), texts | st.just(""))
def test_converting_changes_no_score_and_no_span_to_train_on(tmp_path_factory, examples, other_golds, prediction):
    """As in MRQA, the gold texts need not be those of the spans."""
    if other_golds:
        examples[0] = replace(examples[0], answers=tuple(dict.fromkeys(other_golds)))
    path = tmp_path_factory.getbasetemp() / "converted.json"
    write_squad(path, examples)
    for before, after in zip(examples, read_dataset(path).examples, strict=True):
        assert after.spans == before.spans
        for language in (None, "de", "zh", "ja"):
            assert grade(prediction, after.answers, language) == grade(prediction, before.answers, language)
