"""Verifying that an answer is where its file says, and finding it when it is not."""

import re
import unicodedata
from bisect import bisect_left
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from engine.data.examples import Span
from engine.data.spans import (
    have_same_words,
    locate,
    nearest_occurrence,
    nearest_span,
    nearest_whole_words,
    occurs_at,
    trim_span,
    visible_span,
    whole_word_matches,
    whole_word_occurrences,
)

NO_OFFSET = -1
"""The start of an answer whose file does not say where it is."""

_PLAIN_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})?")
_NUMBER_WITH_SEPARATORS = re.compile(r"[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?")
_SHORT_WORD_LENGTH = 3


class LocatedAnswer(NamedTuple):
    """An answer's gold text and its span in the passage. The span is None if the answer was not found."""

    text: str
    span: Span | None
    problem: str | None = None
    """A key of `DATA_PROBLEMS`, if the answer was not exactly as and where its file says."""


def place_answer(passage: str, text: str, start: int, end: int | None = None) -> LocatedAnswer:
    """Verify that the answer `text` is at the offset `start`, or else find it.

    `start` and `end` are the character offsets that the data file states. `start` is negative if it states none.
    """
    if not text.isascii() and not occurs_at(passage, text, start):
        # An accent may be one character with its letter (composed), or a mark after it. The two forms do not match.
        both_are_composed = unicodedata.is_normalized("NFC", text) and unicodedata.is_normalized("NFC", passage)
        if not both_are_composed:
            answer = _place_decomposed(passage, text, start, end)
            if answer is not None:
                return answer
    return _place_as_written(passage, text, start, end)


def _place_as_written(passage: str, text: str, start: int, end: int | None) -> LocatedAnswer:
    """Verify or find an answer without Unicode normalization. `start` is negative if the file gives no offset.

    The result names any problem to warn of. "respelled" means that the passage's spelling replaces the file's.
    """
    number_span = _find_respelled_number(passage, text, start)
    if number_span is not None:
        return LocatedAnswer(number_span.of(passage), number_span, "respelled")
    is_blank = not text.strip()  # There is nothing to search for.
    if occurs_at(passage, text, start) or is_blank:
        return LocatedAnswer(text, locate(passage, text, start))
    if start >= 0:
        answer = _place_near_offset(passage, text, start, end)
        if answer is not None:
            return answer
    return _search_passage(passage, text, start)


def _place_near_offset(passage: str, text: str, start: int, end: int | None) -> LocatedAnswer | None:
    """Place an answer that is not exactly at its offset, with the offset as a guide. None if that does not find it."""
    # The offset may be right, and the text spaced differently.
    first_visible = trim_span(passage, Span(start, len(passage))).start
    match = _pattern_with_any_spacing(text).match(passage, first_visible)
    if match:
        return _adopt_passage_spelling(passage, text, trim_span(passage, Span(*match.span())), "repaired")

    # The text may be right, and the offset wrong.
    span = _find_at_encoded_offset(passage, text, start)
    if span is None:
        span = nearest_whole_words(passage, text, start)
    if span is not None:
        return LocatedAnswer(text, span, "repaired")

    # Both offsets may be right, and the text shortened.
    if end is None:
        return None
    return _match_abridged(passage, text, trim_span(passage, Span(start, min(end, len(passage)))))


def _place_decomposed(passage: str, text: str, start: int, end: int | None) -> LocatedAnswer | None:
    """Place an answer whose accents may be stored unlike the passage's: as one character, or as a letter and a mark.

    Both are searched in Unicode's decomposed form, and the span is mapped back. None if that does not find it.
    """
    # offsets[i] is where the passage's character i begins in the decomposed passage.
    decomposed_lengths = (len(unicodedata.normalize("NFD", character)) for character in passage)
    offsets = [0, *accumulate(decomposed_lengths)]
    if start >= 0:
        start = offsets[min(start, len(passage))]
    if end is not None:
        end = offsets[min(end, len(passage))]
    decomposed_passage = unicodedata.normalize("NFD", passage)
    decomposed_text = unicodedata.normalize("NFD", text)
    _, decomposed_span, problem = _place_as_written(decomposed_passage, decomposed_text, start, end)
    if decomposed_span is None:
        return None

    span = Span(bisect_left(offsets, decomposed_span.start), bisect_left(offsets, decomposed_span.end))
    if (offsets[span.start], offsets[span.end]) != decomposed_span:
        return None  # It matched part of a character, such as a Korean syllable.
    if problem == "abridged":  # The text leaves out words of the span on purpose, so it stays as written.
        return LocatedAnswer(text, span, problem)
    answer = _adopt_passage_spelling(passage, text, span, problem)
    # An answer gets one warning. One about an uncertain position matters more than one about its spelling.
    position_is_uncertain = problem in ("doubtful", "guessed")
    if position_is_uncertain:
        return answer._replace(problem=problem)
    return answer


def _find_at_encoded_offset(passage: str, text: str, start: int) -> Span | None:
    """The answer's span if `start` counts UTF-8 bytes, as Go and Rust do, or UTF-16 units, as JavaScript does."""
    if passage.isascii():
        return None
    for encoding, bytes_per_unit in (("utf-8", 1), ("utf-16-le", 2)):
        bytes_before = passage.encode(encoding, "replace")[: start * bytes_per_unit]
        character_start = len(bytes_before.decode(encoding, "ignore"))
        if occurs_at(passage, text, character_start):
            return nearest_occurrence(passage, text, character_start)
    return None


def _search_passage(passage: str, text: str, start: int) -> LocatedAnswer:
    """Search the whole passage for an answer: as whole words, then in any letter case or spacing, then inside a word.

    Of several occurrences, the one nearest to `start` is taken, which is the first if `start` is negative.
    """
    visible_text = visible_span(text).of(text)
    occurrences = whole_word_occurrences(passage, visible_text)
    if not occurrences:
        occurrences = whole_word_matches(passage, _pattern_with_any_spacing(visible_text, re.IGNORECASE))
    span = nearest_span(occurrences, start)
    if span is None:
        return _search_inside_words(passage, text, start)

    problem = None  # The kind of warning that the user gets.
    if start >= 0:
        problem = "repaired"  # The file gave an offset, which was wrong.
    elif len(occurrences) > 1:
        problem = "guessed"  # The file gave no offset to choose an occurrence by.
    return _adopt_passage_spelling(passage, text, span, problem)


def _search_inside_words(passage: str, text: str, start: int) -> LocatedAnswer:
    """Place an answer inside a longer word, as near to `start` as possible, unless such a match would be chance."""
    visible_text = visible_span(text).of(text)
    # A stem or a word with a particle attached is worth finding, but `no` in `north` is chance.
    is_short_or_number = len(visible_text) <= _SHORT_WORD_LENGTH or visible_text.isdigit()
    if visible_text.isascii() and is_short_or_number:
        return LocatedAnswer(text, None)
    span = nearest_occurrence(passage, visible_text, start)
    if span is None:
        return LocatedAnswer(text, None)
    # If most of it lies where the file says, the annotator did mark part of a word, and only the offset was wrong.
    if start >= 0 and abs(span.start - start) <= len(visible_text) / 2:
        return LocatedAnswer(text, span, "repaired")
    return LocatedAnswer(text, span, "doubtful")  # The match is used, with a warning that it may be chance.


def _match_abridged(passage: str, text: str, span: Span) -> LocatedAnswer | None:
    """The answer at `span` if `text` is the span's words, perhaps with some inner ones left out. Otherwise None."""
    text_words = re.findall(r"\w+", text.lower())
    span_words = re.findall(r"\w+", span.of(passage).lower())
    if not text_words or not _is_subsequence(text_words, span_words):
        return None
    if text_words == span_words:  # Only case, spacing or punctuation differs, so the passage's spelling is taken.
        return LocatedAnswer(span.of(passage), span, "respelled")
    if text_words[0] == span_words[0] and text_words[-1] == span_words[-1]:  # Only inner words are missing.
        return LocatedAnswer(text, span, "abridged")
    return None


def _is_subsequence(words: list[str], all_words: list[str]) -> bool:
    """Whether `words` occur in `all_words` in the same order, with any gaps."""
    remaining = iter(all_words)
    return all(word in remaining for word in words)  # `in` advances the iterator past the word that it finds.


def _adopt_passage_spelling(passage: str, text: str, span: Span, problem: str | None) -> LocatedAnswer:
    """The answer at `span`. If a metric could tell `text` from the passage's text there, the passage's becomes gold.

    Predictions are cut from the passage, so they could never equal a gold text that is spelled another way.
    `problem` is the kind of warning about the answer so far. It becomes "respelled" if the text is replaced.
    """
    if have_same_words(text, span.of(passage)):
        return LocatedAnswer(text, span, problem)
    return LocatedAnswer(span.of(passage), span, "respelled")


def _find_respelled_number(passage: str, text: str, start: int) -> Span | None:
    """Where the passage has a number that a program wrote another way, as 1911.0 for 1911 or 2.5 for 2.50."""
    if not _PLAIN_NUMBER.fullmatch(text) or whole_word_occurrences(passage, text):
        return None
    spans = []
    for match in _NUMBER_WITH_SEPARATORS.finditer(passage):
        has_same_value = Decimal(match[0].replace(",", "")) == Decimal(text)
        if has_same_value and match[0] != text:
            spans.append(Span(*match.span()))
    if occurs_at(passage, text, start):  # The offset is right, so only the number that begins there will do.
        spans = [span for span in spans if span.start == start]
    return nearest_span(spans, start)


def _pattern_with_any_spacing(text: str, flags: int = 0) -> re.Pattern[str]:
    """A pattern that matches the text with any whitespace, or none, between its characters."""
    characters = "".join(text.split())
    return re.compile(r"\s*".join(map(re.escape, characters)), flags)
