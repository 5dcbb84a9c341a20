"""Some data's questions, each with its answer marked, and its counts, flaws and leaks."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input

from engine.augment import Passage
from engine.augment.operations import operations
from engine.augment.probes import CLEAN, probes
from engine.data.examples import DataSet, Example
from rqa_console.lab.drafts import Draft
from rqa_console.reports import augmentation
from rqa_console.reports.data_check import check, check_tables
from rqa_console.reports.render.passages import Bracketed
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import counted, one_line, printable
from rqa_console.tui.keys import BACK, ZOOM, key, pane_keys
from rqa_console.tui.screens.data.preparing import ask_to_convert, ask_to_split, without_command
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.paned import PanedScreen
from rqa_console.tui.widgets.cells import NO_ANSWER
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.passage import PassageView
from rqa_console.tui.widgets.search_box import SearchBox
from rqa_console.tui.widgets.tables import Tables

_GOLD = "underline green"
_MAX_QUESTION = 300


class _Row(NamedTuple):
    position: int
    dataset: DataSet
    example: Example

    @property
    def answer(self) -> Text:
        if not self.example.answers:
            return NO_ANSWER if self.dataset.labelled else Text("(not labelled)", "dim")
        lost = "  (not in the passage)" * self.example.unlocated
        return Text.assemble(one_line(" / ".join(dict.fromkeys(self.example.answers))), (lost, "yellow"))


class _Reading(NamedTuple):
    rows: list[_Row]
    summary: Text
    tables: list[Table]
    advice: str


class BrowsingScreen(PanedScreen):
    ABOUT = "In the passage «this» is the answer. Tab moves to the passage, to scroll it."
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *pane_keys("Questions", "Checks"),
        key("New run", "Compose a run that trains on this data"),
        key("Hold out", "Cut it into train, val and test"),
        key("Map columns", "Say which columns hold the question, the passage and the answer"),
        key("Edits", "Preview an augmentation or a probe on each question"),
        key("Ask", "Ask two runs this question", show=False),
        key("Filter", "List only questions, answers or passages with these words"),
        ZOOM,
    ]

    def __init__(self, entries: Sequence[str]) -> None:
        super().__init__(", ".join(entries))
        self._entries, self._problem, self._edit = entries, "", CLEAN
        self._rows: list[_Row] = []
        self.listing = Listing[_Row](lambda row: row.position)
        self.listing.when_empty = "Reading…"
        self._search = SearchBox("search questions, answers and passages", over=self.listing)
        self._summary, self._question = Line(id="summary"), Line(id="question")
        self._passage, self._checks = PassageView(), Tables()

    def compose_body(self) -> ComposeResult:
        yield from (self._summary, self._search)
        reading = Vertical(self._question, self._passage, id="reading")
        yield Panes({"Questions": Vertical(self.listing, reading), "Checks": self._checks})

    def on_mount(self) -> None:
        self.background.read("data", self._read, self._show, self._refuse)

    def _read(self) -> _Reading:
        datasets = self.lab.read_data(*self._entries)
        found = check(datasets)
        rows = [_Row(i, *pair) for i, pair in enumerate((d, e) for d in datasets for e in d.examples)]
        counts = [counted(found["questions"], "question"), counted(found["passages"], "passage")]
        if found["documents"] != found["passages"]:
            counts.append(counted(found["documents"], "document"))
        counts += [f"{found['unanswerable']:,} with no answer"] * bool(found["unanswerable"])
        flaws = sum(flaw.count for dataset in datasets for flaw in dataset.flaws.values())
        leaks = sum(pair["passages"] for pair in found["shared"])
        doubts = [counted(flaws, "flaw")] * bool(flaws) + [f"{counted(leaks, 'passage')} in two files"] * bool(leaks)
        advice = "\n".join(dataset.advice for dataset in datasets if dataset.advice)
        remark = (
            "  No column of answers was found. M maps the columns."
            if advice
            else f"  ! {', '.join(doubts)}: see 2" * bool(doubts)
        )
        return _Reading(rows, Text.assemble(" · ".join(counts), (remark, "yellow")), check_tables(found), advice)

    def _show(self, reading: _Reading) -> None:
        self._rows, self._problem = reading.rows, reading.advice
        self._summary.show(reading.summary)
        self._checks.show(*reading.tables)
        self.listing.when_empty = "No question has these words."
        self._filter()

    def _refuse(self, why: str) -> None:
        self._problem, self.listing.when_empty = why, ""
        self.listing.refresh()
        mend = "\n\nM maps its columns." * (without_command(why) != why or "--column" in why)
        self._summary.show(Text.assemble((f"✗ {printable(without_command(why))}", "red"), (mend, "bold")))

    @on(Input.Changed)
    def _filter(self) -> None:
        def sift(rows: Sequence[_Row], words: Sequence[str]) -> Sequence[_Row]:
            texts = ((row, " ".join([row.example.question, *row.example.answers, row.example.passage])) for row in rows)
            return [row for row, text in texts if all(word in text.casefold() for word in words)] if words else rows

        widest = max((len(row.dataset.name) for row in self._rows[:: len(self._rows) // 500 + 1]), default=0)
        columns = [
            ListColumn[_Row]("Question", 24, lambda row, _: row.example.question, wanted=36, widest=70),
            ListColumn[_Row]("Answer", 16, lambda row, _: row.answer, widest=50),
            ListColumn[_Row]("Data set", min(max(8, widest), 24), lambda row, _: row.dataset.name, rank=1),
        ]
        work = partial(sift, self._rows, self._search.value.casefold().split())
        self.background.read("rows", work, lambda rows: self.listing.show(rows, columns))

    @on(Listing.Moved)
    def _read_out(self) -> None:
        if (row := self.listing.current) is None:
            self._question.show(Text())
            self._passage.show("", [])
            return
        example, edited = row.example, self._edit != CLEAN
        legend = f"\n{self._edit}: {augmentation.LEGEND}" * edited
        self._question.show(
            Text.assemble((one_line(example.question[:_MAX_QUESTION]), "bold"), "  ", row.answer, (legend, "dim"))
        )
        if edited:
            work = partial(self.lab.preview_example, example, row.dataset, self._edit)
            self.background.read("edit", work, self._show_edit, lambda why: self._passage.show(why, []))
        else:
            self._passage.show(
                example.passage, [Bracketed(*span, _GOLD, "«»") for span in dict.fromkeys(example.spans)]
            )

    def _show_edit(self, passage: Passage) -> None:
        if self._edit != CLEAN:
            unchanged = "(It changes nothing here.) " * (not passage.marks and not passage.question)
            self._passage.show_text(Text.assemble((unchanged, "yellow"), augmentation.preview(passage, whole=True)))

    def action_edits(self) -> None:
        def choose(chosen: list[str]) -> None:
            self._edit = chosen[0]
            self.action_pane(1)
            self._read_out()

        remarks = {CLEAN: "as it is"} | dict.fromkeys(operations(), "augmentation")
        remarks |= {name: "probe" for name in probes() if name != CLEAN}
        remarks |= {"sr": "replace by synonyms", "ri": "insert synonyms", "rs": "swap words", "rd": "delete words"}
        Picker("Preview", remarks, at=self._edit).ask(self.app, choose)

    def action_filter(self) -> None:
        self.action_pane(1)
        self._search.open()

    def action_new_run(self) -> None:
        self.app.open_form(Draft.on(self._entries))

    def action_ask(self) -> None:
        if row := self.listing.current:
            self.app.open_ask(question=row.example.question, passage=row.example.passage)

    def action_map_columns(self) -> None:
        ask_to_convert(self.app, self._entries, self._problem, self._go_on_with)

    def action_hold_out(self) -> None:
        ask_to_split(self.app, self._entries, self._go_on_with)

    def _go_on_with(self, made: list[str]) -> None:
        self.app.jump("data", self.app.open_data, made)
