"""The keys of the labelling screen that select spans: by words, by lines and by searching."""

from bisect import bisect_left

from textual import on
from textual.binding import Binding, BindingType
from textual.widgets import Input

from engine.data.examples import Span
from rqa_console.tui.keys import bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.widgets.span_selector import SpanSelector
from rqa_console.tui.widgets.text_box import SearchBox

SELECTION_KEYS: list[BindingType] = [
    Binding("left", "move_end(-1)", "Span end", key_display="←→", tooltip="Move the span's end by a word"),
    Binding("right", "move_end(1)", show=False),
    bind("Find text", "Search the passage. The match is selected, so typing the answer is the quickest way to it."),
    bind("Start left", "Move the span's start back by a word, as shift+← does", "move_start(-1)", show=False),
    bind("Start right", "Move the span's start on by a word, as shift+→ does", "move_start(1)", show=False),
    Binding("shift+left", "move_start(-1)", show=False),
    Binding("shift+right", "move_start(1)", show=False),
    bind("To full stop", "Move the span's end to the end of the sentence", show=False),
    bind("Add span", "Keep this span, and select a further one", show=False),
    bind("Delete", "Drop the current span or, if there is none, the last one that was kept", show=False),
    Binding("up", "move_line(-1)", show=False),
    Binding("down", "move_line(1)", show=False),
    Binding("shift+up", "move_line(-1, True)", show=False),
    Binding("shift+down", "move_line(1, True)", show=False),
    Binding("pageup", "page(-1)", show=False),
    Binding("pagedown", "page(1)", show=False),
]


class SelectingScreen(LabScreen):
    """The actions of `SELECTION_KEYS`, on a passage with a search box."""

    AUTO_FOCUS = "SpanSelector"

    def __init__(self, heading: str) -> None:
        super().__init__(heading)
        self.selector = SpanSelector()
        self.search_box = SearchBox("Search the passage", self.selector)

    def selection_changed(self) -> None:
        """Called after the user has changed the spans."""
        raise NotImplementedError

    @on(SpanSelector.Changed)
    def _follow_mouse(self) -> None:
        self.selection_changed()

    def _select(self, span: Span | None, follow_end: bool = False) -> None:
        self.selector.select(span, follow_end)
        self.selection_changed()

    def _starting_point(self) -> Span:
        """Where a selection begins if there is none: at the word after the last kept span, or the first in view."""
        if self.selector.kept:
            end = self.selector.kept[-1].end
            return self.selector.words.around(Span(end, end))
        return self.selector.first_word_in_view()

    def action_move_end(self, words: int) -> None:
        current = self.selector.current
        self._select(self.selector.words.move_end(current, words) if current else self._starting_point(), True)

    def action_move_start(self, words: int) -> None:
        current = self.selector.current
        self._select(self.selector.words.move_start(current, words) if current else self._starting_point())

    def action_to_full_stop(self) -> None:
        self._select(self.selector.words.to_sentence_end(self.selector.current or self._starting_point()), True)

    def action_move_line(self, lines: int, only_the_end: bool = False) -> None:
        """Select the word on the next or the previous line or, with `only_the_end`, move the span's end there."""
        current = self.selector.current
        if current is None:
            self._select(self._starting_point())
            return
        word = self.selector.word_on_another_line(current.end - 1 if only_the_end else current.start, lines)
        self._select(Span(min(current.start, word.start), word.end) if only_the_end else word, only_the_end)

    def action_page(self, pages: int) -> None:
        self.selector.scroll_relative(y=pages * (self.selector.size.height - 1), animate=False, immediate=True)

    def action_add_span(self) -> None:
        self.selector.kept = self.selector.spans
        self._select(None)

    def action_delete(self) -> None:
        if self.selector.current is None:
            self.selector.kept = self.selector.kept[:-1]
        self._select(None)

    def action_find_text(self) -> None:
        self.search_box.value = ""
        self.search_box.open()

    @on(Input.Changed)
    def _search(self, event: Input.Changed) -> None:
        """Mark every match, and select the first from the top of the view."""
        self.selector.matches = self.selector.words.find(event.value)
        self.selector.refresh()
        if self.selector.matches:
            self._select_match(bisect_left(self.selector.matches, (self.selector.first_word_in_view().start,)))
        elif event.value.strip():  # Enter must not save what an earlier, shorter search had selected.
            self._select(None)

    def go_to_match(self, step: int) -> None:
        """Select the next match, or the previous one if `step` is -1."""
        current = self.selector.current or self._starting_point()
        if step > 0:
            self._select_match(bisect_left(self.selector.matches, (current.end,)))
        else:
            self._select_match(bisect_left(self.selector.matches, (current.start,)) - 1)

    def _select_match(self, index: int) -> None:
        matches = self.selector.matches
        self._select(self.selector.words.around(matches[index % len(matches)]))
