"""The screen on which a person labels one question after another."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, cast, get_args

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input

from engine.data.examples import Span
from engine.data.io.label_file import REST
from rqa_console.lab.drafts import Draft, join_list
from rqa_console.lab.labelling_session import Item, LabellingSession, Order, Suggestion
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.dialogs import Picker, Prompt, PromptField
from rqa_console.tui.screens.labelling import status
from rqa_console.tui.screens.labelling.selecting import SELECTION_KEYS, SelectingScreen
from rqa_console.tui.screens.labelling.suggesting import suggest
from rqa_console.tui.widgets.cells import describe_run_choice
from rqa_console.tui.widgets.live_text import LiveText

_QUESTIONS_PREPARED = 2
_ORDERS = {
    "random": "an unbiased sample",
    "least confident": "first those that the first run is least sure of",
    "disagreement": "first those on which two runs differ most",
}
_SUGGEST_ON_HELD_OUT = "held out too"


class LabellingScreen(SelectingScreen):
    """A question above its passage, with the selected answer and any suggestions beneath."""

    ABOUT = (
        "Select the answer, and press Enter. ↑↓ select a word on another line, and shift+↑↓ move the span's end there. "
        "With the mouse, click or drag, and right-click to move the end. Each decision is saved before the next "
        "question shows. Held-out questions have no suggestions, since accepted ones would favour their model."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Save", "Save the selected answer, or accept the suggestion"),
        bind("No answer", "Save that the passage does not answer the question"),
        bind("Skip", "Put this question off until the others are done"),
        bind("Undo", "Take back your last decision"),
        *SELECTION_KEYS,
        bind("Next", "Select the search's next match or, with no search, the next suggestion", "step(1)"),
        bind("Previous", "Select the previous match or suggestion", "step(-1)", show=False),
        bind("Add question", "Write another question about this passage", show=False),
        bind("Choose runs", "Choose one or two runs to suggest answers"),
        bind("Sort", "Choose the order of the questions that are not held out", show=False),
        bind("Val/test", "Switch between the held-out questions and the rest", show=False),
        bind("New run", "Set up a run on the labels so far"),
    ]

    def __init__(self, session: LabellingSession, correcting: Item | None = None) -> None:
        """With `correcting`, the screen shows only that question, and closes once it is decided."""
        super().__init__("Correct a label" if correcting else "Labelling")
        self._session = session
        self._is_correcting = correcting is not None
        self._item = correcting
        self._run_ids: Sequence[int] = ()
        self._suggests_on_held_out = self._is_correcting
        self._chosen: int | None = None  # The index of the suggestion that the selection is, if it is one.
        self._progress = LiveText(id="summary")
        self._question = LiveText(id="question")
        self._answer = LiveText(id="answer")

    def compose_body(self) -> ComposeResult:
        yield from (self._progress, self._question, self.search_box)
        yield Vertical(self.selector, self._answer, id="body")

    def on_mount(self) -> None:
        for file in self._session.files:
            if file.damaged_lines:
                self.app.warn(
                    f"{file.path} has {file.damaged_lines:,} damaged or unfinished lines, which are left out."
                )
        self._change(lambda: self._item or self._session.next_item())

    def on_unmount(self) -> None:
        self._session.close()

    def on_resize(self) -> None:
        self._show_answer()

    def is_key_useful(self, action: str) -> bool:
        if self.search_box.has_focus:  # The screen's keys are typed as text there.
            return action in ("close", "clear", "help")
        if action in ("new_run", "choose_runs"):
            return not self._is_correcting and (self._item is None or not self._item.is_held_out)
        if action.startswith("step"):
            return bool(self.selector.matches or self._suggestions)
        return self._item is not None or action in ("back", "undo", "help", "quit")

    @property
    def _suggestions(self) -> Sequence[Suggestion]:
        """The suggestions that are shown for the current question."""
        if self._item is None or not self._may_suggest(self._item):
            return ()
        return self._session.suggestions.get(self._item.key, ())

    def _may_suggest(self, item: Item) -> bool:
        return bool(item.file.questions[item.key].text) and (self._suggests_on_held_out or not item.is_held_out)

    def _change(self, work: Callable[[], Item | None], spans: Sequence[Span] = ()) -> None:
        """Do `work` in a thread, and show the question that it returns. If it fails, the current one stays."""
        release_keys = self.app.key_queue.hold()

        def work_and_count() -> tuple[Item | None, str]:
            try:
                return work(), status.describe_progress(self._session)
            except BaseException:
                release_keys()
                raise

        def show(outcome: tuple[Item | None, str]) -> None:
            try:
                self._show_item(*outcome, spans)
            finally:
                release_keys()

        self.background.write(work_and_count, show, lambda message: self.app.warn(f"Not saved. {message}"))

    def _show_item(self, item: Item | None, progress: str, spans: Sequence[Span]) -> None:
        """Show a question with these spans selected, or else its label's, or else the best suggestion."""
        self._item = item
        self._chosen = None
        self._progress.show(Text(progress, "dim"))
        self.search_box.value = ""
        self.selector.show(item.example.passage if item else "")
        if item is None and self._is_correcting:
            path = self.lab.workspace.portable(self._session.files[0].path)
            self.app.show_notice(f"Saved in {path}. To rescore runs with it, press = in a comparison.")
            self.app.pop_screen()
            return
        if item is None:
            self._question.show(
                Text("No question is left to label. Press n to score or train a model on them.", "bold")
            )
        else:
            self._question.show(status.question_heading(item))
            self.selector.set_spans(spans or item.example.spans)
        if not self._is_correcting:
            part = "held out" if item and item.is_held_out else f"{self._session.order} order"
            self.show_title(f"Labelling · {part}" if item else "Labelling")
        self._fetch_suggestions()

    def _fetch_suggestions(self) -> None:
        """Offer the current question's suggestions once they are there. Keys wait for them, since Enter accepts."""
        item = self._item
        if item and self._run_ids and self._may_suggest(item) and item.key not in self._session.suggestions:
            self._answer.show(Text("Asking for suggestions…", "dim"))
            self.background.read("suggestions", *self._suggestion_call(item, self._fetch_suggestions))
            return
        is_untouched = not self.selector.spans and not self._is_correcting
        if is_untouched and self._suggestions:
            self._choose_suggestion(0)
        self._show_answer()
        self._prepare_suggestions()

    def _prepare_suggestions(self) -> None:
        """In the background, have the runs answer the next questions or, for an order that needs it, all of them."""
        item = self._item
        if item is None or not self._run_ids or not self._may_suggest(item) or not self.is_current:
            return
        upcoming = self._session.upcoming(item.file)
        if self._session.order == "random" or item.is_held_out:
            upcoming = upcoming[: 1 + _QUESTIONS_PREPARED]
        unasked = (other for other in upcoming if other.key not in self._session.suggestions)
        other = next(filter(self._may_suggest, unasked), None)
        if other:
            self.background.preview("next suggestions", *self._suggestion_call(other, self._prepare_suggestions))

    def _suggestion_call(
        self, item: Item, then: Callable[[], None]
    ) -> tuple[Callable[[], list[Suggestion]], Callable[[list[Suggestion]], None], Callable[[str], None]]:
        """The work, and the callbacks for its result and its error, that get a question's suggestions."""
        run_ids = self._run_ids

        def store(suggestions: list[Suggestion]) -> None:
            if run_ids == self._run_ids:
                self._session.suggestions[item.key] = suggestions
            then()

        def stop_suggesting(message: str) -> None:
            self.app.warn(f"There are no suggestions. {message}")
            self._run_ids = ()
            self._show_answer()

        runs = [self.runs[run_id] for run_id in run_ids if run_id in self.runs]
        return partial(suggest, self.app, runs, item.example), store, stop_suggesting

    def _choose_suggestion(self, index: int) -> None:
        self._chosen = index % len(self._suggestions)
        self.selector.set_spans(self._suggestions[self._chosen].spans)

    def selection_changed(self) -> None:
        self._chosen = None
        self._show_answer()

    @on(Input.Changed)
    def _follow_search(self) -> None:
        self.call_later(self._show_answer)  # By then the search has been made.

    def _show_answer(self) -> None:
        """Show what Enter would save, and the suggestions."""
        passage = self.selector.words.text
        width = self.size.width - 2
        lines = []
        if self._item and self._item.file.questions[self._item.key].text:
            lines.append(status.selection_line(passage, self.selector.spans, self._chosen is not None, width))
            lines += status.suggestion_lines(passage, self._suggestions, self._chosen, width)
        if self.search_box.value.strip():
            lines.append(Text(f"Matches: {len(self.selector.matches):,}. ] and [ go to the others.", "dim"))
        self._answer.show(Text("\n").join(lines))
        self.refresh_footer()

    def _decide(self, decide: Callable[[Item], None]) -> None:
        """Save a decision on the current question, and then show the next."""
        item = self._item

        def decide_and_go_on() -> Item | None:
            assert item
            decide(item)
            return None if self._is_correcting else self._session.next_item(item.file)

        if item:
            self._change(decide_and_go_on)

    def action_save(self) -> None:
        if self.selector.spans or self._chosen is not None:
            self._decide(partial(self._session.save, spans=self.selector.spans, shown=self._suggestions))
        elif self._item:
            self.app.warn("Nothing is selected. Press - if there is no answer.")

    def action_no_answer(self) -> None:
        self._decide(partial(self._session.save, spans=(), shown=self._suggestions))

    def action_skip(self) -> None:
        if self._is_correcting:
            self.app.pop_screen()
        else:
            self._decide(self._session.skip)

    def action_undo(self) -> None:
        undone_spans: list[Span] = []

        def undo() -> Item:
            item, undone_spans[:] = self._session.undo()
            return item

        self._change(undo, undone_spans)

    def action_step(self, step: int) -> None:
        if self.selector.matches:
            self.go_to_match(step)
        elif self._suggestions:
            self._choose_suggestion(0 if self._chosen is None else self._chosen + step)
            self._show_answer()

    def action_add_question(self) -> None:
        item = self._item
        if item:
            prompt = Prompt(
                "Add a question",
                [PromptField("Question")],
                lambda typed: self._session.add_question(item, typed["Question"]),
            )
            prompt.ask(self.app, lambda added: self._change(lambda: added))

    def action_val_test(self) -> None:
        others = [file for file in self._session.files if not self._item or file is not self._item.file]
        if others:
            self._change(partial(self._session.next_item, others[0]))

    def action_choose_runs(self) -> None:
        def use(chosen: list[str]) -> None:
            self._suggests_on_held_out = _SUGGEST_ON_HELD_OUT in chosen
            self._run_ids = [int(value) for value in chosen if value.isdigit()][-2:]
            self._session.suggestions = {}
            self._chosen = None
            if self._item and self._run_ids and self._item.is_held_out and not self._suggests_on_held_out:
                self.app.show_notice("Held-out questions get no suggestions. Press V for the rest.")
            self._fetch_suggestions()

        runs = [run for run in self.runs_newest_first() if run.status == "done" and run.recipe != "score"]
        choices = {str(run.id): describe_run_choice(run) for run in runs if not run.spec.get("probe")}
        choices["none"] = "no suggestions"
        choices[_SUGGEST_ON_HELD_OUT] = "tick it beside a run; the scores will then favour that run"
        if not self._is_correcting:
            Picker("Suggest answers with one or two runs", choices, multiple=True).ask(self.app, use)

    def action_sort(self) -> None:
        def use(chosen: list[str]) -> None:
            runs_needed = get_args(Order).index(chosen[0])
            if len(self._run_ids) < runs_needed:
                self.app.warn(
                    f"That order needs the answers of {('a run', 'two runs')[runs_needed - 1]}. Press ctrl+o."
                )
                return
            self._session.order = cast(Order, chosen[0])
            self._change(lambda: self._item, self.selector.spans)

        Picker("Order of the questions that are not held out", _ORDERS, select=self._session.order).ask(self.app, use)

    def action_new_run(self) -> None:
        """Open the form to fine-tune on the labels or, if only held-out questions have any, to score on them."""
        texts = {}
        for file in self._session.files:
            if self._session.counts(file)[0]:
                split = "train" if file.path.stem == REST else "val"
                texts[split] = join_list([self.lab.workspace.portable(file.path)])
        if texts:
            self.app.open_form(Draft("finetune" if "train" in texts else "eval", texts))
        else:
            self.app.warn("No question has a label yet.")
