"""Panes that stand behind tabs in a small terminal, and are all shown in a large one. The stylesheet decides which."""

from collections.abc import Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal, Vertical
from textual.content import Content
from textual.style import Style
from textual.widget import Widget

from rqa_console.tui.widgets.live_text import FlowText


class Panes(Vertical):
    """Numbered panes, of which one is current. Each gets its title as a CSS class: "By data set" is `by-data-set`."""

    def __init__(self, panes: Mapping[str, Widget], sharing_a_row: int = 0) -> None:
        """The last `sharing_a_row` panes go in one container, where the stylesheet can set them side by side."""
        super().__init__()
        self._first_in_row = len(panes) - sharing_a_row
        self._titles = list(panes)
        self._panes = list(panes.values())
        self._tabs = FlowText(classes="pane-tabs")
        for number, (title, pane) in enumerate(panes.items(), 1):
            pane.add_class("pane", title.lower().replace(" ", "-"))
            pane.border_title = f"{number} {title}"

    def compose(self) -> ComposeResult:
        yield self._tabs
        with Container(classes="pane-area"):
            yield from self._panes[: self._first_in_row]
            if self._first_in_row < len(self._panes):
                yield Horizontal(*self._panes[self._first_in_row :], classes="pane-row")

    def on_mount(self) -> None:
        self._set_current(self._panes[0])

    def go_to(self, pane_number: int) -> None:
        """Show a pane, counted from 1, and focus the first of its widgets that can take the focus."""
        pane = self._panes[pane_number - 1]
        self._set_current(pane)
        widgets = pane.walk_children(Widget, with_self=True)
        focusable = (widget for widget in widgets if widget.can_focus and widget.display)
        self.screen.set_focus(next(focusable, None))

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        """Make the pane that holds the focus the current one."""
        if event.widget is not self.screen.focused:  # The focus has moved on since the event was sent.
            return
        for pane in self._panes:
            if pane.display and pane in event.widget.ancestors_with_self:
                self._set_current(pane)

    def _set_current(self, current: Widget) -> None:
        """Give one pane the class `-current` and highlight its tab. This widget gets a class such as `-pane-2`."""
        self.set_classes(f"-pane-{self._panes.index(current) + 1}")
        tabs = []
        for number, (title, pane) in enumerate(zip(self._titles, self._panes, strict=True), 1):
            pane.set_class(pane is current, "-current")
            style = "bold reverse" if pane is current else "dim"
            tab = Content.styled(f" {number} {title} ", style)
            tabs.append(tab.stylize(Style.from_meta({"@click": f"screen.pane({number})"})))
        self._tabs.show_entries(tabs)
