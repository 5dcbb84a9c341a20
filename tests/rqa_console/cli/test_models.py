"""`predict`, `ask` and `export`, on one real run."""

import io
import json
import shutil
from itertools import pairwise

import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from engine.data.cutting import WindowCutter
from engine.data.examples import Example, Span
from engine.data.io.formats import read_dataset
from engine.data.io.prediction_writing import write_predictions
from engine.data.io.predictions import read_predictions
from engine.data.io.writing import write_squad
from engine.model.device import Device
from engine.model.reader import Reader
from rqa_console.lab import Lab
from tests.support.data import CASES
from tests.support.processes import kill_all

NAME = "a|b *[c]*"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, models, demo_data):
    """Trained on a few questions, a third of them unanswerable, until it knows them."""
    root = tmp_path_factory.mktemp("trained")
    examples = read_dataset(min((demo_data / "cooking_train").iterdir())).examples[:8]
    nonsense = [Example(f"none-{i}", "zzz qqq?", e.passage) for i, e in enumerate(examples[:4])]
    write_squad(root / "some.json", [*examples, *nonsense])
    write_squad(
        root / "answerable.json",
        [*examples[:2], *read_dataset(min((demo_data / "cooking_val").iterdir())).examples[:20]],
    )
    lab, data = Lab(root), {"train": root / "some.json", "val": [root / "some.json", root / "answerable.json"]}
    settings = {"lr": 5e-3, "epochs": 60, "eval_every": 1000, "max_length": 96, "overlap": 8, "max_answer_length": 6}
    settings["drop_overlap"] = False
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        lab.wait(lab.submit("finetune", name=NAME, model=models["bert"], **data, **settings))
    kill_all(root)
    return lab


@pytest.fixture
def rqa(rqa, trained):
    return lambda *arguments: rqa(*arguments, "--workspace", trained.workspace.root)


def stored(lab, dataset, decoder="exact"):
    return next(s for s in lab.run(1).results if (s["dataset"], s["decoder"]) == (dataset, decoder))


@pytest.mark.parametrize(("file", "decoder"), [("out.json", "exact"), ("out.csv", "exact"), ("out.csv", "course")])
def test_predict_then_score_gives_the_stored_score(rqa, trained, file, decoder):
    for name in ("some", "answerable"):
        assert rqa("predict", f"{name}.json", "--from", NAME, "--decoder", decoder, "-o", file).status == 0
        scored, expected = rqa("score", file, f"{name}.json", "--json").json, stored(trained, name, decoder)
        assert (scored["f1"], scored["em"], scored["missing"]) == (expected["f1"], expected["em"], 0)


def test_it_abstains_where_it_learned_to_unless_told_otherwise(trained):
    answers = trained.answers(trained.run(1))
    assert {answer.text for answer in answers if not answer.gold} == {""}
    assert all(answer.text for answer in trained.answers(trained.run(1), decoder="course"))
    assert all(trained.predict("some.json", run=1, no_answer="off").values())
    assert all(trained.predict("some.json", run=1, no_answer_threshold=1000).values())


def test_a_runs_mention_bonus_goes_with_it_to_predict_and_to_an_export(trained, models, tmp_path):
    trained.wait(
        made := trained.submit(
            "eval",
            model=models["bert"],
            val="answerable.json",
            max_length=96,
            overlap=8,
            max_answer_length=1,
            mention_bonus=5,
        )
    )
    stored = {answer.id: answer.text for answer in trained.answers(trained.run(made.id))}
    assert trained.predict("answerable.json", run=made) == stored
    assert trained.predict("answerable.json", model=trained.export_model(made, tmp_path / "out")) == stored
    assert trained.predict("answerable.json", run=made, mention_bonus=0) != stored


def test_a_long_question_is_read_whole_and_a_cut_is_reported(rqa, trained, models, tmp_path):
    data, warned = CASES / "long_question.jsonl", []
    lab = Lab(trained.workspace.root, warn=warned.append)

    def confidences(**fields):
        lab.predict(data, model=models["bert"], output=tmp_path / "out.jsonl", no_answer="off", **fields)
        return [json.loads(line)["confidence"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    first, second = confidences()
    assert (first != pytest.approx(second), warned) == (True, [])
    first, second = confidences(max_question_length=64)
    assert (first, warned) == (
        pytest.approx(second),
        ["long_question: 2 questions had more than 64 tokens. The model sees only the first 64."],
    )
    assert "1 question had more than 69 tokens" in rqa("ask", "why " * 70, "--from", 1, "--text", "Ada").err


def test_the_run_and_show_count_the_same_over_long_answers(rqa, trained, models, tmp_path):
    passage = "a b c d e f"
    spans = {"short": [(0, 3)], "long": [(0, 9)], "either": [(0, 9), (0, 1)], "both long": [(0, 9), (2, 11)]}
    examples = [
        Example(id, f"{id}?", passage, tuple(passage[a:b] for a, b in own), tuple(Span(*span) for span in own))
        for id, own in spans.items()
    ]
    write_squad(tmp_path / "data.json", examples)
    (run,) = trained.wait(trained.submit("eval", model=models["bert"], val=tmp_path / "data.json", max_answer_length=2))
    shown = rqa("show", run.id, "--json").json
    assert "2 of 4 answers are too long to predict with max_answer_length=2" in "\n".join(shown["notices"])
    assert shown["too_long_to_match"] == 2


def test_without_labels_the_models_own_training_decides(trained, models, tmp_path):
    passage = read_dataset(trained.workspace.root / "some.json").examples[0].passage
    write_squad(tmp_path / "open.json", [Example("q", "zzz qqq?", passage)], labelled=False)
    assert trained.predict(tmp_path / "open.json", run=1) == {"q": ""}
    assert trained.predict(tmp_path / "open.json", model=models["bert"], no_answer_threshold=-1000)["q"]


def test_the_run_warned_of_its_overlap(trained):
    (warning,) = [notice for notice in trained.history(trained.run(1)).notices if "data answerable overlaps" in notice]
    assert warning.endswith("were trained on: 2")


@pytest.mark.parametrize("decoder", ["exact", "course", "probability"])
def test_ask_gives_what_predict_does_and_then_other_spans(trained, decoder):
    answerer = trained.answerer(1, decoder=decoder)
    dataset = read_dataset(trained.workspace.root / "some.json")
    for example, predicted in zip(dataset.examples, answerer.predict([dataset]), strict=True):
        found = answerer.ask(example.question, example.passage, top=4)
        assert found[0].text == predicted.text
        assert all(example.passage[answer.start : answer.end] == answer.text for answer in found)
        places = sorted((answer.start, answer.end) for answer in found)
        assert all(one[1] <= other[0] for one, other in pairwise(places))
        assert len(found) == 4
        assert 0 < sum(answer.probability for answer in found) <= 1.000001


def test_ask_reads_questions_from_its_input_and_shows_text_as_text(rqa, monkeypatch, tmp_path):
    (tmp_path / "text.txt").write_text("[DOC] [/x] \x1b[2J Oslo")
    monkeypatch.setattr("sys.stdin", io.StringIO("Where [b]?\n\nWho?\n"))
    shown = rqa("ask", "--from", 1, "--file", tmp_path / "text.txt", "--set", "no_answer=off").out
    assert ("Where [b]?" in shown, "Who?" in shown, "\x1b" in shown) == (True, True, False)
    assert rqa("ask", "Who?", "--from", 1, "--text", "\u200b", "--json").json["answer"] == ""


def test_an_export_gives_the_same_logits_in_stock_transformers_and_the_same_answers(rqa, trained, tmp_path):
    folder = tmp_path / "new" / "model"
    assert rqa("export", NAME, folder).status == 0
    example = Example("q", "What is in the pan?", "The pan holds butter and two eggs.")
    reader = Reader.load(trained.run(1).folder / "best", Device(), 0, print)
    ours = next(reader.logits([list(WindowCutter(reader.backend_tokenizer, 96, 8).cut([example]))]))[0]
    inputs = AutoTokenizer.from_pretrained(folder)(example.question, example.passage, return_tensors="pt")
    stock = AutoModelForQuestionAnswering.from_pretrained(folder)(**inputs)
    torch.testing.assert_close(
        torch.from_numpy(ours), torch.cat([stock.start_logits, stock.end_logits]).T, atol=1e-4, rtol=1e-4
    )
    assert trained.predict("answerable.json", model=folder) == trained.predict("answerable.json", run=1)
    card = (folder / "README.md").read_text()
    assert f"{stored(trained, 'all')['f1']:.2f}" in card
    assert all(part in card for part in (r"# a\|b \*\[c\]\*", "| lr | 0.005 |", "some (sha256"))
    assert str(tmp_path.parent) not in card
    assert rqa("export", NAME, folder).status == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "some.json", "-o", "out.json"], "--from RUN and --model"),
        (["predict", "some.json", "--from", 1, "-o", "out.txt"], "End its name in"),
        (["predict", "some.json", "--from", 1, "-o", "absent/out.json"], "folder that exists"),
        (["predict", "some.json", "--from", 1, "-o", "out.json", "--set", "lr=1"], "cannot change 'lr'"),
        (["predict", "some.json", "--from", 1, "-o", "out.json", "--max-length", 9999], "reads at most"),
        (["ask", "Who?", "--from", 1], "--text TEXT and --file"),
        (["ask", " ", "--from", 1, "--text", "Ada"], "question is empty"),
        (["ask", "Who?", "--from", 1, "--file", "absent.txt"], "no file or folder absent.txt"),
    ],
)
def test_mistakes_get_a_plain_message(rqa, arguments, message):
    refused = rqa(*arguments)
    assert (refused.status, message in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("config.json", {"transformers_weights": "adapter_model.bin"}),
        ("config.json", {"_attn_implementation_internal": "someone/kernel"}),
        ("model.safetensors.index.json", {"weight_map": {"weight": "pytorch_model.bin"}}),
    ],
)
def test_a_model_that_points_at_code_or_a_pickle_is_refused(rqa, models, tmp_path, file, change):
    path = shutil.copytree(models["bert"], tmp_path / "model") / file
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | change))
    refused = rqa("ask", "Who?", "--text", "Ada", "--model", path.parent)
    assert (refused.status, "pickle" in refused.err) == (2, True)


def test_a_spreadsheet_runs_no_answer(tmp_path):
    write_predictions(tmp_path / "out.csv", {"a": "=1+1", "b": "-5", "c": 'two\n"lines", here', "d": ""})
    assert {row.id: row.text for row in read_predictions(tmp_path / "out.csv")} == {
        "a": "'=1+1",
        "b": "-5",
        "c": 'two\n"lines", here',
        "d": "",
    }
