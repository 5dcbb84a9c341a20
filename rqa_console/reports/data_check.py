"""What `rqa data check` finds in data files."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import median
from typing import Any

from engine.data.examples import DataSet
from engine.data.overlap import Contents
from rqa_console.reports.render.table import COUNT, Cell, Column, Table

_COUNTS = {
    "questions": "Questions",
    "passages": "Passages",
    "repaired": "Repaired",
    "unlocated": "Lost",
    "unanswerable": "No answer",
    "repeated_ids": "Repeated ids",
}
_MEANINGS = {
    "repaired": "Repaired: answers with a wrong offset, moved to the nearest occurrence.",
    "unlocated": "Lost: questions whose answer is not in the passage. They are scored, but not trained on.",
    "unanswerable": "No answer: questions that are marked impossible, or have no answer where others do.",
    "repeated_ids": "Repeated ids: a predictions file holds one answer an id. `rqa data convert` renames them.",
}
_PARTS = ("passage", "question", "answer")


def check(datasets: Sequence[DataSet]) -> dict[str, Any]:
    contents = {dataset.name: Contents(dataset.examples) for dataset in datasets}
    shared = {(one, other): contents[one].shared_with(contents[other]) for one, other in combinations(contents, 2)}
    return _counts(datasets) | {
        "files": [
            {"name": dataset.name, "labelled": dataset.labelled, **_counts([dataset]), "words": _words(dataset)}
            for dataset in datasets
        ],
        "shared": [{"files": list(pair), **overlap._asdict()} for pair, overlap in shared.items() if any(overlap)],
    }


def check_tables(found: dict[str, Any]) -> list[Table]:
    files, name = found["files"], Column("Data set", wraps=True, group=None)
    notes = [meaning for key, meaning in _MEANINGS.items() if found[key]]
    if unlabelled := [file["name"] for file in files if not file["labelled"]]:
        notes.append(f"With no answers, and so only for `rqa predict`: {', '.join(unlabelled)}.")
    if len(files) > 1 and not found["shared"]:
        notes.append("No two of these files share a question or a passage.")
    counted = [*files, *([found | {"name": "all"}] if len(files) > 1 else [])]
    counts: list[list[Cell]] = [[file["name"], *(file[key] for key in _COUNTS)] for file in counted]
    measures = [(part, measure) for part in _PARTS for measure in ("median", "max")]
    words = [[file["name"], *(file["words"][part][measure] for part, measure in measures)] for file in files]
    shared = [[*pair["files"], pair["questions"], pair["passages"]] for pair in found["shared"]]
    tables = [
        Table("", [name, *(Column(title, COUNT) for title in _COUNTS.values())], counts, notes),
        Table("Length in words", [name, *(Column(f"{part.title()} {how}", COUNT) for part, how in measures)], words),
        Table(
            "Shared between files",
            [name, Column("With", wraps=True), Column("Questions", COUNT), Column("Passages", COUNT)],
            shared,
            ["Matched by text, whatever the ids. A question counts if it is asked of the same passage."],
        ),
    ]
    return [table for table in tables if table.rows]


def _counts(datasets: Sequence[DataSet]) -> dict[str, Any]:
    examples = [example for dataset in datasets for example in dataset.examples]
    return {
        "questions": len(examples),
        "passages": len({example.passage for example in examples}),
        "repaired": sum(dataset.repaired for dataset in datasets),
        "unanswerable": sum(dataset.unanswerable for dataset in datasets),
        "unlocated": sum(example.unlocated for example in examples),
        "repeated_ids": len(examples) - len({example.id for example in examples}),
    }


def _words(dataset: DataSet) -> dict[str, dict[str, int | None]]:
    def lengths(texts: Iterable[str]) -> dict[str, int | None]:
        counts = [len(text.split()) for text in texts]
        return {"median": round(median(counts)) if counts else None, "max": max(counts, default=None)}

    return {
        "passage": lengths({example.passage for example in dataset.examples}),
        "question": lengths(example.question for example in dataset.examples),
        "answer": lengths(answer for example in dataset.examples for answer in example.answers[:1]),
    }
