"""Turning records and events into rows of the database. The caller holds a transaction."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from engine import events
from engine.data.examples import content_keys
from engine.data.scripts import count_words
from engine.data.spans import without_surrogates
from engine.evaluation.mistakes import kind_of_mistake, question_word
from rqa_console.store.database import Store
from rqa_console.store.queries import journal_offset
from rqa_console.store.schema import PER_RUN_TABLES
from rqa_console.workspace.record import RunRecord

_RunChanges = dict[str, Any]
"""New values for columns of a run's row in `runs`."""

_DURATION_COLUMNS = ("seconds", "seconds_training", "seconds_scoring")
# These set to NULL the columns that a run has only while it has a worker, or only once it has started.
_CLEARED_WORKER_COLUMNS: _RunChanges = dict.fromkeys(["activity", "pid", "seconds_left"])
_CLEARED_PROGRESS_COLUMNS = _CLEARED_WORKER_COLUMNS | dict.fromkeys(
    ["error", "ended", "started", "loss", "f1", "em", "kept_step", "job"]
)


def put_run(store: Store, run_id: int, folder: str, record: RunRecord, version: str = "") -> None:
    """Insert or update the columns of a run's row that come from its record. `version` is that of the record's file."""
    row = {
        "id": run_id,
        "uuid": record.uuid,
        "name": record.name,
        "recipe": record.spec["recipe"],
        "created": record.created,
        "tags": json.dumps(record.tags, ensure_ascii=False),
        "note": record.note,
        "study": record.study.study if record.study else None,
        "fingerprint": record.fingerprint,
        "parents": json.dumps([parent.id for parent in record.parents if parent.id]),
        "spec": json.dumps(record.spec),
        "record": record.to_json(),
        "folder": folder,
        "record_version": version,
    }
    store.sql.execute("INSERT OR IGNORE INTO runs (id) VALUES (?)", [run_id])
    _update_run(store, run_id, row)


def forget_events(store: Store, run_id: int) -> None:
    """Delete all that came from a run's journal (its log of events), so that it is read again from its start."""
    for table in PER_RUN_TABLES:
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
    no_time_worked = dict.fromkeys([*_DURATION_COLUMNS, "last_seen"])
    just_queued: _RunChanges = {"status": "queued", "step": 0, "journal_offset": 0}
    just_queued |= dict.fromkeys(["windows_computed", "windows_cached", "costs"])
    _update_run(store, run_id, _CLEARED_PROGRESS_COLUMNS | no_time_worked | just_queued)


def delete_runs(store: Store, run_ids: Iterable[int]) -> None:
    """Delete runs from the database, with the questions and passages that no other run has."""
    for run_id in run_ids:
        forget_events(store, run_id)
        store.tables.table("runs").delete_where("id = ?", [run_id])
    store.tables.table("questions").delete_where("hash NOT IN (SELECT question FROM predictions)")
    store.tables.table("passages").delete_where("hash NOT IN (SELECT passage FROM questions)")


def mark_silent(store: Store, run_id: int, message: str) -> None:
    """Record that a running run shows no sign of life. Its next event clears this."""
    _update_run(store, run_id, {"activity": message, "seconds_left": None, "silent": 1})


def add_events(store: Store, run_id: int, new: Sequence[events.Event], offset: int, new_offset: int) -> None:
    """Store the events that lie between two byte offsets of a run's event log, unless another process already has."""
    if journal_offset(store, run_id) != offset:
        return
    # A new event clears `silent`, the flag for a worker that shows no sign of life.
    changes: _RunChanges = {"journal_offset": new_offset, "silent": None}
    for event in new:
        changes |= _store_event(store, run_id, event)
    changes |= _add_working_time(store, run_id, new)
    _update_run(store, run_id, changes)

    if any(isinstance(event, events.Evaluated | events.Scored | events.Ended | events.Started) for event in new):
        from rqa_console.store.diagnosing import update_warnings

        update_warnings(store.sql, run_id)


def _add_working_time(store: Store, run_id: int, new: Sequence[events.Event]) -> _RunChanges:
    """Add the gaps between a worker's `new` events to the run's durations, and return the changed columns.

    `seconds` is all the time at work, of which the other durations are the parts for training and scoring. `last_seen`
    is the time of the worker's latest event, or None once there is no worker, so that a pause does not count.
    """
    (row,) = store.rows(f"SELECT last_seen, {', '.join(_DURATION_COLUMNS)} FROM runs WHERE id = ?", run_id)
    last_seen = row["last_seen"]
    worker_has_reported = False
    durations = {column: row[column] or 0.0 for column in _DURATION_COLUMNS}
    for event in new:
        if not _is_from_live_worker(event):
            last_seen = None
            continue
        worker_has_reported = True
        if last_seen is not None and not isinstance(event, events.Started):
            gap = max(0.0, event.time - last_seen)
            durations["seconds"] += gap
            task_column = _task_duration_column(event)
            if task_column:
                durations[task_column] += gap
        last_seen = event.time
    if not worker_has_reported:  # The durations stay NULL until the run starts.
        return {"last_seen": last_seen}
    return durations | {"last_seen": last_seen}


def _is_from_live_worker(event: events.Event) -> bool:
    """Whether the event shows a worker at work. Queueing and bad endings may be recorded long after a worker died."""
    if isinstance(event, events.Ended):
        return event.status == "done"
    return not isinstance(event, events.Queued)


def _task_duration_column(event: events.Event) -> str | None:
    """The column that the time leading up to an event counts towards, if it went into training or scoring."""
    match event:
        case events.Stepped(step) if step > 1:  # The first step also warms the device up.
            return "seconds_training"
        case events.WindowsCounted() | events.Evaluated() | events.Answered() | events.Scored():
            return "seconds_scoring"
        case events.Progress(task, _, total) if total and task in (events.EVALUATING, events.TESTING):
            return "seconds_scoring"
    return None


def _store_event(store: Store, run_id: int, event: events.Event) -> _RunChanges:
    """Insert an event's rows into the per-run tables, and return what it changes in the run's own row."""
    match event:
        case events.Stepped():
            return _store_step(store, run_id, event)
        case events.Queued(reason, job):
            changes = _CLEARED_WORKER_COLUMNS | {
                "status": "queued",
                "activity": reason,
                "job": job,
                "error": None,
                "ended": None,
            }
            if job:  # The id of a new Slurm job, which has no node yet.
                changes["host"] = None
            return changes
        case events.Started():
            return _begin_attempt(store, run_id, event)
        case events.Progress(task, done, total):
            return {"activity": f"{task} {done / total:.0%}" if total else task}
        case events.Notice(message):
            _insert(store, "notices", {"run_id": run_id, "message": message, "time": event.time}, on_conflict="IGNORE")
        case events.Prepared(total_steps, device, precision, threads, versions):
            machine = {"device": device, "precision": precision, "threads": threads, "versions": json.dumps(versions)}
            attempt = store.value("SELECT max(number) FROM attempts WHERE run_id = ?", run_id)
            if attempt:
                store.tables.table("attempts").update((run_id, attempt), machine)
            return {"total_steps": total_steps, "excluded_from_training": event.excluded_from_training}
        case events.Evaluated():
            return _store_evaluation(store, run_id, event)
        case events.WindowsCounted(computed, cached):
            store.sql.execute(
                "UPDATE runs SET windows_computed = coalesce(windows_computed, 0) + ?, "
                "windows_cached = coalesce(windows_cached, 0) + ? WHERE id = ?",
                [computed, cached, run_id],
            )
        case events.CostMeasured() if event.questions > 0:
            _store_cost(store, run_id, event)
        case events.Answered():
            _store_answers(store, run_id, event)
        case events.Scored(step, scores):
            for score in scores:
                _insert(store, "results", {**score, "run_id": run_id, "metrics": json.dumps(score.get("metrics", {}))})
            return {"kept_step": step} | _pooled_f1_and_em(scores)
        case events.Ended(status, error):
            return _CLEARED_WORKER_COLUMNS | {"status": status, "error": error, "ended": event.time}
    return {}


def _store_step(store: Store, run_id: int, event: events.Stepped) -> _RunChanges:
    """Insert a training step's metrics and time, and return what the step changes in the run's own row."""
    _insert_metrics(store, run_id, event.step, event.all_metrics)
    _insert(store, "step_times", {"run_id": run_id, "step": event.step, "time": event.time})
    return {
        "step": event.step,
        "loss": event.loss,
        "activity": "training",
        "tokens_per_second": event.tokens_per_second,
        "seconds_left": event.seconds_left,
    }


def _store_evaluation(store: Store, run_id: int, event: events.Evaluated) -> _RunChanges:
    """Insert an evaluation's scores. Its has-answer and no-answer F1 are also stored as metrics, to be plotted."""
    metrics = dict(event.metrics)
    pooled: Mapping[str, Any] = event.scores[0] if event.scores else {}  # The first is over all the data sets.
    if pooled.get("never_f1"):  # The F1 of never answering, which is above 0 if some questions are unanswerable.
        metrics |= {name: pooled[name] for name in events.HAS_AND_NO_ANSWER_F1 if pooled.get(name) is not None}
    _insert_metrics(store, run_id, event.step, metrics)
    for score in event.scores:
        _insert(store, "evaluations", {**score, "run_id": run_id, "step": event.step, "kept": event.kept})

    changes = _pooled_f1_and_em(event.scores)
    if event.kept:  # These weights are the best so far.
        changes["kept_step"] = event.step
    return changes


def _store_cost(store: Store, run_id: int, event: events.CostMeasured) -> None:
    """Set a split's cost for each question, in place of that from any earlier evaluation."""
    totals = {"seconds": event.seconds, "input_tokens": event.input_tokens, "output_tokens": event.output_tokens}
    costs = json.loads(store.value("SELECT coalesce(costs, '{}') FROM runs WHERE id = ?", run_id))
    costs[event.split] = {name: total and total / event.questions for name, total in totals.items()}
    _update_run(store, run_id, {"costs": json.dumps(costs)})


def _pooled_f1_and_em(scores: list[events.Score]) -> _RunChanges:
    """The F1 and EM over all the data sets, which the first of an event's scores has."""
    if not scores:
        return {}
    return {"f1": scores[0]["f1"], "em": scores[0]["em"]}


def _begin_attempt(store: Store, run_id: int, event: events.Started) -> _RunChanges:
    """Record a start or a resumption, and roll the run back to the step that it resumes from."""
    for table in ("step_times", "metrics", "evaluations"):
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ? AND step > ?", [run_id, event.step])
    for table in ("results", "predictions"):
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])

    attempt_number = store.value("SELECT count(*) + 1 FROM attempts WHERE run_id = ?", run_id)
    worker = {"host": event.host, "pid": event.pid}
    attempt = {"run_id": run_id, "number": attempt_number, "started": event.time, "first_step": event.step}
    _insert(store, "attempts", attempt | worker)

    latest = "ORDER BY step DESC LIMIT 1"
    latest_evaluation = f"FROM evaluations WHERE run_id = ? AND dataset = '{events.ALL_DATASETS}' {latest}"
    return {
        **_CLEARED_PROGRESS_COLUMNS,
        **worker,
        "status": "running",
        "activity": "starting",
        "job": event.job,
        "step": event.step,
        "started": store.value("SELECT min(started) FROM attempts WHERE run_id = ?", run_id),
        "loss": store.value(f"SELECT loss FROM steps WHERE run_id = ? {latest}", run_id),
        "f1": store.value(f"SELECT f1 {latest_evaluation}", run_id),
        "em": store.value(f"SELECT em {latest_evaluation}", run_id),
        "kept_step": store.value("SELECT max(step) FROM evaluations WHERE run_id = ? AND kept", run_id),
    }


def _store_answers(store: Store, run_id: int, event: events.Answered) -> None:
    """Insert the predictions on one passage. The passage and its questions are stored once for all the runs."""
    passage_hash, _ = content_keys(event.passage, "", ())  # The second hash is a question's, and none is given.
    _insert(store, "passages", {"hash": passage_hash, "text": event.passage}, on_conflict="IGNORE")
    passage_words = count_words(event.passage)
    language = store.value("SELECT json_extract(spec, '$.language') FROM runs WHERE id = ?", run_id)

    for question in event.questions:
        gold = question["answers"]
        _, question_hash = content_keys(event.passage, question["question"], gold)
        question_row = {
            "hash": question_hash,
            "passage": passage_hash,
            "text": question["question"],
            "answers": json.dumps(gold, ensure_ascii=False),
            "spans": json.dumps(question["spans"]),
            "question_word": question_word(question["question"]),
            "answer_words": count_words(gold[0] if gold else ""),
            "passage_words": passage_words,
        }
        _insert(store, "questions", question_row, on_conflict="IGNORE")

        for_every_decoder = {
            "run_id": run_id,
            "split": event.split,
            "dataset": event.dataset,
            "position": question["position"],
            "question_id": question["id"],
            "question": question_hash,
            "trained_on": question.get("trained_on"),  # Whether its passage was in the training data.
            "chosen_on": question.get("chosen_on"),  # Whether it was used to select weights or settings.
        }
        if question.get("columns"):  # The question's other fields in its data file.
            for_every_decoder["columns"] = json.dumps(question["columns"], ensure_ascii=False)
        if question.get("original"):  # A robustness test edited the question. These are the unedited one's hashes.
            original_passage, original_question = question["original"]
            for_every_decoder["original_passage"] = original_passage
            for_every_decoder["original_question"] = original_question
        # There is a prediction for each decoder, which is a rule for picking a span from the logits.
        for decoder, prediction in question["predictions"].items():
            row = {**prediction, **for_every_decoder, "decoder": decoder}
            row["mistake"] = kind_of_mistake(prediction, gold, language)
            for name in ("parts", "withheld_parts"):
                if name in row:
                    row[name] = json.dumps(row[name], ensure_ascii=False)
            _insert(store, "predictions", row)


def _update_run(store: Store, run_id: int, changes: _RunChanges) -> None:
    assignments = ", ".join(f"{column} = ?" for column in changes)
    store.sql.execute(f"UPDATE runs SET {assignments} WHERE id = ?", [*_storable(changes.values()), run_id])


def _insert(store: Store, table: str, row: Mapping[str, Any], on_conflict: str = "REPLACE") -> None:
    """Insert a row. Keys that are not columns are ignored: they come from a file, and must not get into the SQL."""
    columns = store.column_names(table)
    placeholders = ", ".join("?" * len(columns))
    store.sql.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({placeholders})", _storable(map(row.get, columns)))


def _insert_metrics(store: Store, run_id: int, step: int, metrics: Mapping[str, float]) -> None:
    rows = [(run_id, step, without_surrogates(name), value) for name, value in metrics.items()]
    store.sql.executemany("INSERT OR REPLACE INTO metrics (run_id, step, name, value) VALUES (?, ?, ?, ?)", rows)


def _storable(values: Iterable[Any]) -> list[Any]:
    """The values with their strings cleared of lone surrogates, which SQLite cannot encode."""
    return [without_surrogates(value) if isinstance(value, str) else value for value in values]
