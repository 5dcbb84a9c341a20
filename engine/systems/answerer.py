"""Asking a system single questions, whether it is a span reader or a generative model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, overload

from engine.data.examples import DataSet, Example
from engine.data.excerpts import Excerpts, Grid
from engine.data.io.limits import passage_problem
from engine.data.spans import without_surrogates
from engine.display import Record, ShownList, truncate
from engine.documents.citations import Citation, Citations, Coverage
from engine.documents.document import Document
from engine.documents.folders import Documents
from engine.errors import InputError
from engine.evaluation.confidence import Candidate
from engine.events import OnProgress
from engine.spec.reader import COLLECTION_TOP_WINDOWS
from engine.systems.base import Prediction


class Candidates(ShownList[Candidate]):
    """The answers to one question, the best first."""

    def _summary(self) -> str:
        return ", ".join(f"{truncate(answer.text, 40)!r} {answer.percent}".strip() for answer in self)

    def _records(self) -> Sequence[Record]:
        return [answer._asdict() for answer in self]


class Replies(ShownList[Candidates]):
    """The answers to several questions: one `Candidates` for each. As a table, it shows each question's best answer."""

    questions: Sequence[str] = ()

    def _summary(self) -> str:
        return f"Answers to {len(self):,} questions"

    def _records(self) -> Sequence[Record]:
        return [
            {"question": question, **answers[0]._asdict()}
            for question, answers in zip(self.questions, self, strict=False)
        ]


class BaseAnswerer(ABC):
    """A system that can be asked questions about any text."""

    has_parts = False
    """Whether an answer is a set of spans, as with `answers=all`. A question's candidates are then all its parts."""
    top_windows: int | None = None
    """How many windows of a single text are read for a question. None means all."""
    collection_windows: int | None = COLLECTION_TOP_WINDOWS
    """The same for several documents together."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """A hash of the model and of the settings that decide its answers."""

    @abstractmethod
    def grid_for(self, question: str) -> Grid:
        """How to cut documents into the windows that a search ranks for this question."""

    @abstractmethod
    def candidates_in(
        self, questions: Sequence[str], excerpts: Sequence[Excerpts], top: int, progress: OnProgress
    ) -> list[list[Candidate]]:
        """For each question, list its candidates in its excerpts, with offsets in their joined passage."""

    @abstractmethod
    def count_windows(self, question: str, text: str) -> int:
        """The number of windows that reading all of a text would take."""

    @abstractmethod
    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        """Predict an answer for each example."""

    @abstractmethod
    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """For each example, list its answer and any runners-up, at most `top` in all."""

    @overload
    def ask(self, question: str, text: Documents, top: int = 3) -> Citations: ...

    @overload
    def ask(self, question: str, text: str, top: int = 3) -> Candidates: ...

    @overload
    def ask(self, question: Iterable[str], text: str | Iterable[str] | Documents, top: int = 3) -> Any: ...

    def ask(self, question: str | Iterable[str], text: str | Iterable[str] | Documents, top: int = 3) -> Any:
        """Find the `top` best answers to a question in a text, the best first. With `answers=all`, find every part.

        Either argument may be a list, and the result then has the answers for each pair. A single text serves for
        all the questions, and a single question for all the texts. `text` may also be what `Lab.documents` returns,
        and each answer then cites its `file` and `page`.
        """
        if isinstance(text, Documents):
            cited = self.cite(_as_string_list(question, "question"), text, top)
            return cited[0] if isinstance(question, str) else cited

        questions, texts = _pair_up(question, text)
        examples = []
        for one_question, passage in zip(questions, texts, strict=True):
            check_question(one_question, top)
            check_text(passage)
            examples.append(Example("", without_surrogates(one_question).strip(), without_surrogates(passage)))

        replies = Replies()
        replies.questions = questions
        if examples:
            dataset = DataSet("", tuple(examples), labelled=False)
            replies.extend(Candidates(answers) for answers in self.candidates([dataset], top))
        if isinstance(question, str) and isinstance(text, str):
            return replies[0]
        return replies

    def cite(
        self, questions: Sequence[str], documents: Documents, top: int, progress: OnProgress = lambda done, total: None
    ) -> list[Citations]:
        """Answer each question from some documents. Of several, only the windows that rank highest are read."""
        for question in questions:
            check_question(question, top)
        questions = [without_surrogates(question).strip() for question in questions]
        if not questions:
            return []
        if len(documents.readable) == 1:
            return self._cite_one_document(questions, documents.readable[0], top, progress)

        collection = documents.collection
        grids = [self.grid_for(question) for question in questions]
        all_excerpts = [
            collection.search(question, grid, self.collection_windows)
            for question, grid in zip(questions, grids, strict=True)
        ]
        all_candidates = self.candidates_in(questions, all_excerpts, top, progress)
        results = []
        for candidates, excerpts, grid in zip(all_candidates, all_excerpts, grids, strict=True):
            citations = Citations(_cite_excerpt(candidate, excerpts, documents) for candidate in candidates)
            documents_read = len({place.document for place in excerpts.places})
            window_count = len(collection.index(grid).places)
            citations.coverage = Coverage(len(excerpts.windows), window_count, documents_read, len(documents.readable))
            results.append(citations)
        return results

    def _cite_one_document(
        self, questions: Sequence[str], document: Document, top: int, progress: OnProgress
    ) -> list[Citations]:
        """Answer each question from one document, which is read as any passage is."""
        dataset = DataSet("", tuple(Example("", question, document.text) for question in questions), labelled=False)
        results = []
        for question, candidates in zip(questions, self.candidates([dataset], top, progress), strict=True):
            citations = Citations()
            for candidate in candidates:
                citations.append(Citation.of(candidate, document, candidate.start if candidate.text else None))
            if self.top_windows:
                window_count = self.count_windows(question, document.text)
                citations.coverage = Coverage(min(self.top_windows, window_count), window_count, 1, 1)
            results.append(citations)
        return results


def _cite_excerpt(candidate: Candidate, excerpts: Excerpts, documents: Documents) -> Citation:
    """Trace a candidate from the excerpts that were read back to its document."""
    if not candidate.text or candidate.start is None:
        return Citation.of(candidate)
    index, start = excerpts.source_of(candidate.start)
    document = documents.readable[index]
    if not document.text.startswith(candidate.text, start):  # A generative model may quote across two excerpts.
        return Citation(candidate.text, None, None, candidate.probability)
    return Citation.of(candidate, document, start)


def _pair_up(question: str | Iterable[str], text: str | Iterable[str]) -> tuple[list[str], list[str]]:
    """Make equally long lists of questions and texts, by repeating a single question or a single text."""
    questions = _as_string_list(question, "question")
    texts = _as_string_list(text, "text")
    if isinstance(question, str):
        questions *= len(texts)
    if isinstance(text, str):
        texts *= len(questions)
    if len(questions) != len(texts):
        raise InputError(
            f"There are {len(questions)} questions and {len(texts)} texts. Give one text, or one for each question."
        )
    return questions, texts


def _as_string_list(given: Any, argument: str) -> list[str]:
    """Turn a string, or an iterable of strings, into a list. Anything else is an InputError that names `argument`."""
    is_collection = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if is_collection else [given]
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"A {argument} cannot be {item!r:.60}. Give a string, or a list of strings.")
    return items


def check_question(question: str, top: int) -> None:
    """Raise an InputError if the question is empty, or if `top`, the number of answers wanted, is not 1 or more."""
    if not question.strip():
        raise InputError("The question is empty.")
    if not isinstance(top, int) or top < 1:
        raise InputError(f"top cannot be {top!r}: ask for 1 answer or more.")


def check_text(text: str) -> None:
    """Raise an InputError if the text cannot serve as a passage, for example because it is too long."""
    problem = passage_problem(text)
    if problem:
        raise InputError(f"The text {problem}")


def text_as_documents(text: str) -> Documents:
    """A text that the user typed, as one document without a name. Raises an InputError if it is empty or too long."""
    if not text.strip():
        raise InputError("The text is empty, so there is nothing to ask about.")
    check_text(text)
    return Documents([Document("", without_surrogates(text))])
