"""Reading runs' timings from the database, and estimating from them how long the queue will take."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from engine.events import POOLED
from engine.workload import Workload
from rqa_console.store.database import Store
from rqa_console.workspace.pace import Forecast, Paces, TimeEstimate, Timing, stored_timings, total_seconds
from rqa_console.workspace.paths import Workspace

_WORKLOAD_AND_BACKEND = (
    "json_extract(record, '$.workload') AS workload, json_extract(record, '$.setting.backend') AS backend"
)
_MAX_TIMINGS = 200


def timings(store: Store, ids: Sequence[int] = ()) -> list[Timing]:
    """The timings of the latest runs that have done some work, newest first, or of those among them with these `ids`.

    A running run counts once it has evaluated.
    """
    rows = store.rows(
        f"SELECT id, status, step, seconds, seconds_training, seconds_scoring, {_WORKLOAD_AND_BACKEND}, "
        f"(SELECT count(*) FROM evaluations WHERE run_id = id AND dataset = '{POOLED}') AS evaluations FROM runs "
        "WHERE status IN ('done', 'running') AND seconds_training + seconds_scoring > 0 ORDER BY id DESC LIMIT ?",
        _MAX_TIMINGS,
    )
    if ids:
        rows = [row for row in rows if row["id"] in ids]
    return [_timing_from_row(row) for row in rows if row["workload"]]


def _timing_from_row(row: Any) -> Timing:
    """A run's timing, with its planned workload cut down to what it has done so far."""
    planned = Workload(**json.loads(row["workload"]))
    done = replace(planned, steps=row["step"], evaluations=row["evaluations"])
    if row["status"] != "done":
        done = replace(done, test_tokens=0)
    training = row["seconds_training"]
    scoring = row["seconds_scoring"]
    return Timing(done, row["backend"], training, scoring, rest=row["seconds"] - training - scoring)


def paces(store: Store | None, workspace: Workspace) -> Paces:
    """An estimator that knows the timings in the database, if there is one, and those of `rqa study plan --time`."""
    from_database = timings(store) if store else []
    return Paces([*from_database, *stored_timings(workspace)])


def left_of_active(store: Store, estimator: Paces) -> dict[str, dict[int, TimeEstimate | None]]:
    """The remaining time of each active run, by status ("running", then "queued") and by id.

    It is None for a run that rqa 0.1 queued, which has no workload to estimate from.
    """

    @cache  # The runs of a sweep often have the same workload.
    def estimate_whole_run(workload_json: str, backend: str) -> TimeEstimate:
        return estimator.estimate(Workload(**json.loads(workload_json)), backend)

    rows = store.rows(
        f"SELECT id, status, step, total_steps, seconds, seconds_left, {_WORKLOAD_AND_BACKEND} FROM runs "
        "WHERE status IN ('queued', 'running')"
    )
    by_status: dict[str, dict[int, TimeEstimate | None]] = {"running": {}, "queued": {}}
    for run_id, status, step, total_steps, seconds, seconds_left, workload_json, backend in rows:
        remaining = None
        if seconds_left is not None:  # The worker's own estimate is the best there is.
            remaining = TimeEstimate(total_steps or 0, seconds_left)
        elif workload_json:
            remaining = _subtract_progress(estimate_whole_run(workload_json, backend), step, total_steps, seconds)
        by_status[status][run_id] = remaining
    return by_status


def _subtract_progress(
    whole: TimeEstimate, step: int, total_steps: int | None, seconds_worked: float | None
) -> TimeEstimate:
    """What remains of a whole run's estimate: by its steps if it has taken any, and otherwise by its time so far."""
    if not whole.seconds or not (step or seconds_worked):
        return whole
    if step and total_steps:
        seconds = whole.seconds * (1 - step / total_steps)
    else:
        seconds = whole.seconds - (seconds_worked or 0)
    return whole._replace(seconds=max(0.0, seconds))


def forecast(store: Store, workspace: Workspace) -> Forecast:
    """How long each queued run and the whole queue will take. It is empty if nothing is queued."""
    if not store.value("SELECT 1 FROM runs WHERE status = 'queued' LIMIT 1"):
        return Forecast()
    by_status = left_of_active(store, paces(store, workspace))
    running, queued = by_status["running"], by_status["queued"]
    estimates = [*running.values(), *queued.values()]
    seconds = total_seconds(estimates)
    if seconds:
        # The work is shared among as many workers as there are now, but no run can be split.
        workers = max(1, len(running))
        longest_run = max(estimate.seconds or 0 for estimate in estimates if estimate)
        seconds = max(seconds / workers, longest_run)
    return Forecast({run_id: estimate for run_id, estimate in queued.items() if estimate}, seconds)
