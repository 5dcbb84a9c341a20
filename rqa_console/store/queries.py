"""Reading runs and predictions. It uses no sqlite-utils, which takes longer to load than all the rest of `rqa ls`."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from engine.events import NO_DECODER, Score
from engine.gc_pause import gc_paused
from rqa_console.store.database import Store
from rqa_console.workspace.answers import Answer, ScoredQuestion, keyed
from rqa_console.workspace.views import Attempt, History, ListedRun, Run, RunState

_STATE = ", ".join(entry.name for entry in fields(RunState))
_DECODER = f"coalesce(json_extract(spec, '$.decoder'), '{NO_DECODER}')"
_AMONG = "IN (SELECT value FROM json_each(?))"
_PREDICTIONS = "FROM predictions p JOIN questions q ON q.hash = p.question"
# A probed question goes by the key of its original, so that every comparison pairs the two.
_KEY = "coalesce(original_question, p.question) AS key"
_SCORE_COLUMNS = {
    "key": _KEY,
    **{name: name for name in ("dataset", "columns", "f1", "em", "mistake")},
    "abstained": "text = '' AND mistake IS NOT 'missing'",
    "trained_on": "coalesce(trained_on, 0)",
    "chosen_on": "coalesce(chosen_on, 0)",
}
_OF_ONE_DECODER = "WHERE run_id = ? AND split = ? AND decoder = ? ORDER BY position"


def indexed(store: Store, with_done: bool = True) -> dict[int, Any]:
    """Each run's `folder`, `status`, `activity`, `journal_offset` and `record_version`."""
    where = "" if with_done else "WHERE status < 'done' OR status > 'done'"  # Unlike !=, this seeks in the index.
    return {
        row["id"]: row
        for row in store.rows(f"SELECT id, folder, status, activity, journal_offset, record_version FROM runs {where}")
    }


def active_runs(store: Store) -> list[Any]:
    """The `id`, `status` and `folder` of each queued or running run, oldest first."""
    return store.rows("SELECT id, status, folder FROM runs WHERE status IN ('queued', 'running') ORDER BY id")


def count_runs(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM runs"))


def stamps(store: Store) -> dict[int, str]:
    """For each run, a text that changes whenever its row does."""
    stamps = dict(store.rows("SELECT id, json_array(status, journal_offset, folder, name, tags, note) FROM runs"))
    return stamps | {
        run_id: stamps[run_id] + str(activity)
        for run_id, activity in store.rows("SELECT id, activity FROM runs WHERE status = 'running'")
        if run_id in stamps
    }


def listed_runs(store: Store, ids: Sequence[int]) -> list[ListedRun]:
    rows = store.rows(
        f"SELECT {_STATE}, study, note, {_DECODER} AS decoder, tags, parents, "
        "spec AS spec_json, json_extract(record, '$.sweep') AS sweep, (SELECT f1 FROM results WHERE run_id = id AND "
        f"split = 'test' AND dataset = 'all' AND results.decoder = {_DECODER}) AS test_f1, "
        f"json_extract(record, '$.data') AS data_json FROM runs WHERE id {_AMONG}",
        json.dumps(list(ids)),
    )
    once = cache(json.loads)
    return [ListedRun(**_fields(row, tags=once, parents=once, warnings=once)) for row in rows]


def newest_ids(store: Store, count: int) -> list[int]:
    """With those of the running runs."""
    newest = "SELECT id FROM (SELECT id FROM runs ORDER BY id DESC LIMIT ?)"
    return [row["id"] for row in store.rows(f"{newest} UNION SELECT id FROM runs WHERE status = 'running'", count)]


def journal_offset(store: Store, run_id: int) -> int | None:
    return store.value("SELECT journal_offset FROM runs WHERE id = ?", run_id)  # type: ignore[no-any-return]


def status_of(store: Store, run_id: int) -> str:
    return str(store.value("SELECT status FROM runs WHERE id = ?", run_id))


def folders_with(store: Store, run_id: int, uuid: str) -> dict[str, tuple[int, str]]:
    rows = store.rows("SELECT folder, id, uuid FROM runs WHERE id = ? OR uuid = ?", run_id, uuid)
    return {row["folder"]: (row["id"], row["uuid"]) for row in rows}


def ids_by_uuid(store: Store) -> dict[str, int]:
    return dict(store.rows("SELECT uuid, id FROM runs"))


def id_of(store: Store, id_or_name: str) -> int | None:
    """A name means the latest run that has it."""
    column = "id" if id_or_name.isdigit() else "name"
    return store.value(f"SELECT max(id) FROM runs WHERE {column} = ?", id_or_name)  # type: ignore[no-any-return]


def runs(store: Store, runs_folder: Path, **wanted: Sequence[Any]) -> list[Run]:
    """Runs, oldest first, whose `id`, `status`, `recipe`, `study` or `tag` is among those given."""
    tagged = f"EXISTS (SELECT 1 FROM json_each(tags) WHERE value {_AMONG})"
    where = " AND ".join(tagged if name == "tag" else f"{name} {_AMONG}" for name in wanted) or "1"
    values = (json.dumps(list(some)) for some in wanted.values())
    rows = store.rows(
        f"SELECT {_STATE}, folder, tags, parents, record AS record_json FROM runs WHERE {where} ORDER BY id", *values
    )
    results: dict[int, list[Score]] = defaultdict(list)
    ids = json.dumps([row["id"] for row in rows])
    for score in map(_fields, store.rows(f"SELECT * FROM results WHERE run_id {_AMONG} ORDER BY rowid", ids)):
        score["metrics"] = json.loads(score["metrics"]) if score["metrics"] else {}
        results[score.pop("run_id")].append(score)
    return [
        Run(
            **_fields(row, folder=runs_folder.joinpath, warnings=_parsed, tags=_parsed, parents=_parsed),
            results=results[row["id"]],
        )
        for row in rows
    ]


def notices_with(store: Store, words: str, run_ids: Collection[int | None]) -> list[str]:
    """Each once, however many of the runs gave it."""
    rows = store.rows("SELECT run_id, message FROM notices WHERE instr(message, ?) ORDER BY run_id, time", words)
    return list(dict.fromkeys(row["message"] for row in rows if row["run_id"] in run_ids))


def history(store: Store, run_id: int) -> History:
    attempts = store.rows(f"SELECT {', '.join(Attempt._fields)} FROM attempts WHERE run_id = ? ORDER BY number", run_id)
    notices = store.rows("SELECT message FROM notices WHERE run_id = ? ORDER BY time", run_id)
    return History(
        [Attempt(**_fields(row, versions=lambda text: json.loads(text or "{}"))) for row in attempts],
        [row["message"] for row in notices],
    )


@gc_paused()
def answers(store: Store, run_id: int, split: str, decoder: str) -> list[Answer]:
    query = (
        f"SELECT {_KEY}, question_id, dataset, q.text, q.passage, answers, spans, p.text, start, f1, em, "
        f"coalesce(columns, '{{}}'), confidence, margin, span_f1, gold_tokens, mistake {_PREDICTIONS} {_OF_ONE_DECODER}"
    )
    # Questions on one passage share one copy of it.
    passage_text = cache(lambda key: store.value("SELECT text FROM passages WHERE hash = ?", key))
    parsed = cache(json.loads)
    found = []
    for row in store.tuples(query, run_id, split, decoder):
        key, id, dataset, question, passage, gold, spans, text, start, f1, em, columns, *rest = row
        asked = key, id, dataset, question, passage_text(passage), parsed(gold), parsed(spans)
        found.append(Answer._make((*asked, text, start, f1, em, parsed(columns), *rest)))
    return found


def prediction_columns(store: Store, run_id: int, split: str, decoder: str) -> dict[str, list[Any]]:
    """A list for each of `_SCORE_COLUMNS`, in the order of the questions. They are empty if there is none."""
    return _columns_of(store, _SCORE_COLUMNS, f"FROM predictions p {_OF_ONE_DECODER}", run_id, split, decoder)


def questions(
    store: Store, run_id: int, split: str, decoder: str, columns: Mapping[str, list[Any]]
) -> list[ScoredQuestion]:
    """The questions that go with a run's `prediction_columns`."""
    wanted = {
        "passage": "coalesce(original_passage, passage)",
        "text": "q.text",
        "has_answer": "answers != '[]'",
        "question_word": "question_word",
        "answer_words": "answer_words",
        "passage_words": "passage_words",
    }
    source = f"{_PREDICTIONS} {_OF_ONE_DECODER}"
    found = {**columns, **_columns_of(store, wanted, source, run_id, split, decoder)}
    if len(set(found["key"])) < len(found["key"]):
        found["key"] = list(keyed((key, None) for key in found["key"]))
    return list(map(ScoredQuestion._make, zip(*(found[name] for name in ScoredQuestion._fields), strict=True)))


def _columns_of(store: Store, wanted: Mapping[str, str], source: str, *values: object) -> dict[str, list[Any]]:
    """A list for each SQL expression in `wanted`, by its name."""
    rows = store.tuples(f"SELECT {', '.join(wanted.values())} {source}", *values)
    columns = map(list, zip(*rows, strict=True)) if rows else ([] for _ in wanted)
    return dict(zip(wanted, columns, strict=True))


def question_keys(store: Store, run_id: int, split: str, decoder: str) -> frozenset[str]:
    rows = store.tuples(f"SELECT {_KEY} FROM predictions p {_OF_ONE_DECODER}", run_id, split, decoder)
    return frozenset(key for (key,) in rows)


def _parsed(text: str) -> Any:
    return [] if text == "[]" else json.loads(text)


def _fields(row: Any, **convert: Callable[[Any], object]) -> Any:
    """A row as a dict, with some of its columns converted."""
    return dict(zip(row.keys(), row, strict=True)) | {name: to_value(row[name]) for name, to_value in convert.items()}
