from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.augment import Augmenter, Change, Edit
from engine.augment.probes import all_probes, answer_keeping_probes, apply_probe
from engine.data.examples import Example, Span, content_keys
from engine.data.io.formats import read_dataset
from engine.evaluation.metrics import normalize
from tests.support.data import any_text, example

PASSAGE = "In 1843 the writer Ada Lovelace described the engine. It was built in London, by Babbage."
EXAMPLE = example(PASSAGE, "Babbage", "Who built the engine that Lovelace described?")
OTHERS = [
    example(
        f"Rivers carry {word} down to a wide grey sea. Nobody counts {word} on cold wet days. Ask Tom Hale.", "Tom Hale"
    )
    for word in ("mud", "sand", "logs")
]


@st.composite
def examples(draw):
    """Random examples with names, numbers and letters whose case changes their length."""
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


@pytest.mark.parametrize("name", all_probes())
def test_every_gold_answer_stays_at_its_offset(name):
    applied = []

    @given(st.lists(examples(), min_size=1, max_size=4), st.integers(0, 99))
    def check(drawn, seed):
        originals = {content_keys(e.passage, e.question, e.answers): e for e in (*drawn, *OTHERS)}
        for new in apply_probe(name, [*drawn, *OTHERS], seed):
            old = originals[new.original]
            applied.append(old in drawn)
            assert [span.of(new.passage) for span in new.spans] == list(new.answers)
            assert len(new.answers) == len(old.answers)
            assert new.answers == old.answers or name in ("case", "rename")

    check()
    assert sum(applied) >= 10


@pytest.mark.parametrize("name", all_probes())
def test_on_real_data_answers_stay_and_most_probes_apply(real_data, name):
    originals = read_dataset(real_data / "datasets/indomain_val/squad", "squad").limited(300).examples
    changed = apply_probe(name, originals, 1)
    assert len(changed) > (60 if name == "rename" else 200)
    for new in changed:
        assert {normalize(span.of(new.passage)) for span in new.spans} <= set(map(normalize, new.answers))


def probe_example(name, seed=1):
    """EXAMPLE as the named probe changes it."""
    return next(new for new in apply_probe(name, [EXAMPLE, *OTHERS], seed) if "engine" in new.passage)


def test_each_probe_does_what_its_name_says():
    assert probe_example("typo").question != EXAMPLE.question
    assert sorted(probe_example("typo").question) == sorted(EXAMPLE.question)
    assert (probe_example("case").passage, probe_example("case").answers) == (PASSAGE.lower(), ("babbage",))
    before, after = probe_example("filler").passage.split(PASSAGE)
    assert before.count(".") == after.count(".") == 2
    assert probe_example("no-question").question == "Who?"
    added = probe_example("distractor").passage.replace(PASSAGE, "")
    assert "built the engine that" in added
    assert "Lovelace" not in added
    assert "Babbage" not in added
    renamed = probe_example("rename")
    (old,) = {"Lovelace", "Babbage"} - set(renamed.passage.strip(".").split())
    assert old not in renamed.question + renamed.answers[0]


def test_a_seed_repeats_and_another_differs():
    assert probe_example("distractor") == probe_example("distractor") != probe_example("distractor", seed=2)


def test_a_change_that_cuts_into_an_answer_is_dropped():
    start = EXAMPLE.spans[0].start
    assert Change(edits=[Edit(start - 1, start + 1, "")]).applied_to(EXAMPLE) is None
    assert Change(edits=[Edit(start, start + 1, "C")]).applied_to(EXAMPLE) is None
    assert all_probes()["typo"](example("Ada.", "Ada", "Who?"), Random(1), None) is None


@pytest.mark.parametrize("name", answer_keeping_probes())
def test_a_probe_as_an_augmentation_adds_changed_copies(name):
    augmented = Augmenter(name, n_aug=2).augment([EXAMPLE, *OTHERS]).examples
    copies = [copy for copy in augmented[4:] if "engine" in copy.passage and copy.answers != OTHERS[0].answers]
    assert augmented[:4] == (EXAMPLE, *OTHERS)
    assert len({copy.id for copy in copies}) == 2
    assert all((copy.question, copy.passage) != (EXAMPLE.question, PASSAGE) for copy in copies)
    assert all(copy.spans[0].of(copy.passage) == copy.answers[0] for copy in copies)
