"""Keeping whatever a plug-in prints out of standard output, which holds a command's result."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_open_blocks = 0
_real_stdout = sys.stdout


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send standard output to standard error until the last thread has left its block.

    `contextlib.redirect_stdout` would leave the redirect in place if the blocks of two threads overlapped.
    """
    global _open_blocks, _real_stdout
    with _lock:
        if not _open_blocks:
            _real_stdout = sys.stdout
            sys.stdout = sys.stderr
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                sys.stdout = _real_stdout
