"""Reading runs, curves and predictions."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from engine.events import Score
from rqa_console.store.database import Store
from rqa_console.workspace.views import Answer, Attempt, Curves, Evaluation, Grade, History, Run, keyed

_PLAIN_COLUMNS = ", ".join(entry.name for entry in fields(Run)[:-3])
_AMONG = "IN (SELECT value FROM json_each(?))"


class Indexed(NamedTuple):
    folder: str
    status: str
    journal_offset: int


def indexed(store: Store) -> dict[int, Indexed]:
    rows = store.sql.execute("SELECT id, folder, status, journal_offset FROM runs")
    return {run_id: Indexed(*rest) for run_id, *rest in rows}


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


def curves(store: Store, run_id: int, max_points: int) -> Curves:
    """A long curve keeps the lowest and the highest point of each stretch, so that its spikes survive."""
    (last,) = store.sql.execute("SELECT coalesce(max(step), 0) FROM steps WHERE run_id = ?", [run_id]).fetchone()
    stretch = 1 if last <= max_points else 2 * last // max_points + 1

    def thinned(column: str) -> list[tuple[int, float]]:
        extremes = " UNION ".join(
            f"SELECT step, {pick}({column}) FROM steps WHERE run_id = ?1 AND {column} NOT NULL GROUP BY step / ?2"
            for pick in ("min", "max")
        )
        return store.sql.execute(f"{extremes} ORDER BY step", [run_id, stretch]).fetchall()

    evaluations = store.sql.execute(
        "SELECT step, dataset, f1, em FROM evaluations WHERE run_id = ? ORDER BY step, rowid", [run_id]
    )
    return Curves(thinned("loss"), thinned("meta_val_loss"), list(map(Evaluation._make, evaluations)))


def answers(store: Store, run_id: int, split: str, decoder: str) -> list[Answer]:
    rows = store.sql.execute(
        "SELECT p.question, p.question_id, p.dataset, q.text, passages.text, q.answers, p.text, p.start, p.f1, p.em "
        "FROM predictions p JOIN questions q ON q.hash = p.question JOIN passages ON passages.hash = q.passage "
        "WHERE run_id = ? AND split = ? AND decoder = ? ORDER BY position",
        [run_id, split, decoder],
    )
    return [Answer._make([*row[:5], json.loads(row[5]), *row[6:]]) for row in rows]


def grades(store: Store, run_id: int, split: str, decoder: str) -> dict[str, Grade]:
    rows = store.sql.execute(
        "SELECT p.question, q.passage, p.dataset, p.f1, p.em "
        "FROM predictions p JOIN questions q ON q.hash = p.question "
        "WHERE run_id = ? AND split = ? AND decoder = ? ORDER BY position",
        [run_id, split, decoder],
    )
    return keyed((row[0], Grade._make(row[1:])) for row in rows)
