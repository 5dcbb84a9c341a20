"""Flat rows and tables, as tools export them and as people save them."""

import csv
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from engine.data.examples import Example, Span
from engine.data.io import limits
from engine.data.io.formats import read_dataset
from engine.data.io.predictions import read_predictions
from engine.errors import InputError

PASSAGE = ' Zoë, "the captain";\nleft Oslo at one, for stone Oslo.'
EXAMPLES = (
    Example("a", "For where?", PASSAGE, ("Oslo",), (Span(49, 53),)),
    Example("b", "Why?", PASSAGE),
)
HEADER = ["id", "question", "context", "answer", "answer_start"]
CELLS = [["a", "For where?", PASSAGE, "Oslo", 49], ["b", "Why?", PASSAGE, "", ""]]
HUB_ROWS = [
    {"id": "a", "question": "For where?", "context": PASSAGE, "answers": {"text": ["Oslo"], "answer_start": [49]}},
    {"id": "b", "question": "Why?", "context": PASSAGE, "answers": {"text": [], "answer_start": []}},
]


def table(rows=(HEADER, *CELLS), **dialect):
    """The rows as CSV text."""
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def with_answers(*cells):
    """CSV text of the two examples, with these cells in a column of answers."""
    rows = [[*row[:3], cell] for row, cell in zip(CELLS, cells, strict=True)]
    return table([["id", "question", "context", "answers"], *rows])


def label_studio(row, *results):
    """A Label Studio task with a cancelled annotation, and a submitted one that has these results."""
    cancelled = {"was_cancelled": True, "result": [{"value": {"start": 1, "end": 4, "text": "Zoë"}}]}
    submitted = {"result": results}
    return {"id": row[0], "data": {"text": PASSAGE, "question": row[1]}, "annotations": [cancelled, submitted]}


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dataset(tmp_path / name)


EQUIVALENT_FILES = {
    "list.json": json.dumps(HUB_ROWS),
    "wrapped.json": json.dumps({"version": 2, "data": HUB_ROWS}, indent=2),
    "lines.jsonl": "\n\n".join(map(json.dumps, HUB_ROWS)),
    "viewer.json": json.dumps({"rows": [{"row_idx": 0, "row": row} for row in HUB_ROWS]}),
    "columns.json": json.dumps({key: [row[key] for row in HUB_ROWS] for key in HUB_ROWS[0]}),
    "pandas.json": json.dumps({key: dict(enumerate(row[key] for row in HUB_ROWS)) for key in HUB_ROWS[0]}),
    "capitals.json": json.dumps([{key.upper(): value for key, value in row.items()} for row in HUB_ROWS]),
    "simpletransformers.json": json.dumps(
        [
            {
                "context": PASSAGE,
                "qas": [
                    {"id": "a", "question": "For where?", "answers": [{"text": "Oslo", "answer_start": 49}]},
                    {"id": "b", "question": "Why?", "answers": [], "is_impossible": True},
                ],
            }
        ]
    ),
    "label-studio.json": json.dumps(
        [label_studio(CELLS[0], {"value": {"start": 49, "end": 53, "text": "Oslo"}}), label_studio(CELLS[1])]
    ),
    "prodigy.jsonl": "\n".join(
        json.dumps({"id": row[0], "question": row[1], "text": PASSAGE, "spans": spans})
        for row, spans in zip(CELLS, [[{"start": 49, "end": 53}], []], strict=True)
    ),
    "plain.csv": table(),
    "no-suffix": table(),
    "zipped.csv.gz": gzip.compress(table().encode()),
    "tabs.tsv": table(delimiter="\t"),
    "semicolons.csv": "sep=;\n" + table(delimiter=";"),
    "windows.CSV": table().replace("\n", "\r\n").encode("utf-8-sig"),
    "all-quoted.csv": table(quoting=csv.QUOTE_ALL),
    "title.csv": "[Draft] My questions,,,,\n\n" + table(),
    "gaps.csv": table([HEADER, [], CELLS[0], [""] * 5, HEADER, CELLS[1], []]),
    "names.csv": table([[" ID ", "Question", "PASSAGE", "Gold Answer", "Answer-Start"], *CELLS]),
    "padded-header.csv": "\u00a0" + table(),
    "order.csv": table([row[::-1] for row in (HEADER, *CELLS)]),
    "index.csv": table([["", *HEADER], [0, *CELLS[0][:4], "49.0"], [1, *CELLS[1]]]),
    "json-cells.csv": with_answers(*(json.dumps(row["answers"]) for row in HUB_ROWS)),
    "python-cells.csv": with_answers(*(repr(row["answers"]) for row in HUB_ROWS)),
    "numpy-cells.csv": with_answers(
        "{'text': array(['Oslo'], dtype=object), 'answer_start': array([49], dtype=int32)}",
        "{'text': array([], dtype=object), 'answer_start': array([], dtype=int32)}",
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_every_way_of_saving_gives_the_same_examples(tmp_path, name):
    dataset = read(tmp_path, name, EQUIVALENT_FILES[name])
    assert (dataset.examples, dataset.count("repaired"), dataset.unanswerable) == (EXAMPLES, 0, 1)


def test_parquet(tmp_path):
    path = tmp_path / "rows.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(HUB_ROWS), path)
    assert read_dataset(path).examples == EXAMPLES
    with pytest.raises(InputError, match=r"cut\.parquet is cut off"):
        read(tmp_path, "cut.parquet", path.read_bytes()[:-30])


def test_offsets_that_count_crlf_move_with_the_text(tmp_path):
    dataset = read(tmp_path, "set.csv", table([HEADER, ["a", "Where?", "Oslo\r\n\r\n\r\nOslo", "Oslo", 10]]))
    assert (dataset.examples[0].spans, dataset.count("repaired")) == ((Span(7, 11),), 0)


@pytest.mark.parametrize(("column", "cell"), [("", "first row"), ("answer_start", "None")])
def test_a_passage_with_crlf_needs_no_offset(tmp_path, column, cell):
    rows = [[column, "question", "context", "answer"], [cell, "Who?", "By\r\nAda.", "Ada"]]
    assert read(tmp_path, "set.csv", table(rows)).examples[0].spans == (Span(3, 6),)


@pytest.mark.parametrize(
    ("passage", "answer", "start"),
    [
        ("A stone, or one.", "one", 12),
        ("Two stones.", "stone", 4),
        ("In NEW  York.", "new york", 3),
        ("See [1].", "[1]", 4),
    ],
)
def test_an_answer_without_an_offset_is_located_and_is_no_repair(tmp_path, passage, answer, start):
    dataset = read(tmp_path, "set.csv", table([["question", "context", "answer"], ["What?", passage, answer]]))
    (example,) = dataset.examples
    assert example.spans[0].start == start
    assert example.answers == (answer,)
    assert dataset.count("repaired") == 0


@pytest.mark.parametrize("offset", ["1200", "1200.0", "1200,0", "1,200", "1.200", "1 200", "1\u202f200", "1.200,00"])
def test_an_offset_may_be_written_as_any_region_writes_numbers(tmp_path, offset):
    dataset = read(tmp_path, "set.csv", table([HEADER, ["a", "Who?", "Ada " * 400, "Ada", offset]]))
    assert (dataset.examples[0].spans, dataset.problems) == ((Span(1200, 1203),), {})
    (tmp_path / "predicted.csv").write_text(table([["id", "prediction", "start"], ["a", "Ada", offset]]))
    assert read_predictions(tmp_path / "predicted.csv")[0].start == 1200


def test_a_null_among_offsets_is_no_offset(tmp_path):
    row = {"question": "Who?", "context": "By Ada.", "answers": {"text": ["Ada"], "answer_start": [None]}}
    assert read(tmp_path, "set.json", json.dumps([row])).examples[0].spans == (Span(3, 6),)


def test_rows_without_ids_or_answers_get_ids_from_their_content(tmp_path):
    rows = [["Who?", "Ada."], ["Who?", "Bo."]]
    forward = read(tmp_path, "set.csv", table([["question", "context"], *rows]))
    backward = read(tmp_path, "set.csv", table([["question", "context"], *reversed(rows)]))
    assert forward.examples == backward.examples[::-1]
    assert len({example.id for example in forward.examples}) == 2
    assert (forward.labelled, forward.unanswerable) == (False, 0)


def test_tsv_without_quoting_keeps_its_quotes(tmp_path):
    dataset = read(tmp_path, "set.tsv", 'question\tcontext\tanswer\nWho?\t"Hello," said Ada.\tAda\n')
    assert dataset.examples[0].passage == '"Hello," said Ada.'


def test_a_passage_longer_than_the_csv_modules_default_limit(tmp_path):
    dataset = read(tmp_path, "set.csv", table([["question", "context"], ["Who?", "word " * 40_000]]))
    assert len(dataset.examples[0].passage) == 200_000


REFUSED = {
    "cut.csv": (table()[:-20], "cut off, or a quote is never closed, in the row at line 4"),
    "short.csv": ("question,context,answer\nWho?,Ada bui", "cut off in the row at line 2"),
    "commas.csv": ("question,context,answer\nWho?,Ada, of London,Ada\n", "more cells at line 2"),
    "both.csv": ("question,context,answer,gold_answer\nWho?,Ada,Ada,Bo\n", "both 'answer' and 'gold_answer'"),
    "columns.csv": (
        "\nfrage,text\nWer?,Ada\n",
        "no header with the columns question and context. Its columns are: frage, text",
    ),
    "blank.csv": ("question,context\n,Ada\n", "line 2 has no question"),
    "offset.csv": (table([HEADER, ["a", "Who?", "Ada", "Ada", "first"]]), "line 2 .* not a whole number"),
    "page.json": ("\n<!DOCTYPE html><html>", "line 2, column 1: it looks like a web page"),
    "rows.json": (json.dumps([HUB_ROWS[0], {"question": "Who?"}]), r"item \[1\] has no 'context'"),
    "wrappers.json": ('{"data": [' * 50 + "]}" * 50, "nested too deeply"),
    "long.jsonl": (json.dumps({"question": "Who?", "context": "a" * 1_000_001}), "limit of 1,000,000 characters"),
    "book.xlsx": ("PK", "not an Excel workbook"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 2 GB"):
        read_dataset(tmp_path / "huge.json")


def test_the_limit_holds_once_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="once unzipped"):
        read(tmp_path, "small.json.gz", gzip.compress(b" " * 200_000))
    rows = pyarrow.Table.from_pylist([{"question": "Who?", "context": "a" * 1000}] * 1000)
    pyarrow.parquet.write_table(rows, tmp_path / "small.parquet")
    with pytest.raises(InputError, match="once unpacked"):
        read_dataset(tmp_path / "small.parquet")
