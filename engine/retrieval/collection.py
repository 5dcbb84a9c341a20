"""Searching many documents at once, through an index of their windows that is cached by content."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from engine.data.examples import Span
from engine.data.excerpts import Excerpts, Grid, Place
from engine.data.io.limits import MAX_PASSAGE_CHARACTERS
from engine.data.scripts import WORD
from engine.data.tokens import Ints
from engine.errors import InputError
from engine.file_cache import FileCache, content_key
from engine.retrieval.bm25 import Bm25
from engine.retrieval.terms import TERMS_VERSION

_TEXTS_PER_CALL = 16  # A tokenizer needs about 100 bytes for each character that it is given at once.
_WORDS_PER_WINDOW = 260
_WORDS_BETWEEN_WINDOWS = 165


def _cut_by_words(texts: Sequence[str]) -> list[list[Span]]:
    """For each text, the characters of each of its overlapping windows of words."""
    overlap = _WORDS_PER_WINDOW - _WORDS_BETWEEN_WINDOWS
    spans_by_text = []
    for text in texts:
        words = [word.span() for word in WORD.finditer(text)]
        firsts = range(0, max(len(words) - overlap, 1), _WORDS_BETWEEN_WINDOWS)
        windows = [words[first : first + _WORDS_PER_WINDOW] for first in firsts]
        spans_by_text.append([Span(window[0][0], window[-1][1]) for window in windows if window])
    return spans_by_text


WORD_GRID = Grid(f"words {_WORDS_PER_WINDOW} {_WORDS_BETWEEN_WINDOWS}", _cut_by_words)
"""Windows of about a span reader's size, for a system whose tokenizer rqa does not have."""


class WindowIndex(NamedTuple):
    """The windows of all the documents on one grid."""

    places: Ints
    """(windows, 3): each window's document, and its start and end character there."""
    bm25: Bm25


class Collection:
    """Documents' texts, in which to find the windows that match a question."""

    def __init__(self, texts: Sequence[str], cache: FileCache | None = None) -> None:
        self.texts = texts
        self.hashes = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        self._cache = cache
        self._indexes: dict[str, WindowIndex] = {}

    def search(self, question: str, grid: Grid, count: int | None) -> Excerpts:
        """The `count` windows that match a question best or, with None, all of them."""
        index = self.index(grid)
        rows = index.places if count is None else index.places[index.bm25.rank(question, count)]
        if (rows[:, 2] - rows[:, 1]).sum() > MAX_PASSAGE_CHARACTERS:
            raise InputError(
                f"{len(rows):,} windows hold more than the limit of {MAX_PASSAGE_CHARACTERS:,} characters for one "
                "question.",
                "Lower --top-windows. `rqa predict --each` reads every document whole.",
            )
        return Excerpts.of(self.texts, [Place(document, Span(start, end)) for document, start, end in rows.tolist()])

    def index(self, grid: Grid) -> WindowIndex:
        """The index of a grid's windows. It is built at its first use, unless the cache has it."""
        if grid.key not in self._indexes:
            self._indexes[grid.key] = self._load_or_build_index(grid)
        return self._indexes[grid.key]

    def _load_or_build_index(self, grid: Grid) -> WindowIndex:
        key = content_key("index", TERMS_VERSION, grid.key, self.hashes)
        stored = self._cache.get(key) if self._cache else None
        if stored:
            arrays = safetensors.numpy.load(stored)
            return WindowIndex(arrays["places"], Bm25.from_arrays(arrays))

        rows = [(document, *span) for document, spans in enumerate(self._cut(grid)) for span in spans]
        places = np.array(rows, np.int64).reshape(-1, 3)
        bm25 = Bm25.of(self.texts[document][start:end] for document, start, end in rows)
        if self._cache:
            self._cache.write(key, safetensors.numpy.save({"places": places, **bm25.as_arrays()}))
        return WindowIndex(places, bm25)

    def _cut(self, grid: Grid) -> list[list[Span]]:
        """Each document's windows. They are cached one by one, so that a changed document alone is tokenized again."""
        keys = [content_key("windows", grid.key, text_hash) for text_hash in self.hashes]
        spans_by_document: dict[int, list[Span]] = {}
        for document, key in enumerate(keys):
            stored = self._cache.get(key) if self._cache else None
            if stored:
                pairs = np.frombuffer(stored, np.int32).reshape(-1, 2).tolist()
                spans_by_document[document] = [Span(start, end) for start, end in pairs]

        missing = [document for document in range(len(keys)) if document not in spans_by_document]
        for first in range(0, len(missing), _TEXTS_PER_CALL):
            documents = missing[first : first + _TEXTS_PER_CALL]
            texts = [self.texts[document] for document in documents]
            for document, spans in zip(documents, grid.cut(texts), strict=True):
                spans_by_document[document] = spans
                if self._cache:
                    self._cache.write(keys[document], np.array(spans, np.int32).tobytes())
        return [spans_by_document[document] for document in range(len(keys))]
