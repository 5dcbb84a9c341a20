"""The key for an endpoint. It comes from the environment, and is kept out of every file and message."""

import os

from engine.errors import InputError

KEY_VARIABLE = "OPENAI_API_KEY"
_MIN_LENGTH_TO_HIDE = 8
"""A shorter key is a placeholder such as "none" or "EMPTY", and hiding that word would change answers."""


def api_key() -> str:
    """This process's key, or the empty text if it has none."""
    return os.environ.get(KEY_VARIABLE, "").strip()


def check_api_key() -> None:
    """Refuse a key that cannot be sent in a header, since the HTTP library's own error would quote it."""
    key = api_key()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} has a line break or another character that no key has. Set it again.")


def without_key(text: str) -> str:
    """A server's text with the key hidden, since some errors repeat it."""
    key = api_key()
    if len(key) < _MIN_LENGTH_TO_HIDE:
        return text
    return text.replace(key, f"[{KEY_VARIABLE}]")
