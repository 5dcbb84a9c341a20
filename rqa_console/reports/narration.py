"""Events as plain lines, for a run's log and for output that goes to a pipe."""

from engine import events
from rqa_console.reports.render.text import duration, one_line

SECONDS_BETWEEN_LINES = 10.0


class Narrator:
    """Turns one run's events into lines, and holds back those that come too often."""

    def __init__(self) -> None:
        self.total_steps: int | None = None
        self._told_at = 0.0
        self._stepped_at = 0.0

    def tell(self, event: events.Event) -> str | None:
        """None for events that need no line, and for progress that comes too soon after the last."""
        line = self._describe(event)
        if line is None:
            return None
        self._told_at = event.time
        return one_line(line)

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
                return f"{total_steps:,} steps on {device}, {precision}, {threads} threads" + (
                    f". {tip}" if tip else ""
                )
            case events.Evaluated(step, scores, kept):
                return f"step {step:,}: val F1 {scores[0]['f1']:.2f}, EM {scores[0]['em']:.2f}{' (kept)' * kept}"
            case events.Checkpointed(step):
                return f"checkpoint at step {step:,}"
            case events.Ended(status, error):
                return f"{status}: {error}" if error else status
        return None

    @staticmethod
    def _is_due(event: events.Event, last_time: float) -> bool:
        return event.time - last_time >= SECONDS_BETWEEN_LINES
