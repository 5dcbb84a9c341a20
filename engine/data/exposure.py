"""What a run's weights have been exposed to, by its own training and by that of its ancestors.

Each run keeps the whole of it in its own folder, so that deleting an ancestor loses nothing.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from engine.data.examples import Example, content_keys
from engine.data.overlap import squeezed
from engine.files import replacing
from engine.run_files import EXPOSURE


@dataclass(frozen=True)
class Exposure:
    """Sets of 64-bit hashes. They hold no text."""

    trained_on: frozenset[int] = frozenset()
    """The passages that the run or an ancestor trained on."""
    chosen_on: frozenset[int] = frozenset()
    """The questions by whose scores an ancestor's weights, or a study's settings, were chosen."""
    validated_on: frozenset[int] = frozenset()
    """The run's own val questions. A child counts them as chosen on if they chose anything."""

    def after(self, train: Iterable[Example], val: Iterable[Example]) -> "Exposure":
        """This inherited exposure, with a run's own training and val examples added."""
        passages = {example.passage for example in train}
        trained_on = self.trained_on.union(map(_passage_hash, passages))
        return Exposure(trained_on, self.chosen_on, frozenset(map(_question_hash, val)))

    def marked(self, examples: Sequence[Example]) -> tuple[Example, ...]:
        """The examples, with `trained_on` and `chosen_on` set."""
        passage_hash = cache(_passage_hash)
        return tuple(
            replace(
                example,
                trained_on=passage_hash(example.passage) in self.trained_on,
                chosen_on=bool(self.chosen_on) and _question_hash(example) in self.chosen_on,
            )
            for example in examples
        )

    def write(self, run_folder: Path) -> None:
        arrays = {name: np.array(sorted(hashes), dtype=np.uint64) for name, hashes in vars(self).items()}
        with replacing(run_folder / EXPOSURE) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]


def read_exposure(run_folder: Path) -> Exposure | None:
    """None if the file is missing or damaged. A zip file has checksums, so damage shows."""
    try:
        with np.load(run_folder / EXPOSURE) as stored:
            return Exposure(**{name: frozenset(stored[name].tolist()) for name in Exposure.__dataclass_fields__})
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        return None


def _passage_hash(passage: str) -> int:
    """The same for passages that differ only in letter case and spacing."""
    return int.from_bytes(hashlib.sha256(squeezed(passage).encode()).digest()[:8])


def _question_hash(example: Example) -> int:
    _, key = content_keys(example.passage, example.question, example.answers)
    return int(key[:16], 16)
