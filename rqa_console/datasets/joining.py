"""Joining the passages of each document, so that a question is asked of the whole document."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from engine.data.documents import TITLE, unit_keys
from engine.data.examples import DataSet, Example, Span
from engine.data.io.limits import passage_problem
from engine.display import format_count
from engine.errors import InputError

_BETWEEN_PASSAGES = "\n\n"


def join_passages(dataset: DataSet, warn: Callable[[str], None]) -> list[Example]:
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

    keyed_examples = list(zip(keys, dataset.examples, strict=False))  # The unlabelled questions come last.
    passages_asked = defaultdict(set)
    for key, example in keyed_examples:
        passages_asked[key, example.question].add(example.passage)
    joined = []
    for key, example in keyed_examples:
        starts = starts_by_document[key]
        # That one passage lacks the answer says nothing about the others.
        was_asked_of_all = len(passages_asked[key, example.question]) == len(starts)
        if example.answers or was_asked_of_all or not dataset.labelled:
            joined.append(replace(example, passage=texts[key], spans=_shifted(example.spans, starts[example.passage])))
    if len(joined) < len(keyed_examples):
        left_out = format_count(len(keyed_examples) - len(joined), "label")
        warn(f'{dataset.name}: rqa left out {left_out} of "no answer", since another passage may have the answer.')
    return joined


def _shifted(spans: Sequence[Span], offset: int) -> tuple[Span, ...]:
    return tuple(Span(span.start + offset, span.end + offset) for span in spans)
