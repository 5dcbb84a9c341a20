"""Making and correcting labels in the console."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from engine.data.io.formats import read_dataset
from engine.data.io.label_file import LabelFile
from rqa_console.tui.widgets.span_selector import line_starts
from tests.support.console import console
from tests.support.data import qa, squad, write_json

PASSAGE = "The [b]ship[/b] was built by Anna Berg in 1843. It sank near Oslo, in a storm."


@pytest.fixture(params=[False, True], ids=["with pauses", "all keys at once"])
def at_once(request):
    return request.param


def answers_in(path):
    return {example.question: example.answers for example in read_dataset(Path(path)).examples}


def one_question(lab, passage=PASSAGE):
    """A label set that is the first entry of the Data tab."""
    source = write_json(lab.workspace.root.with_name("source.json"), [{"question": "Who?", "context": passage}])
    return lab.label_set(source, output="labels/set")


@given(st.text("ab \n长😀e\u0301", max_size=60))
def test_wrapped_lines_fit_and_lose_nothing(text):
    starts = line_starts(text, 10)
    lines = [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    assert "".join(lines) == text
    assert all(cell_len(line) <= 10 and "\n" not in line[:-1] for line in lines)


@pytest.mark.parametrize(
    ("keys", "answers"),
    [
        (["/", *"anna", "enter", "right"], ("Anna Berg",)),
        (["/", *"berg in", "enter", "left", "("], ("Anna Berg",)),
        (["/", *"in", "enter", "]", "."], ("in a storm",)),
        (["/", *"Anna", "enter", "space", "/", *"Oslo", "enter"], ("Anna", "Oslo")),
        (["/", *"an", "enter", "]"], ("Anna",)),
        (["/", *"[/b]", "enter"], ("[/b]",)),
        (["right", "space", "right", "d", "d", "down", "shift+right"], ("[",)),
    ],
)
async def test_spans_are_selected_by_words_and_saved_with_enter(workspace, lab, at_once, keys, answers):
    folder = one_question(lab)
    async with console(workspace, (80, 24), at_once) as user:
        await user.press("f4", "I", *keys, "enter")
        await user.see("No question is left", "Held out: 1 of 1")
    assert answers_in(folder / "val.labels") == {"Who?": answers}


async def test_the_mouse_selects_words_also_after_wide_characters(workspace, lab):
    folder = one_question(lab, "长城 😀 was built by Anna Berg in 1843")
    async with console(workspace, (80, 24)) as user:
        await user.press("f4", "I")
        line = user.line_with("Anna")
        anna, berg = ((cell_len(line[: line.index(word)]) + 1, user.lines.index(line)) for word in ("Anna", "Berg"))
        await user.pilot.mouse_down(offset=anna)
        await user.pilot.mouse_up(offset=berg)
        await user.see("«Anna Berg»")
        await user.press("enter")
    assert answers_in(folder / "val.labels") == {"Who?": ("Anna Berg",)}


async def test_no_answer_undo_skip_and_a_new_question(workspace, lab, at_once):
    folder = one_question(lab)
    async with console(workspace, (80, 24), at_once) as user:
        await user.press("f4", "I", "enter", "/", *"Anna-/", "enter", "enter")
        await user.hear("Nothing is selected")
        await user.see("Matches: 0")
        await user.press("escape")
        await user.lose_sight_of("Matches")
        await user.press("right", "enter", "backspace")
        await user.see("«The»", "Held out: 0 of 1")
        await user.press("X", "ctrl+e", *"When?", "enter", "/", *"1843", "enter", "enter", "-")
        await user.see("Held out: 2 of 2", "A verdict needs 20 passages")
    assert answers_in(folder / "val.labels") == {"Who?": (), "When?": ("1843",)}


async def test_a_decision_that_cannot_be_saved_stays_on_the_screen(workspace, lab, monkeypatch):
    def fail(self, records):
        raise OSError(28, "No space left on device")

    folder = one_question(lab)
    async with console(workspace, (80, 24)) as user:
        await user.press("f4", "I", "right")
        with monkeypatch.context() as patch:
            patch.setattr(LabelFile, "append", fail)
            await user.press("enter")
            await user.hear("Not saved")
        await user.press("enter")
    assert answers_in(folder / "val.labels") == {"Who?": ("The",)}


async def test_a_label_is_corrected_from_answers_and_rescores_a_comparison(workspace, lab, at_once):
    data = write_json(Path("data.json"), squad(*((f"Anna met Bob {n}", qa("Anna", 0, str(n))) for n in range(4))))
    source = data.read_bytes()
    lab.score({str(n): "Anna" for n in range(4)}, data, name="anna")
    lab.score({str(n): "Bob" for n in range(4)}, data, name="bob")
    async with console(workspace, at_once=at_once) as user:
        await user.press("/", *"bob", "enter", "a", "I")
        await user.glance_at("Correct a label", "«Anna»", "run 2 (bob)")
        await user.press("]", "enter")
        await user.hear("Saved in labels/corrected")
        await user.press("escape", "escape", "asterisk", "c", "=", "enter")
        await user.see("75.00", "25.00", "accepted from the suggestions of run 2")
        await user.press("a")
        await user.see("4 of 4", "«Bob»")
    assert (data.read_bytes(), lab.run(2).f1) == (source, 0)


@pytest.mark.slow
async def test_from_a_folder_and_questions_through_labelling_to_a_verdict(workspace, lab, models, at_once):
    Path("ships").mkdir()
    for number in range(25):
        Path(f"ships/{number}.txt").write_text(f"Ship {number} was built by Anna Berg in 1843.")
    Path("questions.txt").write_text("Who built it?\n")
    async with console(workspace, (80, 24), at_once) as user:
        await user.press("f4", "I", *"questions.txt", "down", *"ships", "down", "ctrl+u", *"80", "enter")
        await user.glance_at("Held out: 0 of 20", "Train: 0 of 5")
        for _ in range(20):
            await user.press("/", *"anna", "enter", "right", "enter")
        await user.see("Held out: 20 of 20, F1 ±19")
        assert "A verdict needs" not in user.screen

        await user.press("n")
        await user.fill(model=f"{models['bert']}, {models['roberta']}")
        await user.press("ctrl+r")
        await user.until(lambda: [run.status for run in user.app.snapshot.runs.values()] == ["done"] * 2)
        await user.press("f2", "f2", "escape", "asterisk", "c")
        await user.see("reference", "20 entered by a person")
        (verdict,) = [row["verdict"] for row in lab.compare(1, 2).as_dict()["rows"][1:]]
        assert verdict in ("ahead", "behind", "better", "worse", "within noise")

        # One key accepts a suggestion, which only the questions that are not held out get.
        await user.press("f4", "f4", "I", "ctrl+o", "enter", "enter", "enter")
        await user.see("Train: 2 of 5", seconds=120)
    accepted = read_dataset(Path("labels/ships/train.labels")).examples
    assert [dict(example.columns)["label_origin"] for example in accepted] == ["accepted"] * 2
    assert set(answers_in("labels/ships/val.labels").values()) == {("Anna Berg",)}
