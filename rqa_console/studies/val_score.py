"""A finished run's validation score by any metric, read from its folder without the database."""

from engine.data.examples import Example
from engine.evaluation.metric_registry import find_metric, weighted_mean
from engine.evaluation.metrics import metric_in_score
from engine.events import ALL_DATASETS, NO_DECODER
from engine.systems.base import Prediction
from rqa_console.workspace.run_folder import RunFolder


def val_score(run: RunFolder, metric: str) -> float:
    """The run's score on all its val data, with its own decoder, or 0 if it has no val score.

    A metric that the run did not store is computed from its stored answers.
    """
    decoder = run.record.spec.get("decoder", NO_DECODER)
    for result in run.results():
        covers_all_datasets = result["dataset"] == ALL_DATASETS
        if result["split"] == "val" and covers_all_datasets and result["decoder"] == decoder:
            value = metric_in_score(result, metric)
            if value is None:
                return _compute_from_answers(run, metric, decoder)
            return value
    return 0.0


def _compute_from_answers(run: RunFolder, metric: str, decoder: str) -> float:
    """Score the val answers that the run stored for `decoder`."""
    examples = []
    predictions = []
    for passage, question, answer in run.val_answers(decoder):
        columns = tuple(question.get("columns", {}).items())
        gold_answers = tuple(question["answers"])
        examples.append(Example(question["id"], question["question"], passage, gold_answers, columns=columns))
        predictions.append(Prediction.from_stored(answer))
    values, weights = find_metric(metric).per_question(predictions, examples, run.record.spec.get("language"))
    return weighted_mean(values, weights) or 0.0
