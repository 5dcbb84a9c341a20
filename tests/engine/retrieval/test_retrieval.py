"""Ranking windows, and reading only the best."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.cutting import WindowCutter
from engine.data.examples import Span
from engine.data.excerpts import Excerpts, Place
from engine.evaluation.evaluator import Evaluator
from engine.evaluation.mistakes import kind_of_mistake
from engine.file_cache import document_cache
from engine.retrieval.bm25 import Bm25
from engine.retrieval.collection import WORD_GRID, Collection
from engine.retrieval.top_windows import PassageCollection, keep_top_windows, keep_training_windows
from tests.support.by_word import TOKENIZER, ByWord
from tests.support.data import any_text, example

FILLER = "a " * 80
CUTTER = WindowCutter(TOKENIZER, 48, 8)


def quiet(done, total):
    pass


def test_scores_are_those_of_bm25():
    index = Bm25.of(["ship ship storm", "storm", "calm sea"])
    ship = index.term_ids["ship"]
    idf = math.log(1 + (3 - 1 + 0.5) / (1 + 0.5))
    # Each text has one more term, the empty one.
    assert index.scores[index.bounds[ship]] == pytest.approx(idf * 2 / (2 + 1.2 * (0.25 + 0.75 * 4 / 3)))


@pytest.mark.parametrize(
    ("question", "best"),
    [
        ("Who BUILDS ships?", 1),
        ('"ship', 1),
        ("ship*", 1),
        ("-ship", 1),
        ("NEAR(ship, 2) AND NOT OR", 1),
        ("title:ship^2 {a}", 1),
        ("谁建造了长城", 2),
        ("ใครสร้างเรือ", 3),
        ("서울은 어디", 4),
        ("किताब कहाँ", 5),
        ("*", 0),
    ],
)
def test_a_question_is_text_in_any_script(question, best):
    texts = [
        "Calm sea",
        "Building the ship",
        "秦始皇建造了长城。",
        "เขาสร้างเรือลำนี้",
        "서울에 갔다",
        "यह किताब है",
        "कि ताब",
    ]
    assert Bm25.of(texts).rank(question, 1) == [best]


@given(st.lists(st.text(any_text, max_size=20), max_size=4), st.text(any_text, max_size=20))
def test_any_texts_can_be_ranked_and_stored(texts, question):
    index = Bm25.of(texts)
    ranked = index.rank(question, 9)
    assert sorted(ranked) == list(range(len(texts)))
    assert Bm25.from_arrays(index.as_arrays()).rank(question, 9) == ranked


@given(st.sets(st.tuples(st.integers(0, 1), st.integers(0, 20), st.integers(1, 6)), min_size=1, max_size=6))
def test_excerpts_hold_each_character_once_and_lead_back_to_it(windows):
    texts = ["abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    places = sorted(Place(document, Span(start, start + length)) for document, start, length in windows)
    excerpts = Excerpts.of(texts, places)
    for place, window in zip(places, excerpts.windows, strict=True):
        assert window.of(excerpts.passage) == place.span.of(texts[place.document])
        assert excerpts.source_of(window.start) == (place.document, place.span.start)
        assert excerpts.find(*place) == window
    letters = "".join(excerpts.passage.split())
    assert len(set(letters)) == len(letters)


def test_an_index_is_cached_and_only_a_changed_document_is_cut_again(tmp_path):
    cut = []
    grid = WORD_GRID._replace(cut=lambda texts: cut.extend(texts) or WORD_GRID.cut(texts))

    def best(*texts):
        cut.clear()
        return Collection(texts, document_cache(tmp_path)).search("ship", grid, 1).passage

    assert (best("calm sea", "a ship"), cut) == ("a ship", ["calm sea", "a ship"])
    assert (best("calm sea", "a ship"), cut) == ("a ship", [])
    assert (best("calm sea", "the ship sank"), cut) == ("the ship sank", ["the ship sank"])
    for entry in (tmp_path / "documents").iterdir():
        entry.write_bytes(b"damaged")
    assert best("calm sea", "the ship sank") == "the ship sank"


def evaluate(windows, source):
    evaluator = Evaluator("val", {"data": windows}, "exact", 1)
    predicted = evaluator.predict(source, runners_up=1).spans
    questions = [question for event in evaluator.answers(predicted) for question in event.questions]
    return evaluator.scores(predicted, "exact")[0], questions


def test_only_the_top_windows_are_read_and_a_missed_answer_is_told_from_a_misread_one():
    passage = f"Oslo {FILLER}the ship left Anna {FILLER}"
    examples = [example(passage, answer, "ship") for answer in ("Anna", "Oslo", "left")]
    windows = keep_top_windows(CUTTER.cut(examples), 1, False, quiet)
    assert len(windows) == 3
    score, questions = evaluate(windows, ByWord(oslo=9, anna=5))
    predictions = [question["predictions"]["exact"] for question in questions]
    assert {(found["text"], found["start"]) for found in predictions} == {("Anna", passage.index("Anna"))}
    kinds = [kind_of_mistake(found, asked.answers, None) for found, asked in zip(predictions, examples, strict=True)]
    assert kinds == [None, "not retrieved", "elsewhere"]
    assert score["metrics"]["retrieval_recall"] == pytest.approx(200 / 3)


def test_windows_that_lie_apart_give_one_softmax_and_enough_of_them_equal_reading_all():
    passage = f"ship Oslo {FILLER * 2}ship Anna {FILLER}"
    windows = CUTTER.cut([example(passage, "Anna", "ship")])
    source = ByWord(oslo=4, anna=5)
    whole = evaluate(windows, source)[1][0]["predictions"]["exact"]
    for count in (3, 99):
        top = evaluate(keep_top_windows(windows, count, False, quiet), source)[1][0]["predictions"]["exact"]
        assert top == whole | {"retrieved": 1, "confidence": pytest.approx(whole["confidence"])}


def test_training_takes_the_answers_windows_and_the_best_others():
    windows = CUTTER.cut([example(f"Anna {FILLER}ship {FILLER}", "Anna", "ship")])
    kept = keep_training_windows(windows, 1, quiet)
    assert kept.hold_answers().tolist() == [True, False]
    assert "ship" in kept.span_of(1).of(kept.passage_of(1))


def test_in_a_collection_a_question_keeps_its_own_passage_and_an_answer_names_any_other():
    ship = replace(example(f"{FILLER}the ship left Anna", "Anna", "ship"), columns=(("title", "Ships"),))
    other = example(f"Oslo {FILLER}", "Oslo", "left")
    windows = PassageCollection([other, ship], None).top_windows([ship, other], CUTTER, 1, False, "data")
    score, questions = evaluate(windows, ByWord(oslo=9, anna=5))
    found, missed = (question["predictions"]["exact"] for question in questions)
    assert (found["text"], found["start"], found.get("document")) == ("Anna", ship.spans[0].start, None)
    assert (missed["text"], missed["start"], missed["document"]) == ("Anna", None, "Ships")
    assert [question["spans"] for question in questions] == [[list(ship.spans[0])], [list(other.spans[0])]]
    assert (score["f1"], score["metrics"]["retrieval_recall"]) == (50, 50)


@pytest.mark.parametrize("question_words", [1, 3, 9, 25])
def test_each_window_of_an_index_fits_the_model_beside_its_question(question_words):
    question = "ship " * question_words
    passage = "the ship left Oslo " * 40
    excerpts = Collection([passage]).search(question, CUTTER.grid_for(question), None)
    windows = CUTTER.cut_at([example(excerpts.passage, question=question)], [excerpts.windows])
    assert [windows.span_of(index) for index in range(len(windows))] == excerpts.windows
    assert excerpts.passage == passage.strip()
    assert max(map(len, windows)) <= 48
