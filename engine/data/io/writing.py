"""Writing examples as SQuAD JSON."""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.data.answer_placement import NO_OFFSET, place_answer
from engine.data.documents import TITLE
from engine.data.examples import OWN_CUT_VERSION, Example, Span
from engine.data.io.example_builder import ANSWERS_ARE_PARTS, TRAIN_SPANS
from engine.data.spans import have_same_words, locate
from engine.files import atomic_write

_BYTES_WITH_VERSION = 100
"""`write_squad` puts the version first, so it is within this many bytes of a file's start."""


def write_squad(path: Path, examples: Iterable[Example], labelled: bool = True, own_cut: bool = False) -> None:
    """Write a SQuAD file with an article for each title, and in it a paragraph for each passage.

    With `labelled`, a question without answers is marked as unanswerable. `own_cut` marks the file as part of rqa's
    own split of the benchmark. A name that ends in `.gz` gives a gzipped file.
    """
    documents: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for example in examples:
        title = dict(example.columns).get(TITLE, "")
        questions_by_passage = documents.setdefault(title, {})
        questions_by_passage.setdefault(example.passage, []).append(_question_as_json(example, labelled))

    articles = []
    for title, questions_by_passage in documents.items():
        paragraphs = [{"context": passage, "qas": qas} for passage, qas in questions_by_passage.items()]
        articles.append({"title": title, "paragraphs": paragraphs})
    version = OWN_CUT_VERSION if own_cut else "v2.0"
    content = json.dumps({"version": version, "data": articles}, ensure_ascii=False).encode()
    if path.suffix == ".gz":
        content = gzip.compress(content, mtime=0)  # With no time in it, the same data gives the same bytes.
    with atomic_write(path) as partial:
        partial.write_bytes(content)


def is_own_cut(path: Path) -> bool:
    """Whether rqa wrote this file when it split the MRQA benchmark's data itself. Only its first bytes are read."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return OWN_CUT_VERSION.encode() in file.read(_BYTES_WITH_VERSION)


def _question_as_json(example: Example, labelled: bool) -> dict[str, Any]:
    """An example as an item of `qas`, which reads back with the same scores and the same spans to train on."""
    answers = _gold_answers_as_json(example)
    question: dict[str, Any] = {
        "id": example.id,
        "question": example.question,
        "answers": answers,
        "is_impossible": labelled and not answers,
    }
    if example.answers_are_parts:
        question[ANSWERS_ARE_PARTS] = True

    # MRQA labels spans whose text is no gold answer, and gold answers that have no span. Where reading `answers`
    # would not give the example's spans, they are written separately.
    train_spans = [_span_as_json(example.passage, span) for span in example.spans]
    if answers != train_spans and (train_spans or _has_findable_answer(example)):
        question[TRAIN_SPANS] = train_spans

    extra_columns = {name: value for name, value in example.columns if name != TITLE}
    if extra_columns:
        question["columns"] = extra_columns
    return question


def _gold_answers_as_json(example: Example) -> list[dict[str, Any]]:
    """SQuAD's `answers` for an example: its gold texts and no others, each with an offset.

    A text that none of the example's spans covers is looked for near its first span. Failing that, its offset is -1.
    """
    passage = example.passage
    answers = []
    for span in example.spans:
        if any(have_same_words(text, span.of(passage)) for text in example.answers):
            answers.append(_span_as_json(passage, span))

    for text in dict.fromkeys(example.answers):
        if any(have_same_words(text, span.of(passage)) for span in example.spans):
            continue
        nearby_span = None
        if example.spans:
            nearby_span = locate(passage, text, near=example.spans[0].start)
        if nearby_span is None:
            answers.append({"text": text, "answer_start": NO_OFFSET})
        else:
            answers.append(_span_as_json(passage, nearby_span))
    return answers


def _span_as_json(passage: str, span: Span) -> dict[str, Any]:
    return {"text": span.of(passage), "answer_start": span.start}


def _has_findable_answer(example: Example) -> bool:
    """Whether loading the written file would locate a gold answer in the passage, even with no offset given."""
    return any(place_answer(example.passage, text, NO_OFFSET).span for text in example.answers)
