"""Reading a run's curves from the database, thinned to what a plot can show."""

from rqa_console.store.database import Store
from rqa_console.workspace.curves import Curves, Evaluation, Points

_IN_BUCKET = "FROM metrics WHERE run_id = ? AND name = ? AND step BETWEEN ? AND ?"


def read_curves(store: Store, run_id: int, max_points: int, earlier: Curves | None = None) -> Curves:
    """A run's curves, with about `max_points` points each at most.

    Given the result of an `earlier` call for the same run, only the steps since then are read. Steps are read in
    buckets of equal size, each of which gives its extremes and its mean.
    """
    last_step = store.value("SELECT max(step) FROM step_times WHERE run_id = ?", run_id) or 0
    # The latest attempt's number and start time. Resuming changes them, and may roll back steps that were read earlier.
    (attempt,) = store.tuples("SELECT count(*), max(started) FROM attempts WHERE run_id = ?", run_id)
    rows = store.rows("SELECT step, dataset, f1, em FROM evaluations WHERE run_id = ? ORDER BY step, rowid", run_id)
    evaluations = [Evaluation(**row) for row in rows]
    bucket_size = _bucket_size(last_step, max_points)
    curves = Curves(metrics={}, means={}, evaluations=evaluations, bucket_size=bucket_size, attempt=attempt)

    first_step = 0
    if earlier and earlier.metrics.get("loss") and earlier.bucket_size == bucket_size and earlier.attempt == attempt:
        last_known_step, _ = earlier.metrics["loss"][-1]
        # That step's bucket may have grown since, so it is read again.
        first_step = min(last_step, last_known_step) // bucket_size * bucket_size
        curves.metrics.update(_points_before(first_step, earlier.metrics))
        curves.means.update(_points_before(first_step, earlier.means))

    for name in _metric_names(store, run_id):
        for bucket_start in range(first_step, last_step + 1, bucket_size):
            _add_bucket(store, curves, run_id, name, bucket_start)
    return curves


def _bucket_size(last_step: int, max_points: int) -> int:
    """How many steps to put in each bucket, given that a bucket gives two points: its minimum and its maximum.

    The size is a power of two, so that it seldom changes while a curve grows.
    """
    if last_step <= max_points:
        return 1
    steps_per_bucket = 2 * last_step // max_points
    return 1 << steps_per_bucket.bit_length()  # The next power of two above it.


def _points_before(step: int, points_by_name: dict[str, Points]) -> dict[str, Points]:
    return {name: [point for point in points if point[0] < step] for name, points in points_by_name.items()}


def _metric_names(store: Store, run_id: int) -> list[str]:
    """The names of a run's metrics, sorted. Each takes one seek in the index, where DISTINCT could scan every row."""
    names = []
    name = ""
    while name := store.value("SELECT min(name) FROM metrics WHERE run_id = ? AND name > ?", run_id, name):
        names.append(name)
    return names


def _add_bucket(store: Store, curves: Curves, run_id: int, name: str, start: int) -> None:
    """Append to `curves` a metric's minimum, maximum and mean over `curves.bucket_size` steps, from step `start`."""
    # A query for each bucket walks the index. One GROUP BY over all the buckets would sort the whole curve.
    bucket = (run_id, name, start, start + curves.bucket_size - 1)
    # Beside min() or max(), SQLite gives the `step` of the row that has that value.
    (row,) = store.tuples(f"SELECT step, min(value), avg(step), avg(value) {_IN_BUCKET}", *bucket)
    step_of_minimum, minimum, middle_step, mean = row
    if minimum is None:
        return
    extremes = {(step_of_minimum, minimum)}
    if curves.bucket_size > 1:
        extremes.update(store.tuples(f"SELECT step, max(value) {_IN_BUCKET}", *bucket))
    curves.metrics.setdefault(name, []).extend(sorted(extremes))
    curves.means.setdefault(name, []).append((int(middle_step), mean))
