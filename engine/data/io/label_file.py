"""A `.labels` file: passages, questions, and every decision that people have made about their answers.

Each line is a JSON record, and lines are only ever added. So several people can write at once, and a crash can cut
short only the line that was being written. The latest decision on a question that has not been undone is its label.
"""

import fcntl
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from engine.data.examples import DataProblem, DataSet, Example, Span, content_keys
from engine.data.io.limits import check_size
from engine.data.provenance import Origin, with_origin
from engine.errors import InputError

LABELS_SUFFIX = ".labels"
HELD_OUT = "val"
REST = "train"
"""The names of a label set's two files: the questions that are held out for scoring, and the others."""


@dataclass(frozen=True)
class Passage:
    """A text that questions refer to by its key."""

    key: str
    text: str
    kind: Literal["passage"] = "passage"


@dataclass(frozen=True)
class Question:
    """A question, with any label from its source. An empty `text` stands for a document with no question yet."""

    key: str
    id: str
    text: str
    passage: str
    columns: dict[str, str] = field(default_factory=dict)
    answers: list[str] | None = None
    """None if the source had no label."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    answers_are_parts: bool = False
    kind: Literal["question"] = "question"


@dataclass(frozen=True)
class Decision:
    """A label for the question with the key `question`. No spans means "no answer", and None that it was skipped."""

    key: str
    question: str
    spans: list[tuple[int, int]] | None
    origin: Origin
    model: str
    user: str
    time: float
    kind: Literal["decision"] = "decision"


@dataclass(frozen=True)
class Undo:
    """Takes back the decision with this key."""

    decision: str
    kind: Literal["undo"] = "undo"


Record = Passage | Question | Decision | Undo
_RECORDS: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])


def question_key(example: Example) -> str:
    """Identifies a question by its id, its text and its passage, whatever its label."""
    _, key = content_keys(example.passage, example.question, [example.id])
    return key


class LabelFile:
    """The content of a `.labels` file, as of the last `refresh`."""

    def __init__(self, path: Path) -> None:
        """Read the file. One that does not exist is empty, until the first record is added."""
        self.path = path
        self.passages: dict[str, str] = {}
        self.questions: dict[str, Question] = {}
        self.damaged_lines = 0
        self._decisions: dict[str, list[Decision]] = {}  # By question, oldest first.
        self._decisions_by_key: dict[str, Decision] = {}
        self._bytes_read = 0
        self.refresh()

    def refresh(self) -> None:
        """Read the lines that anyone has added since the last call. An unfinished last line is left for the next."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            with suppress(OSError):  # A writer may be about to take back lines that it could not finish.
                fcntl.flock(file, fcntl.LOCK_SH)
            check_size(self.path, os.fstat(file.fileno()).st_size)
            file.seek(self._bytes_read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._bytes_read += len(line)
                if line.strip():
                    self._read_line(line)

    def _read_line(self, line: bytes) -> None:
        """Apply one record, or count it as damaged."""
        try:
            record = _RECORDS.validate_json(line)
        except ValidationError:
            self.damaged_lines += 1
            return
        match record:
            case Passage(key, text):
                self.passages.setdefault(key, text)
            case Question() if record.passage in self.passages and self._fit(record.spans, record):
                self.questions.setdefault(record.key, record)
            case Decision() if record.question in self.questions and self._fit(
                record.spans or [], self.questions[record.question]
            ):
                self._decisions.setdefault(record.question, []).append(record)
                self._decisions_by_key[record.key] = record
            case Undo(key):
                undone = self._decisions_by_key.pop(key, None)
                if undone:
                    self._decisions[undone.question].remove(undone)
            case _:
                self.damaged_lines += 1

    def _fit(self, spans: Sequence[tuple[int, int]], question: Question) -> bool:
        """Whether every span lies within a question's passage, and is not empty."""
        return all(0 <= start < end <= len(self.passages[question.passage]) for start, end in spans)

    def append(self, records: Sequence[Record]) -> None:
        """Add records, and return once they are on the disk. Raises an OSError if they could not be written."""
        content = "".join(f"{json.dumps(vars(record))}\n" for record in records).encode()
        with self.path.open("a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # On NFS, appending is safe only under a lock.
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # A crash cut the last line short.
                content = b"\n" + content
            try:
                while content:
                    content = content[file.write(content) :]
                os.fsync(file.fileno())
            except OSError:  # The disk may have filled up in the middle of a line.
                file.truncate(size)
                raise
        self.refresh()

    def add_examples(self, labelled: Sequence[Example], unlabelled: Sequence[Example]) -> None:
        """Add those of the examples that the file lacks, with their passages."""
        passages = {}
        questions = {}
        for has_label, examples in ((True, labelled), (False, unlabelled)):
            for example in examples:
                passage_key, _ = content_keys(example.passage, "", ())
                key = question_key(example)
                if passage_key not in self.passages:
                    passages[passage_key] = Passage(passage_key, example.passage)
                if key not in self.questions:
                    questions[key] = Question(
                        key,
                        example.id,
                        example.question,
                        passage_key,
                        dict(example.columns),
                        list(example.answers) if has_label else None,
                        list(example.spans),
                        example.answers_are_parts,
                    )
        if questions:
            self.append([*passages.values(), *questions.values()])

    def latest_label(self, key: str) -> Decision | None:
        """The decision that gives a question's label, if anyone has made one."""
        return next((made for made in reversed(self._decisions.get(key, ())) if made.spans is not None), None)

    def has_label(self, key: str) -> bool:
        return self.questions[key].answers is not None or self.latest_label(key) is not None

    def times_skipped(self, key: str) -> int:
        return sum(decision.spans is None for decision in self._decisions.get(key, ()))

    def example(self, key: str) -> Example:
        """A question with its current label, and that label's origin."""
        question = self.questions[key]
        passage = self.passages[question.passage]
        example = Example(
            question.id,
            question.text,
            passage,
            tuple(question.answers or ()),
            tuple(Span(*span) for span in question.spans),
            tuple(question.columns.items()),
            answers_are_parts=question.answers_are_parts,
        )
        decision = self.latest_label(key)
        if decision is None:
            return example
        spans = tuple(Span(*span) for span in decision.spans or ())
        answers = tuple(dict.fromkeys(span.of(passage) for span in spans))
        return with_origin(replace(example, answers=answers, spans=spans), decision.origin, decision.model)

    def dataset(self, name: str) -> DataSet:
        """The questions as an ordinary data set, which sets aside those without a label."""
        keys = [key for key, question in self.questions.items() if question.text]
        if not keys:
            raise InputError(f"{self.path} holds no questions.")
        labelled = tuple(self.example(key) for key in keys if self.has_label(key))
        unlabelled = tuple(self.example(key) for key in keys if not self.has_label(key))
        if not labelled:
            return DataSet(name, unlabelled, labelled=False, advice="Label them in the console's Data tab.")
        problems = {"unlabelled": DataProblem(len(unlabelled))} if unlabelled else {}
        return DataSet(name, labelled, problems=problems, unlabelled_examples=unlabelled)
