"""Choosing the windows that a model reads for each example: of its own passage, or of all the data's passages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from engine.data.cutting import WindowCutter
from engine.data.documents import DOCUMENT_COLUMNS
from engine.data.examples import Example, Span
from engine.data.excerpts import Retrieval
from engine.data.windows import Windows
from engine.display import truncate
from engine.events import OnProgress
from engine.file_cache import FileCache
from engine.retrieval.bm25 import Bm25
from engine.retrieval.collection import Collection

_NAME_CHARACTERS = 60


def keep_top_windows(windows: Windows, count: int, answers_are_parts: bool, progress: OnProgress) -> Windows:
    """Keep the `count` windows of each example that match its question best. The gold answers play no part."""
    kept = []
    retrievals = []
    for example_index, example in enumerate(windows.examples):
        progress(example_index, len(windows.examples))
        indices = _top_indices(windows, example_index, count)
        kept += indices
        spans = [windows.span_of(index) for index in indices]
        retrievals.append(Retrieval(example, _gold_share(example, example.spans, spans, answers_are_parts)))
    top = windows.only(kept)
    top.retrievals = retrievals
    return top


def keep_training_windows(windows: Windows, count: int, progress: OnProgress) -> Windows:
    """Keep the `count` windows of each example that match its question best, and those that hold its answer."""
    holds_answer = windows.hold_answers()
    kept = []
    for example_index in range(len(windows.examples)):
        progress(example_index, len(windows.examples))
        top = set(_top_indices(windows, example_index, count))
        kept += [index for index in windows.indices_of(example_index) if index in top or holds_answer[index]]
    return windows.only(kept)


def _top_indices(windows: Windows, example_index: int, count: int) -> list[int]:
    """The indices of an example's best windows, in the passage's order."""
    indices = windows.indices_of(example_index)
    if len(indices) <= count:
        return list(indices)
    example = windows.examples[example_index]
    bm25 = _index_passage(example.passage, tuple(map(windows.span_of, indices)))
    return sorted(indices[rank] for rank in bm25.rank(example.question, count))


@lru_cache(maxsize=32)  # Questions of the same length, on the same passage, have the same windows.
def _index_passage(passage: str, spans: tuple[Span, ...]) -> Bm25:
    return Bm25.of(span.of(passage) for span in spans)


def _gold_share(example: Example, gold: Sequence[Span], windows: Sequence[Span], answers_are_parts: bool) -> float:
    """How much of an example's answer the windows hold, from 0 to 1. `gold` are its spans in the windows' text."""
    found = sum(any(window.holds(span) for window in windows) for span in gold)
    if found and answers_are_parts:
        return found / len(example.spans)
    return float(found > 0)


class PassageCollection:
    """All the distinct passages of some data, as the documents of which each question is asked."""

    def __init__(self, examples: Sequence[Example], cache: FileCache | None) -> None:
        first_examples: dict[str, Example] = {}
        for example in examples:
            first_examples.setdefault(example.passage, example)
        self._collection = Collection(list(first_examples), cache)
        self._index_by_passage = {passage: index for index, passage in enumerate(first_examples)}
        self._names = [_document_name(example) for example in first_examples.values()]

    def top_windows(
        self,
        examples: Sequence[Example],
        cutter: WindowCutter,
        count: int | None,
        answers_are_parts: bool,
        dataset: str,
    ) -> Windows:
        """The `count` windows of the whole collection that match each question best, as the data set `dataset`."""
        examples_to_read = []
        places = []
        retrievals = []
        for example in examples:
            excerpts = self._collection.search(example.question, cutter.grid_for(example.question), count)
            own_document = self._index_by_passage[example.passage]
            found_spans = tuple(filter(None, (excerpts.find(own_document, span) for span in example.spans)))
            gold_share = _gold_share(example, found_spans, excerpts.windows, answers_are_parts)
            examples_to_read.append(replace(example, passage=excerpts.passage, spans=found_spans))
            places.append(excerpts.windows)
            retrievals.append(Retrieval(example, gold_share, excerpts, own_document, self._names))
        windows = cutter.cut_at(examples_to_read, places, dataset)
        windows.retrievals = retrievals
        return windows


def _document_name(example: Example) -> str:
    """The title or id of an example's document or, if it has neither, the opening of its passage."""
    columns = dict(example.columns)
    for column in DOCUMENT_COLUMNS:
        if columns.get(column):
            return columns[column]
    return truncate(example.passage, _NAME_CHARACTERS)
