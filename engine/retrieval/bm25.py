"""A BM25 index of some texts."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from engine.data.tokens import Ints
from engine.retrieval.terms import question_terms, search_terms

# Lucene's defaults.
_K1 = 1.2
_B = 0.75


@dataclass(frozen=True)
class Bm25:
    """Each term's BM25 score in each text that has it, as a sparse matrix that the library bm25s computes."""

    term_ids: Mapping[str, int]
    bounds: Ints
    """The entries of term i, in the next two arrays, are those from bounds[i] up to bounds[i + 1]."""
    text_indices: Ints
    scores: NDArray[np.float32]
    text_count: int

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """Index the texts."""
        import bm25s  # Most commands that read a passage rank nothing, and need not wait for this.

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets its own level to DEBUG.
        # Each text also gets the empty term, which no question has, since bm25s needs at least one term.
        term_ids = {"": 0}
        corpus = [[0, *(term_ids.setdefault(term, len(term_ids)) for term in search_terms(text))] for text in texts]
        index = bm25s.BM25(k1=_K1, b=_B)
        index.index((corpus or [[0]], term_ids), show_progress=False)
        matrix = index.scores
        return cls(term_ids, matrix["indptr"], matrix["indices"], matrix["data"], len(corpus))

    def rank(self, question: str, count: int) -> list[int]:
        """The indices of the `count` texts that match a question best, the best first. Earlier texts win ties."""
        totals = np.zeros(self.text_count, np.float32)
        for term in question_terms(question):
            term_id = self.term_ids.get(term)
            if term_id is not None:
                entries = slice(self.bounds[term_id], self.bounds[term_id + 1])
                totals[self.text_indices[entries]] += self.scores[entries]
        ranked: list[int] = np.argsort(-totals, kind="stable")[:count].tolist()
        return ranked

    def as_arrays(self) -> dict[str, NDArray[Any]]:
        """The index as named arrays, for storage."""
        terms = np.frombuffer(" ".join(self.term_ids).encode(), np.uint8)  # In the order of their ids.
        matrix = {"bounds": self.bounds, "text_indices": self.text_indices, "scores": self.scores}
        return {"terms": terms, "text_count": np.array([self.text_count]), **matrix}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The index that `as_arrays` gave."""
        terms = arrays["terms"].tobytes().decode().split(" ")
        term_ids = {term: term_id for term_id, term in enumerate(terms)}
        return cls(term_ids, arrays["bounds"], arrays["text_indices"], arrays["scores"], int(arrays["text_count"][0]))
