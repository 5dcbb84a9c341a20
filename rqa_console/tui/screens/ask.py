"""A passage and a question, and two runs' answers side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Input, TextArea

from rqa_console.reports.render.passages import Highlight, excerpt
from rqa_console.reports.render.text import one_line, printable
from rqa_console.tui.keys import BACK, key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.text_box import TextBox
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.views import ListedRun

_STYLES = ("bold cyan", "bold magenta")
_MAX_QUESTIONS_OFFERED = 2000


class AskScreen(LabScreen):
    ABOUT = (
        "Type or paste a passage, Tab to the question, and press Enter. The models run on the CPU, in another "
        "process. A percentage is the model's confidence; C on a run shows how far to trust it."
    )
    TAB = "ask"
    AUTO_FOCUS = "TextBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("Pick question", "Take a question and its passage from those that the first run was scored on"),
        key("Choose runs", "Choose the one or two runs to ask"),
    ]

    def __init__(self) -> None:
        super().__init__("Ask")
        asked = self.app.asked
        self._passage = TextArea(printable(asked.passage), placeholder="Type or paste a passage.", compact=True)
        self._passage.cursor_blink = self._passage.highlight_cursor_line = False
        self._question = TextBox(asked.question, "Type a question, and press Enter.")
        self._answers = [Line(), Line()]
        self._sides = [VerticalScroll(line, classes="side", can_focus=False) for line in self._answers]
        self._runs: tuple[int, ...] | None = None

    def compose_body(self) -> ComposeResult:
        for title, box in (("Passage", self._passage), ("Question", self._question)):
            (frame := Vertical(box, id=title.lower())).border_title = title
            yield frame
        yield Horizontal(*self._sides, id="sides")

    @property
    def _able(self) -> list[ListedRun]:
        done = (run for _, run in sorted(self.runs.items(), reverse=True) if run.status == "done")
        return [run for run in done if '"probe": "' not in run.spec_json]  # A probe's run keeps no weights.

    def catch_up(self) -> None:
        chosen = tuple(run_id for run_id in self.app.asked.runs if run_id in self.runs)
        if (runs := chosen or self._runs or tuple(run.id for run in self._able[:2])) != self._runs:
            self._runs = runs
            self._ask()

    @on(TextArea.Changed)
    @on(Input.Changed)
    def _remember(self) -> None:
        self.app.asked = replace(self.app.asked, question=self._question.text, passage=self._passage.text)

    @on(Input.Submitted)
    def _ask(self) -> None:
        question, passage, runs = self._question.text, self._passage.text, self._runs or ()
        for place, (side, line) in enumerate(zip(self._sides, self._answers, strict=True)):
            run = self.runs.get(runs[place]) if place < len(runs) else None
            side.display, side.border_title = bool(run) or not place, Text(one_line(run.title) if run else "")
            if not run or not question.strip() or not passage.strip():
                line.show(Text("Its answer comes here." if run else "No run has finished yet.", "dim"))
                continue
            line.show(Text("Answering… The first time, it loads the model.", "dim"))
            work = partial(self.app.asker.ask, run.id, question, passage)
            self.background.read(
                f"side {place}", work, partial(self._show, place, passage), partial(self._refuse, place)
            )

    def _show(self, place: int, passage: str, reply: tuple[Sequence[dict[str, Any]], Sequence[str]]) -> None:
        found, warnings = reply
        lines = [
            Text.assemble(
                cells.bar(one["probability"], 6),
                f" {one['probability']:4.0%}  ",
                (one_line(one["text"]) or "(no answer)", "" if rank else _STYLES[place]),
            )
            for rank, one in enumerate(found)
        ]
        if text := found[0]["text"]:
            start, end = found[0]["start"], found[0]["end"]
            lines += [
                Text(),
                excerpt(f"{passage[:start]}[{text}]{passage[end:]}", [Highlight(start, end + 2, _STYLES[place])]),
            ]
        lines += [Text(f"warning: {one_line(warning)}", "yellow") for warning in warnings]
        self._answers[place].show(Text("\n").join(lines))

    def _refuse(self, place: int, why: str) -> None:
        self._answers[place].show(Text(f"✗ {printable(why)}", "red"))

    def action_choose_runs(self) -> None:
        def choose(chosen: list[str]) -> None:
            self.app.asked = replace(self.app.asked, runs=tuple(map(int, chosen[-2:])))
            self.catch_up()

        remarks = {str(run.id): f"{run.name} · F1 {cells.score(run.f1)}" for run in self._able}
        Picker("Ask which two?", remarks, several=True).ask(self.app, choose)

    def action_pick_question(self) -> None:
        def offer(answers: Sequence[Answer]) -> None:
            remarks = {str(number): f"{a.question}  ({a.dataset})" for number, a in enumerate(answers, 1)}
            if self.is_active:
                Picker("Questions", remarks).ask(self.app, lambda chosen: take(answers[int(chosen[0]) - 1]))

        def take(answer: Answer) -> None:
            self._passage.text = printable(answer.passage)
            self._question.set_text(answer.question)
            self._ask()

        def read() -> list[Answer]:
            return [row.answers[0] for row in self.lab.answer_sheet(runs[0]).rows[:_MAX_QUESTIONS_OFFERED]]

        if runs := self._runs or ():
            self.background.read("questions", read, offer)
