"""A stand-in for a model, whose logits a test chooses."""

import numpy as np

from tests.support.models import tokenizer_for

TOKENIZER = tokenizer_for("bert").backend_tokenizer


class ByWord:
    """A logit source that gives a one-word span the logit that is listed for the word."""

    windows_per_call = 2

    def __init__(self, null=-50.0, **words):
        self._null = null
        self._logits = {TOKENIZER.token_to_id(word): logit for word, logit in words.items()}

    def model_for_dataset(self, name):
        return self

    def logits(self, batches):
        for windows in batches:
            logits = np.full((len(windows), max(map(len, windows)), 2), -np.inf, np.float32)
            for row, window in zip(logits, windows, strict=True):
                row[: len(window)] = [[self._logits.get(id, -99) / 2] for id in window.ids.tolist()]
                row[0] = self._null / 2
            yield logits
