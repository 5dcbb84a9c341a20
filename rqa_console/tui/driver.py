"""Textual's terminal driver, changed to keep the first screenful and an Esc that another key follows closely."""

import re
from collections.abc import Iterable

from textual._xterm_parser import XTermParser
from textual.drivers import linux_driver
from textual.message import Message

_ENTER_FULL_SCREEN = "\x1b[?1049h"
_ESC = "\x1b"
_REST_OF_ESC_KEY = "[27u"
"""After the character ESC, this names the Esc key in a way that cannot be misread (the kitty keyboard protocol)."""
# The sequences of arrows, function keys and the mouse go on with "[" or "O". Any other character is a key of its own.
_ESC_BEFORE_A_KEY = re.compile(r"\x1b(?=[^\[O]|O[^A-FHP-Sj-y])")
# A terminal sends these for Alt with an arrow or Backspace, which act on a word in a text box.
_WORD_EDITING_KEYS = ("\x1bb", "\x1bf", "\x1b\x7f")


class EscapeKeepingParser(XTermParser):
    """Reads Esc and the key after it as two keys. Textual takes them for Alt with that key, and so loses the Esc."""

    _is_esc_pending = False

    def feed(self, data: str) -> Iterable[Message]:
        if not data or data in _WORD_EDITING_KEYS:
            self._is_esc_pending = False
            return super().feed(data)
        # The parser has already been given an ESC that ended the previous input, and waits to see what follows it.
        pending = _ESC if self._is_esc_pending else ""
        self._is_esc_pending = data.endswith(_ESC)
        spelled_out = _ESC_BEFORE_A_KEY.sub(_ESC + _REST_OF_ESC_KEY, pending + data)
        return super().feed(spelled_out[len(pending) :])

    def tick(self) -> Iterable[Message]:
        """Yield the keys whose time has run out, such as an Esc that nothing followed."""
        for message in super().tick():
            self._is_esc_pending = False
            yield message


class ConsoleDriver(linux_driver.LinuxDriver):
    """The driver for a terminal that is on the full screen already, and shows the console's first screenful."""

    _has_skipped_switch = False

    def start_application_mode(self) -> None:
        # Textual has no setting for the parser's class.
        linux_driver.XTermParser = EscapeKeepingParser  # type: ignore[attr-defined]
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        """Write to the terminal, except for the first switch to the full screen, which would blank it."""
        if data == _ENTER_FULL_SCREEN and not self._has_skipped_switch:
            self._has_skipped_switch = True
        else:
            super().write(data)
