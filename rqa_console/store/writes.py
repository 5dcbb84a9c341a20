"""Turning records and events into rows. The caller holds a transaction."""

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
from rqa_console.store.schema import PER_RUN_TABLES, STEP_COLUMNS
from rqa_console.workspace.record import RunRecord

_CLOCKS = ("seconds", "seconds_training", "seconds_scoring")
_IDLE = dict.fromkeys(["activity", "pid", "seconds_left"])
_UNSTARTED = _IDLE | dict.fromkeys(["error", "ended", "started", "loss", "f1", "em", "kept_step", "job"])


def put_run(store: Store, run_id: int, folder: str, record: RunRecord, version: str = "") -> None:
    row = {
        "id": run_id,
        "uuid": record.uuid,
        "name": record.name,
        "recipe": record.spec["recipe"],
        "created": record.created,
        "tags": json.dumps(record.tags, ensure_ascii=False),
        "note": record.note,
        "study": record.study and record.study.study,
        "fingerprint": record.fingerprint,
        "parents": json.dumps([parent.id for parent in record.parents if parent.id]),
        "spec": json.dumps(record.spec),
        "record": record.to_json(),
        "folder": folder,
        "record_version": version,
    }
    store.sql.execute("INSERT OR IGNORE INTO runs (id) VALUES (?)", [run_id])
    _update(store, run_id, row)


def forget_events(store: Store, run_id: int) -> None:
    for table in PER_RUN_TABLES:
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
    _update(
        store,
        run_id,
        _UNSTARTED | {"status": "queued", "step": 0, "journal_offset": 0} | dict.fromkeys([*_CLOCKS, "last_seen"]),
    )


def delete_runs(store: Store, run_ids: Iterable[int]) -> None:
    for run_id in run_ids:
        forget_events(store, run_id)
        store.tables.table("runs").delete_where("id = ?", [run_id])
    store.tables.table("questions").delete_where("hash NOT IN (SELECT question FROM predictions)")
    store.tables.table("passages").delete_where("hash NOT IN (SELECT passage FROM questions)")


def add_events(store: Store, run_id: int, new: Sequence[events.Event], offset: int, new_offset: int) -> None:
    """Take in a stretch of a journal, unless another process has done so since `offset` was read."""
    if journal_offset(store, run_id) != offset:
        return
    changes: dict[str, Any] = {"journal_offset": new_offset}
    clocks = dict(store.rows(f"SELECT last_seen, {', '.join(_CLOCKS)} FROM runs WHERE id = ?", run_id)[0])
    last_seen = clocks.pop("last_seen")
    for event in new:
        changes |= _apply(store, run_id, event)
        # Any other ending, and a place in the queue, may be written long after the worker's death.
        by_worker = event.status == "done" if isinstance(event, events.Ended) else not isinstance(event, events.Queued)
        if by_worker:
            goes_on = last_seen is not None and not isinstance(event, events.Started)
            gap, own = max(0.0, event.time - last_seen) if goes_on else 0.0, ("seconds", _clock_of(event))
            clocks = {name: (seconds or 0.0) + gap * (name in own) for name, seconds in clocks.items()}
        last_seen = event.time if by_worker else None
    _update(store, run_id, changes | clocks | {"last_seen": last_seen, "silent": None})
    if any(isinstance(event, events.Evaluated | events.Scored | events.Ended | events.Started) for event in new):
        from rqa_console.store.diagnosing import review

        review(store.sql, run_id)


def _clock_of(event: events.Event) -> str | None:
    """What the time before an event went into. A first step also warms the device up."""
    match event:
        case events.Stepped(step) if step > 1:
            return "seconds_training"
        case events.Evaluated() | events.Answered() | events.Scored():
            return "seconds_scoring"
        case events.Progress(task, _, total) if total and task in (events.EVALUATING, events.TESTING):
            return "seconds_scoring"
    return None


def note_silence(store: Store, run_id: int, message: str) -> None:
    _update(store, run_id, {"activity": message, "seconds_left": None, "silent": 1})


def _update(store: Store, run_id: int, changes: dict[str, Any]) -> None:
    values = [without_surrogates(value) if isinstance(value, str) else value for value in changes.values()]
    store.sql.execute(f"UPDATE runs SET {', '.join(f'{name} = ?' for name in changes)} WHERE id = ?", [*values, run_id])


def _insert(store: Store, table: str, *, on_conflict: str = "REPLACE", **row: Any) -> None:
    """Keys that the table lacks are passed over, since a journal is no more trusted than any other file."""
    names = store.columns(table)
    store.sql.execute(
        f"INSERT OR {on_conflict} INTO {table} VALUES ({', '.join('?' * len(names))})",
        [without_surrogates(value) if type(value := row.get(name)) is str else value for name in names],
    )


def _add_metrics(store: Store, run_id: int, step: int, metrics: Mapping[str, float]) -> None:
    rows = [(run_id, step, without_surrogates(name), value) for name, value in metrics.items()]
    store.sql.executemany("INSERT OR REPLACE INTO metrics (run_id, step, name, value) VALUES (?, ?, ?, ?)", rows)


def _apply(store: Store, run_id: int, event: events.Event) -> dict[str, Any]:
    """Add the event's rows, and return what it changes in the run's own."""
    match event:
        case events.Stepped(step, loss, _, speed, seconds_left):
            _add_metrics(store, run_id, step, event.all_metrics)
            columns = {name: getattr(event, name) for name in STEP_COLUMNS}
            _insert(store, "steps", run_id=run_id, step=step, time=event.time, **columns)
            pace = {"tokens_per_second": speed, "seconds_left": seconds_left}
            return {"step": step, "loss": loss, "activity": "training"} | pace
        case events.Queued(reason, job):
            unplaced = {"job": job} | ({"host": None} if job else {})
            return _IDLE | unplaced | {"status": "queued", "activity": reason, "error": None, "ended": None}
        case events.Started():
            return _begin_attempt(store, run_id, event)
        case events.Progress(task, done, total):
            return {"activity": f"{task} {done / total:.0%}" if total else task}
        case events.Notice(message):
            _insert(store, "notices", on_conflict="IGNORE", run_id=run_id, message=message, time=event.time)
        case events.Prepared(total_steps, device, precision, threads, versions):
            machine = {"device": device, "precision": precision, "threads": threads, "versions": json.dumps(versions)}
            if number := store.value("SELECT max(number) FROM attempts WHERE run_id = ?", run_id):
                store.tables.table("attempts").update((run_id, number), machine)
            return {"total_steps": total_steps, "excluded_from_training": event.excluded_from_training}
        case events.Evaluated(step, scores, kept, metrics):
            halves: Any = scores[0] if scores and scores[0].get("never_f1") else {}
            _add_metrics(
                store,
                run_id,
                step,
                metrics | {n: halves[n] for n in events.HAS_AND_NO_ANSWER_F1 if halves.get(n) is not None},
            )
            for score in scores:
                _insert(store, "evaluations", run_id=run_id, step=step, kept=kept, **score)
            return _pooled(scores) | ({"kept_step": step} if kept else {})
        case events.Answered():
            _add_answers(store, run_id, event)
        case events.Scored(step, scores):
            for score in scores:
                row: dict[str, Any] = {**score, "metrics": json.dumps(score.get("metrics", {}))}
                _insert(store, "results", run_id=run_id, **row)
            return {"kept_step": step} | _pooled(scores)
        case events.Ended(status, error):
            return _IDLE | {"status": status, "error": error, "ended": event.time}
    return {}


def _pooled(scores: list[events.Score]) -> dict[str, Any]:
    return {"f1": scores[0]["f1"], "em": scores[0]["em"]} if scores else {}


def _begin_attempt(store: Store, run_id: int, event: events.Started) -> dict[str, Any]:
    def of_run(columns: str, table: str, condition: str = "1") -> dict[str, Any]:
        return dict(store.rows(f"SELECT {columns} FROM {table} WHERE run_id = ? AND {condition}", run_id)[0])

    for table in ("steps", "metrics", "evaluations"):
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ? AND step > ?", [run_id, event.step])
    for table in ("results", "predictions"):
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
    place: dict[str, Any] = {"host": event.host, "pid": event.pid}
    number = of_run("count(*) + 1 AS number", "attempts")
    _insert(store, "attempts", run_id=run_id, started=event.time, first_step=event.step, **number, **place)
    # Beside max(step), SQLite gives the other columns of that very row.
    return (
        _UNSTARTED
        | of_run("min(started) AS started", "attempts")
        | of_run("loss, max(step) AS step", "steps")
        | of_run("f1, em, max(step) AS step", "evaluations", "dataset = 'all'")
        | of_run("max(step) AS kept_step", "evaluations", "kept")
        | {"status": "running", "activity": "starting", "job": event.job, "step": event.step, **place}
    )


def _add_answers(store: Store, run_id: int, event: events.Answered) -> None:
    passage, _ = content_keys(event.passage, "", ())
    _insert(store, "passages", on_conflict="IGNORE", hash=passage, text=event.passage)
    passage_words = count_words(event.passage)
    language = store.value("SELECT json_extract(spec, '$.language') FROM runs WHERE id = ?", run_id)
    for asked in event.questions:
        _, question = content_keys(event.passage, asked["question"], asked["answers"])
        gold = {"answers": json.dumps(asked["answers"], ensure_ascii=False), "spans": json.dumps(asked["spans"])}
        kinds: dict[str, Any] = {"question_word": question_word(asked["question"]), "passage_words": passage_words}
        kinds["answer_words"] = count_words("".join(asked["answers"][:1]))
        _insert(
            store,
            "questions",
            on_conflict="IGNORE",
            hash=question,
            passage=passage,
            text=asked["question"],
            **gold,
            **kinds,
        )
        place: dict[str, Any] = {"split": event.split, "dataset": event.dataset, "position": asked["position"]}
        place["columns"] = json.dumps(asked["columns"], ensure_ascii=False) if asked.get("columns") else None
        place |= {"trained_on": asked.get("trained_on"), "chosen_on": asked.get("chosen_on")}
        place |= dict(zip(("original_passage", "original_question"), asked.get("original", ()), strict=False))
        for decoder, answer in asked["predictions"].items():
            key: dict[str, Any] = {"decoder": decoder, "question_id": asked["id"], "question": question}
            key["mistake"] = kind_of_mistake(answer, asked["answers"], language)
            _insert(store, "predictions", run_id=run_id, **place, **key, **answer)
