"""Textual's terminal driver, for a terminal that already shows the console's first screenful."""

from textual.drivers.linux_driver import LinuxDriver

_ENTER_FULL_SCREEN = "\x1b[?1049h"


class TakeoverDriver(LinuxDriver):
    """Skips its first switch to the full screen, which would blank what is drawn there until the first frame."""

    _has_skipped_switch = False

    def write(self, data: str) -> None:
        if data == _ENTER_FULL_SCREEN and not self._has_skipped_switch:
            self._has_skipped_switch = True
        else:
            super().write(data)
