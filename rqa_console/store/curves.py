"""Reading a run's curves, thinned to what a plot can show."""

from rqa_console.store.database import Store
from rqa_console.workspace.views import Curves, Evaluation

_WITHIN = "FROM metrics WHERE run_id = ? AND name = ? AND step BETWEEN ? AND ?"


def read_curves(store: Store, run_id: int, max_points: int, earlier: Curves | None = None) -> Curves:
    last = store.value("SELECT max(step) FROM steps WHERE run_id = ?", run_id) or 0
    attempt = tuple(store.rows("SELECT count(*), max(started) FROM attempts WHERE run_id = ?", run_id)[0])
    # A power of two, so that a growing curve is seldom cut up anew.
    stretch = 1 if last <= max_points else 1 << (2 * last // max_points).bit_length()
    rows = store.rows("SELECT step, dataset, f1, em FROM evaluations WHERE run_id = ? ORDER BY step, rowid", run_id)
    curves, first = Curves({}, {}, [Evaluation(**row) for row in rows], stretch, attempt), 0
    if earlier and earlier.loss and (earlier.stretch, earlier.attempt) == (stretch, attempt):
        first = min(last, earlier.loss[-1][0]) // stretch * stretch
        for read, known in ((curves.metrics, earlier.metrics), (curves.means, earlier.means)):
            read |= {name: [point for point in points if point[0] < first] for name, points in known.items()}
    name = ""
    while name := store.value("SELECT min(name) FROM metrics WHERE run_id = ? AND name > ?", run_id, name):
        for start in range(first, last + 1, stretch):
            _add_stretch(store, curves, name, (run_id, name, start, start + stretch - 1))
    return curves


def _add_stretch(store: Store, curves: Curves, name: str, bounds: tuple[object, ...]) -> None:
    """A query for each stretch walks the index; one GROUP BY would sort the whole curve."""
    (row,) = store.rows(f"SELECT step, min(value) AS low, avg(step) AS middle, avg(value) AS mean {_WITHIN}", *bounds)
    if row["low"] is not None:
        highest = store.rows(f"SELECT step, max(value) {_WITHIN}", *bounds) if curves.stretch > 1 else ()
        curves.metrics.setdefault(name, []).extend(sorted({(row["step"], row["low"]), *map(tuple, highest)}))
        curves.means.setdefault(name, []).append((int(row["middle"]), row["mean"]))
