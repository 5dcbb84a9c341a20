"""Recognizing a written answer that means "no answer"."""

from collections.abc import Sequence

from engine.data.io.columns import normalize_column_name
from engine.data.spans import find_mentions

_USUAL_NO_ANSWER_PHRASES = (
    "no answer",
    "no answer found",
    "no answer available",
    "answer not found",
    "there is no answer",
    "unanswerable",
    "not answerable",
    "cannot answer",
    "cannot be answered",
    "cannot be determined",
    "I don't know",
    "I do not know",
    "not found",
    "not mentioned",
    "not stated",
    "not specified",
    "not provided",
    "not in context",
    "not in the context",
    "not in the passage",
    "unknown",
    "none",
    "null",
    "n/a",
)


class AbstentionPhrases:
    """The usual phrases for abstaining, such as "not mentioned", and the user's own."""

    def __init__(self, own_phrases: Sequence[str] = ()) -> None:
        self._own_phrases = {_phrase_key(text) for text in own_phrases}
        self._usual_phrases = {_phrase_key(text) for text in _USUAL_NO_ANSWER_PHRASES}

    def matches(self, text: str, passage: str) -> bool:
        """Whether a text is an abstention. A usual phrase is not if the passage has it: "unknown" may be right."""
        if not text:
            return False
        phrase = _phrase_key(text)
        if phrase in self._own_phrases:
            return True
        return phrase in self._usual_phrases and not find_mentions(passage, text.strip(".!\"'"))


def _phrase_key(text: str) -> str:
    """Reduce a phrase to its letters, so that "NO_ANSWER" equals "[No answer.]". One with no letters stays as it is."""
    return normalize_column_name(text.casefold()) or text.strip()
