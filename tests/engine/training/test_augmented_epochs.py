"""Augmentation changes what a step sees, and not the number of steps."""

import pytest

from engine.augment import Augmenter
from engine.data.cutting import WindowCutter
from engine.spec import parse_spec
from engine.training.methods.supervised import Supervised
from tests.support.data import example
from tests.support.training import setup_of

EXAMPLES = [example(f"the ship {n} left " * (8 * n) + "Oslo today", "Oslo", id=str(n)) for n in range(1, 7)]


def method_for(reader, n_aug, **fields):
    augmented = Augmenter("rd", alpha=0.3, n_aug=n_aug).augment(EXAMPLES)
    windows = WindowCutter(reader.backend_tokenizer, 64, 8).cut(augmented.examples)
    windows.copies = augmented.copies
    spec = parse_spec({"recipe": "baseline", "batch_size": 4, "epochs": 3, **fields})
    return Supervised(spec, setup_of(reader, {"ships": windows})), windows


def drawn(method, windows):
    """For each window of each step: its example's id, and whether it holds the answer."""
    draws = []
    for step in range(method.total_steps):
        for window in method.batch(step):
            example_id = windows.examples[windows.example_of[window.index]].id
            draws.append((example_id, window.answer != (0, 0)))
    return draws


@pytest.mark.parametrize("empty_share", [1.0, 0.3])
def test_each_step_has_the_questions_of_the_plain_run_in_one_of_their_versions(load, empty_share):
    reader, _ = load()
    plain = drawn(*method_for(reader, 0, empty_share=empty_share))
    augmented = drawn(*method_for(reader, 2, empty_share=empty_share))
    assert [(id.partition("-")[0], has_answer) for id, has_answer in augmented] == plain
    with_answer = {id for id, has_answer in augmented if has_answer}
    assert len(with_answer) == 3 * len(EXAMPLES), "three epochs show the original and both copies"


@pytest.mark.parametrize("loss", ["window", "mentions"])
def test_only_appended_copies_add_steps(train, loss):
    plain, replaced, appended = (
        train(name, epochs=1, loss=loss, **fields).losses
        for name, fields in {
            "plain": {},
            "replaced": {"augment": "rs+rd", "n_aug": 2},
            "appended": {"augment": "rs+rd", "n_aug": 2, "append_copies": True},
        }.items()
    )
    assert (len(plain), len(replaced), len(appended)) == (3, 3, 9)
    assert replaced != plain
