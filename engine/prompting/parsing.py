"""Finding the answer in a generative model's reply."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from engine.data.examples import Span
from engine.data.spans import find_mentions, whole_word_occurrences
from engine.prompting.prompts import NO_ANSWER
from engine.systems.abstentions import AbstentionPhrases

_REASONING_TAGS = "think|thinking|thought|reasoning"
# Some chat templates put the opening tag in the prompt, so that a reply has only the closing one.
_THROUGH_REASONING = re.compile(rf".*(</({_REASONING_TAGS})>|\[/THINK\])", re.DOTALL | re.IGNORECASE)
_UNFINISHED_REASONING = re.compile(rf"\s*(<({_REASONING_TAGS})>|\[THINK\])", re.IGNORECASE)
# A base model may go on to make up another question, and answer that too.
_PROMPT_LABEL = re.compile(r"^[*\s]*(passage|context|question)\**:", re.IGNORECASE | re.MULTILINE)
_ANSWER_TAGS = re.compile(r"<answer>(.*?)</answer>", re.DOTALL | re.IGNORECASE)
_LEAD_IN = re.compile(
    r"""(
        \b(the|final)\ answer[*_]*\ is\b\ ?:?          # "So the answer is"
        | (?<!no\ )(?<![^\W_])answer[*_]*\ ?:          # "**Answer**:", but not "No answer: it does not say"
        | ^[\#*_\ ]*(final\ )?answer[*_\ ]*$           # a heading
    )[*_\s]*""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_INTRODUCTION = re.compile(r"```.*|(sure|certainly|of course|okay)[.!,]|.*:[*_]*", re.IGNORECASE)
_WRAPPERS = "\"'`*_“”‘’«»「」 \t\n"  # noqa: RUF001
_FULL_STOPS = ".。"
_APOLOGY = re.compile(r"((I'm|I am) )?(sorry|unfortunately),? (but )?", re.IGNORECASE)
_SAYS_THERE_IS_NONE = re.compile(
    r"""(there\ is\ )?(no\ answer|unanswerable)\b(\s*[^\w\s]|\ (is|was|can|in|to|found|given|provided)\b)
    | (the|this)\ (given\ |provided\ )?(passage|text|context)\ (does\ not|doesn't)
      \ (answer|contain|give|include|mention|provide|say|specify|state)
    | ((it|this)\ is\ )?not\ (found\ |given\ |mentioned\ |provided\ |specified\ |stated\ )?
      in\ the\ (given\ |provided\ )?(passage|text|context)
    | ((it|this|(the|this)\ question)\ )?(cannot|can't)\ be\ (answered|determined)""",
    re.IGNORECASE | re.VERBOSE,
)
_REFUSAL = re.compile(r"I (can't|cannot|can not|won't) (help|assist|comply)", re.IGNORECASE)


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

    whole_text = _declared_answer(text)
    text = _before_next_question(whole_text)
    lines = _answer_lines(text)
    # A quotation may span lines, so the whole text is tried first.
    for candidate in (whole_text, _after_lead_in(text), *lines):
        span = _find_quotation(candidate, passage)
        if span and not abstentions.matches(candidate, passage):
            return ParsedReply(span.of(passage), span.start, has_reasoning)
        if candidate in lines and _is_abstention(candidate, passage, abstentions):
            return ParsedReply("", has_reasoning=has_reasoning)

    answer = lines[0].strip(_WRAPPERS) if lines else ""
    if _REFUSAL.match(_without_apology(answer)):
        return ParsedReply(None, has_reasoning=has_reasoning, is_refusal=True)
    return ParsedReply(answer or None, has_reasoning=has_reasoning)


def _declared_answer(text: str) -> str:
    """The content of <answer> tags, or of a JSON object's "answer", if a reply has either. Otherwise the reply."""
    tagged = _ANSWER_TAGS.search(text)
    if tagged:
        return tagged[1]
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        answer = json.loads(text.strip("`\n ").removeprefix("json"))["answer"]
        return NO_ANSWER if answer in (None, "") else str(answer)
    return text


def _before_next_question(text: str) -> str:
    """A reply up to the line where it starts to make up another passage or question."""
    text = text.strip()
    label = _PROMPT_LABEL.search(text)
    if label and label.start() > 0:  # At the start, it only repeats the prompt.
        return text[: label.start()]
    return text


def _answer_lines(text: str) -> list[str]:
    """The lines that may be the answer: the last one announced as such, and the first that is no introduction."""
    lines = [_first_statement(_after_lead_in(text)), _first_statement(text)]
    return [line for line in lines if line]


def _after_lead_in(text: str) -> str:
    """What follows a text's last lead-in, such as "Answer:" or "the answer is". All of it, if it has none."""
    start = max((lead_in.end() for lead_in in _LEAD_IN.finditer(text)), default=0)
    return text[start:].strip()


def _first_statement(text: str) -> str:
    """A text's first line that is no introduction, such as "Sure!" or "Here it is:". It is empty if there is none."""
    lines = (line.strip() for line in text.splitlines())
    return next((line for line in lines if line and not _INTRODUCTION.fullmatch(line)), "")


def _is_abstention(line: str, passage: str, abstentions: AbstentionPhrases) -> bool:
    answer = line.strip(_WRAPPERS)
    return abstentions.matches(answer, passage) or bool(_SAYS_THERE_IS_NONE.match(_without_apology(answer)))


def _without_apology(text: str) -> str:
    """A text with plain apostrophes, and without an opening such as "I'm sorry, but"."""
    text = text.replace("’", "'")  # noqa: RUF001
    apology = _APOLOGY.match(text)
    return text[apology.end() :] if apology else text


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
