"""Forbidding downloads for a while, so that merely looking at something never uses the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from engine.errors import InputError

# Each thread has its own value, since one may start a run while another only looks.
_is_offline = ContextVar("is_offline", default=False)


class NotDownloaded(InputError):
    """Something is not on this machine yet, and would have been downloaded outside `offline`."""


@contextmanager
def offline() -> Iterator[None]:
    """Within the block, this thread uses only the models and the WordNet that are on this machine."""
    token = _is_offline.set(True)
    try:
        yield
    finally:
        _is_offline.reset(token)


def check_download_allowed(name: str) -> None:
    """Raise `NotDownloaded` inside `offline`. Call this before downloading the thing called `name`."""
    if _is_offline.get():
        raise NotDownloaded(f"{name} has not been downloaded yet.")
