"""Turning a file's questions, in any of its shapes, into examples whose answers are verified."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

from engine.data.examples import Example, Span
from engine.data.io.columns import Columns
from engine.data.io.limits import passage_problem
from engine.data.io.nodes import Node
from engine.data.spans import locate, search, stands_at, trimmed
from engine.evaluation.metrics import normalize

NO_OFFSET = -1


class ExampleBuilder:
    def __init__(self) -> None:
        self.examples: list[Example] = []
        self.labelled = False
        self.repaired = 0
        self._passages: dict[str, str] = {}

    def add_paragraph(self, paragraph: Node) -> None:
        """A passage and its questions, as in SQuAD, MRQA and simpletransformers."""
        passage = self._passage(paragraph, "context")
        for qa in paragraph.children("qas"):
            impossible = qa.is_true("is_impossible")
            if impossible or not qa.has("answers"):
                answers, spans = self._verified([], passage)
            elif qa.has("qid") and qa.has("detected_answers"):
                answers, spans = self._mrqa_answers(qa, passage)
            else:
                answers, spans = self._verified(list(stated_answers(qa, "answers", None, passage)), passage)
            id_key = "qid" if qa.has("qid") else "id"
            self._add(qa, id_key, qa.text("question"), passage, answers, spans, impossible)

    def add_row(self, row: Node, columns: Columns) -> None:
        if columns.ambiguity:
            raise row.error(columns.ambiguity)
        passage, impossible = self._passage(row, columns.passage or ""), row.is_true(columns.impossible or "")
        has_answers = row.has(columns.answers or "") and not impossible
        stated = list(stated_answers(row, columns.answers or "", columns.starts, passage)) if has_answers else []
        question = row.text(columns.question or "")
        self._add(row, columns.id or "", question, passage, *self._verified(stated, passage), impossible)

    def _passage(self, node: Node, key: str) -> str:
        passage = node.text(key)
        if problem := passage_problem(passage):
            raise node.error(problem)
        return self._passages.setdefault(passage, passage)  # Flat rows repeat it for each question.

    def _add(
        self,
        node: Node,
        id_key: str,
        question: str,
        passage: str,
        answers: list[str],
        spans: list[Span | None],
        impossible: bool,
    ) -> None:
        question, answers = question.strip(), [answer for answer in answers if answer.strip()]
        # Made from the content, an id is the same however the file is saved, and clashes with no other file's.
        id = (
            node.text(id_key)
            if node.has(id_key)
            else hashlib.sha256(f"{question}\0{passage}".encode()).hexdigest()[:24]
        )
        self.labelled |= impossible or bool(answers)
        self.examples.append(
            Example(id, question, passage, tuple(dict.fromkeys(answers)), tuple(dict.fromkeys(filter(None, spans))))
        )

    def _verified(self, stated: list[tuple[str, int]], passage: str) -> tuple[list[str], list[Span | None]]:
        spans = []
        for text, start in stated:
            spans.append(search(passage, text) if start < 0 else locate(passage, text, start))
            self.repaired += spans[-1] is not None and start >= 0 and not stands_at(passage, text, start)
        return [text for text, _ in stated], spans

    def _mrqa_answers(self, qa: Node, passage: str) -> tuple[list[str], list[Span | None]]:
        return [qa.as_text(answer, "answers") for answer in qa.items("answers")], [
            self._mrqa_span(detected, ends, passage)
            for detected in qa.children("detected_answers")
            for ends in detected.items("char_spans")
        ]

    def _mrqa_span(self, detected: Node, ends: Any, passage: str) -> Span | None:
        if not isinstance(ends, list) or len(ends) != 2:
            raise detected.error("has an item of 'char_spans' that is not a pair of offsets.")
        first, last = (detected.as_offset(end, "char_spans") for end in ends)
        text = detected.text("text")
        if 0 <= first <= last < len(passage):
            span = trimmed(passage, Span(first, last + 1))
            # MRQA matched its answers by token, so a true span may differ from the text in case and spacing.
            if span.start < span.end and _squeezed(span.of(passage)) == _squeezed(text):
                return span
        found = locate(passage, text, first)
        self.repaired += found is not None
        return found


def stated_answers(node: Node, key: str, starts_key: str | None, passage: str) -> Iterator[tuple[str, int]]:
    """Each answer's text and offset, from a text, an object, a list of either, or an object of lists."""
    starts = _as_list(node.fields.get(starts_key or ""))
    for index, answer in enumerate(_as_list(node.get(key))):
        if not isinstance(answer, dict):
            start = starts[index] if index < len(starts) else None
            yield node.as_text(answer, key), _offset(node, start, starts_key or "")
            continue
        inner = node.child(answer, f"{key}[{index}]")
        inner_key = "answer_start" if inner.has("answer_start") else "start"
        offsets = [_offset(inner, start, inner_key) for start in _as_list(inner.fields.get(inner_key))]
        if not inner.has("text") and inner.has("end") and offsets:
            yield passage[offsets[0] : inner.as_offset(inner.get("end"), "end")], offsets[0]
            continue
        texts = [inner.as_text(text, "text") for text in _as_list(inner.get("text"))]
        yield from zip(texts, offsets + [NO_OFFSET] * len(texts), strict=False)


def _offset(node: Node, value: Any, key: str) -> int:
    return NO_OFFSET if _is_gap(value) else node.as_offset(value, key)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if _is_gap(value) else [value]


def _is_gap(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _squeezed(text: str) -> str:
    return normalize(text).replace(" ", "") or text.lower().strip()
