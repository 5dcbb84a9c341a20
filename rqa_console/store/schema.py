"""The database's tables, as a list of migrations. Append to the list; never change what a released migration does."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"rqa1")
READ_AGAIN = 1 << 62
"""A `journal_offset` past the end of any journal. It makes the run's journal be read again from the start."""
_STEP_COLUMNS = ("loss", "meta_val_loss", "lr", "tokens_per_second")
"""The metrics that `steps` has as columns."""


def _create_first_tables(db: "Database") -> None:
    """Version 1: runs, their questions and passages, and the tables with rows for each run."""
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
    # This index has every column that the console polls for changes, so polling need not read the large JSON columns.
    runs.create_index(["status", "journal_offset", "folder", "name", "tags", "note"], "runs_at_a_glance")
    db.create_table("passages", {"hash": str, "text": str}, pk="hash")
    db.create_table(
        "questions",
        {"hash": str, "passage": str, "text": str, "answers": str, "spans": str},
        pk="hash",
        foreign_keys=[("passage", "passages", "hash")],
    ).create_index(["passage"])

    def create_per_run_table(
        name: str, key: dict[str, Any], values: dict[str, Any], *foreign_keys: tuple[str, str, str]
    ) -> None:
        """Create a table whose primary key is `run_id` and the columns in `key`."""
        columns = {"run_id": int} | key | values
        db.create_table(name, columns, pk=("run_id", *key), foreign_keys=[("run_id", "runs", "id"), *foreign_keys])

    scores = {"f1": float, "em": float, "n": int}
    start = {"started": float, "first_step": int, "host": str, "pid": int}
    machine = {"device": str, "precision": str, "threads": int, "versions": str}
    create_per_run_table("attempts", {"number": int}, start | machine)
    create_per_run_table("notices", {"message": str}, {"time": float})
    create_per_run_table(
        "steps",
        {"step": int},
        {"loss": float, "meta_val_loss": float, "lr": float, "tokens_per_second": float, "time": float},
    )
    create_per_run_table("evaluations", {"step": int, "dataset": str}, {"decoder": str} | scores | {"kept": int})
    create_per_run_table("results", {"split": str, "dataset": str, "decoder": str}, scores)
    create_per_run_table(
        "predictions",
        {"split": str, "decoder": str, "position": int},
        {"dataset": str, "question_id": str, "question": str, "text": str, "start": int, "f1": float, "em": float},
        ("question", "questions", "hash"),
    )
    db.table("predictions").create_index(["question"])


def _add_slurm_job(db: "Database") -> None:
    """Version 2: the id of each run's latest Slurm job."""
    _add_columns(db, "runs", job=str)


def _add_metrics_table(db: "Database") -> None:
    """Version 3: the table `metrics`, which holds any metric by name, filled from the columns of `steps`."""
    columns = {"run_id": int, "step": int, "name": str, "value": float}
    db.create_table("metrics", columns, pk=("run_id", "name", "step"), foreign_keys=[("run_id", "runs", "id")])
    for name in _STEP_COLUMNS:
        db.execute(f"INSERT INTO metrics SELECT run_id, step, '{name}', {name} FROM steps WHERE {name} IS NOT NULL")


def _add_extra_data_columns(db: "Database") -> None:
    """Version 4: the extra columns of a question's data file, as JSON."""
    _add_columns(db, "predictions", columns=str)


def _add_working_time(db: "Database") -> None:
    """Version 5: each run's time at work, without the pauses between attempts."""
    # `last_seen` is the time of the worker's latest event, `silent` flags a worker with no sign of life, and
    # `record_version` says which version of `run.json` was read.
    _add_columns(db, "runs", seconds=float, last_seen=float, silent=int, record_version=str)
    db.execute("UPDATE runs SET seconds = ended - started")
    # Only its event log knows how long a resumed or unfinished run was at work. The offset READ_AGAIN has the log read
    # from its start. A done run's log is never looked at, so the status is changed until that read restores it.
    resumed_or_unfinished = "id IN (SELECT run_id FROM attempts WHERE number > 1) OR status != 'done'"
    db.execute(f"UPDATE runs SET status = 'interrupted', journal_offset = {READ_AGAIN} WHERE {resumed_or_unfinished}")


def _add_warnings_confidence_and_probes(db: "Database") -> None:
    """Version 6: has-answer and no-answer F1, warnings, each answer's confidence, and a probed question's original.

    A probed question is one that a robustness test has edited.
    """
    from rqa_console.store.diagnosing import update_warnings

    # `never_f1` is the F1 of never answering, and `opening_f1` that of answering with a passage's first words.
    # `blank` is the percentage of empty answers, and `one_answer` that of the commonest wrong answer.
    # `abstained` is the percentage of the questions to which the run gave no answer.
    answerability = {"has_answer_f1": float, "no_answer_f1": float, "abstained": float, "never_f1": float}
    _add_columns(db, "runs", **answerability)
    for table in ("results", "evaluations"):
        _add_columns(db, table, **answerability, opening_f1=float, one_answer=float, blank=float)
    # `margin` is the best span's score minus that of "no answer". `span_f1` is that span's F1, even if it lost.
    _add_columns(db, "predictions", confidence=float, margin=float, span_f1=float, gold_tokens=int)
    _add_columns(db, "predictions", original_passage=str, original_question=str)
    db.table("runs").add_column("warnings", str, not_null_default="[]")
    for (run_id,) in db.execute("SELECT id FROM runs").fetchall():
        update_warnings(db.conn, run_id)


def _add_time_by_task(db: "Database") -> None:
    """Version 7: the time that each run spent on training and on scoring."""
    _add_columns(db, "runs", seconds_training=float, seconds_scoring=float)


def _add_exposure_and_trivial_baselines(db: "Database") -> None:
    """Version 8: which questions a run was trained or selected on, and the score of the best trivial baseline."""
    db.table("runs").add_column("excluded_from_training", int, not_null_default=0)
    for table in ("results", "evaluations"):
        _add_columns(db, table, trivial_system=str, trivial_f1=float, trained_on=int)
    # Flags: the question's passage was trained on, and the question was used to select weights or settings.
    _add_columns(db, "predictions", trained_on=int, chosen_on=int)


def _add_scores_by_metric(db: "Database") -> None:
    """Version 9: final scores by any metric, the view `scores` over them, and the kind of each mistake."""
    # `metrics` is a JSON object of scores by name. `missing` counts the questions that got no prediction.
    _add_columns(db, "results", metrics=str, missing=int)
    _add_mistakes_and_lengths(db)
    id_columns = "run_id, split, dataset, decoder"
    selects = [
        f"SELECT {id_columns}, '{name}' AS metric, {name} AS value FROM results WHERE {name} IS NOT NULL"
        for name in ("f1", "em", "has_answer_f1", "no_answer_f1")
    ]
    selects.append(f"SELECT {id_columns}, key, value FROM results, json_each(metrics) WHERE value IS NOT NULL")
    db.execute(f"CREATE VIEW scores AS {' UNION ALL '.join(selects)}")


def _add_mistakes_and_lengths(db: "Database") -> None:
    """Store each mistake's kind, and each question's question word and lengths, so that comparisons read no texts."""
    from engine.data.scripts import count_words
    from engine.evaluation.mistakes import kind_of_mistake, question_word

    def mistake(text: str, f1: float, em: float, answers: str, language: str | None) -> str | None:
        return kind_of_mistake({"text": text, "start": None, "f1": f1, "em": em}, json.loads(answers), language)

    _add_columns(db, "questions", question_word=str, answer_words=int, passage_words=int)
    _add_columns(db, "predictions", mistake=str)
    # The cache helps because the questions on one passage come one after another.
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


def _make_steps_a_view(db: "Database") -> None:
    """Version 10: `steps` becomes a view with the same columns, over `metrics` and the new table `step_times`.

    Its metrics have been in `metrics` too since version 3, so only the times are copied.
    """
    columns = {"run_id": int, "step": int, "time": float}
    db.create_table("step_times", columns, pk=("run_id", "step"), foreign_keys=[("run_id", "runs", "id")])
    db.execute("INSERT INTO step_times SELECT run_id, step, time FROM steps")
    db.execute("DROP TABLE steps")
    metric_columns = ", ".join(
        f"(SELECT value FROM metrics m WHERE m.run_id = t.run_id AND m.name = '{name}' AND m.step = t.step) AS {name}"
        for name in _STEP_COLUMNS
    )
    db.execute(f"CREATE VIEW steps AS SELECT run_id, step, {metric_columns}, time FROM step_times t")


def _add_window_counts(db: "Database") -> None:
    """Version 11: how many windows a run's evaluations computed, and found in the logit cache. NULL in older runs."""
    _add_columns(db, "runs", windows_computed=int, windows_cached=int)


def _add_costs_and_replies(db: "Database") -> None:
    """Version 12: what a question costs a run, as JSON by split, and a generative model's whole reply."""
    _add_columns(db, "runs", costs=str)
    _add_columns(db, "predictions", reply=str)


def _add_parts_and_retrieval(db: "Database") -> None:
    """Version 13: the spans of an answer with several, what retrieval found, and the document of an answer."""
    _add_columns(db, "predictions", parts=str, withheld_parts=str, retrieved=float, document=str)


def _add_columns(db: "Database", table: str, /, **types_by_name: Any) -> None:
    for name, column_type in types_by_name.items():
        db.table(table).add_column(name, column_type)


MIGRATIONS: list[Callable[["Database"], None]] = [
    _create_first_tables,
    _add_slurm_job,
    _add_metrics_table,
    _add_extra_data_columns,
    _add_working_time,
    _add_warnings_confidence_and_probes,
    _add_time_by_task,
    _add_exposure_and_trivial_baselines,
    _add_scores_by_metric,
    _make_steps_a_view,
    _add_window_counts,
    _add_costs_and_replies,
    _add_parts_and_retrieval,
]
PER_RUN_TABLES = ("attempts", "notices", "step_times", "metrics", "evaluations", "results", "predictions")
"""The tables whose rows come from a run's journal, and are deleted with the run."""
