"""The console's notices, and those among them that announce the end of runs and studies."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from textual.notifications import Notification, SeverityLevel

from rqa_console.workspace.run import Run
from rqa_console.workspace.snapshot import Snapshot

_MAX_SEPARATE_NOTICES = 3
_SEVERITIES: dict[str, SeverityLevel] = {"failed": "error", "interrupted": "warning"}


class PastNotice(NamedTuple):
    """A notice as it is kept for reading later."""

    time: float
    severity: SeverityLevel
    message: str


class SafeNotification(Notification):
    """A notification whose time left is always positive.

    If one expires just as it is mounted, Textual sets a timer for a negative time, which freezes the console.
    """

    @property
    def time_left(self) -> float:
        return max(super().time_left, 0.01)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0


def ending_notices(before: Snapshot, now: Snapshot) -> Iterator[tuple[str, SeverityLevel]]:
    """Yield a message and its severity for the runs and studies that ended between two snapshots."""
    runs = _runs_to_announce(_newly_ended_runs(before, now), now)
    if len(runs) > _MAX_SEPARATE_NOTICES:
        counts = Counter(run.status for run in runs)
        by_status = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        severity: SeverityLevel = "error" if counts["failed"] else "information"
        yield f"{len(runs):,} runs ended: {by_status}.", severity
    else:
        for run in runs:
            yield _describe_ending(run), _SEVERITIES.get(run.status, "information")

    for name, progress in now.studies.items():
        was_active = name in before.studies and before.studies[name].active
        if not was_active or progress.active:
            continue
        if progress.error:
            yield f"The study {name} has ended. {progress.error}", "error"
        else:
            yield f"The study {name} has ended. Open it in Studies (F3) to see its tables.", "information"


def _newly_ended_runs(before: Snapshot, now: Snapshot) -> list[Run]:
    """The runs that were queued or running in the earlier snapshot, and no longer are."""
    ended = []
    for run_id in sorted(now.changed):
        was_active = run_id in before.runs and before.runs[run_id].active
        if was_active and run_id in now.runs and not now.runs[run_id].active:
            ended.append(now.runs[run_id])
    return ended


def _runs_to_announce(ended: list[Run], now: Snapshot) -> list[Run]:
    """Which runs get a notice, now that those in `ended` have ended.

    A study's runs get none, as the study gets its own. A long sweep's runs are announced together, when the last
    one ends. A run with an error is announced at once in either case.
    """
    long_sweeps = _long_sweeps(now) if any(run.sweep for run in ended) else {}
    just_finished_sweeps = {
        sweep: runs
        for sweep, runs in long_sweeps.items()
        if any(run.sweep == sweep for run in ended) and not any(run.active for run in runs)
    }
    announced = []
    for run in ended:
        is_reported_later = (run.study or run.sweep in long_sweeps) and not run.error
        # The runs of a sweep that has just finished are all added below.
        if not is_reported_later and run.sweep not in just_finished_sweeps:
            announced.append(run)
    for runs in just_finished_sweeps.values():
        announced += runs
    return announced


def _long_sweeps(snapshot: Snapshot) -> dict[str, list[Run]]:
    """The runs of each sweep that is too long for a notice per run."""
    sweeps = defaultdict(list)
    for run in snapshot.runs.values():
        if run.sweep:
            sweeps[run.sweep].append(run)
    return {sweep: runs for sweep, runs in sweeps.items() if len(runs) > _MAX_SEPARATE_NOTICES}


def _describe_ending(run: Run) -> str:
    """A sentence on how a run ended, with its scores or its error."""
    if run.status == "done":
        if run.f1 is None:
            return f"{run.title} is done."
        return f"{run.title} is done: F1 {run.f1:.2f}, EM {run.em:.2f}."
    outcome = "failed" if run.status == "failed" else f"was {run.status}"
    return f"{run.title} {outcome}. {run.error or ''}".strip()
