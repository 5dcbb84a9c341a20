from collections import Counter

import pytest

from engine.data.cutting import WindowCutter
from engine.data.windows import Windows
from engine.errors import InputError
from engine.spec import parse_spec
from engine.training.methods.reptile_tasks import TaskSampler
from tests.support.data import example
from tests.support.models import tokenizer_for

SIZES = {"squad": 120, "newsqa": 90, "nat_questions": 150}


@pytest.fixture
def tasks(monkeypatch):
    """A function that makes a task sampler. In place of windows it gives examples, whose id is their data set."""
    monkeypatch.setattr(Windows, "__getitem__", lambda windows, index: windows.examples[windows.example_of[index]])
    cutter = WindowCutter(tokenizer_for("bert").backend_tokenizer, 384, 128)

    def tasks(sizes=SIZES, shared_passages=False, **fields):
        datasets = {
            name: cutter.cut(
                [example(f"tea {n // 3} {'' if shared_passages else name}", "tea", f"{n}?", name) for n in range(size)]
            )
            for name, size in sizes.items()
        }
        return TaskSampler(parse_spec({"recipe": "reptile", **fields}), datasets)

    return tasks


def count_by_dataset(batch):
    return dict(Counter(window.id for window in batch))


def test_an_even_split_mixes_all_data_sets_equally(tasks):
    even = tasks()
    for batch in [*even.inner_batches(0), *even.inner_batches(40), *even.meta_validation]:
        assert count_by_dataset(batch) == dict.fromkeys(SIZES, 6)
    assert (even.per_round, len(even.meta_validation)) == (21, 1)


@pytest.mark.parametrize(("fields", "held_out"), [({}, "nat_questions"), ({"held_out": "squad"}, "squad")])
def test_a_separated_split_validates_on_the_held_out_set_alone(tasks, fields, held_out):
    separated = tasks(split="separated", **fields)
    assert count_by_dataset(separated.inner_batches(3)[0]) == {name: 9 for name in SIZES if name != held_out}
    assert list(map(count_by_dataset, separated.meta_validation)) == [{held_out: 18}]


def test_a_split_by_task_takes_the_data_sets_in_turn(tasks):
    by_task = tasks(split="by-task")
    in_turn = [{name: 18} for name in SIZES]
    assert [count_by_dataset(by_task.inner_batches(task)[0]) for task in range(6)] == in_turn * 2
    assert (list(map(count_by_dataset, by_task.meta_validation)), by_task.per_round) == (in_turn, 3)


def test_data_sets_that_do_not_divide_a_batch_take_turns_at_the_remainder(tasks):
    four = tasks(SIZES | {"fourth": 60})
    assert count_by_dataset(four.inner_batches(0)[0] + four.inner_batches(1)[0]) == dict.fromkeys([*SIZES, "fourth"], 9)


@pytest.mark.parametrize(("feeding", "distinct"), [("repeated", 18), ("different", 90)])
def test_feeding_repeats_one_batch_or_draws_different_ones(tasks, feeding, distinct):
    batches = tasks(feeding=feeding).inner_batches(0)
    assert list(map(len, batches)) == [18] * 5
    assert len({window for batch in batches for window in batch}) == distinct


@pytest.mark.parametrize("feeding", ["repeated", "different"])
@pytest.mark.parametrize("split", ["even", "separated", "by-task"])
def test_an_epoch_draws_through_the_smallest_set_and_never_a_meta_validation_passage(tasks, split, feeding):
    made = tasks(split=split, feeding=feeding, shared_passages=True)
    held = {window.passage for windows in made.meta_validation for window in windows}

    def drawn(count):
        return {window for task in range(count) for batch in made.inner_batches(task) for window in batch}

    everything = drawn(200)
    assert not held & {window.passage for window in everything}
    smallest = {window for window in everything if window.id == "newsqa"}
    assert smallest <= drawn(made.per_epoch)
    assert not smallest <= drawn(made.per_epoch - len(made.meta_validation))


@pytest.mark.parametrize(
    ("sizes", "split", "message"),
    [
        ({"squad": 99}, "separated", "needs 2 or more"),
        ({"a": 99, "b": 99}, "separated", "--held-out one of: a, b"),
        (SIZES | {"newsqa": 9}, "even", "needs 12 windows from newsqa.* has 9"),
        (SIZES | {"newsqa": 33}, "by-task", "needs 36 windows from newsqa"),
        (SIZES | {"nat_questions": 17}, "separated", "needs 18 windows from nat_questions"),
    ],
)
def test_too_little_data_says_how_much_it_needs(tasks, sizes, split, message):
    with pytest.raises(InputError, match=message):
        tasks(sizes, split=split)


@pytest.mark.parametrize("split", ["even", "separated", "by-task"])
def test_the_outer_batch_is_of_the_same_task_and_new_to_it(tasks, split):
    made = tasks(dict.fromkeys(SIZES, 180), split=split, feeding="different", meta_gradient="fomaml")
    held = {window for windows in made.meta_validation for window in windows}
    for task in range(12):
        inner, outer = made.inner_batches(task), made.outer_batch(task)
        assert (count_by_dataset(outer), len(set(outer))) == (count_by_dataset(inner[0]), 18)
        assert held.union(*inner).isdisjoint(outer)


def test_an_outer_batch_needs_windows_to_spare(tasks):
    tasks(dict.fromkeys(SIZES, 40), feeding="different")
    with pytest.raises(InputError, match="36 to train on"):
        tasks(dict.fromkeys(SIZES, 40), feeding="different", meta_gradient="fomaml")
