"""Panes behind tabs in a small terminal, and side by side in a large one. The stylesheet decides which."""

from collections.abc import Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from rqa_console.tui.widgets.lines import Flow


class Panes(Vertical):
    def __init__(self, panes: Mapping[str, Widget]) -> None:
        super().__init__()
        self._titles, self._panes = list(panes), list(panes.values())
        self._tabs = Flow(classes="pane-tabs")
        for number, (title, pane) in enumerate(panes.items(), 1):
            pane.add_class("pane", title.lower().replace(" ", "-"))
            pane.border_title = f"{number} {title}"

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield Container(*self._panes, classes="pane-area")

    def on_mount(self) -> None:
        self._mark(self._panes[0])

    def go_to(self, number: int) -> None:
        self._mark(pane := self._panes[number - 1])
        able = (w for w in pane.walk_children(Widget, with_self=True) if w.can_focus and w.display)
        self.screen.set_focus(next(able, None))

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        for pane in self._panes:
            if pane.display and event.widget is self.screen.focused and pane in event.widget.ancestors_with_self:
                self._mark(pane)

    def _mark(self, current: Widget) -> None:
        tabs = []
        for number, (title, pane) in enumerate(zip(self._titles, self._panes, strict=True), 1):
            pane.set_class(pane is current, "-current")
            tab = Content.styled(f" {number} {title} ", "bold reverse" if pane is current else "dim")
            tabs.append(tab.stylize(Style.from_meta({"@click": f"screen.pane({number})"})))
        self._tabs.show_entries(tabs)
