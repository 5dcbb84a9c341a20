"""A run's every figure by name and step, for a tracker."""

import re
from collections.abc import Mapping
from typing import Any

from engine.events import HALVES, POOLED
from rqa_console.store.database import Store
from rqa_console.workspace.views import Point, Run


def points_after(store: Store, run: Run, last_steps: Mapping[str, int]) -> list[Point]:
    """In the order of their steps. Scores are `val/f1` and `val/DATA_SET/f1`, and final ones `result/SPLIT/...`."""
    rows: list[tuple[Any, ...]] = []
    for (name,) in store.rows("SELECT DISTINCT name FROM metrics WHERE run_id = ?", run.id):
        shown = _name("val", name) if name in HALVES else _name(name)
        query = (
            "SELECT step, value, time FROM metrics LEFT JOIN steps USING (run_id, step) WHERE run_id = ? AND name = ?"
        )
        rows += [(shown, *row) for row in store.rows(f"{query} AND step > ?", run.id, name, last_steps.get(shown, -1))]
    query = "SELECT dataset, step, f1, em, time FROM evaluations LEFT JOIN steps USING (run_id, step) WHERE run_id = ?"
    for row in store.rows(query, run.id):
        rows += [(_name("val", row["dataset"], one), row["step"], row[one], row["time"]) for one in ("f1", "em")]
    for score in run.results if run.status == "done" else ():
        decoder = "" if score["decoder"] == run.decoder else f"_{score['decoder']}"
        for one in ("f1", "em", *HALVES * bool(score.get("never_f1"))):
            name = _name("result", score["split"], score["dataset"], one + decoder)
            rows.append((name, run.kept_step or 0, score.get(one), run.ended))
    points = {
        (step, name): Point(name, step, value, time or run.started or run.created)
        for name, step, value, time in rows
        if value is not None and step > last_steps.get(name, -1)
    }
    return [points[place] for place in sorted(points)]


def _name(*parts: str) -> str:
    """In the signs that every tracker takes."""
    return "/".join(re.sub(r"[^\w-]+", "_", part)[:80] for part in parts if part != POOLED)
