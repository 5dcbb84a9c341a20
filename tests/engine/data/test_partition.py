from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.data.documents import column_value, default_group, document_names
from engine.data.examples import DataSet
from engine.data.io.sources import named_files
from engine.data.io.writing import write_squad
from engine.data.partition import held_out_part, select_fold
from engine.data.selection import select_examples
from engine.errors import InputError
from engine.monitor import Monitor
from engine.spec import parse_spec
from tests.support.data import documents, example

numbered_passages = st.lists(st.tuples(st.integers(0, 25), st.booleans()), max_size=40)
"""Each passage's number, and whether it is written in capitals and with other spacing."""


def numbered_dataset(name, passages):
    """A data set with the passages 0 to 4, so that it is large enough for five folds, and then `passages`."""
    first_five = [(number, False) for number in range(5)]
    examples = []
    for index, (number, in_capitals) in enumerate(first_five + passages):
        word = "TEXT " if in_capitals else "text"
        examples.append(example(f"{word} {number}", id=f"{name}{index}"))
    return DataSet(name, tuple(examples))


def all_examples(datasets):
    return [item for dataset in datasets for item in dataset.examples]


@given(numbered_passages, numbered_passages, st.integers(2, 5))
def test_folds_share_no_passage_and_hold_every_question_once(first, second, fold_count):
    datasets = [numbered_dataset("a", first), numbered_dataset("b", second)]
    folds = [all_examples(select_fold(datasets, index + 1, fold_count)) for index in range(fold_count)]
    assert sorted(item.id for fold in folds for item in fold) == sorted(item.id for item in all_examples(datasets))
    passage_numbers = [{item.passage.split()[-1] for item in fold} for fold in folds]
    assert sum(map(len, passage_numbers)) == len(set().union(*passage_numbers))
    assert all(folds)


def titles(examples):
    return {column_value(item, "title") for item in examples}


def select(files, **fields):
    """The data that a run with these fields selects from the files of each split, and the warnings that it gives."""
    events = []
    spec = parse_spec({"recipe": "baseline", **fields})
    data = {split: named_files(paths) for split, paths in files.items()}
    selection = select_examples(spec, data, None, Monitor(events.append))
    return selection, [event.message for event in events if hasattr(event, "message")]


@given(st.lists(st.integers(1, 6), min_size=5, max_size=20), st.integers(1, 20), st.integers(2, 5))
def test_no_document_is_split_however_the_data_is_cut_into_files(sizes, files, folds):
    examples = documents(sizes)
    datasets = [DataSet(str(first), tuple(examples[first::files])) for first in range(min(files, len(examples)))]
    parts = [all_examples(select_fold(datasets, index + 1, folds, "title")) for index in range(folds)]
    assert sum(len(titles(part)) for part in parts) == len(sizes)
    assert sum(map(len, parts)) == len(examples)

    held_out = all_examples(held_out_part(datasets, 0.2, "title"))
    assert 0 < len(titles(held_out)) < len(sizes)
    assert set(held_out) == {item for item in examples if titles([item]) <= titles(held_out)}


def test_the_held_out_part_is_near_its_share_and_ignores_the_order_of_the_file():
    examples = documents([2] * 50)
    forward = held_out_part([DataSet("a", tuple(examples))], 0.2, "title")
    backward = held_out_part([DataSet("a", tuple(reversed(examples)))], 0.2, "title")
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
    selection, warnings = select(files, train="mine", group="title", **part)
    trained, held_out = titles(selection.examples("train")), titles(selection.examples("val"))
    assert (len(trained), len(held_out), trained & held_out) == (7, 3, set())
    assert (selection.excluded_from_training, warnings) == (0, [])


@pytest.mark.parametrize("split", ["val", "test"])
def test_scored_passages_are_dropped_from_training_and_counted(tmp_path, split):
    examples = documents([2] * 5)
    shouted = [replace(item, passage=item.passage.upper(), question="Who else?") for item in examples[:3]]
    write_squad(tmp_path / "train.json", examples)
    write_squad(tmp_path / "scored.json", shouted)
    files = {"train": [tmp_path / "train.json"], split: [tmp_path / "scored.json"]}

    selection, warnings = select(files, limit=100)
    assert [item.id for item in selection.examples("train")] == [item.id for item in examples[3:]]
    assert selection.excluded_from_training == 3
    assert warnings == [
        "train data train: Training leaves out 3 questions on passages that are also in the val or test data."
    ]
    assert select(files, limit=1)[0].excluded_from_training == 3, "a limit must not let the others back in"
    assert len(select(files, preset="paper")[0].examples("train")) == 10


def test_too_few_passages_and_a_fold_past_the_last_are_refused():
    with pytest.raises(InputError, match="too few for 3 folds"):
        select_fold([DataSet("a", (example("One"), example("Two")))], 1, 3)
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
    assert warnings == [
        "train data even: Training leaves out 10 questions on documents that are held out for validation."
    ]


def test_mlm_leaves_out_text_that_contains_a_scored_passage(tmp_path):
    scored = "The ferry to the northern islands leaves the harbour twice a day in summer, and once a week in winter."
    scored += " Its captain, Ada Berg, has sailed that route for thirty years and knows every rock along the way."
    write_squad(tmp_path / "val.json", [example(scored)])
    (tmp_path / "notes.txt").write_text(f"It was a calm morning. {scored} We bought tickets.\n\nBees make honey.")
    selection, _ = select({"train": [tmp_path / "notes.txt"], "val": [tmp_path / "val.json"]}, recipe="mlm", model="m")
    assert [item.passage for item in selection.examples("train")] == ["Bees make honey."]
