"""What a generative model replies, and the interface that an endpoint and a local model share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from engine.prompting.prompts import Conversation

Ending = Literal["complete", "cut_off", "refused", "too_long"]


@dataclass(frozen=True)
class Reply:
    """A model's reply to one conversation, and what it cost. The field names are stored."""

    text: str = ""
    ending: Ending = "complete"
    """`too_long` means that the conversation exceeded the model's context, so that there is no reply."""
    has_separate_reasoning: bool = False
    """Whether the server reported reasoning beside the text."""
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    """None if the server did not say."""
    seconds: float = 0.0


class ChatModel(Protocol):
    """A model that replies to conversations."""

    @property
    def identity(self) -> Sequence[object]:
        """What decides a reply besides its conversation and its limit of tokens. Replies are cached under it."""

    def reply_to_all(
        self,
        conversations: Sequence[Conversation],
        on_reply: Callable[[int, Reply], None],
        check_stop: Callable[[], None],
    ) -> None:
        """Call `on_reply` with each conversation's index and reply as soon as it is there, perhaps from other threads.

        `check_stop` is called often, and raises if the work is to stop.
        """
