"""Runs' progress while they are followed: live bars in a terminal, plain lines elsewhere."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from engine import events
from rqa_console.cli.common import console
from rqa_console.event_log import Narrator
from rqa_console.reports.render.text import duration, one_line, printable
from rqa_console.reports.runs import halves_in_words
from rqa_console.workspace.views import Run

_MAX_BARS = 8


def _pace(loss: float, speed: float, seconds_left: float) -> str:
    return f"loss {loss:.3f} · {speed:,.0f} tokens/s · {duration(seconds_left)} left"


@dataclass
class _Meter:
    run: Run
    status: str
    task: str
    step: int
    task_share: float | None = None
    pace: str = ""
    scores: str = ""
    narrator: Narrator = field(default_factory=Narrator)

    def take(self, event: events.Event) -> None:
        match event:
            case events.Queued(reason):
                self.status, self.task = "queued", reason or "queued"
            case events.Started(step):
                self.status, self.task, self.step = "running", "starting", step
            case events.Progress(task, done, total):
                self.task, self.task_share = task, done / total if total else None
            case events.Stepped(step, loss, _, speed, seconds_left):
                self.task, self.task_share, self.step = "training", None, step
                self.pace = self.pace if loss is None else _pace(loss, speed, seconds_left)
            case events.Evaluated(_, scores):
                self.scores = f"F1 {scores[0]['f1']:.2f} · EM {scores[0]['em']:.2f}"
                self.scores += f" ({halves})" if (halves := halves_in_words(scores[0])) else ""
            case events.Ended(status):
                self.status = status

    def draw(self) -> RenderableType:
        total = self.narrator.total_steps
        share = self.step / total if total and self.step else self.task_share
        doing = self.task + ("" if self.task_share is None else f" {self.task_share:.0%}")
        line = Table.grid(padding=(0, 1))
        line.add_row(
            Text(one_line(f"{self.run.id} {self.run.name}")[:28], "bold"),
            ProgressBar(1, share or 0, width=20, pulse=share is None and self.status == "running"),
            Text(one_line(f"{self.step:,}/{total:,} {doing}" if total else doing)),
        )
        figures = " · ".join(filter(None, [self.scores, self.pace]))
        return Group(line, Text(f"  {figures}", "cyan")) if figures else line


class ProgressDisplay:
    """Takes the events of the runs that a command follows, and shows how far each is."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._meters: dict[int, _Meter] = {}
        self._tipped = False
        self.not_queued = 0
        """Runs that a study has yet to add."""

    def __contains__(self, run_id: int) -> bool:
        return run_id in self._meters

    def add(self, runs: Sequence[Run]) -> None:
        for run in runs:
            meter = _Meter(run, run.status, run.activity or run.status, run.step)
            meter.narrator.total_steps, meter.narrator.spec = run.total_steps, run.spec
            meter.scores = "" if run.f1 is None else f"F1 {run.f1:.2f} · EM {run.em:.2f}"
            if run.loss is not None and run.seconds_left is not None:
                meter.pace = _pace(run.loss, run.tokens_per_second or 0, run.seconds_left)
            self._meters = self._meters | {run.id: meter}  # A new dict, because another thread draws the old one.

    @contextmanager
    def shown(self) -> Iterator[None]:
        if self._console.is_interactive:
            with Live(console=self._console, get_renderable=self._draw, transient=True, refresh_per_second=4):
                yield
        else:
            yield

    def take(self, run_id: int, event: events.Event) -> None:
        meter = self._meters[run_id]
        meter.take(event)
        if isinstance(event, events.Prepared) and event.tip:  # Once, however many runs there are.
            if not self._tipped:
                self._console.print(Text(one_line(event.tip), "dim"), soft_wrap=True)
            self._tipped, event = True, replace(event, tip=None)
        line = meter.narrator.tell(event)
        worth_keeping = isinstance(event, events.Notice) or (isinstance(event, events.Ended) and len(self._meters) > 1)
        if line and (worth_keeping or not self._console.is_interactive):
            style = "yellow" if isinstance(event, events.Notice) else ""
            self._console.print(Text(printable(f"[{run_id} {one_line(meter.run.name)}] {line}"), style), soft_wrap=True)

        for warning in meter.narrator.new_warnings(event):
            self._console.print(Text(one_line(f"[{run_id} {meter.run.name}] {warning}"), "yellow"), soft_wrap=True)

    def _draw(self) -> RenderableType:
        meters = list(self._meters.values())
        running = [meter for meter in meters if meter.status == "running"]
        shown = running or [meter for meter in meters if meter.status == "queued"][:1]
        counts = Counter(meter.status for meter in meters) + Counter({"to come": self.not_queued})
        summary = [Text(", ".join(f"{count} {status}" for status, count in counts.items()), "dim")]
        return Group(*(meter.draw() for meter in shown[:_MAX_BARS]), *(summary if counts.total() > 1 else []))
