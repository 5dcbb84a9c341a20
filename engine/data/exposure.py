"""Which data a run and its ancestors were trained on or selected on, so that optimistic scores can be flagged.

Each run keeps the full record in its own folder, so that deleting an ancestor loses nothing.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from engine.data.examples import Example, content_keys
from engine.data.overlap import fold_case_and_spaces
from engine.files import atomic_write
from engine.run_files import EXPOSURE


@dataclass(frozen=True)
class Exposure:
    """The passages and questions that have shaped a run's weights, as 64-bit hashes. The field names are stored."""

    trained_on: frozenset[int] = frozenset()
    """The passages that the run or an ancestor trained on."""
    chosen_on: frozenset[int] = frozenset()
    """The questions that were used to select an ancestor's weights or a study's settings."""
    validated_on: frozenset[int] = frozenset()
    """The run's own val questions. If they were used for model selection, a child adds them to its `chosen_on`."""

    def after(self, train: Iterable[Example], val: Iterable[Example]) -> "Exposure":
        """This record of the data that a model has seen, updated for a run that uses `train` and validates on `val`.

        `trained_on` gains the training passages, and `validated_on` becomes this run's val questions. `chosen_on`, the
        questions that selected an ancestor's weights or a study's settings, stays as it is.
        """
        passages = {example.passage for example in train}
        trained_on = self.trained_on.union(map(_passage_hash, passages))
        validated_on = frozenset(map(_question_hash, val))
        return replace(self, trained_on=trained_on, validated_on=validated_on)

    def marked(self, examples: Sequence[Example]) -> tuple[Example, ...]:
        """Copies of the examples, with flags that say whether the model has seen them.

        `trained_on` means that it trained on the passage, and `chosen_on` that model selection used the question.
        """
        passage_hash = cache(_passage_hash)
        marked_examples = []
        for example in examples:
            trained_on = passage_hash(example.passage) in self.trained_on
            # Hashing every question takes time, so it is skipped where nothing could match.
            chosen_on = bool(self.chosen_on) and _question_hash(example) in self.chosen_on
            marked_examples.append(replace(example, trained_on=trained_on, chosen_on=chosen_on))
        return tuple(marked_examples)

    def write(self, run_folder: Path) -> None:
        """Save the hashes of the data that a run has seen to one file in its folder, with an array for each field."""
        arrays = {name: np.array(sorted(hashes), dtype=np.uint64) for name, hashes in vars(self).items()}
        with atomic_write(run_folder / EXPOSURE) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]


def read_exposure(run_folder: Path) -> Exposure | None:
    """The saved hashes of the data that a run's weights were trained or selected on.

    None if the file is missing or damaged. A zip file has checksums, so damage shows.
    """
    try:
        with np.load(run_folder / EXPOSURE) as stored:
            hashes = {name: frozenset(stored[name].tolist()) for name in Exposure.__dataclass_fields__}
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        return None
    return Exposure(**hashes)


def _passage_hash(passage: str) -> int:
    """A 64-bit hash that ignores letter case and spacing."""
    return int.from_bytes(hashlib.sha256(fold_case_and_spaces(passage).encode()).digest()[:8])


def _question_hash(example: Example) -> int:
    """A 64-bit hash of the question, its passage and its gold answers."""
    _, question_key = content_keys(example.passage, example.question, example.answers)
    return int(question_key[:16], base=16)  # 16 hexadecimal digits are 64 bits.
