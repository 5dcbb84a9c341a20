"""Turning an example into the conversation that a generative model is given."""

import hashlib
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict

from engine.data.examples import Example
from engine.errors import InputError

NO_ANSWER = "no answer"
DEFAULT_PROMPT = (
    "Answer the question with the shortest exact quotation from the passage. "
    f'If the passage does not answer it, reply "{NO_ANSWER}". Reply with nothing else.\n\n'
    "Passage: {context}\n\nQuestion: {question}\n\nAnswer:"
)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")  # Other braces, as in a JSON example, are plain text.
_PLACEHOLDER_NAMES = {"context", "question"}
_SHOT_CONTEXT_CHARACTERS = 400
"""How much of a shot's passage is kept on each side of its answer. A whole document would crowd out the question."""


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str


Conversation = list[Message]


class Shot(NamedTuple):
    """A solved example that the model is shown before the real question."""

    question: str
    passage: str
    answer: str


def check_template(template: str) -> None:
    """Raise a ValueError unless the template has both placeholders, and no other."""
    if set(_PLACEHOLDER.findall(template)) != _PLACEHOLDER_NAMES:
        raise ValueError("the template must contain {context} and {question}, and no other placeholder")


def build_conversation(template: str, shots: Sequence[Shot], question: str, passage: str) -> Conversation:
    """The shots as earlier turns, and then the question."""
    conversation = []
    for shot in shots:
        conversation.append(Message(role="user", content=_fill(template, shot.question, shot.passage)))
        conversation.append(Message(role="assistant", content=shot.answer))
    conversation.append(Message(role="user", content=_fill(template, question, passage)))
    return conversation


def _fill(template: str, question: str, passage: str) -> str:
    values = {"context": passage, "question": question.strip()}
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def draw_shots(examples: Sequence[Example], count: int, seed: int) -> list[Shot]:
    """Draw `count` examples by the seed. One whose answer is not in its passage would teach the model not to quote."""

    def random_rank(example: Example) -> bytes:  # By content, so that removing other examples changes nothing.
        return hashlib.sha256(repr([seed, example.question, example.passage]).encode()).digest()

    usable = [example for example in examples if not example.unlocated]
    if len(usable) < count:
        raise InputError(f"The training data has only {len(usable):,} usable questions, so shots cannot be {count:,}.")
    return [_as_shot(example) for example in sorted(usable, key=random_rank)[:count]]


def _as_shot(example: Example) -> Shot:
    if not example.spans:
        return Shot(example.question, example.passage[: 2 * _SHOT_CONTEXT_CHARACTERS], NO_ANSWER)
    span = example.spans[0]
    start = max(0, span.start - _SHOT_CONTEXT_CHARACTERS)
    end = span.end + _SHOT_CONTEXT_CHARACTERS
    return Shot(example.question, example.passage[start:end], span.of(example.passage))
