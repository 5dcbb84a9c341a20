import pytest

from engine.augment import Augmenter
from engine.augment.wordnet import word_class
from engine.errors import InputError
from engine.spec import parse_spec
from tests.support.data import example

TEXT = "The old sailor quickly bought a big house. Ada slowly wrote the famous letter from Oslo."
ANSWER = (TEXT.index("Oslo"), TEXT.index("Oslo") + 4)
CLASSES = {
    "noun": "sailor house Ada letter",
    "verb": "bought wrote",
    "adjective": "old big famous",
    "adverb": "quickly slowly",
    "function": "The a the from",
}
PLACES = {
    "start": "The old sailor Ada slowly wrote",
    "middle": "quickly bought the famous",
    "end": "a big house letter from",
    "answer-sentence": "Ada slowly wrote the famous letter from",
    "other-sentences": "The old sailor quickly bought a big house",
}


def touched_words(operation, **scope):
    """The words of TEXT that an operation, over many seeds, replaces, moves, deletes or inserts a word before."""
    words = set()
    for seed in range(60):
        edited = Augmenter(operation, 0.5, seed=seed, synonyms=lambda word: [f"<{word}>"], **scope).edit(TEXT, [ANSWER])
        assert edited.answers[0].of(edited.text) == "Oslo"
        for span, _, removed in edited.marks:
            following = (word for word in edited.text[span.end :].split() if word[0] != "<")
            words.add(removed.strip() or next(following, "(the end)").strip("."))
    return words


@pytest.mark.usefixtures("wordnet")
@pytest.mark.parametrize("kind", CLASSES)
def test_edits_keep_to_their_class_of_words(kind):
    expected = set(CLASSES[kind].split())
    assert touched_words("rd", edit_words=kind) == expected
    assert touched_words("sr", edit_words=kind) == (set() if kind == "function" else expected)
    assert touched_words("rs", edit_words=kind) <= expected
    inserted = Augmenter("ri", 1, synonyms=lambda word: [word], edit_words=kind).edit(TEXT, [ANSWER])
    assert {mark.span.of(inserted.text).strip() for mark in inserted.marks} <= {*CLASSES[kind].lower().split(), "oslo"}


@pytest.mark.parametrize("place", PLACES)
def test_edits_keep_to_their_place(place):
    expected = set(PLACES[place].split())
    assert touched_words("rd", edit_place=place) == touched_words("rs", edit_place=place) == expected
    assert touched_words("sr", edit_place=place) == expected - set(CLASSES["function"].split())
    at_the_end = {"Oslo", "(the end)"} if place in ("end", "answer-sentence") else set()
    assert touched_words("ri", edit_place=place) == expected | at_the_end


@pytest.mark.usefixtures("wordnet")
def test_a_class_is_that_of_the_commonest_sense():
    words = {"saw": "verb", "run": "verb", "dogs": "noun", "fast": "adjective", "zzyzx": None, "1802x": None}
    assert {word: word_class(word) for word in words} == words
    assert touched_words("rd", edit_words="verb", edit_place="other-sentences") == {"bought"}


def test_each_question_has_its_own_answer_sentence_and_the_others_answers_are_spared():
    questions = [example(TEXT, "sailor", "Who?", "a"), example(TEXT, "Oslo", "Where?", "b")]
    inside, outside = (
        [
            " ".join(copy.passage.split())
            for copy in Augmenter("rd", 1, edit_place=place).augment(questions).examples[2:]
        ]
        for place in ("answer-sentence", "other-sentences")
    )
    first, second = "The old sailor quickly bought a big house.", "Ada slowly wrote the famous letter from Oslo."
    assert inside == outside[::-1] == [f"sailor . {second}", f"{first} Oslo."]


def test_copies_with_nothing_to_edit_are_counted():
    unanswerable = example(TEXT)
    augmented = Augmenter("rd", 1, edit_place="answer-sentence").augment([unanswerable, example(TEXT, "Oslo", id="b")])
    assert augmented.unedited == 1
    assert "left as they were" in augmented.problems[0]


def test_classes_of_words_are_english():
    fields = {"recipe": "baseline", "augment": "rd", "language": "de"}
    assert parse_spec(fields | {"edit_place": "end"}).augmenter.edit_place == "end"
    with pytest.raises(InputError, match="English only"):
        parse_spec(fields | {"edit_words": "function"})
