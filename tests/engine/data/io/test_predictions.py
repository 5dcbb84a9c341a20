import pytest

from engine.data.io.predictions import read_predictions
from engine.errors import InputError


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.json", '{"7": "Oslo, Norway", "8": ""}'),
        ("p.csv", 'Id,Predicted\n7,"Oslo, Norway"\n8,\n'),
        ("p.CSV", "\ufeffMy submission\r\n\r\npredicted;ID\r\nOslo, Norway;7\r\n;\r\n;8\r\n"),
        ("p.jsonl", '{"qid": 7, "answer": "Oslo, Norway"}\n{"qid": 8, "answer": null}\n'),
        ("p.json", '{"7": {"answer": "Oslo, Norway", "score": 0.9}, "8": [{"text": "", "probability": 0.6}]}'),
        ("p.csv", 'id,answer,Prediction\n7,Oslo,"Oslo, Norway"\n8,Bergen,\n'),
        ("p.tsv", "id\tpredicted\n7\tOslo, Norway\n8\t\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert {row.id: row.text for row in read_predictions(tmp_path / name)} == {"7": "Oslo, Norway", "8": ""}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "7,Oslo\n", "no header"),
        ("p.csv", "Id,Predicted\n7,Oslo, Norway\n", "more cells at line 2"),
        ("p.csv", "id,prediction,pred\n7,Oslo,Bergen\n", "both prediction and pred"),
        ("p.csv", "id,prediction,confidence\n7,Oslo,high\n", "line 2 has the confidence 'high'"),
        ("p.jsonl", '{"id": 7, "reply": "Oslo"}', "line 1 has no prediction. Its columns are: id, reply"),
        ("p.json", '["Oslo"]', "not an object"),
    ],
)
def test_an_ambiguous_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_predictions(tmp_path / name)
