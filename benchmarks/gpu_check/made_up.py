"""A DistilBERT with random weights and data of made-up words, so that the check needs no download.

Each word is one token, and passages are as long as the benchmark's. An answer is the only name in its passage, which
a model can learn from nothing in a few hundred steps.
"""

from pathlib import Path

import numpy as np
import torch
import transformers

from engine.data.examples import Example, Span
from engine.data.io.writing import write_squad

# The tokens in a question's passage, at these percentiles of the benchmark's files.
_PERCENTILES = (0, 10, 25, 50, 75, 90, 100)
_OUT_OF_DOMAIN = {
    "duorc": (667, 667, 678, 825, 874, 899, 936),
    "race": (105, 261, 307, 374, 416, 505, 838),
    "relation_extraction": (12, 17, 25, 33, 41, 63, 123),
}
_IN_DOMAIN = {
    "nat_questions": (15, 47, 77, 113, 152, 208, 400),  # Without a few outliers of thousands.
    "newsqa": (151, 318, 444, 694, 844, 863, 1027),
    "squad": (31, 91, 116, 146, 183, 224, 385),
}
_FOLDERS = {
    "oodomain_train": (_OUT_OF_DOMAIN, 127),
    "oodomain_val": (_OUT_OF_DOMAIN, 127),
    "indomain_train": (_IN_DOMAIN, 300),
}
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_QUESTION_WORDS = 11
_NAMES = 8
_SMALL = {"vocab_size": 500, "n_layers": 2, "n_heads": 1, "dim": 32, "hidden_dim": 64}


def write_model_and_data(model: Path, data: Path, small: bool) -> None:
    """Write the model and the data folders. `small` makes the model tiny, for a CPU."""
    transformers.logging.disable_progress_bar()
    config = transformers.DistilBertConfig(**_SMALL if small else {})
    names = [f"name{number}" for number in range(_NAMES)]
    words = [f"w{number}" for number in range(config.vocab_size - len(_SPECIAL) - _NAMES)]
    torch.manual_seed(0)
    transformers.DistilBertForQuestionAnswering(config).save_pretrained(model)
    vocabulary = {token: number for number, token in enumerate([*_SPECIAL, *names, *words])}
    transformers.DistilBertTokenizer(vocab=vocabulary).save_pretrained(model)
    random = np.random.default_rng(0)

    def text(length: int) -> str:
        return " ".join(words[number] for number in random.integers(len(words), size=length))

    def example(question_id: str, length: int) -> Example:
        """An example whose passage is `length` random words, one of which is the name that answers it."""
        place = int(random.integers(1, length - 1))
        answer = str(random.choice(names))
        before = text(place)
        after = text(length - place - 1)
        span = Span(len(before) + 1, len(before) + 1 + len(answer))
        return Example(question_id, text(_QUESTION_WORDS), f"{before} {answer} {after}", (answer,), (span,))

    for folder, (datasets, questions) in _FOLDERS.items():
        (data / folder).mkdir(parents=True)
        for name, percentile_lengths in datasets.items():
            lengths = random.permutation(np.interp(np.linspace(0, 100, questions), _PERCENTILES, percentile_lengths))
            write_squad(
                data / folder / name, [example(f"{folder}-{name}-{i}", round(n)) for i, n in enumerate(lengths)]
            )
