"""Files as tools and people really write them, and the rule behind reading them: no label is invented."""

import shutil
import subprocess
from datetime import date

import openpyxl
import pandas as pd
import pytest

from engine.data.io import workbooks
from engine.data.io.columns import ReadOptions, parse_column_flags
from engine.data.io.formats import read_dataset
from engine.data.io.sources import find_data, named_files
from engine.errors import InputError
from tests.support.data import CASES, write_json

PASSAGE = "Adams sold the mill. Ada built it in 1843 for 2.50 a day."
ROWS = [
    {"question": "Who built it?", "context": PASSAGE, "answer": "Ada", "answer_start": 21},
    {"question": "When?", "context": PASSAGE, "answer": "1843", "answer_start": 37},
    {"question": "Why?", "context": PASSAGE, "answer": None, "answer_start": None},
]
ROW_ANSWERS = [[("Ada", 21)], [("1843", 37)], []]


def answers_with_starts(dataset):
    """For each example, a list of each gold text and its start in the passage, which is None if it has no span."""
    by_example = []
    for example in dataset.examples:
        start_by_text = {span.of(example.passage).lower(): span.start for span in example.spans}
        by_example.append([(answer, start_by_text.get(answer.lower().strip())) for answer in example.answers])
    return by_example


def problem_counts(dataset):
    return {kind: problem.count for kind, problem in dataset.problems.items()}


@pytest.mark.parametrize(
    ("name", "answers", "problems"),
    [
        ("pandas_index.csv", [[("Ada", 37)], [("1901", 63)], [("1843", 44)], [("adams", 0)]], {}),
        ("numpy_lists.csv", [[("Pier Nine", 22), ("from Pier Nine", 17)]], {}),
        ("numpy_starts.csv", [[("Pier Nine", 22), ("from Pier Nine", 17)]], {}),
        ("label_studio_unlabelled.json", [[("Mondays", 21)]], {"unlabelled": 2}),
        ("label_studio_other_controls.json", [[("Mondays", 21)], [("Yes", None)], [("The kiln", 0)]], {"unlocated": 1}),
        ("label_studio_prefilled.json", [[("Ada Finch", 30)]], {}),
        ("prodigy.jsonl", [[("Ada Finch", 30)]], {"unlabelled": 1}),
        ("hub_mrqa.parquet", [[("Orby", 60)]] * 2, {}),
        ("numeric.jsonl", [[("1911", 22)], [("2.50", 31)]], {"respelled": 2}),
        ("spacing.csv", [[("wasn't bitter", 3)]], {"respelled": 1}),
        ("yesno.csv", [[("no", None)], [("yes", None)], [("3", None)]], {"unlocated": 3}),
        ("hi.json", [[("आम", 29)]], {}),
    ],
)
def test_each_case_gives_its_answers(name, answers, problems):
    dataset = read_dataset(CASES / name)
    assert (answers_with_starts(dataset), problem_counts(dataset)) == (answers, problems)


def test_an_index_column_changes_nothing(tmp_path):
    for name in ("pandas_index.csv", "pandas_index_unlabelled.csv"):
        lines = (CASES / name).read_text().split("\n")
        lines_without_index = [line.partition(",")[2] for line in lines]
        (tmp_path / name).write_text("\n".join(lines_without_index))
        indexed = read_dataset(CASES / name)
        plain = read_dataset(tmp_path / name)
        assert (indexed.examples, indexed.labelled) == (plain.examples, plain.labelled)


def test_offsets_under_an_unknown_name_get_the_flag_that_reads_them():
    assert read_dataset(CASES / "doccano.jsonl").advice.endswith("--column answer=label")
    options = ReadOptions(parse_column_flags({"answer": "label"}))
    assert answers_with_starts(read_dataset(CASES / "doccano.jsonl", options=options)) == [[("Ada Finch", 30)]]


def test_only_what_a_file_says_makes_a_question_unanswerable(tmp_path):
    unanswerable = [{"answer": ""}, {"answer": None}, {"answer": []}, {"is_impossible": True}]
    unlabelled = [{}, {"answer": "", "is_impossible": False}]
    rows = [ROWS[0]]
    for number, labels in enumerate(unanswerable + unlabelled):
        rows.append({"question": f"{number}?", "context": PASSAGE} | labels)
    dataset = read_dataset(write_json(tmp_path / "rows.json", rows))
    assert (dataset.unanswerable, [example.question for example in dataset.unlabelled_examples]) == (4, ["4?", "5?"])
    task = {"data": ROWS[0], "annotations": [{"result": []}]}
    assert read_dataset(write_json(tmp_path / "tasks.json", [task])).unanswerable == 1


@pytest.mark.parametrize(
    ("text", "offsets", "answers", "trained_texts", "problems"),
    [
        ("was n't", "(3, 9)", ("wasn't",), ["wasn't"], ["respelled"]),
        ("hot dry", "(10, 18)", ("hot, dry",), ["hot, dry"], ["respelled"]),
        ("hot dull", "(10, 27)", ("hot dull",), ["hot, dry and dull"], ["abridged"]),
        ("dull NONE", "(23, 33)", ("dull",), ["dull"], []),
        ("wet", "(10, 13)", ("wet",), [], ["unlocated"]),
        ("", "(10, 13)", (), [], []),
    ],
)
def test_a_pair_of_offsets_is_used_if_the_text_confirms_it(tmp_path, text, offsets, answers, trained_texts, problems):
    (tmp_path / "t.csv").write_text(f'q,body,a,at\nHow?,"It wasn\'t hot, dry and dull. NONE",{text},"{offsets}"\n')
    columns = parse_column_flags({"question": "Q", "passage": "body", "answer": "a", "start": "at"})
    dataset = read_dataset(tmp_path / "t.csv", options=ReadOptions(columns, ("NONE",)))
    (example,) = dataset.examples
    assert example.passage.endswith("dull.")
    assert example.answers == answers
    assert [span.of(example.passage) for span in example.spans] == trained_texts
    assert list(dataset.problems) == problems


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".csv", lambda frame, path: frame.to_csv(path)),
        (".tsv", lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NA")),
        (".xlsx", lambda frame, path: frame.to_excel(path, startrow=2, startcol=1)),
        (".json", lambda frame, path: frame.to_json(path)),
        (".json", lambda frame, path: frame.to_json(path, orient="table")),
        (".jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        (".parquet", lambda frame, path: frame.set_axis([7, 3, 5]).to_parquet(path)),
    ],
)
def test_what_pandas_writes(tmp_path, suffix, write):
    path = tmp_path / f"frame{suffix}"
    write(pd.DataFrame(ROWS), path)
    dataset = read_dataset(path)
    assert (answers_with_starts(dataset), problem_counts(dataset)) == (ROW_ANSWERS, {})


def test_arrays_that_pandas_prints_into_cells(tmp_path):
    """Lists come back from Parquet as NumPy arrays, which is also how `datasets` writes its CSV."""
    answers = [{"text": ["Ada", "Ada built"], "answer_start": [21, 21]}, {"text": [], "answer_start": []}]
    pd.DataFrame({"question": ["Who?", "Why?"], "context": PASSAGE, "answers": answers}).to_parquet(
        tmp_path / "a.parquet"
    )
    frame = pd.read_parquet(tmp_path / "a.parquet")
    for saved_frame in (frame, pd.json_normalize(frame.to_dict("records"))):
        saved_frame.to_csv(tmp_path / "a.csv")
        assert answers_with_starts(read_dataset(tmp_path / "a.csv")) == [[("Ada", 21), ("Ada built", 21)], []]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
@pytest.mark.parametrize(
    "call", ["write.csv(d, 'r.csv')", "write.csv2(d, 'r.csv')", "write.table(d, 'r.csv', sep='\\t', col.names=NA)"]
)
def test_what_r_writes(tmp_path, call):
    frame = f"question=c('Who built it?','When?','Why?'), context='{PASSAGE}', "
    frame += "answer=c('Ada','1843',NA), answer_start=c(21,37,NA)"
    subprocess.run(["Rscript", "-e", f"d <- data.frame({frame}); {call}"], cwd=tmp_path, check=True)
    assert answers_with_starts(read_dataset(tmp_path / "r.csv")) == ROW_ANSWERS


def test_a_workbook_as_people_fill_it_in(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["Notes for labellers"])
    sheet = book.create_sheet("Labels")
    for row in (
        ["Mill questions"],
        [],
        ["Context", "Question", "Answer", "Day"],
        [PASSAGE, "When?", 1843, date(2020, 1, 2)],
    ):
        sheet.append(row)
    for row in ([None, "Wage?", 2.5], [None, "Why?"], [None, "Sum?", "=1+1"], []):
        sheet.append(row)
    sheet.merge_cells("A4:A7")
    path = tmp_path / "labels.xlsx"
    book.save(path)
    dataset = read_dataset(path)
    assert answers_with_starts(dataset) == [[("1843", 37)], [("2.50", 46)], [], [("=1+1", None)]]
    assert dataset.examples[0].columns == (("day", "2020-01-02"),)
    assert dataset.problems["unlocated"].examples == ["row 7 of the sheet Labels: '=1+1'"]
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="more than the limit"):
        read_dataset(path)


def test_system_files_in_a_folder_are_skipped_and_a_printed_name_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side in ("train", "dev"):
        folder = tmp_path / "datasets" / "shop" / side
        folder.mkdir(parents=True)
        for name in ("grocery.csv", "grocery.csv:Zone.Identifier", "~$grocery.xlsx"):
            (folder / name).touch()
    files = named_files(sorted(folder.parent.iterdir()))
    assert {name: find_data(name, [tmp_path / "datasets"]) for name in ("dev/grocery", "train/grocery")} == files
