"""Showing progress on standard error: live bars in a terminal or a notebook, and plain lines in a pipe.

`RunProgress` follows the events of queued runs. `TaskProgress` follows work that this process does itself.
"""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table as RichTable
from rich.text import Text

from engine import events
from rqa_console.event_log import SECONDS_BETWEEN_LINES, EventDescriber
from rqa_console.reports.render.console_link import CONSOLE_WIDTH, tell_console
from rqa_console.reports.render.terminal import make_console
from rqa_console.reports.render.text import format_duration, one_line, terminal_safe
from rqa_console.reports.runs import describe_answerability
from rqa_console.workspace.run import Run

_MAX_BARS = 8
_BAR_WIDTH = 20
_MAX_RUN_LABEL_LENGTH = 28
_REFRESHES_PER_SECOND = 4


class _ProgressDisplay(ABC):
    """A context manager that keeps redrawing `_draw()` where the output allows that, and erases it at the end."""

    def __init__(self) -> None:
        self._console = make_console(stderr=True)
        self._live_display = self._make_live()

    def __enter__(self) -> Self:
        """Start redrawing the bars. A pipe or a file has no live display, and gets no bars."""
        if self._live_display:
            self._live_display.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live_display:
            self._live_display.stop()

    @abstractmethod
    def _draw(self) -> RenderableType:
        """The bars as they are now. A background thread calls this."""

    def _print(self, line: str, style: str = "") -> None:
        """Print a line that stays on the screen."""
        self._console.print(Text(terminal_safe(line), style), soft_wrap=True)

    def _make_live(self) -> Live | None:
        """What redraws the bars, or None for a pipe or a file, where nothing can be redrawn."""
        if self._console.is_jupyter:
            return _NotebookLive(self._console, self._draw)
        if not self._console.is_interactive:
            return None
        return Live(
            console=self._console,
            get_renderable=self._draw,
            transient=True,
            refresh_per_second=_REFRESHES_PER_SECOND,
            redirect_stdout=sys.stdout.isatty(),  # Output that goes to a file must not end up above the bars.
        )


class _NotebookLive(Live):
    """Redraws one output of a notebook's cell. rich's own `Live` needs ipywidgets for that."""

    def __init__(self, console: Console, draw: Callable[[], RenderableType]) -> None:
        super().__init__(
            console=console,
            get_renderable=draw,
            transient=True,
            refresh_per_second=_REFRESHES_PER_SECOND,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._display_handle: Any = None  # Set by `start`. It replaces the content of the cell's output.

    def start(self, refresh: bool = False) -> None:
        """Add an empty output to the notebook's cell, and start redrawing it."""
        from IPython.display import display

        self._display_handle = display({"text/plain": ""}, raw=True, display_id=True)
        super().start(refresh)

    def refresh(self) -> None:
        # A notebook can display a `Padding`, but not a `Group`.
        self._display_handle.update(Padding(self.get_renderable(), 0))

    def stop(self) -> None:
        """Stop redrawing, and erase the bars from the notebook's cell."""
        # rich flushes its console when it stops, which would add a second, empty output to the cell.
        self.console.quiet = True
        super().stop()
        self.console.quiet = False
        with self._lock:  # The refreshing thread may be in the middle of its last update.
            self._display_handle.update({"text/plain": ""}, raw=True)


def _draw_bar(label: str, fraction: float | None, text: str, is_working: bool = True) -> RenderableType:
    """One line with a label, a bar and some text. The bar pulses while work goes on whose fraction done is unknown."""
    line = RichTable.grid(padding=(0, 1))
    bar = ProgressBar(total=1, completed=fraction or 0, width=_BAR_WIDTH, pulse=is_working and fraction is None)
    line.add_row(Text(label, "bold"), bar, Text(one_line(text)))
    return line


class TaskProgress(_ProgressDisplay):
    """Shows how far this process is with one task after another, such as downloads."""

    def __init__(self) -> None:
        self._task: _TaskBar | None = None
        super().__init__()

    def start_task(self, name: str) -> events.OnProgress:
        """Show a new task in place of the last. Returns the callback that takes its units done and its total."""
        task = _TaskBar(name)
        self._task = task
        last_printed_at = -math.inf

        def on_progress(done: int, total: int) -> None:
            nonlocal last_printed_at
            task.update(done, total)
            if CONSOLE_WIDTH:  # The console started this command, and draws the bar itself.
                tell_console(task=name, fraction=done / total if total else None)
                return
            # A pipe or a file cannot show a bar, so it gets a line every few seconds.
            if not self._live_display and time.monotonic() - last_printed_at >= SECONDS_BETWEEN_LINES:
                last_printed_at = time.monotonic()
                self._print(f"{name}: {done / total:.0%}" if total else name, "dim")

        return on_progress

    def _draw(self) -> RenderableType:
        return self._task.draw() if self._task else Group()


class _TaskBar:
    """The bar of one task, with an estimate of its time left."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._fraction: float | None = None
        self._text = ""  # Shown after the bar, such as "40% · 12s left".
        self._first_update: tuple[float, int] | None = None
        """The time and the units done at the first update. Speed is measured from there, to leave out the setup."""

    def update(self, done: int, total: int) -> None:
        """Record the units of work that are done. A `total` of 0 is unknown."""
        if not total:
            return
        now = time.monotonic()
        if self._first_update is None:
            self._first_update = (now, done)
        first_time, first_done = self._first_update

        self._fraction = done / total
        text = f"{self._fraction:.0%}"
        if done > first_done:
            seconds_per_unit = (now - first_time) / (done - first_done)
            text += f" · {format_duration((total - done) * seconds_per_unit)} left"
        self._text = text

    def draw(self) -> RenderableType:
        return _draw_bar(one_line(self._name), self._fraction, self._text)


class RunProgress(_ProgressDisplay):
    """Shows how far some runs are, from their events.

    Where there are bars, only warnings and the ends of runs are also printed as lines. In a pipe, every event of note
    is.
    """

    def __init__(self, runs: Sequence[Run] = (), announce_lone_run_end: bool = False) -> None:
        """Make a bar for each run.

        When one of several runs ends, a line says so. If there is only one bar, that is left to the caller, unless
        `announce_lone_run_end` is set.
        """
        self._bars = {run.id: _RunBar(run) for run in runs}
        self._announce_lone_run_end = announce_lone_run_end
        self._has_shown_tip = False  # A tip is advice on how to run faster on this machine.
        self.runs_to_come = 0
        """The number of runs that the followed studies have yet to queue."""
        super().__init__()

    def __contains__(self, run_id: int) -> bool:
        return run_id in self._bars

    def add_run(self, run: Run) -> None:
        # Make a new dict, because the drawing thread may be iterating over the old one.
        self._bars = self._bars | {run.id: _RunBar(run)}

    def show_event(self, run_id: int, event: events.Event) -> None:
        """Update a run's bar with one of its events, and print the lines that the event calls for."""
        bar = self._bars[run_id]
        bar.update(event)
        if isinstance(event, events.Progress):
            tell_console(task=event.task, fraction=event.done / event.total if event.total else None)

        # A tip is advice on how to run faster on this machine, so it is shown once, however many runs give it.
        if isinstance(event, events.Prepared) and event.tip:
            if not self._has_shown_tip:
                self._print(one_line(event.tip), "dim")
                self._has_shown_tip = True
            event = replace(event, tip=None)

        prefix = f"[{bar.label}]"
        line = bar.describer.describe(event)
        if line and self._needs_line(event):
            style = "yellow" if isinstance(event, events.Notice) else ""
            self._print(f"{prefix} {line}", style)
        for warning in bar.describer.new_warnings(event):
            self._print(f"{prefix} {one_line(warning)}", "yellow")

    def _needs_line(self, event: events.Event) -> bool:
        """Whether an event is printed as a line, and not only shown in its run's bar."""
        if not self._live_display:  # A pipe or a file has no bars.
            return True
        if isinstance(event, events.Ended):
            return len(self._bars) > 1 or self._announce_lone_run_end
        return isinstance(event, events.Notice)  # A warning should stay on the screen.

    def _draw(self) -> RenderableType:
        """The bars of the running runs, or else of the first queued one. With several runs, their counts follow."""
        bars = list(self._bars.values())
        running = [bar for bar in bars if bar.status == "running"]
        queued = [bar for bar in bars if bar.status == "queued"]
        visible = running[:_MAX_BARS] or queued[:1]
        lines = [bar.draw() for bar in visible]

        counts = Counter(bar.status for bar in bars)
        if self.runs_to_come:
            counts["to come"] = self.runs_to_come
        if counts.total() > 1:
            lines.append(Text(", ".join(f"{count} {status}" for status, count in counts.items()), "dim"))
        return Group(*lines)


class _RunBar:
    """The bar of one run, with its latest scores, loss and speed beneath it."""

    def __init__(self, run: Run) -> None:
        """Start the bar at the run's present state, since the run may be partway through."""
        self.label = one_line(f"{run.id} {run.name}")
        self.status: str = run.status
        self.describer = EventDescriber()  # Turns the run's events into lines of text.
        self.describer.total_steps = run.total_steps
        self.describer.spec = run.spec

        self._step = run.step
        self._task = run.activity or run.status  # What the run is doing now, such as "training".
        self._task_fraction: float | None = None
        self._scores_text = ""
        if run.f1 is not None:
            self._scores_text = f"F1 {run.f1:.2f} · EM {run.em:.2f}"
        self._training_text = ""
        if run.loss is not None and run.seconds_left is not None:
            self._training_text = _describe_training(run.loss, run.tokens_per_second or 0, run.seconds_left)

    def update(self, event: events.Event) -> None:
        """Update the status, step, current task and texts that the bar shows, from one of the run's events."""
        match event:
            case events.Queued(reason):
                self.status = "queued"
                self._task = reason or "queued"
            case events.Started(step):
                self.status = "running"
                self._task = "starting"
                self._step = step
            case events.Progress(task, done, total):
                self._task = task
                self._task_fraction = done / total if total else None
            case events.Stepped(step, loss, _, tokens_per_second, seconds_left):
                self._task = "training"
                self._task_fraction = None
                self._step = step
                if loss is not None:
                    self._training_text = _describe_training(loss, tokens_per_second, seconds_left)
            case events.Evaluated(_, [score_over_all_datasets, *_]):
                self._scores_text = _describe_scores(score_over_all_datasets)
            case events.Ended(status):
                self.status = status

    def draw(self) -> RenderableType:
        """The bar measures training steps once there are any, and the current task until then."""
        fraction = self._task_fraction
        text = self._task
        if fraction is not None:
            text += f" {fraction:.0%}"
        total_steps = self.describer.total_steps
        if total_steps:
            text = f"{self._step:,}/{total_steps:,} {text}"
            if self._step:
                fraction = self._step / total_steps

        bar = _draw_bar(self.label[:_MAX_RUN_LABEL_LENGTH], fraction, text, is_working=self.status == "running")
        details = " · ".join(filter(None, [self._scores_text, self._training_text]))
        if not details:
            return bar
        return Group(bar, Text(f"  {details}", "cyan"))


def _describe_training(loss: float, tokens_per_second: float, seconds_left: float) -> str:
    return f"loss {loss:.3f} · {tokens_per_second:,.0f} tokens/s · {format_duration(seconds_left)} left"


def _describe_scores(score: events.Score) -> str:
    """F1 and EM as text, with the has-answer and no-answer F1 if some questions have no answer."""
    text = f"F1 {score['f1']:.2f} · EM {score['em']:.2f}"
    answerability = describe_answerability(score)
    if answerability:
        text += f" ({answerability})"
    return text
