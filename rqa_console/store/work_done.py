"""Reading how far runs have come and how long that took, for the time forecast."""

import json
from functools import lru_cache

from engine.events import ALL_DATASETS
from engine.workload import Workload
from rqa_console.store.database import Store
from rqa_console.workspace.forecast import WorkDone

# The columns are in the order of `WorkDone`'s fields.
_SELECT = (
    "SELECT id, status, json_extract(record, '$.setting.backend'), json_extract(record, '$.workload'), "
    f"step, total_steps, (SELECT count(*) FROM evaluations WHERE run_id = id AND dataset = '{ALL_DATASETS}'), "
    "coalesce(seconds, 0), seconds_training, seconds_scoring, seconds_left, "
    "coalesce(1.0 * windows_computed / (windows_computed + windows_cached), 1) FROM runs"
)
_MAX_TIMED_RUNS = 200


def timed_runs(store: Store) -> list[WorkDone]:
    """The latest done or running runs that have spent some time on training or scoring, newest first."""
    has_worked = "status IN ('done', 'running') AND seconds_training + seconds_scoring > 0"
    return _read(store, f"WHERE {has_worked} ORDER BY id DESC LIMIT {_MAX_TIMED_RUNS}")


def active_runs(store: Store) -> list[WorkDone]:
    """The runs that are queued or running."""
    return _read(store, "WHERE status IN ('queued', 'running')")


def _read(store: Store, clauses: str) -> list[WorkDone]:
    """The progress and working time of the runs that `clauses`, the SQL from WHERE onwards, selects."""
    runs = []
    for run_id, status, backend, workload_json, *progress in store.tuples(f"{_SELECT} {clauses}"):
        # The workload is all that the run was expected to do. Runs that rqa 0.1 queued have none.
        workload = _parse_workload(workload_json) if workload_json else None
        runs.append(WorkDone(run_id, status, backend, workload, *progress))
    return runs


@lru_cache(maxsize=256)  # The runs of a sweep often have the same workload.
def _parse_workload(workload_json: str) -> Workload:
    return Workload(**json.loads(workload_json))
