"""Reading a run's curves, thinned to what a plot can show."""

from rqa_console.store.database import Store
from rqa_console.workspace.views import Curves, Evaluation

_WITHIN = "FROM steps WHERE run_id = ? AND step BETWEEN ? AND ?"


def read_curves(store: Store, run_id: int, max_points: int, earlier: Curves | None = None) -> Curves:
    def first_row(query: str) -> tuple[int, float]:
        return store.sql.execute(query, [run_id]).fetchone()  # type: ignore[no-any-return]

    last = first_row("SELECT max(step) FROM steps WHERE run_id = ?")[0] or 0
    attempt = first_row("SELECT count(*), max(started) FROM attempts WHERE run_id = ?")
    # A power of two, so that a growing curve is seldom cut up anew.
    stretch = 1 if last <= max_points else 1 << (2 * last // max_points).bit_length()
    rows = store.sql.execute(
        "SELECT step, dataset, f1, em FROM evaluations WHERE run_id = ? ORDER BY step, rowid", [run_id]
    )
    curves, first = Curves([], [], list(map(Evaluation._make, rows)), [], [], stretch, attempt), 0
    if earlier and earlier.loss and (earlier.stretch, earlier.attempt) == (stretch, attempt):
        first = min(last, earlier.loss[-1][0]) // stretch * stretch
        for name in ("loss", "meta_val_loss", "mean_loss", "speed"):
            getattr(curves, name).extend(point for point in getattr(earlier, name) if point[0] < first)
    for start in range(first, last + 1, stretch):
        _add_stretch(store, curves, (run_id, start, start + stretch - 1))
    return curves


def _add_stretch(store: Store, curves: Curves, bounds: tuple[int, int, int]) -> None:
    """A query for each stretch walks the index; one GROUP BY would sort the whole curve."""

    def extreme(pick: str, column: str) -> tuple[int, float]:
        return store.sql.execute(f"SELECT step, {pick}({column}) {_WITHIN}", bounds).fetchone()  # type: ignore[no-any-return]

    step, lowest, middle, mean, speed, validations = store.sql.execute(
        f"SELECT step, min(loss), avg(step), avg(loss), avg(tokens_per_second), count(meta_val_loss) {_WITHIN}", bounds
    ).fetchone()
    if lowest is None:
        return
    curves.loss.extend(sorted({(step, lowest), extreme("max", "loss")}) if curves.stretch > 1 else [(step, lowest)])
    curves.mean_loss.append((int(middle), mean))
    curves.speed.append((int(middle), speed))
    if validations:
        curves.meta_val_loss.extend(sorted({extreme(pick, "meta_val_loss") for pick in ("min", "max")}))
