"""The tables, as a list of migrations. Append to it; never edit one that has been released."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"rqa1")
READ_AGAIN = 1 << 62
"""An offset past the end of any journal, which therefore is taken in anew."""
STEP_COLUMNS = ("loss", "meta_val_loss", "lr", "tokens_per_second")
"""The metrics that are also columns of `steps`, for queries that were written before `metrics` existed."""


def _first_tables(db: "Database") -> None:
    runs = db.create_table(
        "runs",
        {
            "id": int,
            "uuid": str,
            "name": str,
            "recipe": str,
            "status": str,
            "error": str,
            "activity": str,
            "step": int,
            "total_steps": int,
            "kept_step": int,
            "loss": float,
            "f1": float,
            "em": float,
            "tokens_per_second": float,
            "seconds_left": float,
            "host": str,
            "pid": int,
            "created": float,
            "started": float,
            "ended": float,
            "tags": str,
            "note": str,
            "study": str,
            "fingerprint": str,
            "parents": str,
            "spec": str,
            "record": str,
            "folder": str,
            "journal_offset": int,
        },
        pk="id",
        defaults={"status": "queued", "step": 0, "journal_offset": 0},
    )
    runs.create_index(["uuid"], unique=True)
    runs.create_index(["name"])
    # All that a live table needs to notice a change, so that it need not read the wide rows.
    runs.create_index(["status", "journal_offset", "folder", "name", "tags", "note"], "runs_at_a_glance")
    db.create_table("passages", {"hash": str, "text": str}, pk="hash")
    db.create_table(
        "questions",
        {"hash": str, "passage": str, "text": str, "answers": str, "spans": str},
        pk="hash",
        foreign_keys=[("passage", "passages", "hash")],
    ).create_index(["passage"])

    def per_run(name: str, key: dict[str, Any], values: dict[str, Any], *links: tuple[str, str, str]) -> None:
        columns = {"run_id": int} | key | values
        db.create_table(name, columns, pk=("run_id", *key), foreign_keys=[("run_id", "runs", "id"), *links])

    scores = {"f1": float, "em": float, "n": int}
    per_run(
        "attempts",
        {"number": int},
        {"started": float, "first_step": int, "host": str, "pid": int}
        | {"device": str, "precision": str, "threads": int, "versions": str},
    )
    per_run("notices", {"message": str}, {"time": float})
    per_run(
        "steps",
        {"step": int},
        {"loss": float, "meta_val_loss": float, "lr": float, "tokens_per_second": float, "time": float},
    )
    per_run("evaluations", {"step": int, "dataset": str}, {"decoder": str} | scores | {"kept": int})
    per_run("results", {"split": str, "dataset": str, "decoder": str}, scores)
    per_run(
        "predictions",
        {"split": str, "decoder": str, "position": int},
        {"dataset": str, "question_id": str, "question": str, "text": str, "start": int, "f1": float, "em": float},
        ("question", "questions", "hash"),
    )
    db.table("predictions").create_index(["question"])


def _slurm_jobs(db: "Database") -> None:
    db.table("runs").add_column("job", str)


def _metrics_by_name(db: "Database") -> None:
    columns = {"run_id": int, "step": int, "name": str, "value": float}
    db.create_table("metrics", columns, pk=("run_id", "name", "step"), foreign_keys=[("run_id", "runs", "id")])
    for name in STEP_COLUMNS:
        db.execute(f"INSERT INTO metrics SELECT run_id, step, '{name}', {name} FROM steps WHERE {name} IS NOT NULL")


def _other_columns(db: "Database") -> None:
    db.table("predictions").add_column("columns", str)


def _time_at_work(db: "Database") -> None:
    for name, kind in (("seconds", float), ("last_seen", float), ("silent", int), ("record_version", str)):
        db.table("runs").add_column(name, kind)
    db.execute("UPDATE runs SET seconds = ended - started")
    # Only its journal knows how long a resumed run was at work.
    resumed = "id IN (SELECT run_id FROM attempts WHERE number > 1) OR status != 'done'"
    db.execute(f"UPDATE runs SET status = 'interrupted', journal_offset = {READ_AGAIN} WHERE {resumed}")


def _figures_confidence_and_probes(db: "Database") -> None:
    from rqa_console.store.diagnosing import review

    halves = ("has_answer_f1", "no_answer_f1", "abstained", "never_f1")
    signs = (*halves, "opening_f1", "one_answer", "blank")
    rated = ("confidence", "margin", "span_f1")
    for table, names in {"runs": halves, "results": signs, "evaluations": signs, "predictions": rated}.items():
        for name in names:
            db.table(table).add_column(name, float)
    for name, kind in (("gold_tokens", int), ("original_passage", str), ("original_question", str)):
        db.table("predictions").add_column(name, kind)
    db.table("runs").add_column("warnings", str, not_null_default="[]")
    for (run_id,) in db.execute("SELECT id FROM runs").fetchall():
        review(db.conn, run_id)


def _time_by_task(db: "Database") -> None:
    for name in ("seconds_training", "seconds_scoring"):
        db.table("runs").add_column(name, float)


def _exposure_and_trivial_systems(db: "Database") -> None:
    db.table("runs").add_column("excluded_from_training", int, not_null_default=0)
    for table in ("results", "evaluations"):
        for name, kind in (("trivial_system", str), ("trivial_f1", float), ("trained_on", int)):
            db.table(table).add_column(name, kind)
    for name in ("trained_on", "chosen_on"):
        db.table("predictions").add_column(name, int)


def _add_kinds_and_lengths(db: "Database") -> None:
    """What explains a difference is stored, so that a comparison need not read every text."""
    from engine.data.scripts import count_words
    from engine.evaluation.mistakes import kind_of_mistake, question_word

    def mistake(text: str, f1: float, em: float, answers: str, language: str | None) -> str | None:
        return kind_of_mistake({"text": text, "start": None, "f1": f1, "em": em}, json.loads(answers), language)

    db.table("questions").add_column("question_word", str)
    db.table("questions").add_column("answer_words", int)
    db.table("questions").add_column("passage_words", int)
    db.table("predictions").add_column("mistake", str)
    db.conn.create_function("count_words", 1, lru_cache(maxsize=4)(count_words))
    db.conn.create_function("question_word_of", 1, question_word)
    db.conn.create_function("mistake_of", 5, mistake)
    db.execute("UPDATE questions SET passage_words = count_words((SELECT text FROM passages WHERE hash = passage))")
    first_answer = "coalesce(json_extract(answers, '$[0]'), '')"
    db.execute(
        f"UPDATE questions SET question_word = question_word_of(text), answer_words = count_words({first_answer})"
    )
    answers = "(SELECT answers FROM questions WHERE hash = question)"
    language = "(SELECT json_extract(spec, '$.language') FROM runs WHERE id = run_id)"
    db.execute(f"UPDATE predictions SET mistake = mistake_of(text, f1, em, {answers}, {language}) WHERE em = 0")


def _scores_by_metric(db: "Database") -> None:
    db.table("results").add_column("metrics", str)
    db.table("results").add_column("missing", int)
    _add_kinds_and_lengths(db)
    place = "run_id, split, dataset, decoder"
    selects = [
        f"SELECT {place}, '{name}' AS metric, {name} AS value FROM results WHERE {name} IS NOT NULL"
        for name in ("f1", "em", "has_answer_f1", "no_answer_f1")
    ]
    selects.append(f"SELECT {place}, key, value FROM results, json_each(metrics) WHERE value IS NOT NULL")
    db.execute(f"CREATE VIEW scores AS {' UNION ALL '.join(selects)}")


MIGRATIONS: list[Callable[["Database"], None]] = [
    _first_tables,
    _slurm_jobs,
    _metrics_by_name,
    _other_columns,
    _time_at_work,
    _figures_confidence_and_probes,
    _time_by_task,
    _exposure_and_trivial_systems,
    _scores_by_metric,
]
PER_RUN_TABLES = ("attempts", "notices", "steps", "metrics", "evaluations", "results", "predictions")
