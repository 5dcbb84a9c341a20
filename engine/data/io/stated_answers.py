"""The answers that a file states for a question, in any of their shapes, before they are verified."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from engine.data.answer_placement import NO_OFFSET
from engine.data.io.nodes import Node, parse_offset

_MISSING_VALUE_TEXTS = ("", "na", "nan", "none", "null")


class StatedAnswer(NamedTuple):
    """An answer's text and character offsets, as its file gives them."""

    text: str
    start: int = NO_OFFSET
    end: int | None = None


def stated_answers(
    node: Node, passage: str, key: str | None, start_key: str | None = None, end_key: str | None = None
) -> Iterator[StatedAnswer]:
    """The answers of one question.

    Under `key` there may be a text, an object, a (start, end) pair, a list of those, or an object of lists. Offsets may
    be in separate columns, `start_key` and `end_key`. If `key` is None, the offsets alone give the answers.
    """
    starts = _column_as_list(node, start_key)
    ends = _column_as_list(node, end_key)
    answers = _column_as_list(node, key)
    if key is None:
        answers = _offset_pairs(starts, ends, has_end_column=bool(end_key))

    for index, answer in enumerate(answers):
        if isinstance(answer, dict):
            yield from _answers_in_object(node.child(answer, f"{key}[{index}]"), passage)
        elif isinstance(answer, list | tuple):
            yield _answer_between_offsets(node, key or start_key or "", answer, passage)
        elif not is_missing(answer):
            start = _item_or_none(starts, index)
            end = _item_or_none(ends, index)
            if isinstance(start, list | tuple):
                start, end = _parse_pair(node, start_key or "", start)
            elif len(answers) == 1 and len(starts) == 2:  # JSON writes a (start, end) pair as a list.
                end = starts[1]
            text = node.as_text(answer, key or "")
            yield StatedAnswer(text, _parse_start(node, start, start_key or ""), _parse_end(end))


def _offset_pairs(starts: list[Any], ends: list[Any], has_end_column: bool) -> list[Any]:
    """The (start, end) pairs of a row without answer texts: from two columns, or from the start column alone."""
    is_single_pair = not has_end_column and len(starts) == 2 and not isinstance(starts[0], list | tuple)
    if is_single_pair:
        return [starts]
    if not ends:  # Each item of the start column is then taken to be a pair.
        return starts
    return [[start, end] for start, end in zip(starts, ends, strict=False)]


def mrqa_spans(qa: Node) -> Iterator[tuple[str, int, int]]:
    """The text, first character and last character of each of an MRQA question's `detected_answers`."""
    if isinstance(qa.get("detected_answers"), dict):  # The Hugging Face Hub's copy has an object of lists.
        detected = qa.child(qa.get("detected_answers"), "detected_answers")
        for text, spans in zip(detected.items("text"), detected.children("char_spans"), strict=False):
            for pair in zip(spans.items("start"), spans.items("end"), strict=False):
                first, last = _parse_pair(spans, "char_spans", pair)
                yield detected.as_text(text, "text"), first, last
    else:
        for detected in qa.children("detected_answers"):
            for pair in detected.items("char_spans"):
                first, last = _parse_pair(detected, "char_spans", pair)
                yield detected.text("text"), first, last


def _answers_in_object(answer: Node, passage: str) -> Iterator[StatedAnswer]:
    """The answers in an object such as `{"text": ..., "answer_start": ...}`, whose values may be lists.

    An object with a start and an end needs no text.
    """
    start_key = _first_present_key(answer, "answer_start", "start_offset") or "start"
    starts = [_parse_start(answer, start, start_key) for start in _column_as_list(answer, start_key)]
    if not answer.has("text"):
        end_key = _first_present_key(answer, "end", "end_offset")
        if starts and end_key:
            yield _answer_between_offsets(answer, end_key, [starts[0], answer.get(end_key)], passage)
            return
        if "text" in answer.keys:  # A null text means no answer, whereas a missing one is an error.
            return

    end = _parse_end(answer.optional("end"))
    for index, text in enumerate(_as_list(answer.get("text"))):
        start = starts[index] if index < len(starts) else NO_OFFSET
        yield StatedAnswer(answer.as_text(text, "text"), start, end)


def _first_present_key(node: Node, *keys: str) -> str | None:
    return next((key for key in keys if node.has(key)), None)


def _answer_between_offsets(node: Node, key: str, offsets: Any, passage: str) -> StatedAnswer:
    """The answer that a (start, end) pair cuts from the passage. `key` is the pair's column, for error messages."""
    start, end = _parse_pair(node, key, offsets[:2])  # A label may follow the two offsets.
    if start < 0:  # A negative offset means that there is no answer.
        return StatedAnswer("", start)
    text = passage[start:end]
    if start != end and not text.strip():
        raise node.error(f"has the offsets {start} to {end}, where its passage has no text.")
    return StatedAnswer(text, start)


def _parse_pair(node: Node, key: str, offsets: Any) -> tuple[int, int]:
    """A list or tuple of two offsets as whole numbers. `key` is its column, for error messages."""
    if not isinstance(offsets, list | tuple) or len(offsets) != 2:
        raise node.error(f"has an item of {key!r} that is not a pair of offsets.")
    return node.as_offset(offsets[0], key), node.as_offset(offsets[1], key)


def _parse_start(node: Node, value: Any, key: str) -> int:
    """A start offset, or `NO_OFFSET` for an empty cell. `key` is its column, for error messages."""
    if is_missing(value) or str(value).strip().lower() in _MISSING_VALUE_TEXTS:
        return NO_OFFSET
    return node.as_offset(value, key)


def _parse_end(value: Any) -> int | None:
    """An end offset, or None. It only ever confirms an answer's text, so an invalid one is ignored."""
    end = parse_offset(value)
    if end is None or end < 0:
        return None
    return end


def _column_as_list(node: Node, key: str | None) -> list[Any]:
    """The values under a key, as a list. It is empty if there is no such key."""
    if not key:
        return []
    return _as_list(node.fields.get(key))


def _as_list(value: Any) -> list[Any]:
    """A list as it is, a missing value as an empty list, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    if is_missing(value):
        return []
    return [value]


def _item_or_none(values: list[Any], index: int) -> Any:
    return values[index] if index < len(values) else None


def is_missing(value: Any) -> bool:
    """Whether a value is null or NaN, which pandas writes for an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))
