"""A run's every figure by name and step, for a tracker."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

from engine.events import HAS_AND_NO_ANSWER_F1, POOLED
from rqa_console.store.database import Store
from rqa_console.workspace.views import MetricValue, Run

_Key = tuple[str, ...]
"""The parts of a series' name, such as ("val", "race", "f1")."""


def points_after(
    store: Store, run: Run, last_steps: Mapping[str, int], escape: Callable[[str], str]
) -> list[MetricValue]:
    """In the order of their steps. Scores are `val/f1` and `val/DATA_SET/f1`, and final ones `result/SPLIT/...`.

    `escape` puts a part of a name into the characters that the tracker takes.
    """
    logged: dict[_Key, str] = {}
    for (metric,) in store.rows("SELECT DISTINCT name FROM metrics WHERE run_id = ?", run.id):
        logged[("val", metric) if metric in HAS_AND_NO_ANSWER_F1 else (metric,)] = metric
    rows = _score_rows(store, run)
    names = _series_names({*logged, *(row[0] for row in rows)}, last_steps, escape)

    query = "SELECT step, value, time FROM metrics LEFT JOIN steps USING (run_id, step) WHERE run_id = ? AND name = ?"
    for key, metric in logged.items():
        new = store.rows(f"{query} AND step > ?", run.id, metric, last_steps.get(names[key], -1))
        rows += [(key, *row) for row in new]

    points = {}
    for key, step, value, time in rows:
        name = names[key]
        if value is not None and step > last_steps.get(name, -1):
            points[step, name] = MetricValue(name, step, value, time or run.started or run.created)
    return [points[place] for place in sorted(points)]


def _score_rows(store: Store, run: Run) -> list[tuple[Any, ...]]:
    """The key, step, value and time of each evaluation's scores, and of the final ones."""

    def dataset_part(dataset: str) -> _Key:
        return () if dataset == POOLED else (dataset,)

    rows = []
    query = "SELECT dataset, step, f1, em, time FROM evaluations LEFT JOIN steps USING (run_id, step) WHERE run_id = ?"
    for row in store.rows(query, run.id):
        for metric in ("f1", "em"):
            rows.append((("val", *dataset_part(row["dataset"]), metric), row["step"], row[metric], row["time"]))
    for score in run.results if run.status == "done" else ():
        decoder = "" if score["decoder"] == run.decoder else f"_{score['decoder']}"
        metrics = ("f1", "em", *HAS_AND_NO_ANSWER_F1) if score.get("never_f1") else ("f1", "em")
        for metric in metrics:
            key = ("result", score["split"], *dataset_part(score["dataset"]), metric + decoder)
            rows.append((key, run.kept_step or 0, score.get(metric), run.ended))
    return rows


def _series_names(keys: Collection[_Key], held: Collection[str], escape: Callable[[str], str]) -> dict[_Key, str]:
    """A series that the tracker holds under an earlier rqa's name keeps it, unless two series had that name."""
    uses = Counter(map(_name_up_to_0_3, keys))
    names = {}
    for key in keys:
        earlier = _name_up_to_0_3(key)
        names[key] = earlier if earlier in held and uses[earlier] == 1 else "/".join(map(escape, key))
    return names


def _name_up_to_0_3(key: _Key) -> str:
    return "/".join(re.sub(r"[^\w-]+", "_", part)[:80] for part in key)
