"""What `rqa data check` finds in data files, as JSON and as tables."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from statistics import median
from typing import Any

from engine.data.documents import count_documents
from engine.data.examples import DATA_PROBLEMS, DataSet, describe_problem
from engine.data.overlap import ContentHashes
from engine.data.profile import DataProfile
from engine.data.scripts import count_words
from engine.display import format_count
from engine.evaluation.languages import count_languages, language_problem, main_language
from rqa_console.reports.render.table import COUNT, Cell, Column, Table

_COUNT_TITLES = {
    "questions": "Questions",
    "passages": "Passages",
    "documents": "Documents",
    "unanswerable": "No answer",
}
_PROBLEM_TITLES = {kind: kind.replace("_", " ").capitalize() for kind in DATA_PROBLEMS} | {"unlocated": "Lost"}
_NAME_COLUMN = Column("Data set", wraps=True, group=None)


def check(datasets: Sequence[DataSet]) -> dict[str, Any]:
    """The report of `rqa data check` as JSON: total counts, an entry for each file, and what pairs of files share."""
    return {
        **_count_contents(datasets),
        "files": [_describe_file(dataset) for dataset in datasets],
        "shared": _find_overlaps(datasets),
    }


def _describe_file(dataset: DataSet) -> dict[str, Any]:
    """One file's entry in the report: its counts, its texts' lengths, the first cases of each problem, and notes."""
    profile = DataProfile.of(dataset)
    return {
        "name": dataset.name,
        "labelled": dataset.labelled,
        **_count_contents([dataset]),
        "words": _measure_lengths(dataset),
        "examples": {kind: problem.examples for kind, problem in dataset.problems.items()},
        "answers": "all" if profile.states_parts else "one",
        "several_spans": profile.stated_parts + profile.separate_answers,
        "notes": [*_file_notes(dataset), *_several_answers_notes(profile)],
    }


def _several_answers_notes(profile: DataProfile) -> list[str]:
    """A note on a file in which a question's answers are, or seem to be, parts of one answer."""
    if profile.states_parts:
        questions = format_count(profile.stated_parts, "question")
        return [f"Its format marks answers of several spans, for {questions}. Runs on it use --answers all."]
    if profile.separate_answers > profile.alternative_answers:
        return [
            f"It has several answers in separate places for {format_count(profile.separate_answers, 'question')}. "
            "They count as alternatives. If a system must find them all, give --answers all."
        ]
    return []


def _find_overlaps(datasets: Sequence[DataSet]) -> list[dict[str, Any]]:
    """An entry for each pair of data sets that share questions or passages, with the number of each."""
    hashes = {dataset.name: ContentHashes(dataset.examples) for dataset in datasets}
    overlaps = []
    for first, second in combinations(hashes, 2):
        overlap = hashes[first].shared_with(hashes[second])
        if overlap.questions or overlap.passages:
            overlaps.append({"files": [first, second], "questions": overlap.questions, "passages": overlap.passages})
    return overlaps


def _count_contents(datasets: Sequence[DataSet]) -> dict[str, int]:
    """The number of questions, passages, documents and problems of each kind in the data sets together."""
    examples = [example for dataset in datasets for example in dataset.examples]
    counts = {
        "questions": len(examples),
        "passages": len({example.passage for example in examples}),
        "documents": count_documents(examples),
        "unanswerable": sum(dataset.unanswerable for dataset in datasets),
    }
    for kind in DATA_PROBLEMS:
        counts[kind] = sum(dataset.count(kind) for dataset in datasets)
    # Recount these two. A file's own counts miss a file with no labels at all, and ids that repeat across files.
    counts["unlabelled"] = sum(map(_count_unlabelled, datasets))
    counts["repeated_ids"] = len(examples) - len({example.id for example in examples})
    return counts


def _count_unlabelled(dataset: DataSet) -> int:
    """How many questions have no gold answer. In a file without any labels, that is all of them."""
    if dataset.labelled:
        return len(dataset.unlabelled_examples)
    return len(dataset.examples)


def _file_notes(dataset: DataSet) -> list[str]:
    """Advice on a file: which column may hold its answers, and how its language affects scoring."""
    notes = []
    if dataset.advice:
        notes.append(dataset.advice)
    passages = [example.passage for example in dataset.examples]
    language = main_language(count_languages(passages))
    if language:
        notes.append(
            f"Its writing system suggests the language {language}, so its answers are scored by that language's rule."
        )
    else:
        problem = language_problem(passages, language)
        if problem:
            # The warning ends in "Give --language zh, ja or th", and this completes that sentence.
            notes.append(f"{problem} to `rqa run` and `rqa score`.")
    return notes


def _measure_lengths(dataset: DataSet) -> dict[str, dict[str, int | None]]:
    """The median and maximum number of words in the distinct passages, the questions and the first answers."""
    examples = dataset.examples
    return {
        "passage": _word_statistics({example.passage for example in examples}),
        "question": _word_statistics(example.question for example in examples),
        "answer": _word_statistics(example.answers[0] for example in examples if example.answers),
    }


def _word_statistics(texts: Iterable[str]) -> dict[str, int | None]:
    word_counts = [count_words(text) for text in texts]
    if not word_counts:
        return {"median": None, "max": None}
    return {"median": round(median(word_counts)), "max": max(word_counts)}


def check_tables(report: dict[str, Any]) -> list[Table]:
    """The tables that show a report from `check`. Those without rows are left out."""
    tables = [_counts_table(report), _problems_table(report), _lengths_table(report), _overlaps_table(report)]
    return [table for table in tables if table.rows]


def _counts_table(report: dict[str, Any]) -> Table:
    """Each file's counts and their total, with a column for each kind of problem that occurs."""
    titles = dict(_COUNT_TITLES)
    if report["documents"] == report["passages"]:
        del titles["documents"]
    for kind, title in _PROBLEM_TITLES.items():
        if report[kind]:
            titles[kind] = title

    entries = list(report["files"])
    if len(entries) > 1:
        entries.append(report | {"name": "all"})
    rows: list[list[Cell]] = []
    for entry in entries:
        counts = [entry[key] for key in titles]
        rows.append([entry["name"], *counts])
    count_columns = [Column(title, COUNT) for title in titles.values()]
    return Table("", [_NAME_COLUMN, *count_columns], rows, _counts_notes(report))


def _counts_notes(report: dict[str, Any]) -> list[str]:
    """The notes under the table of counts: what each problem's column means, and advice on the files."""
    notes = []
    for kind, title in _PROBLEM_TITLES.items():
        if report[kind]:
            notes.append(f"{title}: {describe_problem(kind, report[kind])}")
    files = report["files"]
    for file in files:
        notes += [f"{file['name']}: {note}" for note in file["notes"]]
    unlabelled_names = ", ".join(file["name"] for file in files if not file["labelled"])
    if unlabelled_names:
        notes.append(f"These files have no answers, so they are only for `rqa predict`: {unlabelled_names}.")
    if len(files) > 1 and not report["shared"]:
        notes.append("No two of these files share a question or a passage.")
    return notes


def _problems_table(report: dict[str, Any]) -> Table:
    """The first few cases of each kind of problem in each file."""
    rows: list[list[Cell]] = []
    for file in report["files"]:
        for kind, cases in file["examples"].items():
            rows += [[file["name"], _PROBLEM_TITLES[kind], case] for case in cases]
    return Table(
        "Examples of problems", [_NAME_COLUMN, Column("Problem"), Column("Location and text", wraps=True)], rows
    )


def _lengths_table(report: dict[str, Any]) -> Table:
    """The median and maximum length of each file's passages, questions and answers."""
    measures = list(product(("passage", "question", "answer"), ("median", "max")))
    rows = []
    for file in report["files"]:
        lengths = [file["words"][text][statistic] for text, statistic in measures]
        rows.append([file["name"], *lengths])
    length_columns = [Column(f"{text.title()} {statistic}", COUNT) for text, statistic in measures]
    return Table("Length in words", [_NAME_COLUMN, *length_columns], rows)


def _overlaps_table(report: dict[str, Any]) -> Table:
    """The pairs of files that share questions or passages."""
    columns = [_NAME_COLUMN, Column("With", wraps=True), Column("Questions", COUNT), Column("Passages", COUNT)]
    rows = [[*pair["files"], pair["questions"], pair["passages"]] for pair in report["shared"]]
    notes = [
        "Files are compared by text, whatever the ids. A question is shared only if its passage is too.",
        "A run leaves the passages of its val and test data out of training.",
    ]
    return Table("Shared between files", columns, rows, notes)
