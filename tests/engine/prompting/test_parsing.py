"""From a template to a prompt, and from a reply to an answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.prompting.parsing import parse_reply
from engine.prompting.prompts import NO_ANSWER, build_conversation, draw_shots
from engine.spec import parse_spec
from engine.systems.abstentions import AbstentionPhrases
from tests.support.data import example

PASSAGE = "Ada  Lovelace left the U.S. in 1843.\nHer fate is unknown. Ada had no answer."


def parse(reply, passage=PASSAGE):
    return parse_reply(reply, passage, AbstentionPhrases([NO_ANSWER]))


@pytest.mark.parametrize(
    ("reply", "answer", "start"),
    [
        ("1843", "1843", 31),
        ('"1843."', "1843", 31),
        ("**Answer:** “1843”", "1843", 31),
        ("The answer is 1843.", "1843", 31),
        ("Sure! Here it is:\n\n```\n1843\n```", "1843", 31),
        ("She left then.\nFinal answer: 1843", "1843", 31),
        ("1843\n\nThe passage says so.", "1843", 31),
        ("<think>Answer: Ada</think>\n1843", "1843", 31),
        ("It could be Ada.</think>1843", "1843", 31),
        ("1843\n\nQuestion: Who left?\nAnswer: Ada", "1843", 31),
        ("Question: When?\nAnswer: 1843", "1843", 31),
        ("1843\nThe answer is in the first sentence.", "1843", 31),
        ("Her fate is unknown.\nAnswer: 1843", "1843", 31),
        ("She left then.\nAnswer:\n1843", "1843", 31),
        ("She left then.\n\n**Final Answer**\n1843", "1843", 31),
        ("### Answer\n1843", "1843", 31),
        ("Sure!\n1843", "1843", 31),
        ("Based on the passage, the answer is 1843.", "1843", 31),
        ("She left then. <answer>1843</answer>", "1843", 31),
        ('```json\n{"answer": 1843}\n```', "1843", 31),
        ("ada lovelace", "Ada  Lovelace", 0),
        ("Ada", "Ada", 0),
        ("U.S.", "U.S.", 23),
        ("1843.\nHer fate", "1843.\nHer fate", 31),
        ("unknown", "unknown", 49),
        ("She went abroad.", "She went abroad.", None),
        ("No answer.", "", None),
        ("NO ANSWER - it does not say", "", None),
        ("unanswerable", "", None),
        ("The passage does not mention it.", "", None),
        ('{"answer": null}', "", None),
        ('"no answer" \u2013 it does not say', "", None),
        ("No answer: Ada", "", None),
        ("no answer\n\nQuestion: Who left?\nAnswer: Ada", "", None),
        ("There is no answer in the passage.", "", None),
        ("No answer is provided.", "", None),
        ("The answer is not mentioned in the passage.", "", None),
        ("I'm sorry, but the passage does not include that.", "", None),
        ("The question cannot be answered from the passage.", "", None),
        ("I cannot help with that.", None, None),
        ("Answer:", None, None),
        ("", None, None),
        ('""', None, None),
        ("<think>It may be Ada", None, None),
        ("<think>Ada</think>", None, None),
        ("I'm sorry, but I can't help with that.", None, None),
    ],
)
def test_a_reply_gives_a_located_quotation_its_own_words_an_abstention_or_nothing(reply, answer, start):
    assert parse(reply)[:2] == (answer, start)


@given(st.text('ab ."*:\n<>/é😀'), st.text("ab .\nÉé😀"))
def test_a_located_answer_stands_at_its_offset(reply, passage):
    answer, start, _, _ = parse(reply, passage)
    assert start is None or (answer and passage[start:].startswith(answer))


def test_braces_in_the_data_and_in_the_template_stay_text():
    (message,) = build_conversation('{context} {question} {"a": 1}', [], r"{context}\1?", "{question}")
    assert message["content"] == r'{question} {context}\1? {"a": 1}'


def test_shots_follow_the_seed_and_keep_their_answers_in_short_passages():
    examples = [example("word " * 500 + f"left Oslo {n}. " + "word " * 500, "Oslo") for n in range(20)]
    shots = draw_shots(examples, 3, seed=1)
    assert shots == draw_shots(examples[::-1], 3, seed=1) != draw_shots(examples, 3, seed=2)
    assert all(shot.answer in shot.passage and len(shot.passage) < 1000 for shot in shots)
    with pytest.raises(InputError, match="only 20 usable"):
        draw_shots(examples, 21, seed=1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"prompt": "{passage} {question}"}, "{context} and {question}"),
        ({"endpoint": "localhost:8000"}, "such as http"),
        ({"endpoint": "http://localhost:port/v1"}, "(?i)port"),
        ({"endpoint": "https://me:secret@localhost/v1"}, "OPENAI_API_KEY"),
        ({"endpoint": "https://localhost/v1?key=secret"}, "OPENAI_API_KEY"),
        ({"shots": 2}, "Give --train"),
        ({"model": None}, "needs --model"),
    ],
)
def test_a_mistaken_spec_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        parse_spec({"recipe": "prompt", "model": "m"} | fields)


@pytest.mark.parametrize("typed", ["http://LocalHost:80/v1/", " http://localhost:80/v1/chat/completions"])
def test_an_endpoint_has_one_spelling(typed):
    assert parse_spec({"recipe": "prompt", "model": "m", "endpoint": typed}).endpoint == "http://localhost:80/v1"


def test_a_template_typed_on_one_line_can_have_line_breaks():
    spec = parse_spec({"recipe": "prompt", "model": "m", "prompt": r"{context}\n{question}"})
    assert spec.prompt == "{context}\n{question}"
