"""Asking files and folders, and scoring that task."""

import csv
import json
from pathlib import Path

import pytest
from openpyxl import load_workbook

from engine.systems.span_reader import Answerer
from tests.support.chat_server import completion
from tests.support.data import qa, write_json
from tests.support.document_files import save_docx, save_pdf

FILLER = "The sea was calm. " * 30


@pytest.fixture
def folder(workspace):
    folder = Path("papers")
    folder.mkdir()
    save_pdf(folder / "ship.pdf", FILLER, f"{FILLER * 2}The ship was built by Ada. {FILLER * 2}")
    save_docx(folder / "soup.docx", f"{FILLER}\nThe soup is seasoned with dill.")
    (folder / "sums.md").write_text("=SUM(A1)")
    save_pdf(folder / "scan.pdf", None)
    return folder


@pytest.fixture
def model(models):
    return ["--model", models["distilbert"], "--max-length", 64, "--set", "no_answer=off"]


def test_an_answer_from_a_folder_cites_its_file_page_and_offsets(rqa, lab, folder, model):
    asked = rqa("ask", "Who built ships?", "--file", folder, "--top-windows", 1, "--json", *model)
    assert "scan.pdf" in asked.err
    text = lab.documents(folder / "ship.pdf").readable[0].text
    for answer in asked.json["answers"]:
        assert (answer["file"], answer["page"]) == ("papers/ship.pdf", 2)
        assert text[answer["start"] : answer["end"]] == answer["text"]
        assert abs(answer["start"] - text.index("Ada")) < 300
    assert (asked.json["read"]["windows_read"], asked.json["read"]["documents"]) == (1, 3)
    shown = rqa("ask", 'Who built "ships* -NEAR?', "--file", folder, *model).out
    assert all(words in shown for words in ("papers/", "Read 8 of", "of 3 documents"))


def test_one_document_is_read_whole_as_its_text_would_be(rqa, lab, folder, model):
    text = lab.documents(folder / "ship.pdf").readable[0].text
    from_file = rqa("ask", "Who?", "--file", folder / "ship.pdf", "--json", *model).json
    from_text = rqa("ask", "Who?", "--text", text, "--json", *model).json
    assert from_file["read"] is None
    assert [answer | {"file": None, "page": None} for answer in from_file["answers"]] == from_text["answers"]
    assert not lab.workspace.cache.exists()


def test_a_changed_file_changes_the_answer(lab, folder, models):
    answerer = lab.answerer(model=models["distilbert"], top_windows=1, no_answer="off")
    assert answerer.ask("Which dill?", lab.documents(folder))[0].file == "papers/soup.docx"
    (folder / "sums.md").write_text("dill dill dill")
    assert answerer.ask("Which dill?", lab.documents(folder))[0].file == "papers/sums.md"


def test_a_scan_is_an_error_and_never_no_answer(rqa, folder, model):
    asked = rqa("ask", "Who?", "--file", folder / "scan.pdf", *model)
    assert (asked.status, asked.out) == (2, "")
    assert "scan.pdf is scanned" in asked.err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("questions.txt", "\ufeffWho built ships?\r\n\r\nWhich dill?\r\n"),
        ("questions.csv", "My list\n\nQuestion;ID\nWho built ships?;1\n;\nWhich dill?;2\n"),
    ],
)
def test_predict_answers_a_list_of_questions_from_a_folder(rqa, folder, model, name, content):
    (folder / name).write_text(content)
    assert rqa("predict", folder / name, "--documents", folder, "-o", "a.jsonl", "--top-windows", 1, *model).status == 0
    rows = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    cited = [(row["id"], row["question"], row["file"]) for row in rows]
    assert cited == [("1", "Who built ships?", "papers/ship.pdf"), ("2", "Which dill?", "papers/soup.docx")]


def test_a_table_of_questions_keeps_its_ids(lab, folder, models):
    Path("q.csv").write_text("id,question\n7,Who?\n3,\n9,What?\n")
    answers = lab.predict_documents("q.csv", documents=folder, model=models["distilbert"])
    assert [answer.id for answer in answers] == ["7", "9"]


def test_each_gives_a_spreadsheet_in_which_text_stays_text_and_a_scan_has_no_answers(rqa, folder, model):
    Path("q.txt").write_text("=Who?\nWhat?\n")
    for name in ("a.csv", "a.xlsx"):
        assert rqa("predict", "q.txt", "--documents", folder, "--each", "-o", name, *model).status == 0
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        header, scan, ship, *others = csv.reader(file)
    assert header == ["File", "'=Who?", "Confidence 1", "Page 1", "What?", "Confidence 2", "Page 2", "Problem"]
    assert scan[:-1] == ["papers/scan.pdf", *[""] * 6]
    assert "scanned" in scan[-1]
    assert (bool(ship[1]), 0 <= float(ship[2]) <= 1, ship[3] in "12", len(others)) == (True, True, True, 2)
    sheet = load_workbook("a.xlsx").active
    assert (sheet["B1"].value, sheet["B1"].data_type, sheet["C3"].value) == ("=Who?", "s", float(ship[2]))


def test_each_resumes_where_it_stopped_unless_the_settings_or_a_file_changed(lab, folder, models, monkeypatch):
    Path("q.txt").write_text("Who?\nWhat?\n")
    options = {"documents": folder, "each": True, "model": models["distilbert"]}
    lab.predict_documents("q.txt", output="whole.jsonl", **options)
    cite = Answerer.cite
    asked = []

    def predict(stop_at=None, **fields):
        def cite_or_stop(self, questions, documents, *rest):
            name = Path(documents.readable[0].file).stem
            if name == stop_at:
                raise KeyboardInterrupt
            asked.extend(name for _ in questions[:1])
            return cite(self, questions, documents, *rest)

        asked.clear()
        monkeypatch.setattr(Answerer, "cite", cite_or_stop)
        if stop_at:
            with pytest.raises(KeyboardInterrupt):
                lab.predict_documents("q.txt", output="a.jsonl", **options, **fields)
        else:
            lab.predict_documents("q.txt", output="a.jsonl", **options, **fields)
        return asked

    assert predict(stop_at="sums") == ["ship", "soup"]
    with Path(".a.jsonl.progress").open("a") as file:
        file.write('\n["cut off')
    assert predict(stop_at="sums", max_answer_length=1) == ["ship", "soup"]
    assert predict() == ["sums"]
    assert Path("a.jsonl").read_text() == Path("whole.jsonl").read_text()
    assert not Path(".a.jsonl.progress").exists()
    predict(stop_at="sums")
    save_docx(folder / "soup.docx", "Another soup.")
    assert predict() == ["soup", "sums"]


def test_a_generative_model_is_sent_only_the_top_windows(rqa, lab, folder, server, small):
    lab.wait(lab.submit("prompt", model="m", endpoint=server.url, val=small["val"], limit=1))
    server.respond = lambda request: completion("dill")
    (answer,) = rqa("ask", "Which dill?", "--from", 1, "--file", folder, "--top-windows", 1, "--json").json["answers"]
    assert (answer["text"], answer["file"]) == ("dill", "papers/soup.docx")
    assert "Ada" not in server.requests[-1].prompt
    (answer,) = lab.answerer(1, top_windows=1).ask("Which dill?", f"{FILLER * 9}dill")
    assert (answer.start, len(server.requests[-1].passage) < 2000) == (len(FILLER) * 9, True)


def test_runs_with_different_retrieval_compare_question_by_question(rqa, lab, small):
    flags = ["--model", small["model"], "--val", small["val"], "--limit", 24, "--max-length", 48, "--json"]
    whole = rqa("run", "eval", *flags).json
    searched = rqa("run", "eval", *flags, "--collection").json
    assert (searched["spec"]["top_windows"], searched["windows_computed"]) == (8, 8 * 24)
    recall = searched["results"][0]["retrieval_recall"]
    assert 0 < recall < 100
    assert "retrieval_recall" not in whole["results"][0]
    shown = rqa("show", 2, "--json").json
    assert shown["mistakes"]["not retrieved"] == round(24 * (100 - recall) / 100)
    assert "--collection" in shown["command"].split()
    assert all(words in rqa("show", 2).out for words in ("not retrieved", "misread", "Retrieval recall"))
    compared = rqa("compare", 1, 2, "--metric", "retrieval_recall", "--json").json
    assert (compared["n"], [row["value"] for row in compared["rows"]]) == (24, [100, pytest.approx(recall)])
    assert lab.answerer(2).top_windows is None  # One document is still read whole.


def test_training_on_the_top_windows_takes_fewer_steps_and_the_model_keeps_the_setting(lab, small):
    fields = small | {"max_length": 40, "overlap": 4, "epochs": 1}
    whole, top = lab.wait(lab.submit("finetune", **fields), lab.submit("finetune", **fields, top_windows=1))
    assert top.total_steps < whole.total_steps
    assert (lab.answerer(top).top_windows, lab.answerer(top).collection_windows) == (1, 8)


def test_passages_with_one_title_are_joined_into_their_document(rqa, lab):
    unanswered = {"id": "d", "question": "Who was first?", "answers": [], "is_impossible": True}
    paragraphs = [
        {"context": "Ada built it.", "qas": [qa("Ada", 0, "a")]},
        {"context": "So did Bob.", "qas": [qa("Bob", 7, "b"), qa("did", 3, "c", "What?"), unanswered]},
    ]
    write_json(Path("data.json"), {"data": [{"title": "Ship", "paragraphs": paragraphs}]})
    assert "left out 1 label" in rqa("data", "convert", "data.json", "--join", "-o", "joined.json").err
    (paragraph,) = json.loads(Path("joined.json").read_text())["data"][0]["paragraphs"]
    assert paragraph["context"] == "Ada built it.\n\nSo did Bob."
    assert [[answer["answer_start"] for answer in asked["answers"]] for asked in paragraph["qas"]] == [[0, 22], [18]]
    assert "none can be joined" in rqa("data", "convert", "joined.json", "--join", "-o", "again.json").err
