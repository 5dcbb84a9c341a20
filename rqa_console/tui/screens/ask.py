"""The Ask tab: give a passage or files, and a question, and see two runs' answers side by side."""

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

from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.lab.answer_sheets import answer_sheet
from rqa_console.lab.drafts import split_list
from rqa_console.reports.citations import citation_lines
from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.widgets.cells import describe_run_choice, error_text
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.text_box import TextBox
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run

_MAX_QUESTIONS_OFFERED = 2000


class AskScreen(LabScreen):
    """Boxes for a passage and a question, above one side for each of two runs' answers."""

    ABOUT = (
        "Type or paste a passage, press Tab, type a question, and press Enter. To ask about documents instead, name "
        "files or folders in the last box. The models run on the CPU, in another process. Each percentage is the "
        "model's confidence. To see how far to trust it, go to Runs (F2) and press C on the run."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Pick question", "Choose a question and its passage from those that the first run was scored on"),
        bind("Choose runs", "Choose one or two runs to ask"),
    ]

    def __init__(self) -> None:
        super().__init__("Ask")
        inputs = self.app.ask_inputs
        self._passage = TextArea(terminal_safe(inputs.passage), placeholder="Type or paste a passage.", compact=True)
        self._passage.cursor_blink = False
        self._passage.highlight_cursor_line = False
        self._question = TextBox(inputs.question, "Type a question, and press Enter.")
        self._files = TextBox(inputs.files, "Files or folders to ask about, in place of the passage.")
        self._answer_texts = [LiveText(), LiveText()]
        self._answer_panels = [VerticalScroll(answer, classes="side", can_focus=False) for answer in self._answer_texts]
        self._run_ids: tuple[int, ...] | None = None  # The one or two runs to ask. None until they are chosen.

    def compose_body(self) -> ComposeResult:
        for title, box in (("Passage", self._passage), ("Question", self._question), ("Files", self._files)):
            frame = Vertical(box, id=title.lower())
            frame.border_title = title
            yield frame
        yield Horizontal(*self._answer_panels, id="sides")

    def on_mount(self) -> None:
        self._remember_inputs()
        self.set_focus(self._question if self._passage.text or self._files.text else self._passage)

    def _askable_runs(self) -> list[Run]:
        """The finished runs, newest first, except probes (evaluations on perturbed data), which keep no weights."""
        finished = [run for run in self.runs_newest_first() if run.status == "done"]
        return [run for run in finished if '"probe": "' not in run.spec_json]  # Quicker than parsing every spec.

    def sync_with_workspace(self) -> None:
        """Choose the runs to ask, and ask again if they have changed.

        They are the user's choice, or else the current ones, or else the two newest finished runs.
        """
        run_ids = tuple(run_id for run_id in self.app.ask_inputs.runs if run_id in self.runs)
        if not run_ids:
            # What the user types goes to an endpoint only if they chose its run.
            local_runs = [run for run in self._askable_runs() if '"endpoint": "' not in run.spec_json]
            run_ids = self._run_ids or tuple(run.id for run in local_runs[:2])
        if run_ids != self._run_ids:
            self._run_ids = run_ids
            self._ask_runs()

    @on(TextArea.Changed)
    @on(Input.Changed)
    def _remember_inputs(self) -> None:
        self.app.ask_inputs = replace(
            self.app.ask_inputs, question=self._question.text, passage=self._passage.text, files=self._files.text
        )
        self.query_one("#passage").display = not self._files.text.strip()

    @on(Input.Submitted)
    def _ask_runs(self) -> None:
        """Put the question to the first run for the left panel (side 0), and to any second for the right (side 1)."""
        run_ids = self._run_ids or ()
        for side in range(len(self._answer_panels)):
            run = self.runs.get(run_ids[side]) if side < len(run_ids) else None
            self._ask_run(side, run)

    def _ask_run(self, side: int, run: Run | None) -> None:
        """Ask a run in the background, and show its answer in the left panel (`side` 0) or the right one (1).

        Without a run, the left panel says so and the right one hides.
        """
        question = self._question.text
        passage = self._passage.text
        files = split_list(self._files.text)
        self._answer_panels[side].display = run is not None or side == 0
        self._answer_panels[side].border_title = Text(one_line(run.title) if run else "")
        if not run:
            self._answer_texts[side].show(Text("No run has finished yet.", "dim"))
        elif not question.strip() or not (passage.strip() or files):
            self._answer_texts[side].show(Text("The answer will appear here.", "dim"))
        else:
            self._answer_texts[side].show(Text("Answering… The first question also loads the model.", "dim"))
            ask = partial(self.app.answer_client.ask, run.id, question, passage, files)
            show_reply = partial(self._show_reply, side)
            self.background.preview(f"side {side}", ask, show_reply, partial(self._show_error, side))

    def _show_reply(self, side: int, reply: tuple[Sequence[Any], Sequence[str], bool, Sequence[int] | None]) -> None:
        """Show a run's answers, and any warnings, in the left panel (`side` 0) or the right one (1)."""
        from engine.documents.citations import Citation, Citations, Coverage

        answers, warnings, has_parts, coverage = reply
        citations = Citations(Citation(**answer) for answer in answers)
        citations.coverage = Coverage(*coverage) if coverage else None
        lines = [line for line, _ in citation_lines(citations, has_parts)]
        lines += [Text(f"warning: {one_line(warning)}", "yellow") for warning in warnings]
        self._answer_texts[side].show(Text("\n").join(lines))

    def _show_error(self, side: int, message: str) -> None:
        self._answer_texts[side].show(error_text(message))

    def action_choose_runs(self) -> None:
        def use_last_two(chosen: list[str]) -> None:
            run_ids = tuple(int(run_id) for run_id in chosen[-2:])
            self.app.ask_inputs = replace(self.app.ask_inputs, runs=run_ids)
            self.sync_with_workspace()

        choices = {str(run.id): describe_run_choice(run) for run in self._askable_runs()}
        Picker("Choose one or two runs to ask", choices, multiple=True).ask(self.app, use_last_two)

    def action_pick_question(self) -> None:
        """Offer the questions that the first run was scored on, and ask the chosen one."""

        def read_questions(run_id: int) -> list[Answer]:
            rows = answer_sheet(self.lab, AnswerSelection.of_runs(run_id)).rows[:_MAX_QUESTIONS_OFFERED]
            return [row.answers[0] for row in rows]

        if self._run_ids:
            self.background.read("questions", partial(read_questions, self._run_ids[0]), self._offer_questions)

    def _offer_questions(self, answers: Sequence[Answer]) -> None:
        """Let the user pick one of the answers' questions, and then fill the boxes with it and ask it."""
        answers_by_number = {str(number): answer for number, answer in enumerate(answers, 1)}

        def ask_chosen(chosen: list[str]) -> None:
            answer = answers_by_number[chosen[0]]
            self._passage.text = terminal_safe(answer.passage)
            self._files.set_text("")
            self._question.set_text(answer.question)
            self.set_focus(self._question)
            self._ask_runs()

        if self.is_active:
            choices = {number: f"{answer.question}  ({answer.dataset})" for number, answer in answers_by_number.items()}
            Picker("Questions", choices).ask(self.app, ask_chosen)
