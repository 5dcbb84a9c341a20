"""The screen that lists a run's questions, with the gold and the predicted answers marked in each passage."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input

from engine.events import NO_DECODER
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.analysis.answer_sheet import AnswerFilter, AnswerSheet, GradedQuestion
from rqa_console.lab.answer_sheets import answer_sheet
from rqa_console.reports.render.passages import Bracketed
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, ZOOM, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.cells import NO_ANSWER, describe_run_choice, shorten
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.passage import GOLD_BRACKETS, GOLD_STYLE, MAX_QUESTION_LENGTH, PassageView, gold_marks
from rqa_console.tui.widgets.text_box import SearchBox
from rqa_console.workspace.answers import Answer

_PREDICTION_LOOKS = (("[]", "bold"), ("{}", "bold italic"))
"""The brackets and the type of the first run's answer, and of the second's. Colour only says how right they are."""
_MAX_REPLY_LENGTH = 300
_DEFAULT_DECODERS = ("exact", NO_DECODER)
_MAX_RUN_LABEL_WIDTH = 22
_MAX_DATASET_WIDTH = 20


class AnswersScreen(LabScreen):
    """The answers of one run, or of two side by side, in a list that can be filtered."""

    ABOUT = (
        "In the passage, «this» is the gold answer, [this] is the first run's answer and {this} is the second run's. "
        "Green is right, yellow is partly right and red is wrong. Press Tab to scroll the passage."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Wrong", "Switch between only the wrong answers and all answers"),
        bind("Disagree", "Switch between the questions that two runs answer differently and all questions"),
        bind("By data set", "Show one data set at a time, and then all again"),
        bind("Next seed", "Show the same questions as the next seed answered them"),
        bind("Filter", "Search the questions, answers and passages"),
        bind("Next", "Scroll the passage to the next marked answer"),
        bind("Ask", "Edit this question or its passage, and ask the runs again", show=False),
        bind("Label answers", "Correct this question's gold answer, in a copy of the data"),
        bind("Val/test", "Switch between the validation and the test answers, if the run has both", show=False),
        ZOOM,
    ]

    def __init__(self, selection: AnswerSelection) -> None:
        super().__init__("Answers")
        self._selection = selection
        self._seed_index = 0
        self._answer_filter = selection.answer_filter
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
        self._load_answers(self._selection, seed_index=0)

    @property
    def _run_ids(self) -> list[int]:
        """The run whose answers are shown for each method. With folds, the first stands for them."""
        return [source.run_ids[0] for source in self._selection.sources(self._seed_index)]

    def is_key_useful(self, action: str) -> bool:
        if action == "next_seed":
            return self._selection.seed_count > 1
        if action == "by_data_set":
            return self._answer_sheet is not None and len(self._answer_sheet.datasets) > 1
        return True

    def sync_with_workspace(self) -> None:
        deleted = [run_id for run_id in self._run_ids if run_id not in self.runs]
        if deleted:
            self.close_with_warning(f"Run {deleted[0]} has been deleted.")

    def clear_filter(self) -> bool:
        """Undo the user's filters, and keep those that the screen was opened with. Returns whether there were any."""
        if self._answer_filter == self._selection.answer_filter:
            return False
        super().clear_filter()
        self._answer_filter = self._selection.answer_filter
        self._change_filter()
        return True

    def _load_answers(self, selection: AnswerSelection, seed_index: int) -> None:
        """Read a seed's answers in the background. If that fails and no answers are shown yet, close the screen."""

        def show(sheet: AnswerSheet) -> None:
            if selection is not self._selection:
                self._answer_filter = replace(selection.answer_filter, words=self._answer_filter.words)
            self._selection = selection
            self._seed_index = seed_index
            self._answer_sheet = sheet
            self._change_filter()

        on_error = self.app.warn if self._answer_sheet else self.close_with_warning
        self.background.read("sheet", partial(answer_sheet, self.lab, selection, seed_index), show, on_error)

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
        if answer_filter == AnswerFilter(disagreeing=True):
            self.listing.empty_message = "The two runs give the same answer to every question. Press v to see them."
        first_row_key = rows[0].position if rows else None
        self.listing.show(rows, _columns(sheet), select=first_row_key)

        noun = "runs" if len(sheet.runs) > 1 else "run"
        sources = self._selection.sources(self._seed_index)
        run_ids = " and ".join("+".join(map(str, source.run_ids)) for source in sources)
        split = sheet.split  # "val" or "test".
        if sheet.decoder not in _DEFAULT_DECODERS:  # The decoder turns the model's logits into an answer span.
            split += f", {sheet.decoder} decoder"
        count = f"{len(rows):,} of {len(sheet.rows):,}"
        parts = [f"Answers of {noun} {run_ids}", split, count, self._selection.label, *answer_filter.described]
        if self._selection.seed_count > 1:
            is_one_fold = sheet.split == "test" and any(run.spec.get("folds") for run in sheet.runs)
            parts.append(f"{'fold' if is_one_fold else 'seed'} {self._seed_index + 1} of {self._selection.seed_count}")
        self.show_title(" · ".join(filter(None, parts)))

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
        labels = [f"{run.id} {shorten(run.name, _MAX_RUN_LABEL_WIDTH)}" for run in self._answer_sheet.runs]
        label_width = max(map(cell_len, ["gold", *labels])) + 2
        heading = Text.assemble((question, "bold"), "  ", (one_line(shown.dataset), "dim"))
        lines = [heading, _gold_line(set_cell_size("gold", label_width), shown)]
        marks = gold_marks(shown.gold_spans)
        for label, answer, (brackets, typeface) in zip(labels, row.answers, _PREDICTION_LOOKS, strict=False):
            _, colour = _grade_look(answer)
            style = f"{typeface} {colour}"
            line = _prediction_line(set_cell_size(label, label_width), answer, brackets, style)
            if answer.question != shown.question:
                line.append(one_line(f"  asked: {answer.question[:MAX_QUESTION_LENGTH]}"), "dim")
            if answer.passage != shown.passage:
                line.append("  passage differs", "dim")
            else:
                marks += [Bracketed(*span, style, brackets) for span in answer.spans]
            if answer.document:
                line.append(one_line(f"  from: {shorten(answer.document, _MAX_REPLY_LENGTH)}"), "dim")
            lines.append(line)
            if answer.reply and answer.reply.strip() != answer.text:
                reply = one_line(shorten(answer.reply.strip(), _MAX_REPLY_LENGTH))
                lines.append(Text(f"{'':{label_width}}replied: {reply}", "dim"))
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
        current = self._answer_filter.dataset
        next_index = (choices.index(current) + 1) % len(choices) if current in choices else 0
        self._change_filter(dataset=choices[next_index])

    def action_disagree(self) -> None:
        """Switch the filter for disagreements on or off. With only one run shown, ask for a second one."""

        def add_run(chosen: list[str]) -> None:
            methods = [
                *self._selection.methods,
                [self._selection.methods[0][0]._replace(run_ids=(int(chosen[0]),), split=None)],
            ]
            self._load_answers(replace(self._selection, methods=methods).filtered(disagreeing=True), self._seed_index)

        if len(self._run_ids) > 1:
            self._change_filter(disagreeing=not self._answer_filter.disagreeing)
            return
        others = [run for run in self.runs_newest_first() if run.status == "done" and run.id not in self._run_ids]
        choices = {str(run.id): describe_run_choice(run) for run in others}
        Picker("Show disagreements with which run?", choices).ask(self.app, add_run)

    def action_next_seed(self) -> None:
        self._load_answers(self._selection, (self._seed_index + 1) % self._selection.seed_count)

    def action_next(self) -> None:
        self._passage.scroll_to_next_mark()

    def action_ask(self) -> None:
        """Open the Ask screen with the current question and passage, to edit them and ask the runs again."""
        row = self.listing.current
        if row:
            shown = row.answers[-1]  # The last run's, whose question and passage are the ones on screen.
            self.app.open_ask(runs=tuple(self._run_ids[:2]), question=shown.question, passage=shown.passage)

    def action_label_answers(self) -> None:
        from rqa_console.tui.screens.labelling.opening import correct_label

        row = self.listing.current
        if row and self._answer_sheet:
            correct_label(self, self._answer_sheet.runs, self._answer_sheet.split, row.answers)

    def action_val_test(self) -> None:
        """Switch between the answers on the validation data and those on the test data."""
        if self._answer_sheet:
            other_split = "val" if self._answer_sheet.split == "test" else "test"
            methods = [[source._replace(split=other_split) for source in seeds] for seeds in self._selection.methods]
            # The selected questions belong to the split that is being left.
            answer_filter = replace(self._selection.answer_filter, dataset=None)
            self._load_answers(AnswerSelection(methods, answer_filter=answer_filter), self._seed_index)


def _in_brackets(text: str, brackets: str) -> str:
    opening, closing = brackets[0], brackets[1]
    return f"{opening}{one_line(text)}{closing}"


def _gold_line(label: str, answer: Answer) -> Text:
    """A line with the distinct gold answers of a question."""
    gold = " / ".join(dict.fromkeys(answer.gold)) or NO_ANSWER.plain
    if answer.gold:
        gold = _in_brackets(gold, GOLD_BRACKETS)
    return Text.assemble((label, "dim"), (gold, GOLD_STYLE))


def _prediction_line(label: str, answer: Answer, brackets: str, style: str) -> Text:
    """A line with a run's answer, its F1, and its kind of mistake."""
    prediction = _in_brackets(answer.text, brackets) if answer.text else NO_ANSWER.plain
    grade = f"  F1 {answer.f1:.0f}  {answer.mistake or ''}"
    return Text.assemble((label, "dim"), (prediction, style), (grade, "dim"))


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
    symbol, colour = _grade_look(answer)
    return Text(f"{symbol} {answer.f1:3.0f}", colour)


def _grade_look(answer: Answer) -> tuple[str, str]:
    """The symbol and the colour for an exact match, a partial match or a miss."""
    if answer.em:
        return "✓", "green"
    if answer.f1:
        return "~", "yellow"
    return "✗", "red"


def _prediction_cell(run_index: int, row: GradedQuestion, width: int) -> Text | str:
    return row.answers[run_index].text or NO_ANSWER


def _gold_cell(row: GradedQuestion, width: int) -> Text | str:
    """The question's first gold answer."""
    return next(iter(row.answers[0].gold), "") or NO_ANSWER
