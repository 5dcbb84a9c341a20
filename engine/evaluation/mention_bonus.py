"""A prior for answers that the passage mentions often, which a model that reads one window at a time cannot see."""

import math

from engine.data.spans import mentions
from engine.evaluation.languages import answer_tokens

# Further down, a common word could win with next to no support from the model.
SPANS_WITH_A_BONUS = 10


def log_mentions(passage: str, text: str) -> float:
    """0 for a text that is there once, and for one that is only articles and punctuation."""
    return math.log(max(len(mentions(passage, text)), 1)) if answer_tokens(text) else 0.0
