"""The screens that compare runs and show their answers."""

import re
from itertools import count

import pytest

from engine.events import Answered, AnsweredQuestion, Ended, Evaluated, Scored, StoredPrediction
from rqa_console.reports.figure_panels import COLOURS
from rqa_console.reports.render.passages import Bracketed, bracketed
from tests.support.console import console
from tests.support.graded import graded_run
from tests.support.runs import add, ended_run, queued_run, scores, started, stepped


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
        assert user.line_with("+50.0^").split()[5:8] == ["+0.0", "[0.0,", "0.0]"]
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


def listed_answers(user):
    """The first run's answer in each row of the screen of answers."""
    return [row.answers[0] for row in user.app.screen.listing.rows]


async def test_enter_on_each_row_of_a_breakdown_opens_exactly_its_answers(workspace):
    graded_run(
        workspace,
        [100.0, 0.0, 50.0, 50.0, 100.0],
        asked=["Who?", "Who is it?", "When?", "Who else?", "Why?"],
        with_em=True,
    )
    expected = {
        "too long": ["When?", "Who else?"],
        "elsewhere": ["Who is it?"],
        "who": ["Who?", "Who is it?", "Who else?"],
        "when": ["When?"],
    }
    async with console(workspace) as user:
        await user.press("enter", "2")
        for group, questions in expected.items():
            while f" {group} " not in user.line_with("▸"):
                await user.press("down")
            await user.press("enter")
            assert [answer.question for answer in listed_answers(user)] == questions
            await user.press("escape")


async def test_enter_on_a_cell_opens_its_data_set_for_each_seed(workspace):
    graded_run(workspace, [0.0] * 8, "plain")
    for seed, race_f1 in ((1, 100.0), (2, 50.0)):
        graded_run(workspace, [0.0, 0.0, race_f1, race_f1] * 2, f"edited-seed{seed}", augment="rd", seed=seed)
    async with console(workspace, (80, 24)) as user:
        await user.press("asterisk", "c", "2", "down", "right", "enter")
        await user.see("runs 1 and 2", "seed 1 of 2")
        assert [(answer.dataset, answer.id) for answer in listed_answers(user)] == [
            ("race", f"q{n}") for n in (2, 3, 6, 7)
        ]
        await user.press("greater_than_sign")
        await user.see("runs 1 and 3")
        assert [row.answers[1].f1 for row in user.app.screen.listing.rows] == [50.0] * 4


async def test_a_row_of_folds_opens_the_answers_of_every_fold(workspace):
    for name, lr in (("a", 0.1), ("b", 0.2)):
        for fold in (1, 2):
            graded_run(
                workspace, [1000 * lr - 100] * 4, f"{name}-fold{fold}", first=4 * fold, folds=2, fold=fold, lr=lr
            )
    async with console(workspace) as user:
        await user.press("asterisk", "c", "enter")
        assert sorted(int(answer.id[1:]) for answer in listed_answers(user)) == list(range(4, 12))


async def test_enter_on_a_reason_opens_the_questions_with_that_mistake(workspace):
    graded_run(workspace, [50.0, 100.0, 50.0, 100.0] * 20, "plain", with_em=True)
    graded_run(workspace, [100.0] * 80, "edited", augment="rd", with_em=True)
    async with console(workspace, (80, 24)) as user:
        await user.press("asterisk", "c", "3", "enter")
        assert [answer.mistake for answer in listed_answers(user)] == ["too long"] * 40


async def test_colour_says_only_whether_an_answer_is_right(workspace):
    graded_run(workspace, [0.0, 100.0], with_em=True)
    graded_run(workspace, [100.0, 0.0], with_em=True)
    async with console(workspace) as user:
        await user.press("asterisk", "a")
        colours = []
        for _ in range(2):
            passage = user.app.screen.query_one("PassageView")._text
            styles = {passage.plain[span.start]: str(span.style).split()[-1] for span in passage.spans}
            colours.append((styles["["], styles["{"]))
            await user.press("down")
    assert colours == [("red", "green"), ("green", "red")]


async def test_esc_clears_the_users_filters_before_it_leaves_the_answers(workspace):
    graded_run(workspace, [100.0, 0.0, 100.0, 0.0])
    async with console(workspace) as user:
        await user.press("a", "b", "slash", *"part 1", "enter")
        await user.see("1 of 4")
        await user.press("escape")
        await user.see("4 of 4")
        await user.press("escape")
        await user.lose_sight_of("Answers of")


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_a_running_run_shows_its_progress_its_scores_by_data_set_and_its_parents(workspace, paused, size):
    parent = ended_run(workspace, "parent", f1=30.0)
    child = add(queued_run(workspace, "child", parents=[parent], keep="best"), *started(total_steps=4))
    datasets = ("all", "duorc", "race")
    with child.leased():
        add(child, stepped(1), Evaluated(1, scores(40.0, datasets=datasets), kept=False))
        async with console(workspace, size) as user:
            await user.press("enter")
            await user.see("40.00", "20.00")
            assert re.search("running .* 25%  5s left", user.lines[2])
            assert re.search(r"parent( F1)? 30.00", user.screen)
            add(child, stepped(2), Evaluated(2, scores(46.0, datasets=datasets), kept=True))
            add(child, stepped(3), Evaluated(3, scores(47.0, datasets=datasets), kept=False))
            await user.see("+7.00", "kept step 2")
            assert user.line_with("val    duorc").split()[2:5] == ["3", "47.00", "23.50"]
            await user.press("left", "left")
            await user.see("at step 2", "+6.00", "46.00")


async def test_a_methods_seeds_are_one_line_with_a_range_in_the_same_colour_everywhere(workspace):
    ended_run(workspace, "unrelated", lr=0.5)
    ended_run(workspace, "plain", f1=10.0)
    for seed, f1 in ((1, 20.0), (2, 30.0), (3, 70.0)):
        ended_run(workspace, f"edited-seed{seed}", f1=f1, augment="rd", seed=seed)

    def colours():
        return [series.colour for series in user.app.screen.query("Chart").first().drawing.series]

    async with console(workspace, (160, 45)) as user:
        await user.press("space", "space", "c")
        await user.see("edited 40.00 (20.00 to 70.00)", "plain 10.00", "░")
        compared = colours()
        await user.press("down", "o")
        await user.see("Run 2 (plain)")
        assert colours() == compared[1:] == [COLOURS[1]]


def run_on(workspace, name, f1, numbers_by_data, *earlier_events, **fields):
    """A finished run that scores `f1` on each of the numbered questions of each (split, data set)."""
    run = add(queued_run(workspace, name, keep="last", **fields), *started(), *earlier_events)
    prediction = StoredPrediction(text="Ada" if f1 else "mill", start=0 if f1 else 10, f1=f1, em=f1)
    positions = {"val": count(), "test": count()}
    final_scores = []
    for (split, dataset), numbers in numbers_by_data.items():
        for number in numbers:
            asked = AnsweredQuestion(
                position=next(positions[split]),
                id=f"q{number}",
                question=f"Who built {number}?",
                answers=["Ada"],
                spans=[[0, 3]],
                predictions={"exact": prediction},
            )
            add(run, Answered(split, dataset, f"Ada built mill {number}.", [asked]))
        final_scores += [score | {"split": split} for score in scores(f1, datasets=[dataset])]
    for split in {split for split, _ in numbers_by_data}:
        final_scores += [score | {"split": split} for score in scores(f1, datasets=["all"])]
    return add(run, Scored(3, final_scores), Ended("done"))


async def test_a_cell_keeps_the_questions_that_another_data_set_has_too(workspace):
    for name, f1, lr in (("a", 100.0, 0.1), ("b", 0.0, 0.2)):
        run_on(workspace, name, f1, {("val", "full"): range(6), ("val", "subset"): (0, 1, 2, 20)}, lr=lr)
    async with console(workspace) as user:
        await user.press("asterisk", "c", "2", "right", "enter")
        assert [(answer.dataset, answer.id) for answer in listed_answers(user)] == [
            ("subset", f"q{number}") for number in (0, 1, 2, 20)
        ]


async def test_adding_a_second_run_keeps_the_split_that_is_shown(workspace):
    for name, f1 in (("a", 100.0), ("b", 0.0)):
        run_on(workspace, name, f1, {("val", "dev"): range(4), ("test", "final"): range(10, 16)})
    async with console(workspace, (120, 30)) as user:
        await user.press("enter", "enter", "v", "enter")
        await user.see("runs 2 and 1 · val · 4 of 4")


async def test_an_earlier_evaluations_score_does_not_open_the_final_answers(workspace):
    run_on(workspace, "a", 100.0, {("val", "race"): range(2)}, Evaluated(1, scores(25.0), kept=False))
    async with console(workspace) as user:
        await user.press("enter", "left", "enter")
        await user.hear("Only the answers of the kept step, 3, are stored")


async def test_a_cell_of_em_with_no_difference_opens_its_answers(workspace):
    for seed in (1, 2):
        graded_run(workspace, [100.0, 0.0] * 4, f"a-seed{seed}", with_em=True, seed=seed)
    async with console(workspace) as user:
        await user.press("asterisk", "c", "B", *"em", "enter", "2", "enter")
        assert [answer.dataset for answer in listed_answers(user)] == ["duorc"] * 4
