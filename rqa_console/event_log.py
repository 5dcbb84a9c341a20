"""Events as plain lines, for a run's log and for output that goes to a pipe."""

from collections.abc import Mapping
from typing import Any

from engine import events
from engine.display import format_count
from engine.evaluation.diagnosis import SUSPECT
from rqa_console.reports.render.text import format_duration, one_line
from rqa_console.reports.runs import describe_answerability
from rqa_console.workspace.loss_tracker import LossTracker

SECONDS_BETWEEN_LINES = 10.0


class EventDescriber:
    """Turns one run's events into log lines. Steps and progress get a line only every few seconds."""

    def __init__(self) -> None:
        """Start with no events seen. The caller sets `spec`, the run's settings, and `total_steps` if it is known."""
        self.spec: Mapping[str, Any] = {}
        self.total_steps: int | None = None
        # When the last line of any kind, and the last about a training step, were given. They limit the rate of lines.
        self._last_line_time = 0.0
        self._last_step_line_time = 0.0
        self._losses = LossTracker()
        self._has_seen_first_step = False  # Stays False for a run that is picked up partway through.
        self._warned_kinds: set[str] = set()  # Such as "diverged". Each is warned of only once.

    def describe(self, event: events.Event) -> str | None:
        """The line for an event. None if it needs no line, or is progress that comes too soon after the last."""
        line = self._describe(event)
        if line is None:
            return None
        self._last_line_time = event.time
        return one_line(line)

    def new_warnings(self, event: events.Event) -> list[str]:
        """Lines that warn that the run has collapsed or diverged. Call this with every event.

        Each kind of warning is given once, at the first evaluation after step 0 that shows it.
        """
        if isinstance(event, events.Stepped):
            if event.step == 1:
                self._has_seen_first_step = True
            # Divergence is judged against the first losses, which are unknown if the events began partway through.
            if self._has_seen_first_step:
                self._losses.add(event.step, event.loss)
        if not isinstance(event, events.Evaluated) or event.step == 0 or not event.scores:
            return []

        overall_score = event.scores[0]  # The first score is over all the data sets.
        lines = []
        for warning in self._losses.warnings(self.spec, overall_score, event.step):
            is_collapse_or_divergence = warning["kind"] in SUSPECT
            if is_collapse_or_divergence and warning["kind"] not in self._warned_kinds:
                self._warned_kinds.add(warning["kind"])
                lines.append(f"warning at step {event.step:,}: {warning['message']}")
        return lines

    def _describe(self, event: events.Event) -> str | None:
        """The text for an event, or None if it gets no line."""
        match event:
            case events.Stepped(step) if step == self.total_steps or _enough_time_since(
                event, self._last_step_line_time
            ):
                self._last_step_line_time = event.time
                return self._describe_step(event)
            case events.Progress(task, _, 0):  # A total of 0 means unknown.
                return task
            case events.Progress(task, done, total) if _enough_time_since(event, self._last_line_time):
                return f"{task}: {done / total:.0%}"
            case events.Queued(reason, job):
                return f"{reason}, job {job}" if job else reason
            case events.Started(step, host, pid, job):
                action = f"resuming from step {step:,}" if step else "started"
                worker = f"Slurm job {job}" if job else f"process {pid}"
                return f"{action} on {host}, {worker}"
            case events.Notice(message):
                return f"warning: {message}"
            case events.Prepared():
                self.total_steps = event.total_steps
                return _describe_plan(event)
            case events.Evaluated() if event.scores:
                return self._describe_evaluation(event)
            case events.WindowsCounted(computed, cached) if cached:
                if self.spec.get("recipe") == "prompt":
                    return f"{cached:,} of {computed + cached:,} requests had been answered before"
                return f"{cached:,} of {computed + cached:,} windows were in the logit cache"
            case events.Checkpointed(step):
                return f"checkpoint at step {step:,}"
            case events.Ended(status, error):
                return f"{status}: {error}" if error else status
        return None

    def _describe_step(self, event: events.Stepped) -> str:
        """A step's loss, any extra metrics that the training method logs, the speed and the time left."""
        # A step has no loss if it overflowed in fp16.
        parts = ["skipped" if event.loss is None else f"loss {event.loss:.4f}"]
        for name, value in event.all_metrics.items():
            if name not in events.EVERY_RUNS_METRICS:  # So it is specific to the training method.
                parts.append(f"{events.METRIC_TITLES.get(name, name)} {value:.4f}")
        parts.append(f"{event.tokens_per_second:,.0f} tokens/s")
        parts.append(f"{format_duration(event.seconds_left)} left")
        return f"step {event.step:,}/{self.total_steps or 0:,}: {', '.join(parts)}"

    def _describe_evaluation(self, event: events.Evaluated) -> str:
        """An evaluation's scores over all the data sets, and whether its weights were kept as the best so far."""
        overall = event.scores[0]  # The first score is over all the data sets.
        line = f"val F1 {overall['f1']:.2f}, EM {overall['em']:.2f}"
        answerability = describe_answerability(overall)
        if answerability:
            line += f" ({answerability})"
        # With keep=best, a run saves the weights of its best evaluation so far, and `kept` says that this is it.
        if event.kept and self.spec.get("keep") == "best":
            line += " (kept)"
        if self.total_steps == 0:  # The run only scores.
            return line
        return f"step {event.step:,}: {line}"


def _describe_plan(event: events.Prepared) -> str:
    """What a run is about to do and on which device, such as "100 steps on CPU, float32, 2 threads"."""
    if not event.precision:  # The device is an endpoint.
        return f"asking {event.device}, {format_count(event.threads, 'request')} at a time"
    work = f"{event.total_steps:,} steps" if event.total_steps else "scoring"
    if event.total_steps and event.eval_every and event.eval_every < event.total_steps:
        work += f", evaluated every {event.eval_every:,},"
    line = f"{work} on {event.device}, {event.precision}, {format_count(event.threads, 'thread')}"
    if event.tip:  # Advice on how to run faster on this machine.
        line += f". {event.tip}"
    return line


def _enough_time_since(event: events.Event, last_line_time: float) -> bool:
    return event.time - last_line_time >= SECONDS_BETWEEN_LINES
