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
def examples(draw):
    made = []
    for number in range(draw(st.integers(1, 4))):
        parts = draw(st.lists(texts, min_size=1, max_size=4))
        passage = f"P{number} " + draw(st.sampled_from(" \n\t")).join(parts)
        chosen = draw(
            st.lists(st.integers(0, len(parts) - 1), min_size=not made, max_size=2, unique_by=parts.__getitem__)
        )
        starts = [3 + sum(len(part) + 1 for part in parts[:index]) for index in chosen]
        spans = tuple(Span(start, start + len(parts[index])) for start, index in zip(starts, chosen, strict=True))
        answers = tuple(span.of(passage) for span in spans)
        made.append(Example(f"q{number}", draw(texts) + "?", passage, answers, spans, (("topic", "t " + draw(texts)),)))
    return made


def fields(e):
    return {"id": e.id, "question": e.question, **dict(e.columns)}


def spans(e):
    return [{"text": span.of(e.passage), "start": span.start, "end": span.end} for span in e.spans]


def rows(some):
    answers = ({"text": list(e.answers), "answer_start": [span.start for span in e.spans]} for e in some)
    return [fields(e) | {"context": e.passage, "answers": own} for e, own in zip(some, answers, strict=True)]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def mrqa(e):
    detected = [{"text": span["text"], "char_spans": [[span["start"], span["end"] - 1]]} for span in spans(e)]
    qa = {"qid": e.id, "question": e.question, "answers": e.answers, "detected_answers": detected, **dict(e.columns)}
    return {"context": e.passage, "qas": [qa]}


def label_studio(e):
    return {"data": fields(e) | {"text": e.passage}, "annotations": [{"result": [{"value": s} for s in spans(e)]}]}


WRITERS = {
    "squad.json": write_squad,
    "squad.json.gz": write_squad,
    "mrqa.jsonl.gz": lambda path, some: path.write_bytes(
        gzip.compress(lines([{"header": {}}, *map(mrqa, some)]).encode())
    ),
    "simple.json": lambda path, some: path.write_text(
        json.dumps([{"context": e.passage, "qas": [fields(e) | {"answers": spans(e)}]} for e in some])
    ),
    "rows.json": lambda path, some: path.write_text(json.dumps(rows(some))),
    "rows.jsonl": lambda path, some: path.write_text(lines(rows(some))),
    "columns.json": lambda path, some: pd.DataFrame(rows(some)).to_json(path),
    "tasks.json": lambda path, some: path.write_text(json.dumps(list(map(label_studio, some)))),
    "prodigy.jsonl": lambda path, some: path.write_text(
        lines(fields(e) | {"text": e.passage, "spans": spans(e), "answer": "accept"} for e in some)
    ),
    "rows.csv": lambda path, some: pd.DataFrame(rows(some)).to_csv(path),
    "rows.tsv": lambda path, some: pd.DataFrame(rows(some)).to_csv(
        path, sep="\t", quoting=csv.QUOTE_ALL, encoding="utf-8-sig"
    ),
    "rows.xlsx": lambda path, some: pd.DataFrame(rows(some)).to_excel(path),
    "rows.parquet": lambda path, some: pd.DataFrame(rows(some)).to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=20)
@given(some=examples())
def test_it_reads_back_what_was_written(tmp_path_factory, name, some):
    WRITERS[name](path := tmp_path_factory.getbasetemp() / name, some)
    assert list(read_dataset(path).examples) == some


@given(examples(), st.lists(texts | texts.map(str.upper) | texts.map("{} ".format), max_size=2), texts | st.just(""))
def test_converting_changes_no_score_and_no_place_to_train_on(tmp_path_factory, some, other_golds, prediction):
    """As in MRQA, the gold texts need not be those of the places."""
    some[0] = replace(some[0], answers=tuple(dict.fromkeys(other_golds)) or some[0].answers)
    write_squad(path := tmp_path_factory.getbasetemp() / "converted.json", some)
    for before, after in zip(some, read_dataset(path).examples, strict=True):
        assert after.spans == before.spans
        for language in (None, "de", "zh", "ja"):
            assert grade(prediction, after.answers, language) == grade(prediction, before.answers, language)
