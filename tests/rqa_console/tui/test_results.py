"""The screens that compare runs and show their answers."""

from engine.events import Answered, AnsweredQuestion, Ended, Scored, StoredPrediction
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
        await user.see("+60.00", "These runs have no result, and are left out: 5 (queued)")
        await user.press("p", "enter", "enter")
        await user.see("F1 (alpha 0.2)")
        assert user.line_with(" rs ").split()[1:3] == ["60.00", "70.00"]
        await user.press("e", "enter")
        await user.see("Press Enter again to")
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
        await user.press("b")
        await user.see("4 of 6 · duorc")
        await user.press("slash", *"MILL 2", "enter")
        await user.see("2 of 6 · duorc · “MILL 2”")
        await user.press("slash", "escape", "v", "enter")
        await user.see("Answers of runs 2 and 1", "1 of 6", "part 2?", "«{Ada}» built [mill] 1.")


async def test_far_apart_answers_are_scrolled_into_view_in_turn(workspace):
    passage = "filler " * 900 + "Oslo " + "filler " * 900 + "Bergen" + " filler" * 900
    gold, guess = passage.index("Oslo"), passage.index("Bergen")
    prediction = StoredPrediction(text="Bergen", start=guess, f1=0.0, em=0.0)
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
        await user.press("right_square_bracket")
        await user.until(lambda: user.screen.count("[Bergen]") == 2, 30)


def test_brackets_nest_and_leave_the_passage_whole():
    marks = [Bracketed(0, 3, "", "«»"), Bracketed(0, 9, "", "[]"), Bracketed(4, 13, "", "{}")]
    assert bracketed("Ada built it.", marks).plain == "[«Ada» {built] it.}"


async def test_a_comparison_says_which_is_better_where_and_why(workspace):
    graded_run(workspace, [50.0] * 80, "plain")
    graded_run(workspace, [50.0, 50.0, 100.0, 100.0] * 20, "edited", augment="rd")
    async with console(workspace, (160, 45)) as user:
        await user.press("asterisk", "c")
        await user.see("edited (run 2) is ahead of plain (run 1): +25.00 F1", "Macro average", "too long", "Val F1")
        assert user.line_with("+50.0^").split()[1:5] == ["+0.0", "[0.0,", "0.0]", "+50.0^"]
        await user.press("3", "z")
        await user.lose_sight_of("Macro average")
        await user.see("too long")


async def test_in_a_small_terminal_both_runs_answers_are_listed(workspace):
    for text, f1 in (("", 0.0), ("Ada", 100.0)):
        prediction = StoredPrediction(text=text, start=0, f1=f1, em=0.0)
        asked = AnsweredQuestion(
            position=0, id="q", question="Who?", answers=["Ada"], spans=[[0, 3]], predictions={"exact": prediction}
        )
        add(
            queued_run(workspace),
            *started(),
            Answered("val", "race", "Ada did.", [asked]),
            Scored(3, scores(0)),
            Ended("done"),
        )
    async with console(workspace, (80, 24)) as user:
        await user.press("asterisk", "a")
        await user.see("Run 1 said", "Run 2 said")
        assert user.line_with("Who?").split()[-4:] == ["Ada", "(no", "answer)", "Ada"]
