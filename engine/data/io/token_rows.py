"""Rows whose passage is a list of tokens, with a BIO tag for each token, as in MultiSpanQA."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from engine.data.examples import Span
from engine.data.io.columns import FieldColumns
from engine.data.io.example_builder import ANSWERS_ARE_PARTS
from engine.data.io.nodes import Node
from engine.data.io.tables import parse_literal
from engine.data.scripts import UNSPACED_CHARACTER, is_unspaced

_TAG_COLUMNS = ("label", "labels", "tags", "ner_tags", "bio")
_TAG = re.compile(r"O|[BIESLU](?:[-_].+)?")  # BIO, and its variants BIOES and BILOU.
_PRINTED_LIST = re.compile(r"""\s*\[\s*['"]""")
_BEGINS_A_SPAN = ("B", "S", "U")
_ENDS_A_SPAN = ("E", "L", "S", "U")
_TAGGED_ANSWERS = "tagged answers"
# Tokenizers leave a space in a few tokens, such as "New York" or "3 1/2".
_MIN_SHARE_OF_SINGLE_WORDS = 0.8
_MAX_MEAN_UNSPACED_TOKEN_LENGTH = 6


def has_tokens(row: Node, columns: FieldColumns) -> bool:
    """Whether the row's question or passage is a list of tokens, and not one text or a list of whole texts."""
    passage = _parse_list(row.optional(columns.context))
    question = _parse_list(row.optional(columns.question))
    if passage is not None:
        return _are_tokens(passage) and (question is None or _are_tokens(question))
    if question is None or not row.has(columns.context) or not _are_tokens(question):
        return False
    # A question mark before the last item means that each item is a short question of its own.
    return not any(word.endswith(("?", "\N{FULLWIDTH QUESTION MARK}")) for word in question[:-1])


def with_tokens_joined(row: Node, columns: FieldColumns) -> tuple[Node, FieldColumns]:
    """Turn a row's token lists into texts, and its BIO tags into answers. Returns the new row and its columns."""
    fields = dict(row.fields)
    question = _parse_list(row.optional(columns.question))
    if question is not None:
        fields[columns.question or ""], _ = _join_tokens(question)
    tokens = _parse_list(row.optional(columns.context))
    if tokens is None:
        return Node(fields, row.path, row.location), columns

    passage, token_spans = _join_tokens(tokens)
    fields[columns.context or ""] = passage
    tag_column = _find_tag_column(row, columns, len(tokens))
    if tag_column:
        tags = _parse_list(fields.pop(tag_column)) or []
        spans = _tagged_spans(tags, token_spans)
        fields[_TAGGED_ANSWERS] = [{"text": span.of(passage), "answer_start": span.start} for span in spans]
        fields[ANSWERS_ARE_PARTS] = True  # A token has one tag, so tags cannot give alternatives.
        columns = columns._replace(answer=_TAGGED_ANSWERS)
        if not row.has(columns.is_impossible):  # Tags that are all O say that there is no answer.
            fields["is_impossible"] = not spans
            columns = columns._replace(is_impossible="is_impossible")
    elif columns.answer and row.has(columns.answer):
        fields[columns.answer] = _answer_texts(row, columns.answer, passage)
    elif row.has(columns.answer_start):
        raise _ambiguous_offsets_error(row)
    # Any offsets were counted before the tokens were joined, so they are of no use.
    columns = columns._replace(answer_start=None, answer_end=None)
    return Node(fields, row.path, row.location), columns


def _parse_list(value: Any) -> list[Any] | None:
    """The list that a value is, or that a program printed into a table's cell. Otherwise None."""
    if isinstance(value, str) and _PRINTED_LIST.match(value):
        value = parse_literal(value.replace("\u00a0", " "))  # Pasting from a web page leaves no-break spaces.
    return value if isinstance(value, list) else None


def _are_tokens(items: Sequence[Any]) -> bool:
    """Whether a list's items are the tokens of one text, and not whole texts."""
    if not items or not all(isinstance(item, str) for item in items):
        return False
    share_of_single_words = fmean(len(item.split()) <= 1 for item in items)
    if share_of_single_words < _MIN_SHARE_OF_SINGLE_WORDS:
        return False
    if is_unspaced("".join(items)):  # A whole Chinese passage has no spaces either, so there only the length tells.
        return fmean(map(len, items)) <= _MAX_MEAN_UNSPACED_TOKEN_LENGTH
    return True


def _join_tokens(tokens: Sequence[str]) -> tuple[str, list[Span]]:
    """The tokens as one text, with spaces between them in scripts that have spaces, and each token's span in it."""
    text = ""
    spans = []
    for token in tokens:
        if text and not UNSPACED_CHARACTER.search(text[-1] + token[:1]):
            text += " "
        spans.append(Span(len(text), len(text) + len(token)))
        text += token
    return text, spans


def _find_tag_column(row: Node, columns: FieldColumns, token_count: int) -> str | None:
    """The name of the column that has a BIO tag for each token, if there is one. Malformed tags are refused."""
    for name in (columns.answer or "", *_TAG_COLUMNS):
        tags = _parse_list(row.fields.get(name))
        if not tags:
            continue
        is_bio = all(isinstance(tag, str) and _TAG.fullmatch(tag) for tag in tags)
        if is_bio and len(tags) == token_count:
            return name
        # The answer column may list answer texts, even ones such as "B". It is taken for tags only if one is an O.
        if name == columns.answer and not (is_bio and "O" in tags):
            continue
        if is_bio:
            raise row.error(f"has {token_count:,} tokens in its passage, but {len(tags):,} tags in {name!r}.")
        if len(tags) == token_count:
            raise row.error(f"has tags in {name!r} that are not B, I and O. Replace them with those names.")
    return None


def _tagged_spans(tags: Sequence[str], token_spans: Sequence[Span]) -> list[Span]:
    """The character span of each answer, from a BIO tag for each token: B begins an answer, I is inside, O outside.

    An I that follows an O begins an answer too. The variants BIOES and BILOU also tag an answer's last token.
    """
    spans: list[Span] = []
    is_inside_answer = False
    for tag, token in zip(tags, token_spans, strict=True):
        if tag == "O":
            is_inside_answer = False
            continue
        if is_inside_answer and not tag.startswith(_BEGINS_A_SPAN):
            spans[-1] = Span(spans[-1].start, token.end)
        else:
            spans.append(token)
        is_inside_answer = not tag.startswith(_ENDS_A_SPAN)
    return spans


def _answer_texts(row: Node, key: str, passage: str) -> Any:
    """The answers of a row that has no tags, as texts. A list of words that follow each other is one answer."""
    answers = row.get(key)
    if isinstance(answers, dict):
        if "text" not in answers:
            raise _ambiguous_offsets_error(row)
        return answers["text"]
    if not isinstance(answers, list | tuple):
        return answers
    if isinstance(answers, list) and _are_tokens(answers):
        phrase, _ = _join_tokens(answers)
        return phrase if phrase in passage else answers

    texts = []
    for answer in answers:
        text = answer.get("text") if isinstance(answer, dict) else answer
        if not isinstance(text, str):
            raise _ambiguous_offsets_error(row)
        texts.append(text)
    return texts


def _ambiguous_offsets_error(row: Node) -> Exception:
    """The error for a row whose passage is tokens, and whose answers are given only by offsets."""
    return row.error(
        "has a list of tokens as its passage, and offsets that may count tokens or characters. "
        "Give the answer's text, or a BIO tag for each token in a column called label."
    )
