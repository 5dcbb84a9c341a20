"""The screen that lists a run's questions, with the gold and the predicted answers marked in each passage."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input

from engine.events import NO_DECODER
from rqa_console.analysis.answer_sheet import AnswerFilter, AnswerSheet, GradedQuestion
from rqa_console.lab.run_reports import answer_sheet
from rqa_console.reports.render.passages import Bracketed
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, ZOOM, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.cells import NO_ANSWER, format_score
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.passage import GOLD_BRACKETS, GOLD_STYLE, MAX_QUESTION_LENGTH, PassageView, gold_marks
from rqa_console.tui.widgets.text_box import SearchBox
from rqa_console.workspace.answers import Answer

_PREDICTION_LOOKS = (("[]", "bold cyan"), ("{}", "bold italic magenta"))
"""The brackets and the style of the first run's answer, and of the second's."""
_DEFAULT_DECODERS = ("exact", NO_DECODER)
_LABEL_WIDTH = 9
_MAX_DATASET_WIDTH = 20


class AnswersScreen(LabScreen):
    """The answers of one run, or of two side by side, in a list that can be filtered."""

    ABOUT = (
        "In the passage, «this» is the gold answer, [this] is the first run's answer and {this} is the second run's. "
        "An answer counts as wrong unless it matches a gold answer exactly. Press Tab to scroll the passage."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Wrong", "Switch between only the wrong answers and all answers"),
        bind("Disagree", "Switch between the questions that two runs answer differently and all questions"),
        bind("By data set", "Show one data set at a time, and then all again"),
        bind("Filter", "Search the questions, answers and passages"),
        bind("Next", "Scroll the passage to the next marked answer"),
        bind("Ask", "Edit this question or its passage, and ask the runs again", show=False),
        bind("Val/test", "Switch between the validation and the test answers, if the run has both", show=False),
        ZOOM,
    ]

    def __init__(self, run_ids: Sequence[int], decoder: str | None) -> None:
        super().__init__("Answers")
        self._run_ids = list(run_ids)
        self._decoder = decoder
        self._answer_filter = AnswerFilter(disagreeing=len(run_ids) > 1)
        self._answer_sheet: AnswerSheet | None = None
        self.listing = Listing[GradedQuestion](row_key=lambda row: row.position)
        self.listing.empty_message = "Reading the answers…"
        self._search_box = SearchBox("Search the questions, answers and passages", self.listing)
        self._question = LiveText(id="question")
        self._passage = PassageView()

    def compose_body(self) -> ComposeResult:
        details = Vertical(self._question, self._passage, id="details")
        yield self._search_box
        yield Vertical(self.listing, details, id="body")

    def on_mount(self) -> None:
        self._load_answers(self._run_ids)

    def sync_with_workspace(self) -> None:
        deleted = [run_id for run_id in self._run_ids if run_id not in self.runs]
        if deleted:
            self.close_with_warning(f"Run {deleted[0]} has been deleted.")

    def _load_answers(self, run_ids: Sequence[int], split: str | None = None) -> None:
        """Read the runs' answers in the background. If that fails and no answers are shown yet, close the screen."""

        def show(sheet: AnswerSheet) -> None:
            added_a_run = len(run_ids) > len(self._run_ids)
            self._run_ids = list(run_ids)
            self._answer_sheet = sheet
            # A second run is added to see where the two disagree, so that filter is switched on.
            self._change_filter(dataset=None, disagreeing=self._answer_filter.disagreeing or added_a_run)

        read = partial(answer_sheet, self.lab, *run_ids, split=split, decoder=self._decoder)
        on_error = self.app.warn if self._answer_sheet else self.close_with_warning
        self.background.read("sheet", read, show, on_error)

    def _change_filter(self, **changes: Any) -> None:
        """Replace fields of the `AnswerFilter`, and filter the questions again in the background."""
        self._answer_filter = replace(self._answer_filter, **changes)
        if self._answer_sheet:
            apply_filter = partial(self._answer_filter.apply, self._answer_sheet.rows)
            self.background.read(
                "rows", apply_filter, partial(self._show_rows, self._answer_sheet, self._answer_filter)
            )

    def _show_rows(self, sheet: AnswerSheet, answer_filter: AnswerFilter, rows: list[GradedQuestion]) -> None:
        """List the questions that passed the filter, from the top, and describe them in the title."""
        self.listing.empty_message = "No question matches these filters."
        first_row_key = rows[0].position if rows else None
        self.listing.show(rows, _columns(sheet), select=first_row_key)

        noun = "runs" if len(sheet.runs) > 1 else "run"
        run_ids = " and ".join(str(run.id) for run in sheet.runs)
        split = sheet.split  # "val" or "test".
        if sheet.decoder not in _DEFAULT_DECODERS:  # The decoder turns the model's logits into an answer span.
            split += f", {sheet.decoder} decoder"
        count = f"{len(rows):,} of {len(sheet.rows):,}"
        self.show_title(" · ".join([f"Answers of {noun} {run_ids}", split, count, *answer_filter.described]))

    @on(Listing.CursorMoved)
    def _show_current_question(self) -> None:
        """Show the question under the cursor, its gold and predicted answers, and its marked passage."""
        row = self.listing.current
        self.query_one("#details").visible = row is not None
        if row is None or self._answer_sheet is None:
            return
        # A row has an answer for each run. The last run's question and passage are shown, since that run may have
        # read a perturbed copy, such as one with typos, which then explains the answers.
        shown = row.answers[-1]
        question = one_line(shown.question[:MAX_QUESTION_LENGTH])
        lines = [Text.assemble((question, "bold"), "  ", (one_line(shown.dataset), "dim")), _gold_line(shown)]
        marks = gold_marks(shown.gold_spans)
        for run, answer, (brackets, style) in zip(
            self._answer_sheet.runs, row.answers, _PREDICTION_LOOKS, strict=False
        ):
            line = _prediction_line(run.id, answer, brackets, style)
            if answer.question != shown.question:
                line.append(one_line(f"  asked: {answer.question[:MAX_QUESTION_LENGTH]}"), "dim")
            if answer.passage != shown.passage:
                line.append("  read an edited passage", "dim")
            elif answer.span:
                marks.append(Bracketed(*answer.span, style, brackets))
            lines.append(line)
        self._question.show(Text("\n").join(lines))
        self._passage.show(shown.passage, marks)

    @on(Input.Changed)
    def _filter_by_words(self, event: Input.Changed) -> None:
        self._change_filter(words=event.value.strip())

    def action_filter(self) -> None:
        self._search_box.open()

    def action_wrong(self) -> None:
        self._change_filter(wrong=not self._answer_filter.wrong)

    def action_by_data_set(self) -> None:
        """Filter by the next data set or, after the last one, by none."""
        datasets = self._answer_sheet.datasets if self._answer_sheet else ()
        choices = [None, *datasets]
        next_index = (choices.index(self._answer_filter.dataset) + 1) % len(choices)
        self._change_filter(dataset=choices[next_index])

    def action_disagree(self) -> None:
        """Switch the filter for disagreements on or off. With only one run shown, ask for a second one."""

        def add_run(chosen: list[str]) -> None:
            self._load_answers([*self._run_ids, int(chosen[0])])

        if len(self._run_ids) > 1:
            self._change_filter(disagreeing=not self._answer_filter.disagreeing)
            return
        others = [run for run in self.runs_newest_first() if run.status == "done" and run.id not in self._run_ids]
        choices = {str(run.id): f"{run.name} · F1 {format_score(run.f1)}" for run in others}
        Picker("Show disagreements with which run?", choices).ask(self.app, add_run)

    def action_next(self) -> None:
        self._passage.scroll_to_next_mark()

    def action_ask(self) -> None:
        """Open the Ask screen with the current question and passage, to edit them and ask the runs again."""
        row = self.listing.current
        if row:
            shown = row.answers[-1]  # The last run's, whose question and passage are the ones on screen.
            self.app.open_ask(runs=tuple(self._run_ids[:2]), question=shown.question, passage=shown.passage)

    def action_val_test(self) -> None:
        """Switch between the answers on the validation data and those on the test data."""
        if self._answer_sheet:
            other_split = "val" if self._answer_sheet.split == "test" else "test"
            self._load_answers(self._run_ids, other_split)


def _in_brackets(text: str, brackets: str) -> str:
    opening, closing = brackets[0], brackets[1]
    return f"{opening}{one_line(text)}{closing}"


def _gold_line(answer: Answer) -> Text:
    """A line with the distinct gold answers of a question."""
    gold = " / ".join(dict.fromkeys(answer.gold)) or NO_ANSWER.plain
    if answer.gold:
        gold = _in_brackets(gold, GOLD_BRACKETS)
    return Text.assemble(("gold".ljust(_LABEL_WIDTH), "dim"), (gold, GOLD_STYLE))


def _prediction_line(run_id: int, answer: Answer, brackets: str, style: str) -> Text:
    """A line with a run's answer, its F1, and its kind of mistake."""
    prediction = _in_brackets(answer.text, brackets) if answer.text else NO_ANSWER.plain
    grade = f"  F1 {answer.f1:.0f}  {answer.mistake or ''}"
    return Text.assemble((f"run {run_id}".ljust(_LABEL_WIDTH), "dim"), (prediction, style), (grade, "dim"))


def _columns(sheet: AnswerSheet) -> list[ListColumn[GradedQuestion]]:
    """The list's columns: each run's F1, the question, the gold answer, each run's answer, and the data set."""
    f1_columns = []
    prediction_columns = []
    for index, run in enumerate(sheet.runs):
        title = f"Run {run.id}" if len(sheet.runs) > 1 else "F1"
        f1_columns.append(ListColumn(title, max(5, len(title)), partial(_f1_cell, index), align_right=True))
        prediction_columns.append(ListColumn(f"Run {run.id} said", 12, partial(_prediction_cell, index), max_width=30))
    dataset_width = min(_MAX_DATASET_WIDTH, max(map(len, ["Data set", *sheet.datasets])))
    return [
        *f1_columns,
        ListColumn("Question", 18, lambda row, _: row.answers[0].question, preferred_width=28, max_width=80),
        ListColumn("Gold", 11, _gold_cell, max_width=30),
        *prediction_columns,
        ListColumn("Data set", dataset_width, lambda row, _: row.answers[0].dataset, hide_priority=1),
    ]


def _f1_cell(run_index: int, row: GradedQuestion, width: int) -> Text:
    """One run's F1 on a question, after a symbol for an exact match, a partial match or a miss."""
    answer = row.answers[run_index]
    f1 = f"{answer.f1:3.0f}"
    if answer.em:
        return Text(f"✓ {f1}", "green")
    if answer.f1:
        return Text(f"~ {f1}", "yellow")
    return Text(f"✗ {f1}", "red")


def _prediction_cell(run_index: int, row: GradedQuestion, width: int) -> Text | str:
    return row.answers[run_index].text or NO_ANSWER


def _gold_cell(row: GradedQuestion, width: int) -> Text | str:
    """The question's first gold answer."""
    return next(iter(row.answers[0].gold), "") or NO_ANSWER
