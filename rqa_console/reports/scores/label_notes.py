"""Notes on where a comparison's gold answers came from."""

import json
from collections import Counter
from collections.abc import Sequence

from engine.data.provenance import origin_of
from engine.display import format_count
from rqa_console.analysis.score_matrix import ScoreMatrix


def count_label_origins(matrices: Sequence[ScoreMatrix]) -> Counter[tuple[str, str]]:
    """The number of compared questions by their label's origin and model. Both are empty where none is recorded."""
    by_columns = Counter(question.columns for matrix in matrices for question in matrix.questions)
    counts: Counter[tuple[str, str]] = Counter()
    for columns, count in by_columns.items():
        may_have_origin = columns and '"label' in columns  # Quicker than parsing every question's columns.
        counts[origin_of(json.loads(columns or "")) if may_have_origin else ("", "")] += count
    return counts


def label_notes(matrices: Sequence[ScoreMatrix]) -> list[str]:
    """Notes on any labels that the runs were rescored with, and on who or what made the labels."""
    return [*_rescoring_notes(matrices), *_origin_notes(count_label_origins(matrices))]


def _rescoring_notes(matrices: Sequence[ScoreMatrix]) -> list[str]:
    """A note on how many questions got their gold answers from other labels, and how many of those changed."""
    labels = matrices[0].methods[0].first_run_scores.labels if matrices else None
    if labels is None:
        return []
    total = found = changed = 0
    for matrix in matrices:
        rows = range(len(matrix.methods))
        total += len(matrix.questions)
        found += int(matrix.by_seed(0, lambda scores: scores.has_new_label)[0].astype(bool).sum())
        by_row = [matrix.by_seed(row, lambda scores: scores.label_changed).any(axis=0) for row in rows]
        changed += sum(map(any, zip(*by_row, strict=True)))
    note = f"Rescored against {', '.join(labels.entries)}, "
    note += f"which changes the gold answers of {format_count(changed, 'question')}."
    if found < total:
        note += f" It lacks {total - found:,} of the questions, which keep their stored ones."
    return [note]


def _origin_notes(counts: Counter[tuple[str, str]]) -> list[str]:
    """A note that counts the labels by origin, if any records one."""
    if not any(origin for origin, _ in counts):
        return []
    phrases = []
    for (origin, model), count in counts.most_common():
        model = model or "a model"
        by_origin = {
            "": "as their data gave them",
            "person": "entered by a person",
            "accepted": f"accepted from the suggestions of {model}",
            "model-labelled": f"model-labelled by {model}",
        }
        phrases.append(f"{count:,} {by_origin.get(origin, origin)}")
    note = f"Labels: {', '.join(phrases)}."
    if any(origin in ("accepted", "model-labelled") for origin, _ in counts):
        note += " Labels from a model favour that model, and others like it."
    return [note]
