"""Writing a system's answers as model-labelled training data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.data.examples import Example, Span
from engine.data.provenance import with_origin
from engine.errors import InputError
from engine.events import OnProgress
from engine.systems.base import Prediction
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.lab.models import check_limit, open_answerer
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab

LEFT_OUT = {
    "not_quotations": "that are not quotations of the passage",
    "unconfident": "below the minimum confidence",
    "missing": "that the system did not give",
}
"""Each reason to leave an answer out, with the words that follow "answers"."""


def label_data(
    lab: "Lab",
    *data: Data,
    run: RunRef | None = None,
    model: str | Path | None = None,
    output: str | Path,
    limit: int | None = None,
    min_confidence: float | str = 0,
    progress: OnProgress = lambda done, total: None,
    **fields: Any,
) -> dict[str, int]:
    """Write the data's questions to `output` as SQuAD JSON, with a system's answers as their labels.

    An abstention makes a question unanswerable. Answers that are not quotations, or are below `min_confidence`, are
    left out. Returns the counts. `run`, `model` and `fields` are as for `predict`, and `run` may be of `rqa score`.
    """
    from engine.data.io.writing import write_squad
    from engine.systems.span_reader import checked_confidence
    from rqa_console.datasets.converting import with_unique_ids
    from rqa_console.datasets.files import check_squad_output, read_data
    from rqa_console.workspace.config import logit_cache_of

    entries = as_data_paths(lab.workspace, [*data])
    path = Path(output).expanduser()
    check_squad_output(lab.workspace, entries, path)
    check_limit(limit)
    min_confidence = checked_confidence(min_confidence)
    datasets = [dataset.with_unlabelled().limited(limit) for dataset in read_data(lab.workspace, entries)]
    examples = [example for dataset in datasets for example in dataset.examples]

    source = None if run is None else lab.run(run)
    if source and source.recipe == "score" and model is None:
        predictions = _stored_predictions(lab, source, examples)
    else:
        # A model's own minimum would turn doubt into the label "no answer".
        if not source or source.recipe != "prompt":
            fields = {**fields, "min_confidence": 0}
        answerer = open_answerer(lab, run, model, None, fields, logit_cache_of(lab.workspace))
        predictions = answerer.predict(datasets, progress)

    counts: Counter[str] = Counter()
    labelled = []
    for example, prediction in zip(examples, predictions, strict=True):
        outcome = _label(example, prediction, min_confidence)
        if isinstance(outcome, str):
            counts[outcome] += 1
        else:
            labelled.append(with_origin(outcome, "model-labelled", describe_model(source) if source else str(model)))
    if not labelled:
        reasons = "; ".join(f"{count:,} {LEFT_OUT[reason]}" for reason, count in counts.items())
        raise InputError(f"No answer can serve as a label, so nothing was written. There are {reasons}.")
    write_squad(path, with_unique_ids(labelled))
    unanswerable = sum(not example.answers for example in labelled)
    return {"questions": len(labelled), "unanswerable": unanswerable} | {reason: counts[reason] for reason in LEFT_OUT}


def describe_model(run: Run) -> str:
    """What a label's provenance calls a run's model."""
    return f"run {run.id} ({run.name})"


def _stored_predictions(lab: "Lab", run: Run, examples: Sequence[Example]) -> list[Prediction]:
    """A scored file's prediction for each example, by its question and passage."""
    stored = {}
    for split in run.scored_splits():
        for answer in lab.answers(run, split):
            stored[answer.question, answer.passage] = replace(answer.prediction, confidence=answer.confidence)
    return [stored.get((example.question, example.passage), Prediction("", is_missing=True)) for example in examples]


def _label(example: Example, prediction: Prediction, min_confidence: float) -> Example | str:
    """The example with a prediction as its gold answer, or the key in `LEFT_OUT` of why it cannot be one."""
    from engine.data.spans import whole_word_occurrences

    if prediction.is_missing:
        return "missing"
    if min_confidence and prediction.confidence is None:
        raise InputError("This system gives no confidences, so leave out the minimum confidence.")
    if (prediction.confidence or 0) < min_confidence:
        return "unconfident"
    spans = []
    for text, start, _ in prediction.as_parts().parts or ():
        places = whole_word_occurrences(example.passage, text) if start is None else [Span(start, start + len(text))]
        if not places:
            return "not_quotations"
        spans.append(places[0])
    answers = tuple(dict.fromkeys(span.of(example.passage) for span in spans))
    return replace(example, answers=answers, spans=tuple(spans), answers_are_parts=prediction.parts is not None)
