"""The screens that compare runs and show their answers."""

from engine.events import Answered, AnsweredQuestion, Ended, Prediction, Scored
from rqa_console.reports.render.passages import Bracketed, bracketed
from tests.support.console import console
from tests.support.graded import graded_run
from tests.support.runs import add, queued_run, scores, started


async def test_pivot_and_export(workspace, rqa, paused):
    for augment in ("rd", "rs"):
        for alpha in (0.1, 0.2):
            graded_run(workspace, [100 * alpha + 50 * (augment == "rs")] * 4, augment=augment, alpha=alpha)
    queued_run(workspace)
    (workspace.root / "comparison.md").write_text("mine")
    async with console(workspace) as user:
        await user.press("asterisk", "c")
        await user.see("+60.00", "Left out, as they have no result: 5 (queued)")
        await user.press("p", "enter", "enter")
        await user.see("F1 (alpha 0.2)")
        assert user.line_with(" rs ").split()[1:3] == ["60.00", "70.00"]
        await user.press("e", "enter")
        await user.see("Enter again replaces it")
        assert (workspace.root / "comparison.md").read_text() == "mine"
        await user.press("enter")
        await user.hear("Wrote")
    same = rqa("compare", 1, 2, 3, 4, "--pivot", "augment,alpha", "--format", "md").out
    assert (workspace.root / "comparison.md").read_text().startswith(same.split("\n\n")[0])


async def test_filters_narrow_the_questions(workspace):
    graded_run(workspace, [100.0, 0.0, 100.0, 0.0, 100.0, 100.0])
    graded_run(workspace, [100.0, 0.0, 0.0, 0.0, 100.0, 100.0])
    async with console(workspace) as user:
        await user.press("a")
        await user.see("6 of 6")
        await user.press("d")
        await user.see("4 of 6 · duorc")
        await user.press("slash", *"MILL 2", "enter")
        await user.see("2 of 6 · duorc · “MILL 2”")
        await user.press("slash", "escape", "v", "enter")
        await user.see("Answers of runs 2 and 1", "1 of 6", "part 2?", "«{Ada}» built [mill] 1.")


async def test_far_apart_answers_are_scrolled_into_view_in_turn(workspace):
    passage = "filler " * 900 + "Oslo " + "filler " * 900 + "Bergen" + " filler" * 900
    gold, guess = passage.index("Oslo"), passage.index("Bergen")
    prediction = Prediction(text="Bergen", start=guess, f1=0.0, em=0.0)
    asked = AnsweredQuestion(
        position=0,
        id="q",
        question="Where?",
        answers=["Oslo"],
        spans=[[gold, gold + 4]],
        predictions={"exact": prediction},
    )
    add(
        queued_run(workspace),
        *started(),
        Answered("val", "race", passage, [asked]),
        Scored(3, scores(0)),
        Ended("done"),
    )
    async with console(workspace, (80, 24)) as user:
        await user.press("a")
        await user.until(lambda: user.screen.count("«Oslo»") == 2, 30)
        await user.press("n")
        await user.until(lambda: user.screen.count("[Bergen]") == 2, 30)


def test_brackets_nest_and_leave_the_passage_whole():
    marks = [Bracketed(0, 3, "", "«»"), Bracketed(0, 9, "", "[]"), Bracketed(4, 13, "", "{}")]
    assert bracketed("Ada built it.", marks).plain == "[«Ada» {built] it.}"
