"""A finished run's validation score by any metric, from its journal alone."""

from engine.data.examples import Example
from engine.evaluation.metric_registry import metric_named, weighted_mean
from engine.evaluation.metrics import stored_value
from engine.events import NO_DECODER, POOLED
from engine.systems.base import Prediction
from rqa_console.workspace.run_folder import RunFolder


def val_score(run: RunFolder, metric: str) -> float:
    """Pooled, under the run's own decoder. A metric that the run did not store is computed from its answers."""
    spec = run.record.spec
    decoder = spec.get("decoder", NO_DECODER)
    wanted = ("val", POOLED, decoder)
    score = next((one for one in run.results() if (one["split"], one["dataset"], one["decoder"]) == wanted), None)
    if score is None:
        return 0.0
    value = stored_value(score, metric)
    if value is not None:
        return value

    examples = []
    predictions = []
    for passage, asked, said in run.val_answers(decoder):
        columns = tuple(asked.get("columns", {}).items())
        examples.append(Example(asked["id"], asked["question"], passage, tuple(asked["answers"]), columns=columns))
        predictions.append(Prediction(said["text"], said["start"], is_missing=said.get("missing", False)))
    return weighted_mean(*metric_named(metric).per_question(predictions, examples, spec.get("language"))) or 0.0
