"""Keeping each run's warnings up to date in the database, and filling in the metrics that rqa 0.1 did not store.

A migration calls `update_warnings`, so it may use only the tables and columns that version 6 of the database has.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from engine.evaluation.answer_statistics import AnswerWithF1, answer_statistics
from engine.evaluation.diagnosis import LOSSES_AT_EACH_END
from engine.evaluation.trivial import best_trivial_baseline, trivial_scores
from engine.events import ALL_DATASETS, HAS_AND_NO_ANSWER_F1
from rqa_console.workspace.loss_tracker import LossTracker

if TYPE_CHECKING:
    from sqlite3 import Connection


def update_warnings(sql: "Connection", run_id: int) -> None:
    """Store in a run's row its current warnings, and the has-answer and no-answer F1 of its latest score."""

    def first_row(query: str) -> Any:
        row = sql.execute(f"{query} LIMIT 1", [run_id]).fetchone()
        return dict(row) if row else None

    run = first_row("SELECT spec, step, kept_step, total_steps FROM runs WHERE id = ?")
    spec = json.loads(run["spec"])
    # Scores that rqa 0.1 wrote lack `blank` (the percentage of empty answers) and the other metrics that warnings need.
    if first_row("SELECT 1 FROM results WHERE run_id = ? AND blank IS NULL"):
        _fill_in_old_results(sql, run_id, spec.get("language"))

    over_all_datasets = f"WHERE run_id = ? AND dataset = '{ALL_DATASETS}'"
    final_score = first_row(f"SELECT * FROM results {over_all_datasets} ORDER BY rowid")
    score = final_score or first_row(f"SELECT * FROM evaluations {over_all_datasets} AND step > 0 ORDER BY step DESC")
    if score and score["blank"] is None:  # An evaluation by rqa 0.1, which has no stored answers to fill it in from.
        score = None

    has_kept_best_checkpoint = bool(final_score and run["total_steps"] and spec.get("keep") == "best")
    best_at_start = has_kept_best_checkpoint and run["kept_step"] == 0  # Training never beat the initial weights.
    warnings = _read_losses(sql, run_id).warnings(spec, score, run["step"], best_at_start)

    changes: dict[str, Any] = {"warnings": json.dumps(warnings)}
    for name in (*HAS_AND_NO_ANSWER_F1, "never_f1"):  # `never_f1` is the F1 of never answering.
        changes[name] = score[name] if score else None
    sql.execute(f"UPDATE runs SET {_assignments(changes)} WHERE id = ?", [*changes.values(), run_id])


def _read_losses(sql: "Connection", run_id: int) -> LossTracker:
    """A `LossTracker`, which detects divergence, fed with a run's first and latest losses. It uses no others."""
    losses = "SELECT step, value FROM metrics WHERE run_id = ? AND name = 'loss' ORDER BY step"
    first = sql.execute(f"{losses} LIMIT ?", [run_id, LOSSES_AT_EACH_END]).fetchall()
    latest = sql.execute(f"{losses} DESC LIMIT ?", [run_id, LOSSES_AT_EACH_END]).fetchall()
    tracker = LossTracker()
    for step, loss in [*first, *reversed(latest)]:
        tracker.add(step, loss)
    return tracker


def _fill_in_old_results(sql: "Connection", run_id: int, language: str | None) -> None:
    """Compute from a run's stored predictions the columns of `results` that rqa 0.1 did not have."""
    rows = sql.execute(
        "SELECT split, dataset, decoder, p.text, f1, answers, substr(passages.text, 1, 200) AS opening "
        "FROM predictions p JOIN questions q ON q.hash = p.question "
        "JOIN passages ON passages.hash = q.passage WHERE run_id = ?",
        [run_id],
    )
    # By split, data set and decoder: each scored answer, and the opening of its passage.
    groups: dict[tuple[str, str, str], list[tuple[AnswerWithF1, str]]] = defaultdict(list)
    for row in rows:
        answer = AnswerWithF1(row["text"], row["f1"], tuple(json.loads(row["answers"])))
        for dataset in (ALL_DATASETS, row["dataset"]):
            groups[row["split"], dataset, row["decoder"]].append((answer, row["opening"]))

    for (split, dataset, decoder), group in groups.items():
        changes = answer_statistics([answer for answer, _ in group], language)
        baseline_scores = trivial_scores([(opening, answer.gold) for answer, opening in group], language)
        # The F1 of answering with each passage's first five words.
        changes["opening_f1"] = best_trivial_baseline(baseline_scores)["opening_f1"]
        sql.execute(
            f"UPDATE results SET {_assignments(changes)} "
            "WHERE run_id = ? AND split = ? AND dataset = ? AND decoder = ?",
            [*changes.values(), run_id, split, dataset, decoder],
        )


def _assignments(columns: Iterable[str]) -> str:
    """The SET clause of an UPDATE, with a placeholder for each column."""
    return ", ".join(f"{name} = ?" for name in columns)
