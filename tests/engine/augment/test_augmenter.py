import os
import subprocess
import sys

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from engine.augment import Augmenter, Passage
from engine.augment.cleaning import clean_passage
from engine.augment.words import find_words
from engine.data.io.formats import read_dataset
from engine.data.scripts import is_unspaced
from tests.support.data import any_text, example

OPERATIONS = ["sr", "ri", "rs", "rd"]
COMBINED = [*OPERATIONS, "sr+rd", "rd+ri+rs+sr"]


def fake_synonyms(word):
    return ["synonym"]


@st.composite
def passages_with_answers(draw):
    fragments = st.one_of(
        st.text(any_text, max_size=6), st.sampled_from([" ", " ", ". ", "\n", " big ", "İΣ", "[PAR]"])
    )
    text = draw(st.lists(fragments, min_size=8, max_size=40).map("".join).filter(bool))
    starts = draw(st.lists(st.integers(0, len(text) - 1), min_size=1, max_size=4))
    return text, [(start, draw(st.integers(start + 1, min(len(text), start + 12)))) for start in starts]


@pytest.mark.parametrize("operations", COMBINED)
@given(passages_with_answers(), st.floats(0, 1), st.integers(0, 99), st.booleans())
def test_answers_survive(operations, passage, alpha, seed, clean):
    text, answers = passage
    edited = Augmenter(operations, alpha, clean=clean, seed=seed, synonyms=fake_synonyms).edit(text, answers)
    expected = [clean_passage(Passage(text[start:end])).text if clean else text[start:end] for start, end in answers]
    assert [span.of(edited.text) for span in edited.answers] == expected


@pytest.mark.parametrize("operation", OPERATIONS)
@given(passages_with_answers(), st.floats(0, 1))
def test_undoing_the_marked_edits_gives_back_the_passage(operation, passage, alpha):
    edited = Augmenter(operation, alpha, synonyms=fake_synonyms).edit(*passage)
    text = edited.text
    for span, _, removed in reversed(edited.marks):
        text = text[: span.start] + removed + text[span.end :]
    assert text == passage[0]


@given(st.lists(st.text(st.characters(categories=["L"]), max_size=4), min_size=2, max_size=60), st.floats(0, 1))
def test_edit_counts_follow_alpha(stems, alpha):
    words = [f"w{number}{stem}" for number, stem in enumerate(stems)]
    assume(not is_unspaced(" ".join(words)))
    n = max(1, round(alpha * len(words)))
    replaced, inserted, swapped = (
        Augmenter(operation, alpha, synonyms=fake_synonyms).edit(" ".join(words)).text.split(" ")
        for operation in ("sr", "ri", "rs")
    )
    assert (replaced.count("synonym"), len(replaced)) == (n, len(words))
    assert (inserted.count("synonym"), [word for word in inserted if word != "synonym"]) == (n, words)
    order = [words.index(word) for word in swapped]
    inversions = sum(later < earlier for place, earlier in enumerate(order) for later in order[place:])
    assert inversions % 2 == n % 2, "each swap changes a permutation's parity"
    assert sum(place != index for place, index in enumerate(order)) <= 2 * n


@pytest.mark.parametrize("alpha", [0, 0.1, 0.4, 1])
def test_deletion_removes_about_alpha_of_the_words(alpha):
    remaining = Augmenter("rd", alpha).edit("word " * 5000).text.split()
    assert 1 - len(remaining) / 5000 == pytest.approx(alpha, abs=0.02)


def test_swaps_stay_in_their_sentence():
    first, second = Augmenter("rs", 1).edit("aa bb cc dd ee. ff gg hh ii jj.").text.rstrip(".").split(". ")
    assert (set(first.split()), set(second.split())) == ({"aa", "bb", "cc", "dd", "ee"}, {"ff", "gg", "hh", "ii", "jj"})


def test_words_and_sentences():
    words = find_words('Dr. J. Smith paid $3.50 (5%). "Don\'t!" [PAR] U.S. rules\nend')
    assert [word.text for word in words] == ["Dr", "J", "Smith", "paid", "$3.50", "5%", "Don't", "U.S", "rules", "end"]
    assert [word.sentence for word in words] == [0, 0, 0, 0, 0, 0, 1, 2, 2, 3]


def test_what_is_not_edited_stays_as_it_was():
    edited = Augmenter("sr", 1, synonyms=lambda word: {"big": ["large"], "the": ["never"]}.get(word, []))
    assert edited.edit("The  $3.50,\r\n(Big) one").text == "The  $3.50,\r\n(Large) one"


@pytest.mark.parametrize("operations", COMBINED)
@pytest.mark.parametrize("text", ["1984", "?!", "Ada Lovelace"])
def test_a_passage_that_is_all_answer(operations, text):
    _, copy = Augmenter(operations, 1, synonyms=fake_synonyms).augment([example(text, text)]).examples
    assert copy.spans[0].of(copy.passage) == text


def test_cleaning_cleans_the_answer_and_drops_a_copy_that_loses_it():
    text = "Zoë's team-mate left in 1984, on May 3."
    examples = [example(text, "1984", id="year"), example(text, "May 3", id="day")]
    augmented = Augmenter("rd", 0, clean=True).augment(examples)
    *originals, copy = augmented.examples
    assert (originals, augmented.dropped) == (examples, 1)
    assert (copy.passage, copy.answers, copy.spans[0].of(copy.passage)) == (
        "zoës team mate left in on may",
        ("may",),
        "may",
    )


def test_copies_get_ids_of_their_own_even_from_augmented_data():
    augmenter = Augmenter("rd", n_aug=2)
    twice = augmenter.augment(augmenter.augment([example("Ada built it.", "Ada")]).examples).examples
    assert len({copy.id for copy in twice}) == 9


@pytest.mark.usefixtures("wordnet")
def test_one_seed_gives_one_result_in_any_process():
    text = "The quick engineer built a large wooden machine. It carried heavy stones over the river."
    program = f"from engine.augment import Augmenter; print(Augmenter('sr+ri+rs+rd', 0.3, seed=7).edit({text!r}).text)"
    other_process = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "123"}, capture_output=True, text=True
    )
    same, other = (Augmenter("sr+ri+rs+rd", 0.3, seed=seed).edit(text).text for seed in (7, 8))
    assert other_process.stdout == f"{same}\n" != f"{other}\n"


@pytest.mark.slow
@pytest.mark.usefixtures("wordnet")
@pytest.mark.parametrize("operation", OPERATIONS)
def test_the_real_training_data(real_data, operation):
    files = sorted((real_data / "datasets/oodomain_train").iterdir())
    originals = [question for file in files for question in read_dataset(file).examples]
    examples = Augmenter(operation, n_aug=16).augment(originals).examples
    assert len({question.id for question in examples}) == len(examples) == 17 * 381
    answers = {question.id: [span.of(question.passage) for span in question.spans] for question in originals}
    for copy in examples[381:]:
        assert [span.of(copy.passage) for span in copy.spans] == answers[copy.id.rpartition("-")[0]] != []
