"""The answers that a file states for a question, in any of their shapes, before they are verified."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from engine.data.io.nodes import Node, offset_in

NO_OFFSET = -1
_GAPS = ("", "na", "nan", "none", "null")


class Stated(NamedTuple):
    text: str
    start: int = NO_OFFSET
    end: int | None = None


def stated_answers(
    node: Node, passage: str, key: str | None, start_key: str | None = None, end_key: str | None = None
) -> Iterator[Stated]:
    """From a text, an object, a (start, end) pair, a list of those, or an object of lists."""
    answers, starts, ends = (_as_list(node.fields.get(name) if name else None) for name in (key, start_key, end_key))
    if key is None:
        answers = [list(pair) for pair in zip(starts, ends, strict=False)] or starts
        answers = [starts] if not end_key and len(starts) == 2 and not isinstance(starts[0], list | tuple) else answers
    for index, answer in enumerate(answers):
        if isinstance(answer, dict):
            yield from _in_object(node.child(answer, f"{key}[{index}]"), passage)
        elif isinstance(answer, list | tuple):
            yield _between(node, key or start_key or "", answer, passage)
        elif not _is_gap(answer):
            start, end = (some[index] if index < len(some) else None for some in (starts, ends))
            if isinstance(start, list | tuple):
                start, end = _pair(node, start_key or "", start)
            elif len(answers) == 1 and len(starts) == 2:  # JSON has no pairs but lists.
                end = starts[1]
            yield Stated(node.as_text(answer, key or ""), _offset(node, start, start_key or ""), _end(end))


def mrqa_spans(qa: Node) -> Iterator[tuple[str, int, int]]:
    """Each detected answer's text, and its first and last character. The Hub's copy has an object of lists."""
    if isinstance(qa.get("detected_answers"), dict):
        detected = qa.child(qa.get("detected_answers"), "detected_answers")
        for text, ends in zip(detected.items("text"), detected.children("char_spans"), strict=False):
            for pair in zip(ends.items("start"), ends.items("end"), strict=False):
                yield detected.as_text(text, "text"), *_pair(ends, "char_spans", pair)
        return
    for detected in qa.children("detected_answers"):
        for pair in detected.items("char_spans"):
            yield detected.text("text"), *_pair(detected, "char_spans", pair)


def _in_object(answer: Node, passage: str) -> Iterator[Stated]:
    key = next(filter(answer.has, ("answer_start", "start_offset")), "start")
    starts = [_offset(answer, start, key) for start in _as_list(answer.fields.get(key))]
    if not answer.has("text") and starts and (end := next(filter(answer.has, ("end", "end_offset")), None)):
        yield _between(answer, end, [starts[0], answer.get(end)], passage)
        return
    texts = _as_list(None if "text" in answer.keys and not answer.has("text") else answer.get("text"))
    for text, start in zip(texts, starts + [NO_OFFSET] * len(texts), strict=False):
        yield Stated(answer.as_text(text, "text"), start, _end(answer.fields.get("end")))


def _between(node: Node, key: str, offsets: Any, passage: str) -> Stated:
    start, end = _pair(node, key, offsets[:2])  # A label may follow them.
    if start >= 0 and start != end and not passage[start:end].strip():
        raise node.error(f"has the offsets {start} to {end}, where its passage has no text.")
    return Stated(passage[start:end] if start >= 0 else "", start)


def _pair(node: Node, key: str, offsets: Any) -> tuple[int, int]:
    if not isinstance(offsets, list | tuple) or len(offsets) != 2:
        raise node.error(f"has an item of {key!r} that is not a pair of offsets.")
    return node.as_offset(offsets[0], key), node.as_offset(offsets[1], key)


def _offset(node: Node, value: Any, key: str) -> int:
    return NO_OFFSET if _is_gap(value) or str(value).strip().lower() in _GAPS else node.as_offset(value, key)


def _end(value: Any) -> int | None:
    """It only ever confirms an answer's text, so one that is no number is passed over."""
    end = offset_in(value)
    return end if end is not None and end >= 0 else None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if _is_gap(value) else [value]


def _is_gap(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
