"""Finding an answer whose offset is wrong, or whose accents are stored unlike its passage's."""

from unicodedata import normalize

import pytest

from engine.data.answer_placement import place_answer
from engine.data.examples import Span
from engine.data.io.formats import read_dataset
from engine.data.spans import locate
from engine.evaluation.metrics import grade
from tests.support.data import CASES


def test_byte_offsets_are_repaired_to_whole_words():
    dataset = read_dataset(CASES / "byte_offsets.jsonl")
    assert [example.spans for example in dataset.examples] == [(Span(18, 20),), (Span(27, 30),)]
    assert dataset.count("repaired") == 2


@pytest.mark.parametrize(
    ("passage", "text", "stated", "start", "problem"),
    [
        ("12 boats came in 2012.", "12", 17, 0, "repaired"),
        ("Boats came in 2012.", "12", 3, None, None),
        ("A Stone, and stones.", "stone", 11, 2, "repaired"),
        ("Two stones, ten stones.", "stone", 15, 16, "repaired"),
        ("Two stones, and ten stones.", "stone", 26, 20, "doubtful"),
        ("Boats came in 2012, 12 of them.", "12", 16, 16, None),  # A true offset holds, even inside a word.
        ("Вот это наш дом, а не их дом.", "дом", 21, 12, "repaired"),  # noqa: RUF001 - UTF-8 bytes
        ("😀😀😀😀😀 Bo, Bo", "Bo", 11, 6, "repaired"),  # UTF-16 units
    ],
)
def test_where_an_answer_with_an_offset_goes(passage, text, stated, start, problem):
    placed = place_answer(passage, text, stated)
    assert (placed.span and placed.span.start, placed.problem) == (start, problem)


def test_locating_prefers_whole_words():
    assert locate("12 boats came in 2012.", "12", 17) == Span(0, 2)


@pytest.mark.parametrize(("passage_form", "answer_form"), [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("start", [-1, 3])
@pytest.mark.parametrize(
    ("passage", "answer", "passage_text"),
    [
        ("Zoë is at the Café Lumière.", "Café Lumière", "Café Lumière"),
        ("Zoë is at the Café Lumière.", "café  lumière", "Café Lumière"),
        ("새 도서관은 강릉 에 있다.", "강릉", "강릉"),
    ],
)
def test_the_passages_spelling_of_accents_is_used(passage, answer, passage_text, start, passage_form, answer_form):
    passage = normalize(passage_form, passage)
    placed = place_answer(passage, normalize(answer_form, answer), start)
    assert placed.text == placed.span.of(passage) == normalize(passage_form, passage_text)
    assert placed.problem == "respelled"


def test_part_of_a_syllable_is_no_answer():
    assert place_answer("각 도시", normalize("NFD", "가"), -1).span is None


@pytest.mark.parametrize("language", [None, "fr", "ko"])
def test_a_prediction_may_store_its_accents_either_way(language):
    assert grade(normalize("NFC", "crème 강릉"), [normalize("NFD", "crème 강릉")], language) == (100, 100)
