"""Asking a system single questions, whether it is a span reader or a generative model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, overload

from engine.data.examples import DataSet, Example
from engine.data.io.limits import passage_problem
from engine.data.spans import without_surrogates
from engine.display import Record, ShownList, truncate
from engine.errors import InputError
from engine.evaluation.confidence import Candidate
from engine.events import OnProgress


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

    @abstractmethod
    def candidates(
        self, datasets: Sequence[DataSet], top: int, progress: OnProgress = lambda done, total: None
    ) -> list[list[Candidate]]:
        """For each example, list its answer and any runners-up, at most `top` in all."""

    @overload
    def ask(self, question: str, text: str, top: int = 3) -> Candidates: ...

    @overload
    def ask(self, question: Iterable[str], text: str | Iterable[str], top: int = 3) -> "Candidates | Replies": ...

    def ask(self, question: str | Iterable[str], text: str | Iterable[str], top: int = 3) -> "Candidates | Replies":
        """Find the `top` best answers to a question in a text, the best first.

        Either argument may be a list, and the result then has the answers for each pair. A single text serves for
        all the questions, and a single question for all the texts.
        """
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
