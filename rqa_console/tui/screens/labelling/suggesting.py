"""Getting runs' suggestions for the labelling screen, from the process that holds their models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from engine.data.examples import Example, Span
from engine.spec.reader import COLLECTION_TOP_WINDOWS
from rqa_console.lab.labelling_session import Suggestion
from rqa_console.lab.model_labels import describe_model
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.tui.base_app import LabApp

_MIN_CONFIDENCE_OF_RUNNER_UP = 0.01


def suggest(app: "LabApp", runs: Sequence[Run], example: Example) -> list[Suggestion]:
    """Each run's answer to a question, and then their runners-up. Of a long document, only the top windows are read."""
    suggestions = []
    for run in runs:
        reply = app.answer_client.ask(run.id, example.question, example.passage, top_windows=COLLECTION_TOP_WINDOWS)
        groups = [reply.answers] if reply.has_parts else [[answer] for answer in reply.answers]
        for rank, answers in enumerate(groups):
            is_quotation = all(answer["start"] is not None for answer in answers if answer["text"])
            if is_quotation and (rank == 0 or answers[0]["probability"] >= _MIN_CONFIDENCE_OF_RUNNER_UP):
                suggestions.append(_as_suggestion(run, answers, is_best=rank == 0))
    return sorted(suggestions, key=lambda suggestion: not suggestion.is_best)


def _as_suggestion(run: Run, answers: Sequence[dict[str, Any]], is_best: bool) -> Suggestion:
    spans = tuple(Span(answer["start"], answer["end"]) for answer in answers if answer["text"])
    confidences = [answer["probability"] for answer in answers if answer["probability"] is not None]
    return Suggestion(describe_model(run), spans, min(confidences, default=None), is_best)
