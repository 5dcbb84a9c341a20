"""What `rqa data check` finds in data files."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import median
from typing import Any

from engine.data.documents import count_documents
from engine.data.examples import DATA_PROBLEMS, DataSet
from engine.data.overlap import QuestionsAndPassages
from engine.data.scripts import count_words
from engine.evaluation.languages import count_languages, language_problem, main_language
from rqa_console.reports.render.table import COUNT, Cell, Column, Table

_COUNTS = {"questions": "Questions", "passages": "Passages", "documents": "Documents", "unanswerable": "No answer"}
_FLAWS = {name: name.replace("_", " ").capitalize() for name in DATA_PROBLEMS} | {"unlocated": "Lost"}
_PARTS = ("passage", "question", "answer")


def check(datasets: Sequence[DataSet]) -> dict[str, Any]:
    contents = {dataset.name: QuestionsAndPassages(dataset.examples) for dataset in datasets}
    shared = {(one, other): contents[one].shared_with(contents[other]) for one, other in combinations(contents, 2)}
    return _counts(datasets) | {
        "files": [
            {"name": dataset.name, "labelled": dataset.labelled, **_counts([dataset]), "words": _words(dataset)}
            | {"examples": {kind: flaw.examples for kind, flaw in dataset.flaws.items()}, "notes": _notes(dataset)}
            for dataset in datasets
        ],
        "shared": [{"files": list(pair), **overlap._asdict()} for pair, overlap in shared.items() if any(overlap)],
    }


def check_tables(found: dict[str, Any]) -> list[Table]:
    files, name = found["files"], Column("Data set", wraps=True, group=None)
    titles = _COUNTS | {kind: title for kind, title in _FLAWS.items() if found[kind]}
    if found["documents"] == found["passages"]:
        del titles["documents"]
    notes = [f"{title}: {DATA_PROBLEMS[kind]}." for kind, title in titles.items() if kind in DATA_PROBLEMS]
    notes += [f"{file['name']}: {note}" for file in files for note in file["notes"]]
    if unlabelled := [file["name"] for file in files if not file["labelled"]]:
        notes.append(f"With no answers, and so only for `rqa predict`: {', '.join(unlabelled)}.")
    if len(files) > 1 and not found["shared"]:
        notes.append("No two of these files share a question or a passage.")
    counted = [*files, *([found | {"name": "all"}] if len(files) > 1 else [])]
    counts: list[list[Cell]] = [[file["name"], *(file[key] for key in titles)] for file in counted]
    measures = [(part, measure) for part in _PARTS for measure in ("median", "max")]
    words = [[file["name"], *(file["words"][part][measure] for part, measure in measures)] for file in files]
    examples: list[list[Cell]] = [
        [file["name"], _FLAWS[kind], text]
        for file in files
        for kind, texts in file["examples"].items()
        for text in texts
    ]
    shared = [[*pair["files"], pair["questions"], pair["passages"]] for pair in found["shared"]]
    tables = [
        Table("", [name, *(Column(title, COUNT) for title in titles.values())], counts, notes),
        Table("Examples", [name, Column("Flaw"), Column("Where and what", wraps=True)], examples),
        Table("Length in words", [name, *(Column(f"{part.title()} {how}", COUNT) for part, how in measures)], words),
        Table(
            "Shared between files",
            [name, Column("With", wraps=True), Column("Questions", COUNT), Column("Passages", COUNT)],
            shared,
            [
                "Matched by text, whatever the ids. A question counts if it is asked of the same passage.",
                "A run leaves the passages of its val and test data out of training.",
            ],
        ),
    ]
    return [table for table in tables if table.rows]


def _counts(datasets: Sequence[DataSet]) -> dict[str, Any]:
    examples = [example for dataset in datasets for example in dataset.examples]
    return {
        "questions": len(examples),
        "passages": len({example.passage for example in examples}),
        "documents": count_documents(examples),
        "unanswerable": sum(dataset.unanswerable for dataset in datasets),
        **{kind: sum(dataset.count(kind) for dataset in datasets) for kind in DATA_PROBLEMS},
        "unlabelled": sum(len(dataset.left_out if dataset.labelled else dataset.examples) for dataset in datasets),
        "repeated_ids": len(examples) - len({example.id for example in examples}),
    }


def _notes(dataset: DataSet) -> list[str]:
    notes = [dataset.advice] if dataset.advice else []
    passages = [example.passage for example in dataset.examples]
    language = main_language(count_languages(passages))
    problem = language_problem(passages, language)
    if language:
        notes.append(f"going by its script, it is scored by the rule for the language {language}.")
    elif problem:
        notes.append(f"{problem} to `rqa run` and `rqa score`.")
    return notes


def _words(dataset: DataSet) -> dict[str, dict[str, int | None]]:
    def lengths(texts: Iterable[str]) -> dict[str, int | None]:
        counts = [count_words(text) for text in texts]
        return {"median": round(median(counts)) if counts else None, "max": max(counts, default=None)}

    return {
        "passage": lengths({example.passage for example in dataset.examples}),
        "question": lengths(example.question for example in dataset.examples),
        "answer": lengths(answer for example in dataset.examples for answer in example.answers[:1]),
    }
