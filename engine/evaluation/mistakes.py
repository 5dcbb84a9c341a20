"""The kinds of wrong answer, and the kinds of question, by which scores are broken down."""

import re
from collections.abc import Sequence

from engine.evaluation.languages import answer_tokens
from engine.evaluation.set_metrics import distinct_answers
from engine.events import StoredPrediction

NOT_RETRIEVED = "not retrieved"
KINDS = (
    NOT_RETRIEVED,
    "too long",
    "too short",
    "missed spans",
    "extra spans",
    "overlapping",
    "elsewhere",
    "abstained",
    "should have abstained",
    "missing",
)
QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how many", "how", "other")
_QUESTION_WORD = re.compile(r"\b(how (?:many|much)|who(?:m|se)?|what|when|where|which|why|how)\b")
_SAME_AS = {"whom": "who", "whose": "who", "how much": "how many"}


def kind_of_mistake(prediction: StoredPrediction, gold: Sequence[str], language: str | None) -> str | None:
    """Classify a wrong prediction, for example as too long or as abstained. Returns None for an exact match."""
    if prediction.get("missing"):
        return "missing"
    if prediction["em"]:
        return None
    if not gold:
        return "should have abstained"
    if prediction.get("retrieved") == 0:
        return NOT_RETRIEVED
    if not prediction["text"]:
        return "abstained"
    if not prediction["f1"]:
        return "elsewhere"  # It shares no token with a gold answer.
    if "parts" in prediction:
        predicted_set = distinct_answers([part["text"] for part in prediction["parts"]], language)
        gold_set = distinct_answers(gold, language)
        if predicted_set < gold_set:
            return "missed spans"
        return "extra spans" if predicted_set > gold_set else "overlapping"

    predicted = _normalize_and_pad(prediction["text"], language)
    answers = [_normalize_and_pad(answer, language) for answer in gold]
    answers = [answer for answer in answers if answer.strip()]
    if any(answer in predicted for answer in answers):
        return "too long"
    if any(predicted in answer for answer in answers):
        return "too short"
    return "overlapping"


def _normalize_and_pad(text: str, language: str | None) -> str:
    """Normalize an answer and put a space at each end, so that a substring test matches only whole words."""
    return f" {' '.join(answer_tokens(text, language))} "


def question_word(question: str) -> str:
    """Classify an English question by its first question word, as one of `QUESTION_WORDS`."""
    match = _QUESTION_WORD.search(question.lower())
    if not match:
        return "other"
    return _SAME_AS.get(match[0], match[0])
