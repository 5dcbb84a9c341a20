"""Panes behind tabs in a small terminal, and side by side in a large one. The stylesheet decides which."""

from collections.abc import Mapping

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.widget import Widget
from textual.widgets import Tab, Tabs

from rqa_console.reports.render.text import one_line


class QuietTabs(Tabs, can_focus=False):
    """Keys and the mouse switch them, so they need no place in the focus order."""

    def __init__(self, titles: Mapping[str, str]) -> None:
        super().__init__(*(Tab(Text(one_line(title)), id=f"tab-{name}") for name, title in titles.items()))


class Panes(Vertical):
    def __init__(self, panes: Mapping[str, Widget]) -> None:
        super().__init__()
        self._panes = {title.lower(): pane for title, pane in panes.items()}
        self._tabs = QuietTabs({title.lower(): f"{number} {title}" for number, title in enumerate(panes, 1)})
        for title, pane in panes.items():
            pane.add_class("pane", title.lower())
            pane.border_title = title
        next(iter(panes.values())).add_class("-current")

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield Container(*self._panes.values(), classes="pane-area")

    def go_to(self, name: str) -> None:
        self._tabs.active = f"tab-{name}"

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        for name, pane in self._panes.items():
            pane.set_class(event.tab.id == f"tab-{name}", "-current")
            if pane.has_class("-current"):
                self.screen.set_focus(
                    next((w for w in pane.walk_children(Widget, with_self=True) if w.can_focus), None)
                )
