"""Events as plain lines, for a run's log and for output that goes to a pipe."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from engine import events
from engine.evaluation.diagnosis import LOSSES_AT_EACH_END, SUSPECT, Losses, diagnose
from rqa_console.reports.render.text import counted, duration, one_line
from rqa_console.reports.runs import halves_in_words

SECONDS_BETWEEN_LINES = 10.0


class Narrator:
    """Turns one run's events into lines, and holds back those that come too often."""

    def __init__(self) -> None:
        self.spec: Mapping[str, Any] = {}
        self.total_steps: int | None = None
        self._told_at = 0.0
        self._stepped_at = 0.0
        self._first_losses: list[float] = []
        self._latest_losses: deque[float] = deque(maxlen=LOSSES_AT_EACH_END)
        self._warned_of: set[str] = set()

    def tell(self, event: events.Event) -> str | None:
        """None for events that need no line, and for progress that comes too soon after the last."""
        line = self._describe(event)
        if line is None:
            return None
        self._told_at = event.time
        return one_line(line)

    def new_warnings(self, event: events.Event) -> list[str]:
        """Each kind is told once, at the first evaluation after step 0 that shows it."""
        if isinstance(event, events.Stepped) and event.loss is not None:
            self._first_losses += [event.loss] * (event.step == len(self._first_losses) + 1 <= LOSSES_AT_EACH_END)
            self._latest_losses.append(event.loss)
        if not (isinstance(event, events.Evaluated) and event.step and event.scores):
            return []
        found = diagnose(self.spec, event.scores[0], Losses(self._first_losses, self._latest_losses, event.step))
        new = {
            warning["kind"]: warning["message"] for warning in found if warning["kind"] in {*SUSPECT} - self._warned_of
        }
        self._warned_of |= new.keys()
        return [f"warning at step {event.step:,}: {message}" for message in new.values()]

    def _describe(self, event: events.Event) -> str | None:
        match event:
            case events.Stepped(step) if step == self.total_steps or self._is_due(event, self._stepped_at):
                self._stepped_at = event.time
                own = {name: v for name, v in event.all_metrics.items() if name not in events.EVERY_RUNS_METRICS}
                return (
                    f"step {step:,}/{self.total_steps or 0:,}: "
                    + ("skipped, " if event.loss is None else f"loss {event.loss:.4f}, ")
                    + "".join(f"{events.METRIC_TITLES.get(name, name)} {value:.4f}, " for name, value in own.items())
                    + f"{event.tokens_per_second:,.0f} tokens/s, {duration(event.seconds_left)} left"
                )
            case events.Progress(task, _, 0):
                return task
            case events.Progress(task, done, total) if self._is_due(event, self._told_at):
                return f"{task}: {done / total:.0%}"
            case events.Queued(reason, job):
                return f"{reason}, job {job}" if job else reason
            case events.Started(step, host, pid, job):
                where = f"{host}, Slurm job {job}" if job else f"{host}, process {pid}"
                return f"{f'resuming from step {step:,}' if step else 'started'} on {where}"
            case events.Notice(message):
                return f"warning: {message}"
            case events.Prepared(total_steps, device, precision, threads, _, tip):
                self.total_steps = total_steps
                work = f"{total_steps:,} steps" if total_steps else "scoring"
                if total_steps and event.eval_every and event.eval_every < total_steps:
                    work += f", evaluated every {event.eval_every:,},"
                return f"{work} on {device}, {precision}, {counted(threads, 'thread')}" + (f". {tip}" if tip else "")
            case events.Evaluated(step, [pooled, *_], kept):
                halves = f" ({words})" if (words := halves_in_words(pooled)) else ""
                line = f"val F1 {pooled['f1']:.2f}, EM {pooled['em']:.2f}{halves}"
                if kept and self.spec.get("keep") == "best":
                    line += " (kept)"
                return line if self.total_steps == 0 else f"step {step:,}: {line}"
            case events.Checkpointed(step):
                return f"checkpoint at step {step:,}"
            case events.Ended(status, error):
                return f"{status}: {error}" if error else status
        return None

    @staticmethod
    def _is_due(event: events.Event, last_time: float) -> bool:
        return event.time - last_time >= SECONDS_BETWEEN_LINES
