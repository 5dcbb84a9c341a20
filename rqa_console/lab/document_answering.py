"""Reading documents, and answering a list of questions about them."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.display import format_count
from engine.errors import InputError
from engine.events import OnProgress
from engine.file_cache import content_key, document_cache
from rqa_console.datasets.in_memory import Data, as_data_paths
from rqa_console.lab.models import check_ids_are_unique, check_limit, open_answerer
from rqa_console.lab.reading import RunRef
from rqa_console.workspace.paths import expand_home

if TYPE_CHECKING:
    from engine.data.examples import Example
    from engine.documents.answer_files import DocumentAnswers
    from engine.documents.citations import Citation
    from engine.documents.folders import Documents
    from engine.systems.answerer import BaseAnswerer
    from rqa_console.lab import Lab

_CANDIDATES_KEPT = 4


def documents(
    lab: "Lab",
    *paths: str | Path,
    leave_out: Sequence[Path] = (),
    progress: OnProgress = lambda done, total: None,
) -> "Documents":
    """Read text, Markdown, HTML, PDF and DOCX files, or folders of them. An answerer's `ask` takes the result.

    A file that cannot be read is skipped, with a warning. `leave_out` names files in the folders that are no documents.
    """
    from engine.documents.folders import read_documents

    if not paths or not all(isinstance(path, str | Path) and str(path) for path in paths):
        raise InputError("Name the documents, as paths of files or folders.")
    expanded = [expand_home(path) for path in paths]
    # One file is quick to read, and must not make a workspace of the current folder.
    is_one_file = len(expanded) == 1 and not expanded[0].is_dir()
    cache = None
    if not is_one_file:
        with suppress(OSError):  # A cache that cannot be written costs only time.
            lab.workspace.cache.mkdir(parents=True, exist_ok=True)
        cache = document_cache(lab.workspace.cache)
    found = read_documents(expanded, cache, leave_out, progress)
    for problem in found.problems():
        lab.warn(problem)
    return found


def predict_documents(
    lab: "Lab",
    *questions: Data,
    documents: str | Path | Sequence[str | Path],
    each: bool = False,
    run: RunRef | None = None,
    model: str | Path | None = None,
    expert: str | None = None,
    output: str | Path | None = None,
    limit: int | None = None,
    start_task: Callable[[str], OnProgress] = lambda task: lambda done, total: None,
    **fields: Any,
) -> "DocumentAnswers":
    """Answer questions from files and folders, in this process. Returns the answers, which cite their files.

    `questions` are text files with one a line, or any data. Each gets one answer from all the `documents` together or,
    with `each`, one from every document. If that is stopped, the same call with the same `output` resumes it.
    `start_task` is called with each task's name, and returns a function that takes (done, total). The other arguments
    are those of `predict`, and `output` may also be an .xlsx file.
    """
    from engine.documents.answer_files import (
        ANSWER_FILE_SUFFIXES,
        DocumentAnswer,
        DocumentAnswers,
        write_document_answers,
    )
    from rqa_console.datasets.files import check_output, find_data_files
    from rqa_console.workspace.config import logit_cache_of

    entries = as_data_paths(lab.workspace, [*questions])
    path = Path(output).expanduser() if output else None
    if path:
        if path.suffix.lower() not in ANSWER_FILE_SUFFIXES:
            raise InputError(f"Cannot tell what to write to {path}. End its name in {', '.join(ANSWER_FILE_SUFFIXES)}.")
        check_output(lab.workspace, entries, path)
    question_files = list(find_data_files(lab.workspace, entries).values())
    examples = _read_questions(question_files, limit, each)

    paths = [documents] if isinstance(documents, str | Path) else documents
    not_documents = [*question_files, path] if path else question_files
    found = lab.documents(*paths, leave_out=not_documents, progress=start_task("reading the documents"))
    answerer = open_answerer(lab, run, model, expert, fields, logit_cache_of(lab.workspace))

    journal = _Journal(path if each else None)
    if each:
        answers = _ask_each(lab, answerer, examples, found, journal, start_task("answering"))
    else:
        texts = [example.question for example in examples]
        cited = answerer.cite(texts, found, _CANDIDATES_KEPT, start_task("answering"))
        answers = DocumentAnswers()
        for example, citations in zip(examples, cited, strict=True):
            answers.append(DocumentAnswer(example.id, example.question, citations, answerer.has_parts))
    if path:
        write_document_answers(path, answers, each)
        journal.delete()
    return answers


def _read_questions(files: Sequence[Path], limit: int | None, each: bool) -> list["Example"]:
    """The questions in some files, at most `limit` of each. With `each`, a repeated question is asked once."""
    from engine.data.examples import DataSet
    from engine.data.io.questions import read_questions

    check_limit(limit)
    examples: list[Example] = []
    for file in files:
        for example in DataSet("", tuple(read_questions(file))).limited(limit).examples:
            is_numbered = not example.passage and example.id.isdigit()
            if is_numbered and len(files) > 1:
                example = replace(example, id=f"{file.name}:{example.id}")
            examples.append(replace(example, passage=""))
    if each:
        first_examples: dict[str, Example] = {}
        for example in examples:
            first_examples.setdefault(example.question, example)
        examples = list(first_examples.values())
    check_ids_are_unique(examples)
    return examples


class _Journal:
    """The answers so far, in a hidden file beside the output, by a hash of the model, the document and the question."""

    def __init__(self, output: Path | None) -> None:
        """Without an `output`, nothing is kept."""
        from engine.documents.citations import Citation

        self._path = output.with_name(f".{output.name}.progress") if output else None
        self.answers: dict[str, Sequence[Citation]] = {}
        if self._path and self._path.is_file():
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A kill may have cut a line short.
                    key, citations = json.loads(line)
                    self.answers[key] = [Citation(*fields) for fields in citations]

    def add(self, key: str, citations: "Sequence[Citation]") -> None:
        self.answers[key] = citations
        if self._path:
            with self._path.open("a") as file:
                file.write(f"\n{json.dumps([key, citations])}")

    def delete(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def _ask_each(
    lab: "Lab",
    answerer: "BaseAnswerer",
    examples: Sequence["Example"],
    found: "Documents",
    journal: _Journal,
    progress: OnProgress,
) -> "DocumentAnswers":
    """Ask every question of every document, except where the journal has the answer. Skipped files get rows too."""
    from engine.documents.answer_files import DocumentAnswer, DocumentAnswers
    from engine.documents.folders import Documents

    keys_by_file = {}
    for document, text_hash in zip(found.readable, found.collection.hashes, strict=True):
        identity = (answerer.identity, document.file, text_hash, list(document.page_starts))
        keys_by_file[document.file] = {
            example.question: content_key(identity, example.question) for example in examples
        }
    resumed = sum(key in journal.answers for keys in keys_by_file.values() for key in keys.values())
    if resumed:
        lab.on_task(f"resuming after {format_count(resumed, 'answer')}")

    answers = DocumentAnswers()
    total_characters = sum(len(document.text) for document in found.readable)
    characters_done = 0
    for document in found.readable:
        progress(characters_done, total_characters)
        keys = keys_by_file[document.file]
        missing = [question for question, key in keys.items() if key not in journal.answers]
        cited = answerer.cite(missing, Documents([document]), _CANDIDATES_KEPT)
        for question, new_citations in zip(missing, cited, strict=True):
            journal.add(keys[question], new_citations)
        for example in examples:
            citations = journal.answers[keys[example.question]]
            answers.append(
                DocumentAnswer(
                    example.id, example.question, citations, answerer.has_parts, document.file, document.problem
                )
            )
        characters_done += len(document.text)

    for file, reason in found.skipped.items():
        for example in examples:
            answers.append(DocumentAnswer(example.id, example.question, (), answerer.has_parts, file, reason))
    answers.sort(key=lambda answer: answer.file or "")
    return answers
