"""The scored model is the shipped model: its answer depends on the question and the passage, and on nothing else."""

from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.data.examples import Example
from engine.data.io.formats import read_dataset
from engine.data.io.writing import write_squad
from rqa_console.lab import Lab
from tests.support.processes import kill_all

QUESTIONS = 12
_folders = count()


@pytest.fixture(scope="module")
def trained(tmp_path_factory, models, demo_data):
    """A run that has learned its 12 questions, a third of which have no answer, and its exported model."""
    root = tmp_path_factory.mktemp("same")
    answerable = read_dataset(min((demo_data / "cooking_train").iterdir())).examples[:8]
    examples = [*answerable, *(Example(f"none-{n}", f"zzz {n}?", one.passage) for n, one in enumerate(answerable[:4]))]
    write_squad(root / "all.json", examples)
    lab = Lab(root, progress=False)
    fields = {"lr": 5e-3, "epochs": 60, "max_length": 96, "drop_overlap": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        (run,) = lab.wait(lab.submit("finetune", model=models["bert"], train="all.json", val="all.json", **fields))
        stored = {answer.id: answer.text for answer in lab.answers(run)}
        assert {bool(text) for text in stored.values()} == {True, False}, (
            "it must abstain on some, or this shows nothing"
        )
        yield lab, examples, stored, lab.export_model(run, root / "exported")
    kill_all(root)


def relabelled(example, label):
    if label == "unanswerable":
        return replace(example, answers=(), spans=())
    if label == "another answer":
        return replace(example, answers=(example.passage.split()[0],), spans=())
    return example


def write_files(lab, examples, labels, places, labelled):
    """Deal the examples into files by `places`, and return the folder."""
    folder = lab.workspace.root / f"cut-{next(_folders)}"
    folder.mkdir()
    for place in set(places):
        own = [relabelled(*pair) for *pair, where in zip(examples, labels, places, strict=False) if where == place]
        if not labelled[place]:
            own = [relabelled(example, "unanswerable") for example in own]
        write_squad(folder / f"part-{place}.json", own, labelled[place])
    return folder


@settings(max_examples=25)
@given(
    order=st.permutations(range(QUESTIONS)),
    places=st.lists(st.integers(0, 3), min_size=1, max_size=QUESTIONS),
    labels=st.lists(st.sampled_from(["as it is", "unanswerable", "another answer"]), min_size=12, max_size=12),
    labelled=st.tuples(*[st.booleans()] * 4),
    is_exported=st.booleans(),
)
def test_an_answer_depends_on_no_label_neighbour_or_file(trained, order, places, labels, labelled, is_exported):
    lab, examples, stored, exported = trained
    chosen = [examples[index] for index in order[: len(places)]]
    folder = write_files(lab, chosen, labels, places, labelled)
    source = {"model": exported} if is_exported else {"run": 1}
    assert lab.predict(folder, **source) == {example.id: stored[example.id] for example in chosen}


def test_ask_gives_the_stored_answers(trained):
    lab, examples, stored, exported = trained
    for answerer in (lab.answerer(1), lab.answerer(model=exported)):
        assert {one.id: answerer.ask(one.question, one.passage)[0].text for one in examples} == stored


@pytest.mark.parametrize("source", ["run", "exported"])
def test_eval_gives_the_stored_answers_in_files_where_everything_has_an_answer(trained, source):
    lab, examples, stored, exported = trained
    folder = write_files(lab, examples, ["another answer"] * QUESTIONS, [0, 1, 2] * 4, [True] * 3)
    start = {"parents": [1]} if source == "run" else {"model": exported}
    (run,) = lab.wait(lab.submit("eval", val=folder, **start))
    assert {answer.id: answer.text for answer in lab.answers(run)} == stored
