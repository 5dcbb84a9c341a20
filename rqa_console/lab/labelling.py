"""Making a label set from questions, documents or a run's answers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.data.examples import Example, Span
from engine.errors import InputError
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.workspace.answers import Answer
from rqa_console.workspace.paths import expand_home
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab

LABELS_FOLDER = "labels"
DEFAULT_HELD_OUT_PERCENT = 30
MAX_QUESTIONS = 200_000


def label_set(
    lab: "Lab",
    *questions: Data,
    documents: str | Path | Sequence[str | Path] = (),
    output: str | Path,
    held_out: float = DEFAULT_HELD_OUT_PERCENT,
) -> Path:
    """Make the folder `output` a label set, to label in the console, or add new questions to it. Returns its path.

    `questions` is data with passages or, given `documents`, a list of questions that are each asked of every document.
    `held_out` percent of the documents are drawn at random for scoring. The sources are copied, and never changed.
    """
    from engine.data.io.label_file import LABELS_SUFFIX
    from rqa_console.datasets.files import find_data_files, read_data
    from rqa_console.datasets.label_sets import add_to_label_set

    if not 0 <= held_out <= 100:
        raise InputError(f"{held_out:g}% cannot be held out. Give a number from 0 to 100.")
    if not questions and not documents:
        raise InputError("Name some questions, some documents, or both.")
    folder = expand_home(output).absolute()
    others = [entry for entry in folder.glob("[!.]*") if entry.suffix != LABELS_SUFFIX]
    if others or folder.is_file():
        raise InputError(f"{folder} already holds other files. Name a new folder for the labels.")

    entries = as_data_paths(lab.workspace, [*questions])
    labelled: list[Example] = []
    unlabelled: list[Example] = []
    if documents:
        paths = [documents] if isinstance(documents, str | Path) else documents
        unlabelled = _ask_of_each_document(lab, list(find_data_files(lab.workspace, entries).values()), paths)
    else:
        for dataset in read_data(lab.workspace, entries):
            (labelled if dataset.labelled else unlabelled).extend(dataset.examples)
            unlabelled += dataset.unlabelled_examples
    add_to_label_set(folder, labelled, unlabelled, held_out / 100, by_document=bool(documents))
    return folder


def _ask_of_each_document(lab: "Lab", question_files: Sequence[Path], paths: Sequence[str | Path]) -> list[Example]:
    """An example for each question in each document. With no question, each document gets an empty one."""
    from engine.data.documents import TITLE
    from engine.data.examples import content_keys
    from engine.data.io.questions import read_questions

    texts = dict.fromkeys(example.question for file in question_files for example in read_questions(file))
    documents = lab.documents(*paths, leave_out=question_files).readable
    if len(texts) * len(documents) > MAX_QUESTIONS:
        raise InputError(
            f"{len(texts):,} questions in each of {len(documents):,} documents pass the limit of {MAX_QUESTIONS:,}.",
            "If each question is about one document, give them as data with passages.",
        )
    examples = []
    for document in documents:
        for question in texts or [""]:
            _, example_id = content_keys(document.text, question, ())
            title = lab.workspace.portable(document.file)
            examples.append(Example(example_id, question, document.text, columns=((TITLE, title),)))
    return examples


def label_files_in(lab: "Lab", entries: Sequence[str]) -> list[Path]:
    """The `.labels` files that some DATA arguments name. The list is empty unless they name only such files."""
    from engine.data.io.label_file import LABELS_SUFFIX
    from rqa_console.datasets.files import find_data_files

    files = list(find_data_files(lab.workspace, entries).values())
    return files if all(file.suffix == LABELS_SUFFIX for file in files) else []


def file_for_correcting(lab: "Lab", run: Run, split: str, answer: Answer) -> tuple[Path, str]:
    """The `.labels` file in which to correct one of a run's questions, and the question's key there.

    That is the file that the run was scored on, if it was one. Otherwise it is a copy of the run's stored questions.
    """
    from engine.augment.probes import CLEAN
    from engine.data.io.label_file import LABELS_SUFFIX, LabelFile, question_key
    from rqa_console.datasets.label_sets import source_of_pinned

    if run.spec.get("probe") not in (None, CLEAN):
        raise InputError(f"{run.title} read these questions as a probe changed them. Correct them in another run.")
    data_file = next((file for file in run.record.data.get(split, ()) if file.name == answer.dataset), None)
    path = source_of_pinned(lab.workspace, lab.workspace.root / data_file.path) if data_file else None
    if path is None:
        name = "".join(character if character.isalnum() else "-" for character in answer.dataset)[:60]
        version = data_file.sha256[:6] if data_file else "copy"  # Two files may have the same name.
        path = lab.workspace.root / LABELS_FOLDER / f"corrected-{version}" / f"{name}{LABELS_SUFFIX}"
        path.parent.mkdir(parents=True, exist_ok=True)
    answers = [stored for stored in lab.answers(run, split) if stored.dataset == answer.dataset]
    examples = [replace(_as_example(stored), answers_are_parts=run.has_several_answers) for stored in answers]
    # The answer may be another fold's, which this run lacks.
    LabelFile(path).add_examples([_as_example(answer), *examples], [])
    return path, question_key(_as_example(answer))


def _as_example(answer: Answer) -> Example:
    spans = tuple(Span(*span) for span in answer.gold_spans)
    return Example(answer.id, answer.question, answer.passage, tuple(answer.gold), spans, tuple(answer.columns.items()))
