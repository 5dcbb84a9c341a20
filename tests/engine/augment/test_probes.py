from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.augment import Augmenter, Change, Edit
from engine.augment.probes import answer_keeping_probes, probed, probes
from engine.data.examples import Example, Span, content_keys
from engine.data.io.formats import read_dataset
from engine.evaluation.metrics import normalize
from tests.support.data import any_text, example

PASSAGE = "In 1843 the writer Ada Lovelace described the engine. It was built in London, by Babbage."
ASKED = example(PASSAGE, "Babbage", "Who built the engine that Lovelace described?")
OTHERS = [
    example(
        f"Rivers carry {word} down to a wide grey sea. Nobody counts {word} on cold wet days. Ask Tom Hale.", "Tom Hale"
    )
    for word in ("mud", "sand", "logs")
]


@st.composite
def examples(draw):
    words = st.sampled_from([" Lovelace", " Ada ", " the engine", ". ", " 1843", "İΣ ", "ẞ", " built "])
    text = draw(
        st.lists(st.one_of(st.text(any_text, max_size=4), words, words), min_size=8, max_size=30)
        .map("".join)
        .filter(bool)
    )
    starts = draw(st.lists(st.integers(0, len(text) - 1), max_size=3))
    spans = tuple(Span(start, draw(st.integers(start + 1, min(len(text), start + 14)))) for start in starts)
    question = draw(st.sampled_from(["Who", "When did", "How many"])) + "".join(draw(st.lists(words, max_size=5))) + "?"
    return Example("q", question, text, tuple(span.of(text) for span in spans), spans)


@pytest.mark.parametrize("name", probes())
def test_every_gold_answer_stays_at_its_offset(name):
    applied = []

    @given(st.lists(examples(), min_size=1, max_size=4), st.integers(0, 99))
    def check(some, seed):
        originals = {content_keys(e.passage, e.question, e.answers): e for e in (*some, *OTHERS)}
        for new in probed(name, [*some, *OTHERS], seed):
            old = originals[new.original]
            applied.append(old in some)
            assert [span.of(new.passage) for span in new.spans] == list(new.answers)
            assert len(new.answers) == len(old.answers)
            assert new.answers == old.answers or name in ("case", "rename")

    check()
    assert sum(applied) >= 10


@pytest.mark.parametrize("name", probes())
def test_on_real_data_answers_stay_and_most_probes_apply(real_data, name):
    originals = read_dataset(real_data / "datasets/indomain_val/squad", "squad").limited(300).examples
    changed = probed(name, originals, 1)
    assert len(changed) > (60 if name == "rename" else 200)
    for new in changed:
        assert {normalize(span.of(new.passage)) for span in new.spans} <= set(map(normalize, new.answers))


def under(name, seed=1):
    return next(new for new in probed(name, [ASKED, *OTHERS], seed) if "engine" in new.passage)


def test_each_does_what_its_name_says():
    assert under("typo").question != ASKED.question
    assert sorted(under("typo").question) == sorted(ASKED.question)
    assert (under("case").passage, under("case").answers) == (PASSAGE.lower(), ("babbage",))
    before, after = under("filler").passage.split(PASSAGE)
    assert before.count(".") == after.count(".") == 2
    assert under("no-question").question == "Who?"
    added = under("distractor").passage.replace(PASSAGE, "")
    assert "built the engine that" in added
    assert "Lovelace" not in added
    assert "Babbage" not in added
    renamed = under("rename")
    (old,) = {"Lovelace", "Babbage"} - set(renamed.passage.strip(".").split())
    assert old not in renamed.question + renamed.answers[0]


def test_a_seed_repeats_and_another_differs():
    assert under("distractor") == under("distractor") != under("distractor", seed=2)


def test_a_change_that_cuts_into_an_answer_is_dropped():
    start = ASKED.spans[0].start
    assert Change(edits=[Edit(start - 1, start + 1, "")]).applied_to(ASKED) is None
    assert Change(edits=[Edit(start, start + 1, "C")]).applied_to(ASKED) is None
    assert probes()["typo"](example("Ada.", "Ada", "Who?"), Random(1), None) is None


@pytest.mark.parametrize("name", answer_keeping_probes())
def test_as_an_augmentation_it_adds_changed_copies(name):
    made = Augmenter(name, n_aug=2).augment([ASKED, *OTHERS]).examples
    copies = [copy for copy in made[4:] if "engine" in copy.passage and copy.answers != OTHERS[0].answers]
    assert made[:4] == (ASKED, *OTHERS)
    assert len({copy.id for copy in copies}) == 2
    assert all((copy.question, copy.passage) != (ASKED.question, PASSAGE) for copy in copies)
    assert all(copy.spans[0].of(copy.passage) == copy.answers[0] for copy in copies)
