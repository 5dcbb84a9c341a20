"""Reading runs' timings, and estimating the queue from them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from engine.events import POOLED
from engine.workload import Workload
from rqa_console.store.database import Store
from rqa_console.workspace.pace import Forecast, Paces, TimeEstimate, Timing, stored_timings, total_seconds
from rqa_console.workspace.paths import Workspace

_WORK = "json_extract(record, '$.workload') AS work, json_extract(record, '$.setting.backend') AS backend"
_MAX_TIMINGS = 200


def timings(store: Store, ids: Sequence[int] = ()) -> list[Timing]:
    """Of the latest runs that have done some work, or of these. A running run counts once it has evaluated."""
    rows = store.rows(
        f"SELECT id, status, step, seconds, seconds_training, seconds_scoring, {_WORK}, "
        f"(SELECT count(*) FROM evaluations WHERE run_id = id AND dataset = '{POOLED}') AS evaluations FROM runs "
        "WHERE status IN ('done', 'running') AND seconds_training + seconds_scoring > 0 ORDER BY id DESC LIMIT ?",
        _MAX_TIMINGS,
    )
    found = []
    for row in (row for row in rows if row["work"] and (not ids or row["id"] in ids)):
        done = replace(Workload(**json.loads(row["work"])), steps=row["step"], evaluations=row["evaluations"])
        training, scoring = row["seconds_training"], row["seconds_scoring"]
        done = done if row["status"] == "done" else replace(done, test_tokens=0)
        found.append(Timing(done, row["backend"], training, scoring, row["seconds"] - training - scoring))
    return found


def paces(store: Store | None, workspace: Workspace) -> Paces:
    return Paces([*(timings(store) if store else ()), *stored_timings(workspace)])


def left_of_active(store: Store, known: Paces) -> dict[str, dict[int, TimeEstimate | None]]:
    """By status, what is left of each running and queued run. None is for a run that rqa 0.1 queued."""

    @cache
    def whole(work: str, backend: str) -> TimeEstimate:
        return known.estimate(Workload(**json.loads(work)), backend)

    found: dict[str, dict[int, TimeEstimate | None]] = {"running": {}, "queued": {}}
    for run_id, status, step, total_steps, seconds, seconds_left, work, backend in store.rows(
        f"SELECT id, status, step, total_steps, seconds, seconds_left, {_WORK} FROM runs "
        "WHERE status IN ('queued', 'running')"
    ):
        left = whole(work, backend) if work else None
        if seconds_left is not None:
            left = TimeEstimate(total_steps or 0, seconds_left)
        elif left and left.seconds and (step or seconds):
            rest = left.seconds * (1 - step / total_steps) if step and total_steps else left.seconds - (seconds or 0)
            left = left._replace(seconds=max(0.0, rest))
        found[status][run_id] = left
    return found


def forecast(store: Store, workspace: Workspace) -> Forecast:
    if not store.value("SELECT 1 FROM runs WHERE status = 'queued' LIMIT 1"):
        return Forecast()
    running, queued = left_of_active(store, paces(store, workspace)).values()
    work = total_seconds(everything := [*running.values(), *queued.values()])
    longest = max((one.seconds or 0) for one in everything if one) if work else 0
    seconds = work and max(work / max(1, len(running)), longest)
    return Forecast({run_id: left for run_id, left in queued.items() if left}, seconds)
