"""Formatting numbers for display, and making users' text safe to print."""

import re
import time

# Escape codes could repaint the terminal, and direction overrides could reorder a row's other cells.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_REPLACEMENT_CHARACTER = "\ufffd"
_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR


def terminal_safe(text: str) -> str:
    """The text with control characters replaced, so that it is safe in a terminal. Tabs and newlines stay."""
    if text.isprintable():
        return text
    return _UNSAFE_CHARACTERS.sub(_REPLACEMENT_CHARACTER, text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """The text made printable, with each stretch of white space collapsed to a single space."""
    return terminal_safe(" ".join(text.split()))


def format_duration(seconds: float) -> str:
    """A measured time in its two largest units, such as `1h 05m`, `3m 20s` or `45s`."""
    minutes, whole_seconds = divmod(round(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02d}m"
    if minutes:
        return f"{minutes}m {whole_seconds:02d}s"
    return f"{whole_seconds}s"


def rough_duration(seconds: float) -> str:
    """An estimated time in a single unit, such as `45s`, `20m`, `1.5h` or `3.2 days`."""
    if seconds < 90:
        return f"{max(1, round(seconds))}s"
    if seconds < 90 * _MINUTE:
        return f"{round(seconds / _MINUTE)}m"
    if seconds < 2 * _DAY:
        return f"{seconds / _HOUR:.1f}h"
    return f"{seconds / _DAY:,.1f} days"


def format_bytes(byte_count: float) -> str:
    """A number of bytes in decimal units, such as `1.5 GB`."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if byte_count >= scale:
            return f"{byte_count / scale:.1f} {unit}"
    return f"{byte_count / 1e3:.0f} kB"


def local_time(timestamp: float) -> str:
    """A Unix time as the local date and time, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))
