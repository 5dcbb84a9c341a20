"""All of a run's metrics and scores as named series of points, to be sent to a tracker."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from engine.events import ALL_DATASETS, HAS_AND_NO_ANSWER_F1
from rqa_console.store.database import Store
from rqa_console.workspace.curves import MetricValue
from rqa_console.workspace.run import Run

_SeriesKey = tuple[str, ...]
"""The parts of a series' name, such as ("val", "race", "f1")."""


class _SeriesPoint(NamedTuple):
    """A point as the database has it, before its series has got a name."""

    key: _SeriesKey
    step: int
    value: float | None
    time: float | None


def points_after(
    store: Store, run: Run, last_steps: Mapping[str, int], escape: Callable[[str], str]
) -> list[MetricValue]:
    """The run's metric values that an experiment tracker does not have yet, in the order of their steps.

    Val scores are named `val/f1` and `val/DATA_SET/f1`, and final scores `result/SPLIT/...`.
    `last_steps` is the tracker's last step of each series, by name. `escape` makes a part of a name valid for it.
    """
    # A series' key is the parts of its name, such as ("val", "f1"). These are the series that `metrics` holds.
    metrics_by_key: dict[_SeriesKey, str] = {}
    for (metric,) in store.rows("SELECT DISTINCT name FROM metrics WHERE run_id = ?", run.id):
        key = ("val", metric) if metric in HAS_AND_NO_ANSWER_F1 else (metric,)
        metrics_by_key[key] = metric
    points = _evaluation_points(store, run) + _result_points(run)
    names = _series_names({*metrics_by_key, *(point.key for point in points)}, last_steps, escape)

    query = (
        "SELECT step, value, time FROM metrics LEFT JOIN step_times USING (run_id, step) "
        "WHERE run_id = ? AND name = ? AND step > ?"
    )
    for metric_key, metric in metrics_by_key.items():
        rows = store.tuples(query, run.id, metric, last_steps.get(names[metric_key], -1))
        points += [_SeriesPoint(metric_key, *row) for row in rows]

    new_values = {}
    for point in points:
        name = names[point.key]
        if point.value is not None and point.step > last_steps.get(name, -1):
            time = point.time or run.started or run.created
            new_values[point.step, name] = MetricValue(name, point.step, point.value, time)
    return [new_values[step_and_name] for step_and_name in sorted(new_values)]


def _evaluation_points(store: Store, run: Run) -> list[_SeriesPoint]:
    """The F1 and EM of each evaluation during training."""
    rows = store.rows(
        "SELECT dataset, step, f1, em, time FROM evaluations LEFT JOIN step_times USING (run_id, step) "
        "WHERE run_id = ?",
        run.id,
    )
    points = []
    for row in rows:
        for metric in ("f1", "em"):
            key = ("val", *_dataset_part(row["dataset"]), metric)
            points.append(_SeriesPoint(key, row["step"], row[metric], row["time"]))
    return points


def _result_points(run: Run) -> list[_SeriesPoint]:
    """A finished run's final scores, placed at the step whose weights it kept."""
    if run.status != "done":
        return []
    points = []
    for score in run.results:
        # A run may be scored by several span decoders. Only the scores by its own go without the decoder's name.
        suffix = "" if score["decoder"] == run.decoder else f"_{score['decoder']}"
        metrics = ["f1", "em"]
        if score.get("never_f1"):  # The F1 of never answering, which is above 0 if some questions are unanswerable.
            metrics += HAS_AND_NO_ANSWER_F1
        values: Mapping[str, Any] = score
        for metric in metrics:
            key = ("result", score["split"], *_dataset_part(score["dataset"]), metric + suffix)
            points.append(_SeriesPoint(key, run.kept_step or 0, values.get(metric), run.ended))
    return points


def _dataset_part(dataset: str) -> _SeriesKey:
    """The part of a series' key that names its data set. The score over all data sets has none."""
    return () if dataset == ALL_DATASETS else (dataset,)


def _series_names(
    keys: Collection[_SeriesKey], in_tracker: Collection[str], escape: Callable[[str], str]
) -> dict[_SeriesKey, str]:
    """Name each series for an experiment tracker, by joining the escaped parts of its key with slashes.

    A series that is already `in_tracker` under an earlier rqa's name keeps that name, unless two series had it.
    """
    old_name_counts = Counter(map(_name_up_to_0_3, keys))
    names = {}
    for key in keys:
        old_name = _name_up_to_0_3(key)
        if old_name in in_tracker and old_name_counts[old_name] == 1:
            names[key] = old_name
        else:
            names[key] = "/".join(map(escape, key))
    return names


def _name_up_to_0_3(key: _SeriesKey) -> str:
    """The name under which rqa 0.3 and earlier sent a series."""
    return "/".join(re.sub(r"[^\w-]+", "_", part)[:80] for part in key)
