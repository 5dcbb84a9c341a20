import pytest

from engine.augment import Augmenter
from engine.data.io.formats import read_dataset
from engine.data.scripts import count_words
from engine.data.spans import find_mentions
from engine.errors import InputError
from engine.evaluation.metrics import grade
from engine.spec import parse_spec
from tests.support.data import CASES


@pytest.mark.parametrize(
    ("language", "prediction", "gold", "f1"),
    [
        (None, "“mill”", "mill", 0),
        ("en", "“the mill”", "mill", 100),
        ("de", "die Mühle", "„Mühle“", 100),
        ("de", "the Mühle", "Mühle", 66.67),
        ("es", "¿el molino?", "un molino", 100),
        ("vi", "cái cối xay", "cối xay", 100),
        ("ar", "مالك", "م ك", 100),
        ("hi", "आम।", "आम", 100),
        ("zh", "1843年", "1843", 66.67),
        ("ja", "北の", "北の島。", 80),
        ("th", "กข", "กขค", 80),
        ("ko", "《강릉》에", "강릉", 80),
        ("ko", "the 강릉", "강릉", 57.14),
        ("fr", "le « moulin »", "moulin", 66.67),
    ],
)
def test_each_language_has_its_rule(language, prediction, gold, f1):
    assert grade(prediction, [gold], language).f1 == pytest.approx(f1, abs=0.01)


def test_korean_f1_ignores_spaces_and_its_em_does_not():
    assert grade("새 도서관", ["새도서관"], "ko") == (100, 0)
    assert grade("새(도서관)", ["새 도서관"], "ko") == (100, 100)


def test_mlqa_keeps_squad_1s_empty_answers_but_no_answer_is_still_right():
    assert grade("", ["."], "de") == (0, 100)
    assert grade("", [], "de") == (100, 100)


def test_words_are_found_in_text_without_spaces():
    assert [span.start for span in find_mentions("灯塔建在岛上。灯塔很高", "灯塔")] == [0, 7]
    assert count_words("灯塔建在1843年。") == 6


@pytest.mark.parametrize("operation", ["rd", "rs"])
def test_text_without_spaces_is_edited_around_its_answers(operation):
    examples = read_dataset(CASES / "ja.json").examples
    copies = Augmenter(operation, alpha=0.4).augment(examples).examples[len(examples) :]
    for original, copy in zip(examples, copies, strict=True):
        assert copy.passage != original.passage
        assert copy.spans[0].of(copy.passage) == original.answers[0]


def test_a_thai_vowel_sign_goes_with_its_letter():
    edited = Augmenter("rd", alpha=0.5).edit("กิกิกิกิกิกิกิกิ").text
    assert edited == "กิ" * (len(edited) // 2) != "กิ" * 8


def test_a_language_is_a_code_and_synonyms_are_english():
    assert parse_spec({"recipe": "baseline", "language": "ZH-cn"}).language == "zh"
    for fields, message in (
        ({"language": "Chinese"}, "ISO 639"),
        ({"language": "de", "augment": "sr"}, "English only"),
    ):
        with pytest.raises(InputError, match=message):
            parse_spec({"recipe": "baseline", **fields})
