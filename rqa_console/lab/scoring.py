"""Scoring predictions that another system made, and storing them as a run."""

import json
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from engine.data.examples import DATA_PROBLEMS
from engine.errors import InputError
from engine.events import Ended, Event, Started
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.lab.reading import as_list

if TYPE_CHECKING:
    from engine.data.examples import DataSet
    from rqa_console.lab import Lab

# The keys of a stored score that the summary leaves out.
_INTERNAL_SCORE_KEYS = ("split", "dataset", "decoder", "trained_on", "one_answer", "blank")


def score(
    lab: "Lab",
    predictions: Data,
    *data: Data,
    language: str | None = None,
    name: str | None = None,
    prediction_column: str | None = None,
    confidence_column: str | None = None,
    no_answer_text: Sequence[str] = (),
    answers: str | None = None,
) -> dict[str, Any]:
    """Score predictions against the gold answers in `data`. Returns F1, EM and counts, pooled over all the data.

    `predictions` is a file, a DataFrame, or answers by question id. With no `data`, that table must hold the gold
    answers too, and `prediction_column` names its column of predictions. `confidence_column` names a column of
    confidences, and `no_answer_text` lists predictions that mean "no answer". With `answers="all"`, a prediction is a
    list of spans, and a question's gold answers are parts of one. That is the default where the data's format says so.

    `language` chooses the rule for normalizing answers. By default the passages' script decides, and "none" asks for
    SQuAD's rule. With a `name`, the result is also stored as a finished run, whose id is under the key "run".
    """
    from engine.spec.score import WORDING_SEPARATOR
    from rqa_console.workspace.record import checked_name

    if not data and not prediction_column:
        raise InputError(
            "Name the data that has the gold answers.",
            "If the file of predictions has them too, name its column of predictions with --prediction-column.",
        )
    if name is not None:
        name = checked_name(name)
    with TemporaryDirectory() as folder:
        temporary_folder = Path(folder) if name is None else None  # A stored run needs a file that lasts.
        file = _predictions_file(lab, predictions, temporary_folder)
        fields: dict[str, Any] = {
            "predictions": str(file),
            "val": as_data_paths(lab.workspace, [*data]) if data else [str(file)],
            "prediction_column": prediction_column,
            "confidence_column": confidence_column,
            "no_answer_text": WORDING_SEPARATOR.join(as_list(no_answer_text)),
            "language": language,
            "answers": answers,
        }
        fields = {field: value for field, value in fields.items() if value}
        summary, events = _score_file(lab, file, fields)
    if name is None:
        return summary

    from rqa_console.jobs.submit.finished import store_finished_run

    lab.index.check_version()
    run = store_finished_run(lab.workspace, "score", fields, name, events, lab.on_task)
    return summary | {"run": run.id}


def _predictions_file(lab: "Lab", predictions: Data, temporary_folder: Path | None) -> Path:
    """A file that holds the predictions, which are saved first if they are given as a Python object.

    Answers by id are saved in `temporary_folder` if there is one. Anything else is saved in the workspace.
    """
    from engine.data.io.predictions import rows_of_mapping

    if isinstance(predictions, str | Path):
        path = Path(predictions).expanduser()
        in_workspace = lab.workspace.root / path
        if in_workspace.is_file() and not path.exists():
            return in_workspace
        return path
    if hasattr(predictions, "to_frame") and hasattr(predictions, "index"):  # A pandas Series, indexed by question id.
        predictions = predictions.to_dict()
    if isinstance(predictions, Mapping):
        lists = {key: value for key, value in predictions.items() if isinstance(value, list | tuple | set)}
        single = {key: value for key, value in predictions.items() if key not in lists}
        rows = rows_of_mapping(single, "The predictions")
        predictions = [{"id": row.id, "prediction": row.text, "confidence": row.confidence} for row in rows]
        # Whether a list holds parts or alternatives is known only once the data has been read.
        for question_id, items in lists.items():
            predictions.append({"id": str(question_id), "prediction": json.loads(json.dumps(list(items), default=str))})
        if not predictions:
            raise InputError("There are no predictions to score.")
        if temporary_folder:
            path = temporary_folder / "predictions.json"
            path.write_text(json.dumps(predictions))
            return path
    return Path(as_data_paths(lab.workspace, predictions)[0])


def _score_file(lab: "Lab", file: Path, fields: Mapping[str, Any]) -> tuple[dict[str, Any], list[Event]]:
    """Score a file of predictions as a run of `score` with these fields would, and warn of any problems.

    Returns the summary for the user, and the events for that run's journal.
    """
    from engine.data.io.sources import named_files
    from engine.evaluation.languages import count_languages, main_language
    from engine.monitor import Monitor
    from engine.spec import ScoreSpec, parse_spec
    from engine.systems.scoring_run import load_system, score_system
    from rqa_console.datasets.files import data_paths, without_answers

    spec = parse_spec({"recipe": "score", **fields})
    assert isinstance(spec, ScoreSpec)
    events: list[Event] = [Started(0, socket.gethostname(), 0)]  # At step 0, and with no worker's process id.
    monitor = Monitor(events.append)
    files = named_files(data_paths(lab.workspace, spec.val))
    # A system is whatever answers questions. This one looks its answers up in the file of predictions.
    system, splits = load_system(spec, file, {"val": files}, None, monitor)
    for dataset in splits["val"]:
        if not dataset.labelled:
            # `advice` says how to name the column of answers, if the file has other columns.
            raise without_answers(files[dataset.name], dataset.advice)

    examples = [example for dataset in splits["val"] for example in dataset.examples]
    language = spec.language
    if "language" not in spec.model_fields_set:
        language = main_language(count_languages(example.passage for example in examples))
    # The first score is the one over all the data sets together.
    pooled: dict[str, Any] = dict(score_system(system, splits, language, monitor)[0])
    events.append(Ended("done"))
    for problem in [*_data_problems(splits["val"], language, system.has_parts), *system.counts.problems(len(examples))]:
        lab.warn(problem)

    for key in _INTERNAL_SCORE_KEYS:
        del pooled[key]
    other_metrics = pooled.pop("metrics")
    summary = pooled | other_metrics | vars(system.counts) | {"language": language}
    return summary, events


def _data_problems(datasets: Sequence["DataSet"], language: str | None, scored_as_parts: bool) -> list[str]:
    """Warnings about the gold data: repeated ids, unlabelled questions, and passages in another language."""
    from engine.evaluation.languages import language_problem

    problems = []
    has_parts = any(example.answers_are_parts for dataset in datasets for example in dataset.examples)
    if has_parts and not scored_as_parts:
        problems.append(
            "Some answers are parts of one, but each counts as an alternative. --answers all requires them all."
        )
    ids = [example.id for dataset in datasets for example in dataset.examples]
    repeated_count = len(ids) - len(set(ids))
    if repeated_count:
        problems.append(f"{repeated_count:,} questions repeat another's id, so one prediction is scored for both.")
    for dataset in datasets:
        if dataset.unlabelled_examples:  # The questions that are not scored, since they have no gold answer.
            problems.append(f"{dataset.name}: {DATA_PROBLEMS['unlabelled']}: {len(dataset.unlabelled_examples):,}")
        problem = language_problem((example.passage for example in dataset.examples), language)
        if problem:
            problems.append(f"{dataset.name}: {problem}.")
    return problems
