"""A file of predictions that were made outside rqa, treated as a system."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from engine.data.examples import DataSet, Example
from engine.data.io.columns import find_column, match_columns
from engine.data.io.predictions import PredictedRow, PredictionColumns, confidence_column, parse_confidence, parse_parts
from engine.data.overlap import fold_case_and_spaces
from engine.errors import InputError
from engine.events import OnProgress
from engine.systems.abstentions import AbstentionPhrases
from engine.systems.base import Prediction, System

_MIN_MATCHED_SHARE = 0.05
"""If no more than this share of the predictions match a question, the file is taken to be for other data."""
_EXAMPLES_IN_A_MESSAGE = 3


@dataclass
class MatchCounts:
    """Counts of how well the rows of a file of predictions matched the data's questions."""

    missing: int = 0
    """Questions with no prediction."""
    unknown: int = 0
    """Predictions that match no question of the data."""
    repeated: int = 0
    """Rows that repeat an earlier one."""
    worded_abstentions: int = 0
    """Answers such as "no answer", which were taken as abstentions."""

    def problems(self, questions: int) -> list[str]:
        """A warning for each count that is not 0. `questions` is the number of questions in the data."""
        problems = []
        if self.missing:
            problems.append(f"{self.missing:,} of the {questions:,} questions have no prediction, and score 0.")
        if self.unknown:
            problems.append(f"Predictions that match no question of this data are ignored ({self.unknown:,} in all).")
        if self.repeated:
            problems.append(f"Predictions that repeat an earlier row count only once ({self.repeated:,} in all).")
        if self.worded_abstentions:
            problems.append(f'Answers such as "no answer" count as abstentions ({self.worded_abstentions:,} in all).')
        return problems


class PredictionsFile(System):
    """A system that answers each question with its row of a file, matched by id or else by the question's text."""

    def __init__(
        self, rows: Iterable[PredictedRow], source: str, no_answer_texts: Sequence[str] = (), has_parts: bool = False
    ) -> None:
        """`source` names the file in messages. `no_answer_texts` are the user's own phrases for abstaining."""
        self.has_parts = has_parts
        """Whether each prediction is a set of spans, as with `answers=all`."""
        self.counts = MatchCounts()
        self._source = source
        self._abstentions = AbstentionPhrases(no_answer_texts)
        self._rows = self._drop_repeats(rows)

    def _drop_repeats(self, rows: Iterable[PredictedRow]) -> list[PredictedRow]:
        """Keep the first row for each question. Raises an InputError if a later row gives another answer."""
        first_rows: dict[Hashable, PredictedRow] = {}
        for row in rows:
            key = row.id or _content_key(row.question or "", row.passage)
            if key not in first_rows:
                first_rows[key] = row
            elif first_rows[key].text == row.text:
                self.counts.repeated += 1
            else:
                subject = f"id {row.id!r}" if row.id else f"question {row.question!r:.80}"
                raise InputError(f"{self._source} gives two different answers for the {subject}. Keep one of them.")
        return list(first_rows.values())

    def predict(self, datasets: Sequence[DataSet], progress: OnProgress = lambda done, total: None) -> list[Prediction]:
        """Look up the prediction for each example. An example that has no row gets one that is marked as missing."""
        examples = [example for dataset in datasets for example in dataset.examples]
        rows = self._match_rows(examples)
        self.counts.missing = rows.count(None)
        return [self._to_prediction(row, example) for row, example in zip(rows, examples, strict=True)]

    def _match_rows(self, examples: Sequence[Example]) -> list[PredictedRow | None]:
        """Find each example's row, or None, by whichever kind of id or text matches the most questions.

        The kinds are never mixed, because an id of one kind could equal another question's id of a different kind.
        """
        matchings = [*self._match_by_ids(examples), self._match_by_text(examples)]
        rows = max(matchings, key=lambda matching: sum(row is not None for row in matching))
        matched_rows = len({id(row) for row in rows if row is not None})  # A row that matches twice counts once.
        if matched_rows <= _MIN_MATCHED_SHARE * min(len(self._rows), len(examples)):
            raise self._mismatch_error(matched_rows, examples)
        self.counts.unknown = len(self._rows) - matched_rows
        return rows

    def _match_by_ids(self, examples: Sequence[Example]) -> Iterator[list[PredictedRow | None]]:
        """For each kind of id that the data has, yield the row that each example gets by that id."""
        rows_by_id = {row.id: row for row in self._rows if row.id}
        known_questions = {fold_case_and_spaces(example.question) for example in examples}

        def find_row(example: Example, example_id: str | None) -> PredictedRow | None:
            row = rows_by_id.get(example_id or "")
            if row is None:
                return None
            # A file that counts its rows from 1, where the data counts from 0, has ids that match but are wrong.
            question = fold_case_and_spaces(row.question or "")
            if question and question in known_questions and question != fold_case_and_spaces(example.question):
                return None
            return row

        yield [find_row(example, example.id) for example in examples]
        # Some formats give a question a second id, as MRQA does. Any column that looks like an id is tried too.
        yield [find_row(example, example.other_id) for example in examples]
        for column in _id_columns(examples[0]):
            yield [find_row(example, dict(example.columns).get(column)) for example in examples]

    def _match_by_text(self, examples: Sequence[Example]) -> list[PredictedRow | None]:
        """Find each example's row by its question, and also by its passage if the rows have passages.

        Returns an empty list if no row has a question.
        """
        rows_by_text: dict[Hashable, PredictedRow | None] = {}
        for row in self._rows:
            if row.question:
                key = _content_key(row.question, row.passage)
                earlier = rows_by_text.setdefault(key, row)
                if earlier and earlier.text != row.text:  # Rows that disagree match nothing.
                    rows_by_text[key] = None
        if not rows_by_text:
            return []
        return [
            rows_by_text.get(_content_key(example.question, example.passage))
            or rows_by_text.get(_content_key(example.question, None))
            for example in examples
        ]

    def _mismatch_error(self, matched: int, examples: Sequence[Example]) -> InputError:
        """The error for a file that does not fit the data. It quotes the first few ids, or questions, of each."""
        if not self._rows:
            return InputError(f"{self._source} holds no predictions.")
        in_file = [row.id or row.question for row in self._rows[:_EXAMPLES_IN_A_MESSAGE]]
        rows_have_ids = bool(self._rows[0].id)
        in_data = [example.id if rows_have_ids else example.question for example in examples[:_EXAMPLES_IN_A_MESSAGE]]
        return InputError(
            f"Only {matched:,} of the {len(self._rows):,} predictions in {self._source} match a question of this data.",
            f"The predictions have {_quote_each(in_file)}, and the data has {_quote_each(in_data)}.",
        )

    def _to_prediction(self, row: PredictedRow | None, example: Example) -> Prediction:
        """Turn an example's row into a prediction. A phrase such as "no answer" becomes an abstention."""
        if row is None:
            return Prediction("", is_missing=True)
        if row.parts is not None:
            parts = [part for part in row.parts if not self._abstentions.matches(part.text, example.passage)]
            self.counts.worded_abstentions += bool(row.parts) and not parts
            located = [part._replace(start=_locate(part.text, example.passage, part.start)) for part in parts]
            return Prediction.of_parts(located, row.confidence)
        text = row.text.strip()
        if self._abstentions.matches(text, example.passage):
            self.counts.worded_abstentions += 1
            text = ""
        return Prediction(text, _locate(text, example.passage, row.start), row.confidence)


class PredictionsBesideGold(PredictionsFile):
    """Predictions from a table that is also the data: each example has its prediction in one of its columns."""

    def __init__(self, columns: PredictionColumns, source: str, no_answer_texts: Sequence[str] = ()) -> None:
        super().__init__([], source, no_answer_texts, columns.has_parts)
        self._columns = columns

    def _match_rows(self, examples: Sequence[Example]) -> list[PredictedRow | None]:
        """Build each example's row from its own prediction and confidence columns."""
        names = list(dict.fromkeys(name for example in examples for name, _ in example.columns))
        text_name = self._require_column(self._columns.prediction or "prediction", names)
        if self._columns.confidence:
            self._require_column(self._columns.confidence, names)
        confidence_name = confidence_column(names, self._columns.confidence)

        rows: list[PredictedRow | None] = []
        for example in examples:
            cells = dict(example.columns)  # Empty cells are absent.
            location = f"{self._source}: the question {example.question!r:.60}"
            confidence = parse_confidence(cells.get(confidence_name or ""), location)
            text = cells.get(text_name, "")
            parts = parse_parts(text, location) if self._columns.has_parts else None
            rows.append(PredictedRow(example.id, text, confidence, parts=parts))
        return rows

    def _require_column(self, wanted: str, names: Sequence[str]) -> str:
        """Return the table's own spelling of a column's name. Raises an InputError if it is not among `names`."""
        name = find_column(wanted, names)
        if name is None:
            raise InputError(
                f"{self._source} has no column {wanted!r} beside its questions and gold answers, or it is empty.",
                f"Its other columns are: {', '.join(names) or 'none'}.",
            )
        return name


def _id_columns(example: Example) -> list[str]:
    """The names of those of the example's extra columns that are named like an id."""
    return [name for name, _ in example.columns if match_columns((name,)).id]


def _content_key(question: str, passage: str | None) -> Hashable:
    """A key that identifies a question by its text, and by its passage if there is one, ignoring spacing."""
    passage_key = hash(fold_case_and_spaces(passage)) if passage else passage
    return fold_case_and_spaces(question), passage_key


def _quote_each(texts: Iterable[str | None]) -> str:
    return ", ".join(f"{text!r:.60}" for text in texts)


def _locate(text: str, passage: str, stated_start: int | None) -> int | None:
    """The offset of an answer in its passage: the stated one if it is right, or else that of its only occurrence.

    Returns None if the answer occurs several times, since any choice would be a guess.
    """
    if not text:
        return None
    if stated_start is not None and passage.startswith(text, stated_start):
        return stated_start
    first = passage.find(text)
    occurs_once = first >= 0 and passage.find(text, first + 1) < 0
    return first if occurs_once else None
