import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.examples import DataSet
from engine.data.folds import fold_of
from engine.data.io.sources import named_files
from engine.data.windows import WindowCutter
from engine.errors import InputError
from engine.monitor import Monitor
from engine.preparing import prepare
from engine.spec import parse_spec
from tests.support.data import example
from tests.support.models import tokenizer_for

passages = st.lists(st.tuples(st.integers(0, 25), st.booleans()), max_size=40)


@given(passages, passages, st.integers(2, 5))
def test_folds_share_no_passage_and_hold_every_question_once(first, second, folds):
    datasets = [
        DataSet(
            name,
            tuple(example(f"{'TEXT ' if loud else 'text'} {n}", id=f"{name}{i}") for i, (n, loud) in enumerate(some)),
        )
        for name, more in (("a", first), ("b", second))
        for some in [[*((n, False) for n in range(5)), *more]]
    ]
    cut = [[e for part in fold_of(datasets, fold + 1, folds) for e in part.examples] for fold in range(folds)]
    assert sorted(e.id for fold in cut for e in fold) == sorted(e.id for dataset in datasets for e in dataset.examples)
    numbers = [{e.passage.split()[-1] for e in fold} for fold in cut]
    assert sum(map(len, numbers)) == len(set().union(*numbers))
    assert all(cut)


def test_a_run_trains_on_no_passage_of_its_fold_nor_on_a_copy_of_one(demo_data):
    spec = parse_spec({"recipe": "baseline", "train": "mine", "folds": 3, "fold": 2, "augment": "rs", "alpha": 0})
    files, told = named_files([demo_data / "cooking_train"]), []
    cutter = WindowCutter(tokenizer_for("bert").backend_tokenizer, 384, 128)
    train, val, _ = prepare(spec, {"train": files, "val": files}, cutter, Monitor(told.append))
    trained, held = ({e.passage for windows in split.values() for e in windows.examples} for split in (train, val))
    assert (spec.val, bool(trained), bool(held), trained & held) == (("mine",), True, True, set())


def test_too_few_passages_and_a_fold_past_the_last_are_refused():
    with pytest.raises(InputError, match="too few for 3 folds"):
        fold_of([DataSet("a", (example("One"), example("Two")))], 1, 3)
    with pytest.raises(InputError, match="no fold 4 of 3"):
        parse_spec({"recipe": "baseline", "folds": 3, "fold": 4})
