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
from rqa_console.datasets.in_memory import Data, entries_of
from rqa_console.lab.reading import several

if TYPE_CHECKING:
    from engine.data.examples import DataSet
    from rqa_console.lab import Lab


def score(
    lab: "Lab",
    predictions: Data,
    *data: Data,
    language: str | None = None,
    name: str | None = None,
    prediction_column: str | None = None,
    confidence_column: str | None = None,
    no_answer_text: Sequence[str] = (),
) -> dict[str, Any]:
    """The scores of a file of predictions, of answers by id, or of a DataFrame, pooled over the data.

    With no data, the table has the gold answers too, and its predictions are in `prediction_column`.
    With a `name`, they are also stored as a finished run, whose id is under `run`.
    With no `language`, the script of the passages decides the rule. `none` asks for SQuAD's.
    """
    from engine.spec.score import WORDING_SEPARATOR
    from rqa_console.workspace.record import checked_name

    if not data and not prediction_column:
        raise InputError(
            "Name the data that has the gold answers.",
            "If the file of predictions has them too, name its column of predictions with --prediction-column.",
        )
    name = None if name is None else checked_name(name)
    with TemporaryDirectory() as folder:
        file = _file_of(lab, predictions, Path(folder) if name is None else None)
        fields: dict[str, Any] = {
            "predictions": str(file),
            "val": entries_of(lab.workspace, [*data]) if data else [str(file)],
            "prediction_column": prediction_column,
            "confidence_column": confidence_column,
            "no_answer_text": WORDING_SEPARATOR.join(several(no_answer_text)),
            "language": language,
        }
        fields = {field: value for field, value in fields.items() if value}
        summary, events = _scored(lab, file, fields)
    if name is None:
        return summary

    from rqa_console.jobs.submit.finished import store_finished_run

    lab.index.check_version()
    run = store_finished_run(lab.workspace, "score", fields, name, events, lab.on_task)
    return summary | {"run": run.id}


def _file_of(lab: "Lab", predictions: Data, temporary: Path | None) -> Path:
    """What Python holds is saved: in the workspace if a run is to name it, and else in the temporary folder."""
    from engine.data.io.predictions import rows_of_mapping

    if isinstance(predictions, str | Path):
        typed = Path(predictions).expanduser()
        in_workspace = lab.workspace.root / typed
        return in_workspace if in_workspace.is_file() and not typed.exists() else typed
    if hasattr(predictions, "to_frame") and hasattr(predictions, "index"):  # A Series, by id.
        predictions = predictions.to_dict()
    if isinstance(predictions, Mapping):
        rows = rows_of_mapping(predictions, "The predictions")
        predictions = [{"id": row.id, "prediction": row.text, "confidence": row.confidence} for row in rows]
        if not predictions:
            raise InputError("There are no predictions to score.")
        if temporary:
            (temporary / "predictions.json").write_text(json.dumps(predictions))
            return temporary / "predictions.json"
    return Path(entries_of(lab.workspace, predictions)[0])


def _scored(lab: "Lab", file: Path, fields: Mapping[str, Any]) -> tuple[dict[str, Any], list[Event]]:
    """The pooled score with its counts, and the events of a run that found it."""
    from engine.data.io.sources import named_files
    from engine.evaluation.languages import count_languages, main_language
    from engine.monitor import Monitor
    from engine.spec import ScoreSpec, parse_spec
    from engine.systems.scoring_run import load_system, score_system
    from rqa_console.datasets.files import data_paths, without_answers

    spec = parse_spec({"recipe": "score", **fields})
    assert isinstance(spec, ScoreSpec)
    events: list[Event] = [Started(0, socket.gethostname(), 0)]
    monitor = Monitor(events.append)
    files = named_files(data_paths(lab.workspace, spec.val))
    system, splits = load_system(spec, file, {"val": files}, None, monitor)
    for dataset in splits["val"]:
        if not dataset.labelled:
            raise without_answers(files[dataset.name], dataset.advice)

    examples = [example for dataset in splits["val"] for example in dataset.examples]
    language = spec.language
    if "language" not in spec.model_fields_set:
        language = main_language(count_languages(example.passage for example in examples))
    pooled: dict[str, Any] = dict(score_system(system, splits, language, monitor)[0])
    events.append(Ended("done"))
    for problem in [*_data_problems(splits["val"], language), *system.counts.problems(len(examples))]:
        lab.warn(problem)

    for key in ("split", "dataset", "decoder", "trained_on", "one_answer", "blank"):
        del pooled[key]
    metrics = pooled.pop("metrics")
    return pooled | metrics | vars(system.counts) | {"language": language}, events


def _data_problems(datasets: Sequence["DataSet"], language: str | None) -> list[str]:
    from engine.evaluation.languages import language_problem

    problems = []
    ids = [example.id for dataset in datasets for example in dataset.examples]
    repeats = len(ids) - len(set(ids))
    if repeats:
        problems.append(f"{repeats:,} questions repeat another's id, so one prediction is scored for both.")
    for dataset in datasets:
        if dataset.left_out:
            problems.append(f"{dataset.name}: {DATA_PROBLEMS['unlabelled']}: {len(dataset.left_out):,}")
        problem = language_problem((example.passage for example in dataset.examples), language)
        if problem:
            problems.append(f"{dataset.name}: {problem}.")
    return problems
