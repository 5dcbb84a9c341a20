"""Cutting data into folds by passage, for cross-validation."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from engine.data.examples import DataSet
from engine.data.overlap import squeezed
from engine.errors import InputError


def fold_of(datasets: Sequence[DataSet], fold: int, folds: int) -> list[DataSet]:
    """Each data set's part of one fold, counted from 1. No seed changes it, so all runs meet the same questions."""
    assigned: dict[str, int] = {}
    parts = []
    for dataset in datasets:
        passages = [squeezed(example.passage) for example in dataset.examples]
        questions, sizes = Counter(passages), [0] * folds
        if len(questions) < folds:
            raise InputError(f"{dataset.name} has {len(questions)} passages, too few for {folds} folds. Lower folds.")
        for passage in sorted(
            questions, key=lambda text: (text not in assigned, hashlib.sha256(text.encode()).digest())
        ):
            sizes[assigned.setdefault(passage, sizes.index(min(sizes)))] += questions[passage]
        chosen = (e for e, passage in zip(dataset.examples, passages, strict=True) if assigned[passage] == fold - 1)
        parts.append(replace(dataset, examples=tuple(chosen)))
    return [part for part in parts if part.examples]
