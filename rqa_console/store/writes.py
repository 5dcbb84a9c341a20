"""Turning records and events into rows. The caller holds a transaction."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from engine import events
from engine.data.spans import without_surrogates
from rqa_console.store.database import Store
from rqa_console.store.schema import PER_RUN_TABLES
from rqa_console.workspace.record import RunRecord

_IDLE = dict.fromkeys(["activity", "pid", "seconds_left"])
_UNSTARTED = _IDLE | dict.fromkeys(["error", "ended", "started", "loss", "f1", "em", "kept_step", "job"])


def put_run(store: Store, run_id: int, folder: str, record: RunRecord) -> None:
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
    }
    store.tables.table("runs").upsert(row, pk="id")


def forget_events(store: Store, run_id: int) -> None:
    for table in PER_RUN_TABLES:
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
    _update(store, run_id, _UNSTARTED | {"status": "queued", "step": 0, "journal_offset": 0})


def delete_runs(store: Store, run_ids: Iterable[int]) -> None:
    for run_id in run_ids:
        forget_events(store, run_id)
        store.tables.table("runs").delete(run_id)
    store.tables.table("questions").delete_where("hash NOT IN (SELECT question FROM predictions)")
    store.tables.table("passages").delete_where("hash NOT IN (SELECT passage FROM questions)")


def add_events(store: Store, run_id: int, new: Iterable[events.Event], offset: int, new_offset: int) -> None:
    """Take in a stretch of a journal, unless another process has done so since `offset` was read."""
    if store.sql.execute("SELECT journal_offset FROM runs WHERE id = ?", [run_id]).fetchone() != (offset,):
        return
    changes: dict[str, Any] = {"journal_offset": new_offset}
    for event in new:
        changes |= _apply(store, run_id, event)
    _update(store, run_id, changes)


def _update(store: Store, run_id: int, changes: dict[str, Any]) -> None:
    values = [without_surrogates(value) if isinstance(value, str) else value for value in changes.values()]
    store.sql.execute(f"UPDATE runs SET {', '.join(f'{name} = ?' for name in changes)} WHERE id = ?", [*values, run_id])


def _insert(store: Store, table: str, *values: Any, on_conflict: str = "REPLACE") -> None:
    store.sql.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def _apply(store: Store, run_id: int, event: events.Event) -> dict[str, Any]:
    """Add the event's rows, and return what it changes in the run's own."""
    match event:
        case events.Stepped(step, loss, lr, speed, seconds_left, meta_val_loss):
            _insert(store, "steps", run_id, step, loss, meta_val_loss, lr, speed, event.time)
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
            _insert(store, "notices", run_id, without_surrogates(message), event.time, on_conflict="IGNORE")
        case events.Prepared(total_steps, device, precision, threads, versions):
            store.sql.execute(
                "UPDATE attempts SET device = ?1, precision = ?2, threads = ?3, versions = ?4 "
                "WHERE run_id = ?5 AND number = (SELECT max(number) FROM attempts WHERE run_id = ?5)",
                [device, precision, threads, json.dumps(versions), run_id],
            )
            return {"total_steps": total_steps}
        case events.Evaluated(step, scores, kept):
            for score in scores:
                figures = score["decoder"], score["f1"], score["em"], score["n"]
                _insert(store, "evaluations", run_id, step, score["dataset"], *figures, kept)
            return {"f1": scores[0]["f1"], "em": scores[0]["em"]} | ({"kept_step": step} if kept else {})
        case events.Answered():
            _add_answers(store, run_id, event)
        case events.Scored(step, scores):
            for score in scores:
                key = score["split"], score["dataset"], score["decoder"]
                _insert(store, "results", run_id, *key, score["f1"], score["em"], score["n"])
            return {"kept_step": step} | ({"f1": scores[0]["f1"], "em": scores[0]["em"]} if scores else {})
        case events.Ended(status, error):
            return _IDLE | {"status": status, "error": error, "ended": event.time}
    return {}


def _begin_attempt(store: Store, run_id: int, event: events.Started) -> dict[str, Any]:
    def first_row(query: str, *values: int) -> Any:
        return store.sql.execute(query, [run_id, *values]).fetchone()

    for table in ("steps", "evaluations"):
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ? AND step > ?", [run_id, event.step])
    for table in ("results", "predictions"):
        store.sql.execute(f"DELETE FROM {table} WHERE run_id = ?", [run_id])
    earlier, started = first_row("SELECT count(*), min(started) FROM attempts WHERE run_id = ?")
    _insert(store, "attempts", run_id, earlier + 1, event.time, event.step, event.host, event.pid, *[None] * 4)
    (loss,) = first_row("SELECT max(loss) FROM steps WHERE run_id = ? AND step = ?", event.step)
    (kept_step,) = first_row("SELECT max(step) FROM evaluations WHERE run_id = ? AND kept")
    f1, em, _ = first_row("SELECT f1, em, max(step) FROM evaluations WHERE run_id = ? AND dataset = 'all'")
    return (
        _UNSTARTED
        | {"status": "running", "activity": "starting", "host": event.host, "pid": event.pid, "job": event.job}
        | {"started": started or event.time, "step": event.step, "kept_step": kept_step}
        | {"loss": loss, "f1": f1, "em": em}
    )


def _add_answers(store: Store, run_id: int, event: events.Answered) -> None:
    passage = _content_hash(event.passage)
    _insert(store, "passages", passage, event.passage, on_conflict="IGNORE")
    for asked in event.questions:
        question = _content_hash([passage, asked["question"], sorted(asked["answers"])])
        gold = json.dumps(asked["answers"], ensure_ascii=False), json.dumps(asked["spans"])
        _insert(store, "questions", question, passage, asked["question"], *gold, on_conflict="IGNORE")
        for decoder, answer in asked["predictions"].items():
            key = run_id, event.split, decoder, asked["position"]
            graded = answer["text"], answer["start"], answer["f1"], answer["em"]
            _insert(store, "predictions", *key, event.dataset, asked["id"], question, *graded)


def _content_hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
