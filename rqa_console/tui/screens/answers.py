"""Each question, with the gold and the predicted answers marked in its passage."""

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
from rqa_console.reports.render.passages import Bracketed
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, ZOOM, key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.passage import PassageView
from rqa_console.tui.widgets.search_box import SearchBox

_GOLD = "«»", "underline green"
_PREDICTED = (("[]", "bold cyan"), ("{}", "bold italic magenta"))
_MAX_QUESTION = 300


class AnswersScreen(LabScreen):
    ABOUT = (
        "In the passage «this» is the gold answer, [this] is the first run's and {this} the second's. "
        "An answer is wrong unless it matches a gold one exactly. Tab moves to the passage, to scroll it."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("Wrong", "List only wrong answers, or all"),
        key("Disagree", "List only where two runs answer differently, or all"),
        key("By data set", "List each data set in turn, then all"),
        key("Filter", "List only questions, answers or passages with these words"),
        key("Next", "Scroll the passage to the next marked answer"),
        key("Ask", "Change this question or its passage, and ask again", show=False),
        key("Val/test", "Show the other split, where a run has both", show=False),
        ZOOM,
    ]

    def __init__(self, run_ids: Sequence[int], decoder: str | None) -> None:
        super().__init__("Answers")
        self._ids, self._decoder, self._sieve = list(run_ids), decoder, AnswerFilter(disagreeing=len(run_ids) > 1)
        self._sheet: AnswerSheet | None = None
        self.listing = Listing[GradedQuestion](lambda row: row.position)
        self.listing.when_empty = "Reading the answers…"
        self._search = SearchBox("search questions, answers and passages", over=self.listing)
        self._question, self._passage = Line(id="question"), PassageView()

    def compose_body(self) -> ComposeResult:
        yield self._search
        yield Vertical(self.listing, Vertical(self._question, self._passage, id="reading"), id="body")

    def on_mount(self) -> None:
        self._load(self._ids)

    def catch_up(self) -> None:
        if gone := [run_id for run_id in self._ids if run_id not in self.runs]:
            self.leave(f"Run {gone[0]} has been deleted.")

    def _load(self, ids: Sequence[int], split: str | None = None) -> None:
        def show(sheet: AnswerSheet) -> None:
            added_a_run, self._ids, self._sheet = len(ids) > len(self._ids), list(ids), sheet
            self._sift(dataset=None, disagreeing=self._sieve.disagreeing or added_a_run)

        work = partial(self.lab.answer_sheet, *ids, split=split, decoder=self._decoder)
        self.background.read("sheet", work, show, self.app.warn if self._sheet else self.leave)

    def _sift(self, **changes: Any) -> None:
        self._sieve = sieve = replace(self._sieve, **changes)
        if sheet := self._sheet:
            self.background.read("rows", partial(sieve.apply, sheet.rows), partial(self._list, sheet, sieve))

    def _list(self, sheet: AnswerSheet, sieve: AnswerFilter, rows: list[GradedQuestion]) -> None:
        self.listing.when_empty = "No question passes these filters."
        self.listing.show(rows, _columns(sheet), at=rows[0].position if rows else None)
        whose = f"run{'s' * (len(sheet.runs) > 1)} {' and '.join(str(run.id) for run in sheet.runs)}"
        scope = sheet.split if sheet.decoder == NO_DECODER else f"{sheet.split}, {sheet.decoder}"
        parts = [f"Answers of {whose}", scope, f"{len(rows):,} of {len(sheet.rows):,}"]
        self.show_title(" · ".join([*parts, *sieve.described]))

    @on(Listing.Moved)
    def _read_out(self) -> None:
        row = self.listing.current
        self.query_one("#reading").visible = row is not None
        if row is None or self._sheet is None:
            return
        asked = row.answers[-1]  # Of a clean run and a probed one, it is the probed text that explains the answers.
        gold = " / ".join(dict.fromkeys(asked.gold)) or "(no answer)"
        lines = [
            Text.assemble((one_line(asked.question[:_MAX_QUESTION]), "bold"), "  ", (one_line(asked.dataset), "dim"))
        ]
        marks = []
        for run, answer, (brackets, style) in zip(self._sheet.runs, row.answers, _PREDICTED, strict=False):
            said = one_line(answer.text).join(brackets) if answer.text else "(no answer)"
            lines.append(
                Text.assemble(
                    (f"run {run.id}".ljust(9), "dim"),
                    (said, style),
                    (f"  F1 {answer.f1:.0f}  {answer.mistake or ''}", "dim"),
                )
            )
            if answer.question != asked.question:
                lines[-1].append(one_line(f"  asked: {answer.question[:_MAX_QUESTION]}"), "dim")
            if answer.passage != asked.passage:
                lines[-1].append("  read another form of the passage", "dim")
            elif answer.span:
                marks.append(Bracketed(*answer.span, style, brackets))
        lines.insert(
            1,
            Text.assemble(
                ("gold".ljust(9), "dim"), (one_line(gold).join(_GOLD[0] if asked.gold else ("", "")), _GOLD[1])
            ),
        )
        spans = dict.fromkeys((start, end) for start, end in asked.gold_spans)
        self._question.show(Text("\n").join(lines))
        self._passage.show(asked.passage, [*(Bracketed(*span, _GOLD[1], _GOLD[0]) for span in spans), *marks])

    @on(Input.Changed)
    def _filter(self, event: Input.Changed) -> None:
        self._sift(words=event.value.strip())

    def action_filter(self) -> None:
        self._search.open()

    def action_wrong(self) -> None:
        self._sift(wrong=not self._sieve.wrong)

    def action_by_data_set(self) -> None:
        names = [None, *(self._sheet.datasets if self._sheet else ())]
        self._sift(dataset=names[(names.index(self._sieve.dataset) + 1) % len(names)])

    def action_disagree(self) -> None:
        if len(self._ids) > 1:
            self._sift(disagreeing=not self._sieve.disagreeing)
            return
        done = (run for _, run in sorted(self.runs.items(), reverse=True) if run.status == "done")
        others = {str(run.id): f"{run.name} · F1 {cells.score(run.f1)}" for run in done if run.id not in self._ids}
        picker = Picker("Disagreements with which run?", others)
        picker.ask(self.app, lambda chosen: self._load([*self._ids, int(chosen[0])]))

    def action_next(self) -> None:
        self._passage.next_mark()

    def action_ask(self) -> None:
        if row := self.listing.current:
            asked = row.answers[-1]
            self.app.open_ask(runs=tuple(self._ids[:2]), question=asked.question, passage=asked.passage)

    def action_val_test(self) -> None:
        if self._sheet:
            self._load(self._ids, split="val" if self._sheet.split == "test" else "test")


def _columns(sheet: AnswerSheet) -> list[ListColumn[GradedQuestion]]:
    def grade(side: int, row: GradedQuestion, width: int) -> Text:
        answer = row.answers[side]
        sign, style = ("✓", "green") if answer.em else ("~", "yellow") if answer.f1 else ("✗", "red")
        return Text(f"{sign} {answer.f1:3.0f}", style)

    def said(side: int, row: GradedQuestion, width: int) -> Text | str:
        return row.answers[side].text or cells.NO_ANSWER

    titles = [f"Run {run.id}" for run in sheet.runs] if len(sheet.runs) > 1 else ["F1"]
    widest_name = min(20, max(map(len, sheet.datasets), default=0))
    return [
        *(ListColumn(title, max(5, len(title)), partial(grade, side), right=True) for side, title in enumerate(titles)),
        ListColumn("Question", 18, lambda row, _: row.answers[0].question, wanted=28, widest=80),
        ListColumn("Gold", 11, lambda row, _: "".join(row.answers[0].gold[:1]) or cells.NO_ANSWER, widest=30),
        *(ListColumn(f"Run {run.id} said", 12, partial(said, side), widest=30) for side, run in enumerate(sheet.runs)),
        ListColumn("Data set", max(8, widest_name), lambda row, _: row.answers[0].dataset, rank=1),
    ]
