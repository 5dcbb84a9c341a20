"""The kinds of wrong answer, and the kinds of question, by which scores are broken down."""

import re
from collections.abc import Sequence

from engine.evaluation.languages import answer_tokens
from engine.events import StoredPrediction

KINDS = ("too long", "too short", "overlapping", "elsewhere", "abstained", "should have abstained", "missing")
QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how many", "how", "other")
_QUESTION_WORD = re.compile(r"\b(how (?:many|much)|who(?:m|se)?|what|when|where|which|why|how)\b")
_SAME_AS = {"whom": "who", "whose": "who", "how much": "how many"}


def kind_of_mistake(prediction: StoredPrediction, gold: Sequence[str], language: str | None) -> str | None:
    """What the system did wrong. None for a right answer."""
    if prediction.get("missing"):
        return "missing"
    if prediction["em"]:
        return None
    if not gold:
        return "should have abstained"
    if not prediction["text"]:
        return "abstained"
    if not prediction["f1"]:
        return "elsewhere"
    # With blanks around the tokens, only whole words are found in each other.
    said, *golds = (f" {' '.join(answer_tokens(text, language))} " for text in (prediction["text"], *gold))
    golds = [one for one in golds if one.strip()]
    if any(one in said for one in golds):
        return "too long"
    return "too short" if any(said in one for one in golds) else "overlapping"


def question_word(question: str) -> str:
    """The first of `QUESTION_WORDS` in an English question."""
    found = _QUESTION_WORD.search(question.lower())
    return _SAME_AS.get(found[0], found[0]) if found else "other"
