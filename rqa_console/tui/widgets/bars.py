"""The lines at the top and the bottom of every screen."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import Screen
from textual.style import Style
from textual.widget import Widget

from rqa_console.reports.render.text import counted, one_line, rough_duration
from rqa_console.tui.widgets.cells import bar, shortened
from rqa_console.tui.widgets.lines import Flow
from rqa_console.workspace.views import Load, Snapshot

TABS = ("runs", "studies", "data", "ask")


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
    """The tabs, and beneath them the way to this screen."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: tuple[str, Sequence[str], str] = "runs", [""], ""

    def show(self, tab: str, crumbs: Sequence[str], aside: str) -> None:
        if (tab, crumbs, aside) != self._parts:
            self._parts = tab, crumbs, aside
            self.refresh()

    def render(self) -> Content:
        (tab, crumbs, aside), width = self._parts, self.size.width
        top = Content.styled("rqa ", "bold")
        for number, name in enumerate(TABS, 2):
            label = Content.assemble(" ", (f"F{number}", "" if name == tab else "dim"), f" {name.title()} ")
            label = label.stylize("bold reverse") if name == tab else label
            top += Content(" ") + label.stylize(Style.from_meta({"@click": f"app.tab({name!r})"}))
        aside = shortened(aside, max(2, width - top.cell_length - 2))
        top += Content.styled(" " * max(2, width - top.cell_length - cell_len(aside)) + aside, "dim")
        last = one_line(crumbs[-1])
        way = "".join(f"{shortened(crumb, 24)} › " for crumb in crumbs[:-1])  # noqa: RUF001
        way = way if cell_len(way + last) <= width or not way else f"…{way[-max(3, width - cell_len(last) - 1) :]}"
        lines = top, Content.assemble((way, "dim"), (last, "bold"))
        return Content("\n").join(line.truncate(width, ellipsis=True) for line in lines)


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
    def show_state(self, snapshot: Snapshot, loads: Sequence[Load], scrolled: bool) -> None:
        """Once the table is `scrolled` past the running runs, they are named here."""
        waiting = sum(study.not_queued for study in snapshot.studies.values() if study.active)
        counts = {"running": snapshot.running, "queued": snapshot.queued, "more in studies": waiting}
        queue = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "queue empty"
        queue += f"; queue ends in ~{rough_duration(seconds)}" if (seconds := snapshot.forecast.seconds) else ""
        entries = [
            Text(f"{counted(len(snapshot.runs), 'run')}: {queue} " if snapshot.is_whole else "Reading the runs… ")
        ]
        for run in islice((run for run in snapshot.runs.values() if run.status == "running"), 4 * bool(scrolled)):
            share = f" {run.step / run.total_steps:.0%}" if run.total_steps else ""
            entries.append(Text(f"▶ {run.id} {shortened(run.name, 18)}{share} ", "cyan"))
        for device, busy, used_gb, total_gb in loads:
            work = Text() if busy is None else Text.assemble(bar(busy / 100, 5), f"{busy:4.0f}% ")
            entries.append(Text.assemble((device, "bold"), " ", work, f"{used_gb:.1f}/{total_gb:.0f} GB "))
        self.show_entries(entries)
