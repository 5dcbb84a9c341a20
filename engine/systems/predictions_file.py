"""Predictions that were made outside rqa, as a system."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from engine.data.examples import DataSet, Example
from engine.data.io.columns import column_called, columns_in, plain
from engine.data.io.predictions import PredictedRow, PredictionColumns, confidence_column, confidence_in
from engine.data.overlap import squeezed
from engine.data.spans import mentions
from engine.errors import InputError
from engine.events import OnProgress
from engine.systems.base import Prediction

_WORDINGS_OF_NO_ANSWER = (
    "no answer",
    "no answer found",
    "no answer available",
    "answer not found",
    "there is no answer",
    "unanswerable",
    "not answerable",
    "cannot answer",
    "cannot be answered",
    "cannot be determined",
    "I don't know",
    "I do not know",
    "not found",
    "not mentioned",
    "not stated",
    "not specified",
    "not provided",
    "not in context",
    "not in the context",
    "not in the passage",
    "unknown",
    "none",
    "null",
    "n/a",
)
_LEAST_SHARE_THAT_MUST_MATCH = 0.05
_EXAMPLES_IN_A_MESSAGE = 3


@dataclass
class MatchCounts:
    """How the rows of a file fitted the questions."""

    missing: int = 0
    """Questions with no prediction."""
    unknown: int = 0
    """Predictions for no question of the data."""
    repeated: int = 0
    """Rows that repeat an earlier one."""
    worded_abstentions: int = 0
    """Answers such as "no answer", which were taken as abstentions."""

    def problems(self, questions: int) -> list[str]:
        """A sentence for each count that is not 0."""
        sentences = {
            f"{self.missing:,} of the {questions:,} questions have no prediction, and score 0.": self.missing,
            f"Predictions for no question of this data, ignored: {self.unknown:,}": self.unknown,
            f"Predictions that repeat an id, counted once: {self.repeated:,}": self.repeated,
            f'Answers such as "no answer", taken as abstentions: {self.worded_abstentions:,}': self.worded_abstentions,
        }
        return [sentence for sentence, count in sentences.items() if count]


class PredictionsFile:
    """Answers each question with its row of a file, found by id or else by the question's text."""

    def __init__(self, rows: Iterable[PredictedRow], source: str, no_answer_texts: Sequence[str] = ()) -> None:
        self.counts = MatchCounts()
        self._source = source
        self._own_wordings = {_letters(text) for text in no_answer_texts}
        self._usual_wordings = {_letters(text) for text in _WORDINGS_OF_NO_ANSWER}
        self._rows: list[PredictedRow] = []
        earlier_of: dict[Hashable, PredictedRow] = {}
        for row in rows:
            earlier = earlier_of.setdefault(row.id or _content_key(row.question or "", row.passage), row)
            if earlier is row:
                self._rows.append(row)
            elif earlier.text == row.text:
                self.counts.repeated += 1
            else:
                what = f"id {row.id!r}" if row.id else f"question {row.question!r:.80}"
                raise InputError(f"{source} gives two different answers for the {what}. Keep one of them.")

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        examples = [example for dataset in datasets for example in dataset.examples]
        rows = self._rows_for(examples)
        self.counts.missing = rows.count(None)
        return list(map(self._prediction, rows, examples))

    def _rows_for(self, examples: Sequence[Example]) -> list[PredictedRow | None]:
        """Match in whichever way fits the most questions. Mixing ways could pair a row with a stranger's id."""
        ways = [*self._matches_by_id(examples), self._matches_by_text(examples)]
        rows = max(ways, key=lambda rows: sum(row is not None for row in rows))
        matched = len({id(row) for row in rows if row is not None})
        if matched <= _LEAST_SHARE_THAT_MUST_MATCH * min(len(self._rows), len(examples)):
            raise self._mismatch(matched, examples)
        self.counts.unknown = len(self._rows) - matched
        return rows

    def _matches_by_id(self, examples: Sequence[Example]) -> Iterator[list[PredictedRow | None]]:
        """Each example's row, once for each kind of id that the data has."""
        by_id = {row.id: row for row in self._rows if row.id}
        questions = {squeezed(example.question) for example in examples}

        def row_of(example: Example, id: str | None) -> PredictedRow | None:
            row = by_id.get(id or "")
            # A file that counts its rows from 1, where the data counts from 0, has ids that fit and are wrong.
            asked = squeezed(row.question or "") if row else ""
            is_for_another = asked in questions and asked != squeezed(example.question)
            return None if asked and is_for_another else row

        yield [row_of(example, example.id) for example in examples]
        yield [row_of(example, example.other_id) for example in examples]
        for column in _id_columns(examples[0]):
            yield [row_of(example, dict(example.columns).get(column)) for example in examples]

    def _matches_by_text(self, examples: Sequence[Example]) -> list[PredictedRow | None]:
        """Each example's row by its question, and its passage if rows have one. Rows that disagree match nothing."""
        by_text: dict[Hashable, PredictedRow | None] = {}
        for row in self._rows:
            if row.question:
                key = _content_key(row.question, row.passage)
                earlier = by_text.setdefault(key, row)
                if earlier and earlier.text != row.text:
                    by_text[key] = None
        if not by_text:
            return []
        return [
            by_text.get(_content_key(example.question, example.passage))
            or by_text.get(_content_key(example.question, None))
            for example in examples
        ]

    def _mismatch(self, matched: int, examples: Sequence[Example]) -> InputError:
        if not self._rows:
            return InputError(f"{self._source} holds no predictions.")
        rows = self._rows[:_EXAMPLES_IN_A_MESSAGE]
        theirs = [f"{row.id or row.question!r:.60}" for row in rows]
        ours = [f"{one.id if rows[0].id else one.question!r:.60}" for one in examples[:_EXAMPLES_IN_A_MESSAGE]]
        return InputError(
            f"Only {matched:,} of the {len(self._rows):,} predictions in {self._source} match a question of this data.",
            f"The predictions have {', '.join(theirs)}, and the data has {', '.join(ours)}.",
        )

    def _prediction(self, row: PredictedRow | None, example: Example) -> Prediction:
        if row is None:
            return Prediction("", is_missing=True)
        text = row.text.strip()
        if self._means_no_answer(text, example.passage):
            self.counts.worded_abstentions += 1
            text = ""
        return Prediction(text, _place_of(text, example.passage, row.start), row.confidence)

    def _means_no_answer(self, text: str, passage: str) -> bool:
        """A usual wording counts only if the passage lacks it, since "unknown" may well be the answer."""
        wording = _letters(text)
        if not text:
            return False
        if wording in self._own_wordings:
            return True
        return wording in self._usual_wordings and not mentions(passage, text.strip(".!\"'"))


class PredictionsBesideGold(PredictionsFile):
    """For a table that is the data too: each example has its prediction in one of its other columns."""

    def __init__(self, named: PredictionColumns, source: str, no_answer_texts: Sequence[str] = ()) -> None:
        super().__init__([], source, no_answer_texts)
        self._named = named

    def _rows_for(self, examples: Sequence[Example]) -> list[PredictedRow | None]:
        names = list(dict.fromkeys(name for example in examples for name, _ in example.columns))
        text_column = self._column(self._named.prediction or "prediction", names)
        if self._named.confidence:
            self._column(self._named.confidence, names)
        confidences = confidence_column(names, self._named.confidence)
        rows: list[PredictedRow | None] = []
        for example in examples:
            cells = dict(example.columns)  # It lacks those that are empty.
            place = f"{self._source}: the question {example.question!r:.60}"
            confidence = confidence_in(cells.get(confidences or ""), place)
            rows.append(PredictedRow(example.id, cells.get(text_column, ""), confidence))
        return rows

    def _column(self, typed: str, names: Sequence[str]) -> str:
        found = column_called(typed, names)
        if found is None:
            raise InputError(
                f"{self._source} has no column {typed!r} beside its questions and gold answers, or it is empty.",
                f"Its other columns are: {', '.join(names) or 'none'}.",
            )
        return found


def _id_columns(example: Example) -> list[str]:
    return [name for name, _ in example.columns if columns_in((name,)).id]


def _content_key(question: str, passage: str | None) -> Hashable:
    return squeezed(question), passage and hash(squeezed(passage))


def _letters(text: str) -> str:
    """Equal for "NO_ANSWER" and "[No answer.]". A text with no letters stands for itself."""
    return plain(text.casefold()) or text.strip()


def _place_of(text: str, passage: str, stated: int | None) -> int | None:
    """The stated offset if it is true, or else the text's only occurrence. One of several would be a guess."""
    if not text:
        return None
    if stated is not None and passage.startswith(text, stated):
        return stated
    first = passage.find(text)
    is_only = first >= 0 and passage.find(text, first + 1) < 0
    return first if is_only else None
