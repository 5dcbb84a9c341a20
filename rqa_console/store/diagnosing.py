"""Keeping each run's warnings current, and working out the figures that a run of rqa 0.1 did not store."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from engine.evaluation.diagnosis import LOSSES_AT_EACH_END, Losses, diagnose
from engine.evaluation.figures import Marked, figures
from engine.evaluation.trivial import floor_of, trivial_scores
from engine.events import HAS_AND_NO_ANSWER_F1, POOLED

if TYPE_CHECKING:
    from sqlite3 import Connection


def review(sql: "Connection", run_id: int) -> None:
    def rows(query: str) -> list[Any]:
        return [dict(row) for row in sql.execute(query, [run_id])]

    (run,) = rows("SELECT spec, step, kept_step, total_steps FROM runs WHERE id = ?")
    spec = json.loads(run["spec"])
    if rows("SELECT 1 FROM results WHERE run_id = ? AND blank IS NULL LIMIT 1"):
        _complete_results(sql, run_id, spec.get("language"))
    pooled = f"WHERE run_id = ? AND dataset = '{POOLED}'"
    results = rows(f"SELECT * FROM results {pooled} ORDER BY rowid LIMIT 1")
    score = next(
        iter(results or rows(f"SELECT * FROM evaluations {pooled} AND step > 0 ORDER BY step DESC LIMIT 1")), None
    )
    score = score if score and score["blank"] is not None else None
    losses = "SELECT loss FROM steps WHERE run_id = ? AND loss IS NOT NULL ORDER BY step"
    first, latest = (
        [row["loss"] for row in rows(f"{losses} {way} LIMIT {LOSSES_AT_EACH_END}")] for way in ("", "DESC")
    )
    best_at_start = bool(results and run["total_steps"] and spec.get("keep") == "best" and run["kept_step"] == 0)
    found = json.dumps(diagnose(spec, score, Losses(first, latest, run["step"]), best_at_start))
    names = (*HAS_AND_NO_ANSWER_F1, "never_f1")
    sql.execute(
        f"UPDATE runs SET warnings = ?, {', '.join(f'{name} = ?' for name in names)} WHERE id = ?",
        [found, *(score and score[name] for name in names), run_id],
    )


def _complete_results(sql: "Connection", run_id: int, language: str | None) -> None:
    groups: dict[tuple[str, str, str], list[tuple[Marked, str]]] = defaultdict(list)
    for row in sql.execute(
        "SELECT split, dataset, decoder, p.text, f1, answers, substr(passages.text, 1, 200) AS opening "
        "FROM predictions p JOIN questions q ON q.hash = p.question "
        "JOIN passages ON passages.hash = q.passage WHERE run_id = ?",
        [run_id],
    ):
        answer = Marked(row["text"], row["f1"], tuple(json.loads(row["answers"])))
        for dataset in (POOLED, row["dataset"]):
            groups[row["split"], dataset, row["decoder"]].append((answer, row["opening"]))
    for key, pairs in groups.items():
        found = figures([answer for answer, _ in pairs], language)
        trivial = trivial_scores([(opening, answer.gold) for answer, opening in pairs], language)
        found["opening_f1"] = floor_of(trivial)["opening_f1"]
        sql.execute(
            f"UPDATE results SET {', '.join(f'{name} = ?' for name in found)} "
            "WHERE run_id = ? AND split = ? AND dataset = ? AND decoder = ?",
            [*found.values(), run_id, *key],
        )
