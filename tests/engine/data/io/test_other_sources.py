"""Files from other benchmarks and tools: each is read right, or refused with its true cause."""

import pytest

from engine.data.io.formats import read_dataset
from engine.data.io.passages import read_passages
from engine.errors import InputError
from tests.support.data import squad, write_json

PASSAGE = "The mill was built by Ada."
ADA = {"text": "Ada", "answer_start": 22}
CANNOT = {"text": "CANNOTANSWER", "answer_start": 27}


@pytest.mark.parametrize(
    ("given", "answers"), [([ADA], ("Ada",)), ([CANNOT], ()), ([ADA, CANNOT], ()), ([ADA, CANNOT, ADA], ("Ada",))]
)
def test_quacs_cannotanswer_is_no_answer_if_half_of_the_annotators_gave_it(tmp_path, given, answers):
    content = squad((f"{PASSAGE} CANNOTANSWER", {"id": "q", "question": "Who?", "answers": given}))
    dataset = read_dataset(write_json(tmp_path / "quac.json", content))
    (example,) = dataset.examples
    assert (example.passage, example.answers, dataset.labelled, dataset.problems) == (PASSAGE, answers, True, {})


def test_subjqas_answernotfound_is_no_answer(tmp_path):
    row = {"question": "Why?", "context": f"{PASSAGE} ANSWERNOTFOUND", "answer": "ANSWERNOTFOUND"}
    dataset = read_dataset(write_json(tmp_path / "rows.json", [row]))
    assert (dataset.examples[0].passage, dataset.unanswerable) == (PASSAGE, 1)


def test_an_older_label_studio_export_has_its_labels(tmp_path):
    marked = {"result": [{"value": {"start": 22, "end": 25, "text": "Ada"}}]}
    completions_by_task = [[marked], [{"result": []}], [{"result": [], "skipped": True}], []]
    tasks = [
        {"id": number, "data": {"question": "Who?", "text": PASSAGE}, "completions": completions}
        for number, completions in enumerate(completions_by_task)
    ]
    dataset = read_dataset(write_json(tmp_path / "tasks.json", tasks))
    assert [example.answers for example in dataset.examples] == [("Ada",), ()]
    assert [example.id for example in dataset.unlabelled_examples] == ["2", "3"]


REFUSED = {
    "commas.txt": ("The mill, which stands by the river, was built in 1843.\n\nIt burned, in 1901.\n", "is plain text"),
    "letter.txt": ("Dear Ann, dear Bo\n\nThe mill was built in 1843.\nIt burned down.\n", "is plain text"),
    "notes.md": ("# Notes\n\nThe mill is old.\n", "is plain text"),
    "paper.pdf": ("%PDF-1.4", "is a document, not a file of questions"),
    "headless.csv": (f"Who built it?,{PASSAGE},Ada\n", "has no header"),
    "bioasq.json": ('{"questions": [{"body": "Which gene?", "snippets": [{"text": "ABC1."}]}]}', "BioASQ's own format"),
    "nested.json": ('{"items": [{"q": "Who?"}], "more": [{"p": "Ada."}]}', "Its columns are: items, more"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_convert_cannot_read_gets_its_cause_and_no_convert_command(tmp_path, name):
    content, cause = REFUSED[name]
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause) as refusal:
        read_dataset(tmp_path / name)
    assert "data convert" not in str(refusal.value)


def test_prose_still_gives_passages_and_a_table_in_a_txt_file_still_gets_its_command(tmp_path):
    (tmp_path / "prose.txt").write_text(REFUSED["commas.txt"][0])
    assert len(read_passages(tmp_path / "prose.txt", "prose", None).examples) == 2
    (tmp_path / "table.txt").write_text(f"ask\tbody\tfound\nWho?\t{PASSAGE}\tAda\n")
    with pytest.raises(InputError, match="--column question=ask --column context=body --column answer=found"):
        read_dataset(tmp_path / "table.txt")
