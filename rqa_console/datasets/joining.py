"""Joining the passages of each document, so that a question is asked of the whole document."""

from collections.abc import Sequence
from dataclasses import replace

from engine.data.documents import TITLE, unit_keys
from engine.data.examples import DataSet, Example, Span
from engine.data.io.limits import passage_problem
from engine.errors import InputError

_BETWEEN_PASSAGES = "\n\n"


def join_passages(dataset: DataSet) -> list[Example]:
    """The examples, each with its document as its passage: all the passages with its title, in the file's order."""
    # A passage belongs to its document even if its questions have no label.
    all_examples = dataset.with_unlabelled().examples
    keys = unit_keys(all_examples, TITLE)
    starts_by_document: dict[str, dict[str, int]] = {}
    lengths: dict[str, int] = {}
    for key, example in zip(keys, all_examples, strict=True):
        starts = starts_by_document.setdefault(key, {})
        if example.passage not in starts:
            starts[example.passage] = lengths.get(key, 0)
            lengths[key] = starts[example.passage] + len(example.passage) + len(_BETWEEN_PASSAGES)
    if all(len(starts) == 1 for starts in starts_by_document.values()):
        raise InputError(f"No two passages of {dataset.name} share a title or a document_id, so none can be joined.")

    texts = {key: _BETWEEN_PASSAGES.join(starts) for key, starts in starts_by_document.items()}
    for key, text in texts.items():
        problem = passage_problem(text)
        if problem:
            raise InputError(f"Once it is joined, the {key:.80} of {dataset.name} {problem}")
    return [
        replace(example, passage=texts[key], spans=_shifted(example.spans, starts_by_document[key][example.passage]))
        for key, example in zip(keys, dataset.examples, strict=False)  # The unlabelled questions come last.
    ]


def _shifted(spans: Sequence[Span], offset: int) -> tuple[Span, ...]:
    return tuple(Span(span.start + offset, span.end + offset) for span in spans)
