"""Keeping what other people's code prints out of standard output, which holds a command's result."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_open_blocks = 0
_real_stdout = sys.stdout


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Like `redirect_stdout(sys.stderr)`, which would leave the redirect in place if two threads overlapped."""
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
