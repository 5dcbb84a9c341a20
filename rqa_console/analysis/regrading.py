"""Scoring a stored answer again, by another rule or against other gold answers. Nothing that is stored changes."""

from collections.abc import Sequence
from typing import Any

from engine.evaluation.mistakes import kind_of_mistake
from engine.evaluation.set_metrics import grade_prediction
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.run import Run


def regrade(answer: Answer, language: str | None) -> Answer:
    """The answer with the F1, the EM and the kind of mistake that its text, parts and gold answers now give."""
    prediction = answer.prediction
    f1, em = grade_prediction(prediction, answer.gold, language)
    stored: Any = {"text": answer.text, "f1": f1, "em": em, "missing": prediction.is_missing}
    stored["retrieved"] = answer.retrieved
    if answer.parts is not None:
        stored["parts"] = [part._asdict() for part in answer.parts]
    return answer._replace(f1=f1, em=em, mistake=kind_of_mistake(stored, answer.gold, language))


def by_shared_rule(answers: Sequence[Answer], run: Run, compared_runs: Sequence[Run]) -> Sequence[Answer]:
    """A run's answers, scored against all the gold answers together if any of the compared runs is.

    A single span would otherwise be scored against the closest part alone, which is far easier.
    """
    if run.has_several_answers or not any(other.has_several_answers for other in compared_runs):
        return answers
    language = run.spec.get("language")
    return [regrade(answer._replace(parts=answer.prediction.as_parts().parts), language) for answer in answers]
