"""Finding the answer in a generative model's reply."""

import re
from typing import NamedTuple

from engine.data.examples import Span
from engine.data.spans import find_mentions, whole_word_occurrences
from engine.systems.abstentions import AbstentionPhrases

_REASONING_TAGS = "think|thinking|thought|reasoning"
# Some chat templates put the opening tag in the prompt, so that a reply has only the closing one.
_THROUGH_REASONING = re.compile(rf".*(</({_REASONING_TAGS})>|\[/THINK\])", re.DOTALL | re.IGNORECASE)
_UNFINISHED_REASONING = re.compile(rf"\s*(<({_REASONING_TAGS})>|\[THINK\])", re.IGNORECASE)
_LEAD_IN = re.compile(r"[*_\s]*(the\s+)?(final\s+)?answer[*_]*(\s+is\b\s*:?|\s*:)[*_]*\s*", re.IGNORECASE)
_WRAPPERS = "\"'`*_“”‘’«»「」 \t\n"  # noqa: RUF001
_FULL_STOPS = ".。"
_SAYS_THERE_IS_NONE = re.compile(
    r"(no answer|unanswerable)\s*[.,:;(\-—]"
    r"|(the|this) (given |provided )?(passage|text|context) (does not|doesn't) "
    r"(answer|contain|mention|provide|say|specify|state)",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"((I'm|I am) sorry|sorry),? (but )?I (can't|cannot|can not|won't) (help|assist|comply)", re.IGNORECASE
)


class ParsedReply(NamedTuple):
    """The answer that a reply gives."""

    answer: str | None
    """The empty text is an abstention. None means that the reply gives neither an answer nor an abstention."""
    start: int | None = None
    """The answer's offset in the passage, if it is a quotation."""
    has_reasoning: bool = False
    is_refusal: bool = False


def parse_reply(reply: str, passage: str, abstentions: AbstentionPhrases) -> ParsedReply:
    """Take away a reply's reasoning, its lead-in and its quotation marks, and look for the rest in the passage.

    A quotation gets the passage's own spelling, and the place where it first occurs. Any other answer stays as it is.
    """
    reasoning = _THROUGH_REASONING.match(reply)
    text = reply[reasoning.end() :] if reasoning else reply
    if _UNFINISHED_REASONING.match(text):
        return ParsedReply(None, has_reasoning=True)
    has_reasoning = reasoning is not None

    # A quotation may span lines. Any other answer is the first line that says something.
    main_line = _main_line(text)
    for candidate in (_without_lead_in(text), main_line):
        span = _find_quotation(candidate, passage)
        if span and not abstentions.matches(candidate, passage):
            return ParsedReply(span.of(passage), span.start, has_reasoning)

    answer = main_line.strip(_WRAPPERS)
    if not answer:
        return ParsedReply(None, has_reasoning=has_reasoning)
    plain = answer.replace("’", "'")  # noqa: RUF001
    if abstentions.matches(answer, passage) or _SAYS_THERE_IS_NONE.match(plain):
        return ParsedReply("", has_reasoning=has_reasoning)
    if _REFUSAL.match(plain):
        return ParsedReply(None, has_reasoning=has_reasoning, is_refusal=True)
    return ParsedReply(answer, has_reasoning=has_reasoning)


def _without_lead_in(text: str) -> str:
    """A text without an opening such as "Answer:" or "The answer is"."""
    lead_in = _LEAD_IN.match(text)
    return text[lead_in.end() if lead_in else 0 :].strip()


def _main_line(text: str) -> str:
    """The last line that announces itself as the answer, or else the first that is not an introduction."""
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("```")]
    announced = [_without_lead_in(line) for line in lines if _LEAD_IN.match(line)]
    if announced and announced[-1]:
        return announced[-1]
    statements = [line for line in lines if not line.rstrip("*_").endswith(":")]
    return _without_lead_in(next(iter(statements or lines), ""))


def _find_quotation(text: str, passage: str) -> Span | None:
    """The first place of a text in the passage, without the quotation marks and full stop that a model may add."""
    unwrapped = text.strip(_WRAPPERS)
    without_full_stop = text.lstrip(_WRAPPERS).rstrip(_WRAPPERS + _FULL_STOPS)
    # The full stop belongs to the answer if it has others, as "U.S." does.
    variants = [unwrapped, without_full_stop] if "." in without_full_stop else [without_full_stop]
    for variant in filter(None, variants):
        spans = whole_word_occurrences(passage, variant) or find_mentions(passage, variant)
        if spans:
            return spans[0]
    return None
