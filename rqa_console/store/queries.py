"""Reading runs and predictions."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from engine.events import Score
from rqa_console.store.database import Store
from rqa_console.workspace.views import Answer, Attempt, Grade, History, ListedRun, Run, RunState, keyed

_PLAIN_COLUMNS = ", ".join(entry.name for entry in fields(RunState))
_AMONG = "IN (SELECT value FROM json_each(?))"


class Indexed(NamedTuple):
    folder: str
    status: str
    journal_offset: int


def indexed(store: Store, with_done: bool = True) -> dict[int, Indexed]:
    where = "" if with_done else "WHERE status < 'done' OR status > 'done'"  # Unlike !=, this seeks in the index.
    rows = store.sql.execute(f"SELECT id, folder, status, journal_offset FROM runs {where}")
    return {run_id: Indexed(*rest) for run_id, *rest in rows}


def active_folders(store: Store) -> list[tuple[str, str]]:
    """The status and the folder's name of each queued or running run, oldest first."""
    query = "SELECT status, folder FROM runs WHERE status IN ('queued', 'running') ORDER BY id"
    return store.sql.execute(query).fetchall()


def count_runs(store: Store) -> int:
    return int(store.sql.execute("SELECT count(*) FROM runs").fetchone()[0])


def stamps(store: Store) -> dict[int, str]:
    """For each run, a text that changes whenever its row does."""
    stamp = "json_array(status, journal_offset, folder, name, tags, note)"
    return dict(store.sql.execute(f"SELECT id, {stamp} FROM runs").fetchall())


def listed_runs(store: Store, ids: Sequence[int]) -> list[ListedRun]:
    rows = store.sql.execute(
        f"SELECT {_PLAIN_COLUMNS}, study, note, json_extract(spec, '$.decoder'), "
        "coalesce(nullif(json_extract(spec, '$.val'), '[]'), json_extract(spec, '$.test')), tags, parents "
        f"FROM runs WHERE id {_AMONG}",
        [json.dumps(list(ids))],
    )
    as_list: Callable[[str], Any] = cache(json.loads)
    return [ListedRun(*row[:-3], *map(as_list, row[-3:])) for row in rows]


def journal_offset(store: Store, run_id: int) -> int | None:
    row = store.sql.execute("SELECT journal_offset FROM runs WHERE id = ?", [run_id]).fetchone()
    return int(row[0]) if row else None


def folders_with(store: Store, run_id: int, uuid: str) -> dict[str, tuple[int, str]]:
    rows = store.sql.execute("SELECT folder, id, uuid FROM runs WHERE id = ? OR uuid = ?", [run_id, uuid])
    return {folder: (found_id, found_uuid) for folder, found_id, found_uuid in rows}


def ids_by_uuid(store: Store) -> dict[str, int]:
    return dict(store.sql.execute("SELECT uuid, id FROM runs"))


def id_of(store: Store, id_or_name: str) -> int | None:
    """A name means the latest run that has it."""
    column = "id" if id_or_name.isdigit() else "name"
    run_id: int | None = store.sql.execute(f"SELECT max(id) FROM runs WHERE {column} = ?", [id_or_name]).fetchone()[0]
    return run_id


def runs(store: Store, runs_folder: Path, **wanted: Sequence[Any]) -> list[Run]:
    """Runs, oldest first, whose `id`, `status`, `recipe`, `study` or `tag` is among those given. Empty means any."""
    wanted = {name: values for name, values in wanted.items() if values}
    tagged = f"EXISTS (SELECT 1 FROM json_each(tags) WHERE value {_AMONG})"
    where = " AND ".join(tagged if name == "tag" else f"{name} {_AMONG}" for name in wanted) or "1"
    values = [json.dumps(list(some)) for some in wanted.values()]
    rows = store.sql.execute(
        f"SELECT {_PLAIN_COLUMNS}, folder, record FROM runs WHERE {where} ORDER BY id", values
    ).fetchall()
    results: dict[int, list[Score]] = defaultdict(list)
    for run_id, split, dataset, decoder, f1, em, n in store.sql.execute(
        f"SELECT run_id, split, dataset, decoder, f1, em, n FROM results WHERE run_id {_AMONG} ORDER BY rowid",
        [json.dumps([row[0] for row in rows])],
    ):
        results[run_id].append(Score(split=split, dataset=dataset, decoder=decoder, f1=f1, em=em, n=n))
    return [Run(*row[:-2], folder=runs_folder / row[-2], record_json=row[-1], results=results[row[0]]) for row in rows]  # type: ignore[misc]


def history(store: Store, run_id: int) -> History:
    attempts = store.sql.execute(
        "SELECT started, first_step, host, device, precision, threads, coalesce(versions, '{}') "
        "FROM attempts WHERE run_id = ? ORDER BY number",
        [run_id],
    ).fetchall()
    notices = store.sql.execute("SELECT message FROM notices WHERE run_id = ? ORDER BY time", [run_id])
    return History([Attempt._make([*row[:-1], json.loads(row[-1])]) for row in attempts], [row[0] for row in notices])


def answers(store: Store, run_id: int, split: str, decoder: str) -> list[Answer]:
    rows = store.sql.execute(
        "SELECT p.question, p.question_id, p.dataset, q.text, passages.text, q.answers, q.spans, "
        "p.text, p.start, p.f1, p.em "
        "FROM predictions p JOIN questions q ON q.hash = p.question JOIN passages ON passages.hash = q.passage "
        "WHERE run_id = ? AND split = ? AND decoder = ? ORDER BY position",
        [run_id, split, decoder],
    )
    once = cache(str)  # Questions on one passage share one copy of it.
    return [Answer._make([*row[:4], once(row[4]), *map(json.loads, row[5:7]), *row[7:]]) for row in rows]


def grades(store: Store, run_id: int, split: str, decoder: str) -> dict[str, Grade]:
    rows = store.sql.execute(
        "SELECT p.question, q.passage, p.dataset, p.f1, p.em "
        "FROM predictions p JOIN questions q ON q.hash = p.question "
        "WHERE run_id = ? AND split = ? AND decoder = ? ORDER BY position",
        [run_id, split, decoder],
    )
    return keyed((row[0], Grade._make(row[1:])) for row in rows)
