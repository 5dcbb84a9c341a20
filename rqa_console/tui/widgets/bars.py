"""The bars at the top and the bottom of a screen: the title, the machine's state, and the keys."""

from collections.abc import Callable, Iterator, Sequence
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

from engine.display import format_count
from rqa_console.reports.render.text import one_line, rough_duration
from rqa_console.tui.feed import MachineState
from rqa_console.tui.tabs import TAB_KEYS
from rqa_console.tui.widgets.cells import progress_bar, shorten
from rqa_console.tui.widgets.live_text import FlowText
from rqa_console.workspace.run import Run
from rqa_console.workspace.snapshot import Load, Snapshot

_MAX_BREADCRUMB_WIDTH = 24
_MAX_RUNNING_RUNS_NAMED = 4
_MAX_RUN_NAME_WIDTH = 18
_KEY_GAP = "  "
_ALWAYS_IN_FOOTER = ("help", "quit")


class ActiveKey(NamedTuple):
    """A key that works on the current screen."""

    label: str
    """The key as it is written for the user, such as `^r`."""
    binding: Binding
    owner: DOMNode
    """The widget, screen or app that has the key's action."""


def active_keys(screen: Screen[Any]) -> Iterator[ActiveKey]:
    """Yield the keys that work now and have a tooltip, one for each action. The screen's come before the app's."""
    seen_actions = set()
    for owner, binding, _, _ in screen.active_bindings.values():
        is_textuals_quit = binding.key == "ctrl+q"  # Built into Textual. The console lists its own key, q.
        if binding.tooltip and binding.action not in seen_actions and not is_textuals_quit:
            seen_actions.add(binding.action)
            yield ActiveKey(screen.app.get_key_display(binding), binding, owner)


class TitleBar(Widget):
    """Two lines: the tabs with a status at their right, and the breadcrumbs that lead to this screen."""

    def __init__(self) -> None:
        super().__init__()
        self._tab = "runs"
        self._breadcrumbs: Sequence[str] = [""]
        self._status = ""

    def show(self, tab: str, breadcrumbs: Sequence[str], status: str) -> None:
        if (tab, breadcrumbs, status) != (self._tab, self._breadcrumbs, self._status):
            self._tab = tab
            self._breadcrumbs = breadcrumbs
            self._status = status
            self.refresh()

    def render(self) -> Content:
        width = self.size.width
        lines = [self._tabs_line(width), self._breadcrumbs_line(width)]
        return Content("\n").join(line.truncate(width, ellipsis=True) for line in lines)

    def _tabs_line(self, width: int) -> Content:
        """The clickable tabs with the current one highlighted, and the status at the right edge."""
        line = Content.styled("rqa ", "bold")
        for name, key in TAB_KEYS.items():
            if name == self._tab:
                label = Content.styled(f" {key} {name.title()} ", "bold reverse")
            else:
                label = Content.assemble(" ", (key, "dim"), f" {name.title()} ")
            line += Content(" ") + label.stylize(Style.from_meta({"@click": f"app.tab({name!r})"}))
        room = width - line.cell_length
        status = shorten(self._status, max(2, room - 2))
        padding = " " * max(2, room - cell_len(status))
        return line + Content.styled(padding + status, "dim")

    def _breadcrumbs_line(self, width: int) -> Content:
        """The path to this screen. If it is too long, its start is cut off."""
        *earlier, current = self._breadcrumbs
        current = one_line(current)
        path = "".join(f"{shorten(crumb, _MAX_BREADCRUMB_WIDTH)} › " for crumb in earlier)  # noqa: RUF001
        if path and cell_len(path + current) > width:
            room = max(3, width - cell_len(current) - 1)
            path = "…" + path[-room:]
        return Content.assemble((path, "dim"), (current, "bold"))


class KeyBar(Widget):
    """A footer of one line: as many of the useful keys as fit, most important first, and Help and Quit at the right."""

    def __init__(self, is_useful: Callable[[str], bool]) -> None:
        """`is_useful` says whether to offer a key, given the name of its action."""
        super().__init__()
        self._is_useful = is_useful
        self._keys: list[ActiveKey] = []
        self._offered: list[ActiveKey] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._read_bindings())
        self._read_bindings()

    def _read_bindings(self) -> None:
        self._keys = [key for key in active_keys(self.screen) if key.binding.show]
        self.list_keys()

    def list_keys(self) -> None:
        """Choose the keys to offer again, as after the cursor has moved."""
        offered = [key for key in self._keys if self._is_useful(key.binding.action.partition("(")[0])]
        if offered != self._offered:
            self._offered = offered
            self.refresh()

    def render(self) -> Content:
        gap = Content(_KEY_GAP)
        right = gap.join(_key_entry(key) for key in self._offered if key.binding.action in _ALWAYS_IN_FOOTER)
        room = self.size.width - right.cell_length
        left = Content()
        for key in self._offered:
            entry = _key_entry(key) + gap
            if key.binding.action not in _ALWAYS_IN_FOOTER and left.cell_length + entry.cell_length <= room:
                left += entry
        return left + Content(" " * (room - left.cell_length)) + right


def _key_entry(key: ActiveKey) -> Content:
    """A key and its label, which presses the key when it is clicked."""
    entry = Content.assemble((key.label, "bold $footer-key-foreground"), " ", key.binding.description)
    return entry.stylize(Style.from_meta({"@click": f"app.simulate_key({key.binding.key!r})"}))


class MachineStrip(FlowText):
    """The state of the queue and the load of each device, above the table of runs."""

    def show_state(self, snapshot: Snapshot, machine: MachineState, is_scrolled: bool) -> None:
        """Show the state of the queue, and how busy each device is.

        Running runs are at the top of the table of runs. While that `is_scrolled` down, they are named here too.
        """
        entries = [_queue_entry(snapshot)]
        if is_scrolled:
            running = (run for run in snapshot.runs.values() if run.status == "running")
            entries += [_running_entry(run) for run in islice(running, _MAX_RUNNING_RUNS_NAMED)]
        # The devices are read less often than the runs, so some of their runs may have ended.
        measured_runs = [snapshot.runs[run_id] for run_id in machine.device_by_run if run_id in snapshot.runs]
        running_ids = [run.id for run in measured_runs if run.status == "running"]
        for load in machine.loads:
            run_ids = [run_id for run_id in running_ids if machine.device_by_run[run_id] == load.device]
            entries.append(_load_entry(load, run_ids))
        self.show_entries(entries)


def _queue_entry(snapshot: Snapshot) -> Text:
    """Text such as "12 runs: 1 running, 3 queued; queue ends in ~5m"."""
    if not snapshot.is_whole:  # Only the newest runs have been read, so the counts would be wrong.
        return Text("Reading the runs… ")
    # A study queues some of its runs only once the runs that they depend on have finished.
    not_queued = sum(study.not_queued for study in snapshot.studies.values() if study.active)
    counts = {"running": snapshot.running, "queued": snapshot.queued, "more in studies": not_queued}
    queue = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "queue empty"
    text = Text(f"{format_count(len(snapshot.runs), 'run')}: {queue}")
    if snapshot.is_paused:
        text.append("; queue paused (Q)", "bold yellow")
    elif snapshot.forecast.seconds:
        text.append(f"; queue ends in ~{rough_duration(snapshot.forecast.seconds)}")
    return text + " "


def _running_entry(run: Run) -> Text:
    """Text such as "▶ 7 finetune 40%"."""
    percent = f" {run.step / run.total_steps:.0%}" if run.total_steps else ""
    return Text(f"▶ {run.id} {shorten(run.name, _MAX_RUN_NAME_WIDTH)}{percent} ", "cyan")


def _load_entry(load: Load, run_ids: Sequence[int]) -> Text:
    """A device's name, its utilization if that is known, its memory in use, and the runs that are on it."""
    device, busy_percent, used_gb, total_gb = load
    utilization = Text()
    if busy_percent is not None:
        utilization = Text.assemble(progress_bar(busy_percent / 100, 5), f"{busy_percent:4.0f}% ")
    runs = "".join(f"▶ {run_id} " for run_id in run_ids)
    return Text.assemble((device, "bold"), " ", utilization, f"{used_gb:.1f}/{total_gb:.0f} GB ", (runs, "cyan"))
