"""The lines at the top and the bottom of every screen."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rich.text import Text
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import Screen
from textual.style import Style
from textual.widget import Widget

from rqa_console.reports.render.text import counted, one_line, rough_duration
from rqa_console.tui.widgets.cells import bar
from rqa_console.tui.widgets.lines import Flow
from rqa_console.workspace.views import Load, Snapshot


class Key(NamedTuple):
    shown: str
    binding: Binding
    owner: DOMNode


def keys_of(screen: Screen[Any]) -> Iterator[Key]:
    """The keys that work now and have a tooltip, each action once. The screen's come before the app's."""
    seen = set()
    for owner, binding, _, _ in screen.active_bindings.values():
        if binding.tooltip and binding.action not in seen and binding.key != "ctrl+q":
            seen.add(binding.action)
            yield Key(screen.app.get_key_display(binding), binding, owner)


class TitleBar(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._parts = "", ""

    def show(self, heading: str, aside: str) -> None:
        if (heading, aside) != self._parts:
            self._parts = heading, aside
            self.refresh()

    def render(self) -> Text:
        left, right = (
            Text.assemble(("rqa", "bold"), "  ", one_line(self._parts[0])),
            Text(one_line(self._parts[1]), "dim"),
        )
        left.truncate(self.size.width, overflow="ellipsis")
        room = self.size.width - left.cell_len
        return left + Text(" " * (room - right.cell_len)) + right if right.cell_len < room else left


class KeyBar(Flow):
    """Textual's footer is one line, and hides the keys that do not fit in 80 columns."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._list_keys())
        self._list_keys()

    def _list_keys(self) -> None:
        entries = [
            Content.assemble((shown, "bold $footer-key-foreground"), " ", binding.description).stylize(
                Style.from_meta({"@click": f"app.simulate_key({binding.key!r})"})
            )
            for shown, binding, _ in keys_of(self.screen)
            if binding.show
        ]
        self.show_entries(entries)


class MachineStrip(Flow):
    def show_state(self, snapshot: Snapshot, loads: Sequence[Load]) -> None:
        waiting = sum(study.not_queued for study in snapshot.studies.values() if study.active)
        counts = {"running": snapshot.running, "queued": snapshot.queued, "more in studies": waiting}
        queue = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "queue empty"
        queue += f"; queue ends in ~{rough_duration(seconds)}" if (seconds := snapshot.forecast.seconds) else ""
        entries = [Text(f"{counted(len(snapshot.runs), 'run')}: {queue} ")]
        for device, busy, used_gb, total_gb in loads:
            work = Text() if busy is None else Text.assemble(bar(busy / 100, 5), f"{busy:4.0f}% ")
            entries.append(Text.assemble((device, "bold"), " ", work, f"{used_gb:.1f}/{total_gb:.0f} GB "))
        self.show_entries(entries)
