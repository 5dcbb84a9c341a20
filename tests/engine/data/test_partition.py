from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.documents import column_value, default_group, document_names
from engine.data.examples import DataSet
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.data.partition import fold_of, held_out_part
from engine.data.selection import select_examples
from engine.errors import InputError
from engine.monitor import Monitor
from engine.spec import parse_spec
from tests.support.data import documents, example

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


def titles(examples):
    return {column_value(one, "title") for one in examples}


def select(files, **fields):
    """The selection, and the warnings about it."""
    told = []
    spec = parse_spec({"recipe": "baseline", **fields})
    data = {split: named_files(paths) for split, paths in files.items()}
    selection = select_examples(spec, data, None, Monitor(told.append))
    return selection, [event.message for event in told if hasattr(event, "message")]


@given(st.lists(st.integers(1, 6), min_size=5, max_size=20), st.integers(1, 20), st.integers(2, 5))
def test_no_document_is_split_however_the_data_is_cut_into_files(sizes, files, folds):
    examples = documents(sizes)
    datasets = [DataSet(str(first), tuple(examples[first::files])) for first in range(min(files, len(examples)))]
    parts = [[e for part in fold_of(datasets, n + 1, folds, "title") for e in part.examples] for n in range(folds)]
    assert sum(len(titles(part)) for part in parts) == len(sizes)
    assert sum(map(len, parts)) == len(examples)

    held_out = [one for part in held_out_part(datasets, 0.2, "title") for one in part.examples]
    assert 0 < len(titles(held_out)) < len(sizes)
    assert set(held_out) == {one for one in examples if titles([one]) <= titles(held_out)}


def test_the_held_out_part_is_near_its_share_and_ignores_the_order_of_the_file():
    examples = documents([2] * 50)
    forward, backward = (held_out_part([DataSet("a", tuple(one))], 0.2, "title") for one in (examples, examples[::-1]))
    assert len(forward[0].examples) == 20
    assert set(forward[0].examples) == set(backward[0].examples)


@pytest.mark.parametrize(
    ("column", "count", "group"),
    [("title", 5, "title"), ("title", 4, "passage"), ("Document ID", 5, "document_id"), ("topic", 9, "passage")],
)
def test_a_column_names_documents_if_it_has_five_values(column, count, group):
    examples = [replace(example(f"text {n}"), columns=((column, str(n % count)),)) for n in range(20)]
    assert default_group(document_names(examples)) == group


def test_a_title_that_is_typed_another_way_names_the_same_document():
    spellings = ["Acme Ltd", "ACME LTD", " Acme\u00a0Ltd"]
    examples = [replace(example(f"text {n}"), columns=(("title", title),)) for n, title in enumerate(spellings)]
    assert len(document_names(examples)["title"]) == 1


@pytest.mark.parametrize("part", [{"folds": 3, "fold": 2}, {"holdout": 0.3, "val": "mine"}])
def test_a_run_trains_on_all_the_documents_that_it_does_not_validate_on(tmp_path, part):
    write_squad(tmp_path / "mine.json", documents([3] * 10))
    files = {"train": [tmp_path / "mine.json"], "val": [tmp_path / "mine.json"]}
    selection, told = select(files, train="mine", group="title", **part)
    trained, held_out = titles(selection.examples("train")), titles(selection.examples("val"))
    assert (len(trained), len(held_out), trained & held_out) == (7, 3, set())
    assert (selection.excluded_from_training, told) == (0, [])


@pytest.mark.parametrize("split", ["val", "test"])
def test_scored_passages_are_dropped_from_training_and_counted(tmp_path, split):
    examples = documents([2] * 5)
    shouted = [replace(one, passage=one.passage.upper(), question="Who else?") for one in examples[:3]]
    write_squad(tmp_path / "train.json", examples)
    write_squad(tmp_path / "scored.json", shouted)
    files = {"train": [tmp_path / "train.json"], split: [tmp_path / "scored.json"]}

    selection, told = select(files, limit=100)
    assert [one.id for one in selection.examples("train")] == [one.id for one in examples[3:]]
    assert selection.excluded_from_training == 3
    assert told == ["train data train: questions on passages of the val or test data, left out: 3"]
    assert select(files, limit=1)[0].excluded_from_training == 3, "a limit must not let the others back in"
    assert len(select(files, preset="paper")[0].examples("train")) == 10


def test_too_few_passages_and_a_fold_past_the_last_are_refused():
    with pytest.raises(InputError, match="too few for 3 folds"):
        fold_of([DataSet("a", (example("One"), example("Two")))], 1, 3)
    with pytest.raises(InputError, match="no fold 4 of 3"):
        parse_spec({"recipe": "baseline", "folds": 3, "fold": 4})


@pytest.mark.parametrize("large", range(6))
def test_a_document_with_most_of_the_questions_is_never_held_out(large):
    examples = documents([50 if number == large else 2 for number in range(6)])
    (held,) = held_out_part([DataSet("mine", tuple(examples))], 0.2, "title")
    assert len(held.examples) <= 10


def test_a_held_out_document_is_left_out_of_every_training_file(tmp_path):
    examples = documents([4] * 10)
    write_squad(tmp_path / "even.json", examples[::2])
    write_squad(tmp_path / "odd.json", examples[1::2])
    files = {"train": [tmp_path / "even.json"], "val": [tmp_path / "odd.json"]}
    selection, warnings = select(files, folds=2, group="title")
    assert titles(selection.examples("train")).isdisjoint(titles(selection.examples("val")))
    assert warnings == ["train data even: questions on held-out documents, left out: 10"]


def test_mlm_leaves_out_text_that_contains_a_scored_passage(tmp_path):
    scored = "The ferry to the northern islands leaves the harbour twice a day in summer, and once a week in winter."
    scored += " Its captain, Ada Berg, has sailed that route for thirty years and knows every rock along the way."
    write_squad(tmp_path / "val.json", [example(scored)])
    (tmp_path / "notes.txt").write_text(f"It was a calm morning. {scored} We bought tickets.\n\nBees make honey.")
    selection, _ = select({"train": [tmp_path / "notes.txt"], "val": [tmp_path / "val.json"]}, recipe="mlm", model="m")
    assert [one.passage for one in selection.examples("train")] == ["Bees make honey."]
