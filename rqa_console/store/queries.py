"""Reading runs and predictions. It avoids sqlite-utils, which takes longer to load than all the rest of `rqa ls`."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from engine.events import ALL_DATASETS, NO_DECODER, TASK_METRICS, Score
from engine.gc_pause import gc_paused
from engine.systems.base import AnswerPart
from rqa_console.store.database import Store
from rqa_console.workspace.answers import Answer, ScoredQuestion, dict_with_unique_keys
from rqa_console.workspace.run import Attempt, History, Run

# Takes a JSON list as its one parameter, so that SQLite's limit on the number of parameters does not apply.
_IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"

_OWN_DECODER = f"coalesce(json_extract(spec, '$.decoder'), '{NO_DECODER}')"
_RUN_EXPRESSIONS = {
    "sweep": "json_extract(record, '$.sweep')",
    "decoder": _OWN_DECODER,
    "test_f1": (
        "(SELECT f1 FROM results WHERE run_id = id "
        f"AND split = 'test' AND dataset = '{ALL_DATASETS}' AND results.decoder = {_OWN_DECODER})"
    ),
    "folder_name": "folder",
    "spec_json": "spec",
    "data_json": "json_extract(record, '$.data')",
    "record_json": "record",
    "costs_json": "costs",
}
"""The SQL for those fields of `Run` that are not simply the column of the same name."""
_RUN_FIELDS = [field.name for field in fields(Run) if field.name not in ("results", "runs_folder")]
_SELECT_RUNS = f"SELECT {', '.join(_RUN_EXPRESSIONS.get(name, name) for name in _RUN_FIELDS)} FROM runs"

_FROM_PREDICTIONS_AND_QUESTIONS = "FROM predictions p JOIN questions q ON q.hash = p.question"
_WHERE_RUN_SPLIT_DECODER = "WHERE run_id = ? AND split = ? AND decoder = ? ORDER BY position"
# A probed question goes by the key of its original, so that every comparison pairs the two.
_QUESTION_KEY = "coalesce(original_question, p.question)"


def ingest_states(store: Store, with_done: bool = True) -> dict[int, Any]:
    """By id, each run's `folder`, `status`, `activity`, `journal_offset` and `record_version`.

    The last two say how many bytes of its event log, and which version of its `run.json`, the database has read.
    """
    query = "SELECT id, folder, status, activity, journal_offset, record_version FROM runs"
    if not with_done:
        query += " WHERE status < 'done' OR status > 'done'"  # Unlike !=, this can use the index.
    return {row["id"]: row for row in store.rows(query)}


def active_runs(store: Store) -> list[Any]:
    """The `id`, `status`, `activity` and `folder` of each queued or running run, oldest first."""
    return store.rows("SELECT id, status, activity, folder FROM runs WHERE status IN ('queued', 'running') ORDER BY id")


def count_runs(store: Store) -> int:
    return int(store.value("SELECT count(*) FROM runs"))


def change_stamps(store: Store) -> dict[int, str]:
    """By id, a text for each run that changes whenever the run's row does."""
    # An index covers these columns, so the wide rows are not read.
    stamps = dict(store.rows("SELECT id, json_array(status, journal_offset, folder, name, tags, note) FROM runs"))
    # Any other change moves `journal_offset`, except that `activity` gets a warning when a worker falls silent.
    for run_id, activity in store.rows("SELECT id, activity FROM runs WHERE status = 'running'"):
        if run_id in stamps:
            stamps[run_id] += str(activity)
    return stamps


def newest_and_running_ids(store: Store, count: int) -> list[int]:
    """The ids of the `count` newest runs, and of every running run."""
    newest = "SELECT id FROM (SELECT id FROM runs ORDER BY id DESC LIMIT ?)"
    rows = store.rows(f"{newest} UNION SELECT id FROM runs WHERE status = 'running'", count)
    return [row["id"] for row in rows]


def journal_offset(store: Store, run_id: int) -> int | None:
    """How many bytes of a run's journal (its log of events) the database has read. None if it has no such run."""
    offset: int | None = store.value("SELECT journal_offset FROM runs WHERE id = ?", run_id)
    return offset


def run_status(store: Store, run_id: int) -> str:
    return str(store.value("SELECT status FROM runs WHERE id = ?", run_id))


def folders_with_id_or_uuid(store: Store, run_id: int, uuid: str) -> dict[str, tuple[int, str]]:
    """By folder name, the id and the UUID of each run that has this id or this UUID."""
    rows = store.rows("SELECT folder, id, uuid FROM runs WHERE id = ? OR uuid = ?", run_id, uuid)
    return {row["folder"]: (row["id"], row["uuid"]) for row in rows}


def ids_by_uuid(store: Store) -> dict[str, int]:
    return dict(store.rows("SELECT uuid, id FROM runs"))


def id_of(store: Store, id_or_name: str) -> int | None:
    """The id of the run with this id, or of the latest run with this name. None if there is no such run."""
    column = "id" if id_or_name.isdigit() else "name"
    run_id: int | None = store.value(f"SELECT max(id) FROM runs WHERE {column} = ?", id_or_name)
    return run_id


def runs(store: Store, runs_folder: Path, **wanted: Sequence[Any]) -> list[Run]:
    """The runs, oldest first, whose `id`, `status`, `recipe`, `study` or `tag` is among the values given for it."""
    conditions = []
    for name in wanted:
        if name == "tag":
            conditions.append(f"EXISTS (SELECT 1 FROM json_each(tags) WHERE value {_IN_JSON_LIST})")
        else:
            conditions.append(f"{name} {_IN_JSON_LIST}")
    where = " AND ".join(conditions) or "1"
    json_lists = [json.dumps(list(values)) for values in wanted.values()]
    rows = store.tuples(f"{_SELECT_RUNS} WHERE {where} ORDER BY id", *json_lists)
    results = results_by_run(store, [run_id for run_id, *_ in rows])
    return _runs_from_rows(rows, runs_folder, results.__getitem__)


def runs_by_id(
    store: Store, runs_folder: Path, ids: Sequence[int], get_results: Callable[[int], Sequence[Score]]
) -> list[Run]:
    """The runs with these ids. Each one's final scores are `get_results(id)`, which may be a lazily read sequence."""
    rows = store.tuples(f"{_SELECT_RUNS} WHERE id {_IN_JSON_LIST}", json.dumps(list(ids)))
    return _runs_from_rows(rows, runs_folder, get_results)


@gc_paused()
def _runs_from_rows(
    rows: Sequence[tuple[Any, ...]], runs_folder: Path, get_results: Callable[[int], Sequence[Score]]
) -> list[Run]:
    """Build a `Run` from each row of `_SELECT_RUNS`."""
    built = []
    for row in rows:
        values = dict(zip(_RUN_FIELDS, row, strict=True))
        for name in ("warnings", "tags", "parents"):
            # Most of these lists are empty, and not parsing them saves time.
            values[name] = [] if values[name] == "[]" else json.loads(values[name])
        built.append(Run(**values, results=get_results(values["id"]), runs_folder=runs_folder))
    return built


def results_by_run(store: Store, run_ids: Sequence[int]) -> dict[int, list[Score]]:
    """The final scores of each of these runs, in the order in which the run reported them."""
    results: dict[int, list[Score]] = {run_id: [] for run_id in run_ids}
    for row in store.rows(f"SELECT * FROM results WHERE run_id {_IN_JSON_LIST} ORDER BY rowid", json.dumps(run_ids)):
        score = _row_as_dict(row)
        score["metrics"] = json.loads(score["metrics"]) if score["metrics"] else {}
        score |= {name: score["metrics"][name] for name in TASK_METRICS if name in score["metrics"]}
        run_id = score.pop("run_id")
        results[run_id].append(score)
    return results


def notices_with(store: Store, words: str, run_ids: Collection[int | None]) -> list[str]:
    """The warnings that these runs logged and that contain `words`. One that several runs logged comes once."""
    rows = store.rows("SELECT run_id, message FROM notices WHERE instr(message, ?) ORDER BY run_id, time", words)
    return list(dict.fromkeys(row["message"] for row in rows if row["run_id"] in run_ids))


def history(store: Store, run_id: int) -> History:
    """A run's attempts (each start or resumption) and the warnings that it logged."""
    columns = ", ".join(Attempt._fields)
    attempts = []
    for row in store.rows(f"SELECT {columns} FROM attempts WHERE run_id = ? ORDER BY number", run_id):
        values = _row_as_dict(row)
        values["versions"] = json.loads(values["versions"] or "{}")
        attempts.append(Attempt(**values))
    notices = store.rows("SELECT message FROM notices WHERE run_id = ? ORDER BY time", run_id)
    return History(attempts, [row["message"] for row in notices])


@gc_paused()
def answers(store: Store, run_id: int, split: str, decoder: str) -> list[Answer]:
    """A run's answers on one split by one decoder, in the order of the questions."""
    query = (
        f"SELECT {_QUESTION_KEY} AS key, question_id, dataset, q.text AS question, q.passage AS passage_hash, answers, "
        "spans, p.text AS prediction, start, f1, em, columns, confidence, margin, span_f1, gold_tokens, mistake, "
        "reply, parts, withheld_parts, retrieved, document "
        f"{_FROM_PREDICTIONS_AND_QUESTIONS} {_WHERE_RUN_SPLIT_DECODER}"
    )

    @cache  # So that the questions on one passage share one copy of it.
    def passage_text(passage_hash: str) -> Any:
        return store.value("SELECT text FROM passages WHERE hash = ?", passage_hash)

    parse_json = cache(json.loads)
    run_answers = []
    for row in store.rows(query, run_id, split, decoder):
        answer = Answer(
            key=row["key"],
            id=row["question_id"],
            dataset=row["dataset"],
            question=row["question"],
            passage=passage_text(row["passage_hash"]),
            gold=parse_json(row["answers"]),
            gold_spans=parse_json(row["spans"]),
            text=row["prediction"],
            start=row["start"],
            f1=row["f1"],
            em=row["em"],
            columns=parse_json(row["columns"] or "{}"),  # The data file's extra columns.
            confidence=row["confidence"],
            margin=row["margin"],
            span_f1=row["span_f1"],
            gold_tokens=row["gold_tokens"],
            mistake=row["mistake"],
            reply=row["reply"],
            parts=_parse_parts(row["parts"]) if row["parts"] else None,
            withheld_parts=_parse_parts(row["withheld_parts"]) if row["withheld_parts"] else (),
            retrieved=row["retrieved"],
            document=row["document"],
        )
        run_answers.append(answer)
    return run_answers


def _parse_parts(parts_json: str) -> list[AnswerPart]:
    return [AnswerPart(part["text"], part["start"], part["confidence"]) for part in json.loads(parts_json)]


def prediction_columns(store: Store, run_id: int, split: str, decoder: str) -> dict[str, list[Any]]:
    """What a comparison needs of a run's predictions, as one list for each column, in the order of the questions.

    `trained_on` flags a question whose passage was trained on, and `chosen_on` one that was used for model selection.
    """
    expressions = {
        "key": _QUESTION_KEY,  # A hash of the question's content, by which runs are paired.
        "dataset": "dataset",
        "columns": "columns",  # The question's other fields in its data file, as JSON.
        "f1": "f1",
        "em": "em",
        "mistake": "mistake",
        "abstained": "text = '' AND mistake IS NOT 'missing'",  # An empty answer, as opposed to none at all.
        "confidence": "confidence",
        "trained_on": "coalesce(trained_on, 0)",
        "chosen_on": "coalesce(chosen_on, 0)",
    }
    source = f"FROM predictions p {_WHERE_RUN_SPLIT_DECODER}"
    return _select_columns(store, expressions, source, run_id, split, decoder)


def questions(
    store: Store, run_id: int, split: str, decoder: str, predictions: Mapping[str, list[Any]]
) -> list[ScoredQuestion]:
    """The questions that a run was scored on. `predictions` is what `prediction_columns` gave for the same split."""
    expressions = {
        # Where a robustness test edited the passage, this is the hash of the original.
        "passage": "coalesce(original_passage, passage)",
        "text": "q.text",
        "has_answer": "answers != '[]'",
        "question_word": "question_word",
        "answer_words": "answer_words",
        "passage_words": "passage_words",
    }
    source = f"{_FROM_PREDICTIONS_AND_QUESTIONS} {_WHERE_RUN_SPLIT_DECODER}"
    columns = {**predictions, **_select_columns(store, expressions, source, run_id, split, decoder)}
    if len(set(columns["key"])) < len(columns["key"]):  # A question occurs twice, so its content hash is not unique.
        # A repeated key gets "+" appended. Only the dict's keys are used.
        by_unique_key = dict_with_unique_keys((key, None) for key in columns["key"])
        columns["key"] = list(by_unique_key)
    rows = zip(*(columns[name] for name in ScoredQuestion._fields), strict=True)
    return list(map(ScoredQuestion._make, rows))


def question_keys(store: Store, run_id: int, split: str, decoder: str) -> frozenset[str]:
    """The keys (content hashes) of the questions that a run was scored on."""
    rows = store.tuples(f"SELECT {_QUESTION_KEY} FROM predictions p {_WHERE_RUN_SPLIT_DECODER}", run_id, split, decoder)
    return frozenset(key for (key,) in rows)


def _select_columns(store: Store, expressions: Mapping[str, str], source: str, *values: object) -> dict[str, list[Any]]:
    """Run `SELECT expressions source`, and return the result by column: a list for each expression, by its name."""
    rows = store.tuples(f"SELECT {', '.join(expressions.values())} {source}", *values)
    if not rows:
        return {name: [] for name in expressions}
    columns = zip(*rows, strict=True)
    return {name: list(column) for name, column in zip(expressions, columns, strict=True)}


def _row_as_dict(row: Any) -> Any:
    return dict(zip(row.keys(), row, strict=True))  # Quicker than dict(row), which looks up each name.
