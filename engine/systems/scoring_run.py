"""Executing a run that scores another system's predictions. It needs no model, and so no torch."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from engine.data.examples import DataSet
from engine.data.io.columns import RESERVED, ReadOptions
from engine.data.io.predictions import PredictionColumns, read_predictions
from engine.data.profile import DataProfile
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
    """Read a file of predictions, and the data to score it on. Returns the system, and the data sets by split."""
    columns = PredictionColumns(spec.prediction_column, spec.confidence_column)
    data_files = [file for split_files in files.values() for file in split_files.values()]
    # The same table may hold the questions and gold answers as well as the predictions.
    shared_files = [file for file in data_files if file.resolve() == predictions.resolve()]
    read_options = {}
    if spec.prediction_column:
        # Reserve the column, so that it is not taken for the gold answers even if it is called `answer`.
        read_options = dict.fromkeys(shared_files, ReadOptions(((RESERVED, spec.prediction_column),)))

    try:
        selection = select_examples(spec, files, cache, monitor, read_options=read_options)
    except InputError:
        if shared_files and _has_no_passages(predictions, columns):
            raise InputError(
                f"{predictions} has no column of passages, so it cannot also serve as the data.",
                "Also name a data file that has the passages, or add them in a column called context.",
            ) from None
        raise

    has_parts = spec.answers == "all"
    if "answers" not in spec.model_fields_set:  # Only a spec that is not a run's leaves it open.
        has_parts = DataProfile.total([DataProfile.of(dataset) for dataset in selection.val]).states_parts
    columns = columns._replace(has_parts=has_parts)
    system: PredictionsFile
    if shared_files:
        system = PredictionsBesideGold(columns, str(predictions), spec.no_answer_texts)
    else:
        rows = read_predictions(predictions, columns)
        system = PredictionsFile(rows, str(predictions), spec.no_answer_texts, has_parts)
    return system, {"val": selection.val, "test": selection.test}


def _has_no_passages(path: Path, columns: PredictionColumns) -> bool:
    """Whether the file can be read as predictions, and none of its rows has a passage."""
    with suppress(InputError):
        return all(row.passage is None for row in read_predictions(path, columns))
    return False


def score_system(
    system: PredictionsFile, splits: Mapping[str, Sequence[DataSet]], language: str | None, monitor: Monitor
) -> list[Score]:
    """Score a file of predictions on each split. Emits the answers and the scores as events, and returns the scores.

    Results are stored by decoder, the rule that turned logits into answers. A file has none, hence `NO_DECODER`.
    """
    # All the splits are predicted at once, because the file's rows are matched against all the questions together.
    predictions = system.predict([dataset for datasets in splits.values() for dataset in datasets])
    for problem in system.counts.problems(len(predictions)):
        monitor.warn(problem)

    scores = []
    offset = 0
    for split, datasets in splits.items():
        grader = Grader(
            split,
            {dataset.name: dataset.examples for dataset in datasets},
            language,
            answers_are_parts=system.has_parts,
        )
        split_predictions = predictions[offset : offset + len(grader.examples)]
        offset += len(grader.examples)
        if split_predictions:
            for answered in grader.answers({NO_DECODER: split_predictions}):
                monitor.emit(answered)
            scores += grader.scores(split_predictions, NO_DECODER)
    monitor.emit(Scored(0, scores))  # At step 0, since nothing was trained.
    return scores
