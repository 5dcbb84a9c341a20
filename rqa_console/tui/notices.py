"""What to tell the user when runs and studies end."""

from collections import Counter
from collections.abc import Iterator

from textual.notifications import Notification, SeverityLevel

from rqa_console.workspace.views import ListedRun, Snapshot

_MAX_TOLD_ONE_BY_ONE = 3
_SEVERITIES: dict[str, SeverityLevel] = {"failed": "error", "interrupted": "warning"}


class Toast(Notification):
    """If one expires just as it is mounted, Textual sets a timer for a negative time, which freezes the console."""

    @property
    def time_left(self) -> float:
        return max(super().time_left, 0.01)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0


def notices(before: Snapshot, now: Snapshot) -> Iterator[tuple[str, SeverityLevel]]:
    earlier = [before.runs[run_id] for run_id in sorted(now.changed) if run_id in before.runs]
    ended = [run for old in earlier if old.active and (run := now.runs.get(old.id)) and not run.active]
    # A batch is told of once, at its end. Only its failures cannot wait.
    batches: dict[str | None, list[ListedRun]] = {}
    for run in now.runs.values() if any(run.sweep for run in ended) else ():
        batches.setdefault(run.sweep, []).append(run)
    long = {sweep: runs for sweep, runs in batches.items() if sweep and len(runs) > _MAX_TOLD_ONE_BY_ONE}
    over = {run.sweep for run in ended if run.sweep in long and not any(one.active for one in long[run.sweep])}
    ended = [run for run in ended if run.sweep not in over and (run.error or not (run.study or run.sweep in long))]
    ended += [run for sweep in over if sweep for run in long[sweep]]
    if len(ended) > _MAX_TOLD_ONE_BY_ONE:
        counts = Counter(run.status for run in ended)
        told = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        yield f"{len(ended):,} runs ended: {told}.", "error" if counts["failed"] else "information"
    else:
        yield from ((_ending(run), _SEVERITIES.get(run.status, "information")) for run in ended)
    for name, progress in now.studies.items():
        if not progress.active and name in before.studies and before.studies[name].active:
            why = progress.error or "Its tables are under Studies (F3)."
            yield f"The study {name} has ended. {why}", "error" if progress.error else "information"


def _ending(run: ListedRun) -> str:
    if run.status == "done":
        return f"{run.title} is done" + ("." if run.f1 is None else f": F1 {run.f1:.2f}, EM {run.em:.2f}.")
    return f"{run.title} {'failed' if run.status == 'failed' else f'was {run.status}'}. {run.error or ''}".strip()
