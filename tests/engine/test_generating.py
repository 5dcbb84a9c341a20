import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.io.formats import read_dataset
from engine.data.io.passages import read_passages
from engine.data.io.writing import write_squad
from engine.errors import InputError
from engine.evaluation.evaluator import Evaluator
from engine.events import Progress
from engine.generating import run as generating
from engine.generating.answers import pick_answers
from engine.spec import parse_spec
from tests.support.data import any_text, example
from tests.support.models import save_generator

PASSAGES = [
    f"The mill {n} was built by Ada Marsh in 18{n:02}. Later it was sold to a baker from Oslo." for n in range(9)
]


@pytest.fixture
def generate(train, tmp_path):
    (tmp_path / "text.txt").write_text("\n\n".join(PASSAGES))
    fields = {"recipe": "generate", "generator": str(save_generator(tmp_path / "t5")), "train": tmp_path / "text.txt"}
    fields |= {"per_100_words": 30, "min_f1": 0, "lr": None, "batch_size": None}
    return lambda *arguments, **overrides: train(*arguments, **fields | overrides)


def questions_of(run):
    return read_dataset(run.folder / "best/questions.json")


@given(st.lists(st.one_of(st.text(any_text, max_size=6), st.sampled_from([" ", ". ", " Ada ", " the "]))).map("".join))
def test_an_answer_lies_inside_its_context(passage):
    for answer, context in pick_answers(passage, 50, 0):
        assert 0 <= context.start <= answer.start < answer.end <= context.end <= len(passage)


def test_names_and_numbers_come_first_and_their_context_is_two_sentences():
    passage = "So I've heard. " + PASSAGES[1]
    picks = {pick.answer.of(passage): pick.context.of(passage) for pick in pick_answers(passage, 20, 0)}
    assert list(picks) == ["1", "Ada Marsh", "1801", "Oslo"]
    assert picks["Oslo"] == PASSAGES[1]


def test_generated_answers_stand_at_their_offsets_and_say_who_labelled_them(generate):
    done = generate()
    stored = json.loads((done.folder / "best/questions.json").read_text())["data"][0]["paragraphs"]
    answers = [(part["context"], qa["answers"][0], qa["columns"]) for part in stored for qa in part["qas"]]
    assert {passage for passage, _, _ in answers} == set(PASSAGES)
    for passage, answer, columns in answers:
        assert passage[answer["answer_start"] :].startswith(answer["text"])
        assert columns["label"] == "model-labelled"
    assert not questions_of(done).problems


def test_only_questions_that_are_answered_back_and_give_nothing_away_are_kept(generate, monkeypatch):
    def write_questions(self, prompts):
        return [{"Oslo": "Is it in oslo?", "Ada Marsh": "Who built it?"}.get(prompt, "When?") for prompt in prompts]

    def predict(self, source):
        outcome = real(self, source)
        outcome.spans["exact"][:] = [PASSAGES[0].index("Ada"), PASSAGES[0].index(" in 18")]
        return outcome

    real = Evaluator.predict
    monkeypatch.setattr(generating.QuestionGenerator, "write_questions", write_questions)
    monkeypatch.setattr(Evaluator, "predict", predict)
    done = generate(prompt="{answer}", min_f1=80, per_100_words=22)
    assert [(e.question, *e.answers) for e in questions_of(done).examples] == [("Who built it?", "Ada Marsh")] * 9
    assert done.notices[-1].startswith("9 of 36 generated questions are kept. 9 were empty or gave their answer away,")


def test_no_val_or_test_passage_gets_a_question_or_is_trained_on(generate, train, tmp_path):
    long = "A tale of the river, which in spring runs high and in autumn low, and of all those who live along it. " * 2
    (tmp_path / "text.txt").write_text("\n\n".join([*PASSAGES[:4], long]))
    val = tmp_path / "val.json"
    test = tmp_path / "test.json"
    write_squad(val, [example(PASSAGES[0].upper(), "ADA")])
    write_squad(test, [example(f"Before it. {long} After it.")], labelled=False)
    done = generate(val=val, test=test)
    assert {e.passage for e in questions_of(done).examples} == set(PASSAGES[1:4])
    write_squad(val, [example(PASSAGES[1], "Ada")])
    child = train("child", generated=str(done.folder / "best"), val=val, max_steps=1, mix="recipes:0")
    assert child.error is None
    assert any("generated" in text and "also in the val or test data" in text for text in child.notices)


def test_a_stopped_or_killed_run_resumes_and_ends_alike(generate, monkeypatch):
    monkeypatch.setattr("engine.monitor.SECONDS_BETWEEN_REPORTS", 0)
    whole = generate("whole")
    first = generate("broken", lambda e: isinstance(e, Progress) and e.task.startswith("generating") and e.done == 16)
    with (first.folder / "generating.jsonl").open("a") as log:
        log.write('[["half a li')
    last = generate("broken")
    assert next(e.done for e in last.all(Progress) if e.task.startswith("generating") and e.total) == 32
    assert questions_of(last) == questions_of(whole)


def test_keeping_nothing_is_a_failure_and_an_encoder_is_no_generator(generate, small):
    assert "0 of" in str(generate(min_f1=100, limit=1).error)
    with pytest.raises(InputError, match="sequence-to-sequence"):
        generate("other", generator=small["model"])


@pytest.mark.parametrize("prompt", ["no place", "{question}", "{answer.__class__}", "{answer:>9999999}", "{answer"])
def test_a_prompt_has_only_plain_placeholders(prompt):
    with pytest.raises(InputError, match="prompt"):
        parse_spec({"recipe": "generate", "prompt": prompt})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "One, and\nmore.\n\n\nTwo.\n"),
        ("a.TXT", "\ufeffOne, and\r\nmore.\r\n \r\nTwo."),
        ("a.md", "One, and more.\nTwo.\n\n"),
        ("a.csv", 'My reviews\nID;Context\n1;"One, and more."\n;\n2;Two.\n'),
        ("a.jsonl", '{"text": "One, and more."}\n{"text": "Two."}\n{"text": ""}\n'),
        (
            "a.json",
            '{"data": [{"paragraphs": [{"context": "One, and more.", "qas": []}, {"context": "Two.", "qas": []}]}]}',
        ),
        ("a.txt", 'question,context\nWho?,"One, and more."\nWhy?,Two.\n'),
    ],
)
def test_passages_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert [e.passage for e in read_passages(tmp_path / name, "a", None).examples] == ["One, and more.", "Two."]


def test_a_file_with_no_passages_says_where_they_go(tmp_path):
    (tmp_path / "a.csv").write_text("id,review\n1,Fine.\n")
    with pytest.raises(InputError, match="in a column called context"):
        read_passages(tmp_path / "a.csv", "a", None)
