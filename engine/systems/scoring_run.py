"""Executing a run that scores outside predictions. It needs no model, and so no torch."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.data.examples import DataSet
from engine.data.io.columns import RESERVED, ReadOptions
from engine.data.io.predictions import PredictionColumns, read_predictions
from engine.data.selection import DataFiles, select_examples
from engine.errors import InputError
from engine.evaluation.grader import Grader
from engine.events import NO_DECODER, Score, Scored
from engine.monitor import Monitor
from engine.spec import ScoreSpec
from engine.systems.predictions_file import PredictionsBesideGold, PredictionsFile


def load_system(
    spec: ScoreSpec, predictions: Path, files: DataFiles, cache: Path | None, monitor: Monitor
) -> tuple[PredictionsFile, dict[str, list[DataSet]]]:
    """The predictions, and by split the data to score them on."""
    named = PredictionColumns(spec.prediction_column, spec.confidence_column)
    data = [file for own in files.values() for file in own.values() if file.resolve() == predictions.resolve()]
    system: PredictionsFile
    options = {}
    if data:
        system = PredictionsBesideGold(named, str(predictions), spec.no_answer_texts)
        if spec.prediction_column:  # Even if it is called `answer`, it does not hold the gold answers.
            options = dict.fromkeys(data, ReadOptions(((RESERVED, spec.prediction_column),)))
    else:
        system = PredictionsFile(read_predictions(predictions, named), str(predictions), spec.no_answer_texts)
    try:
        selection = select_examples(spec, files, cache, monitor, read_options=options)
    except InputError:
        if data and _has_no_passages(predictions, named):
            raise InputError(
                f"{predictions} has no column of passages, so it cannot be the data too.",
                "Name the data that has them after the file, or call their column context.",
            ) from None
        raise
    return system, {"val": selection.val, "test": selection.test}


def _has_no_passages(path: Path, named: PredictionColumns) -> bool:
    with suppress(InputError):
        return all(row.passage is None for row in read_predictions(path, named))
    return False


def score_system(
    system: PredictionsFile, splits: Mapping[str, Sequence[DataSet]], language: str | None, monitor: Monitor
) -> list[Score]:
    """Emit the system's answers and results on each split, and return the results."""
    datasets = [dataset for own in splits.values() for dataset in own]
    predictions = system.predict(datasets)
    for problem in system.counts.problems(len(predictions)):
        monitor.warn(problem)

    scores = []
    for split, own in splits.items():
        grader = Grader(split, {dataset.name: dataset.examples for dataset in own}, language)
        of_split, predictions = predictions[: len(grader.examples)], predictions[len(grader.examples) :]
        if of_split:
            for answered in grader.answers({NO_DECODER: of_split}):
                monitor.emit(answered)
            scores += grader.scores(of_split, NO_DECODER)
    monitor.emit(Scored(0, scores))
    return scores
