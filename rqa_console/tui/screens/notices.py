"""The screen that lists past notices."""

import time
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll

from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK
from rqa_console.tui.notices import PastNotice
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText

_SEVERITY_LOOKS = {"information": (" ", ""), "warning": ("!", "yellow"), "error": ("✗", "red")}


class NoticesScreen(LabScreen):
    """The notices since the console was opened, newest first, above the whole text of the current one."""

    ABOUT = "These are the notices since the console was opened. The whole of the selected one is shown beneath them."
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [BACK]

    def __init__(self) -> None:
        super().__init__("Notices")
        columns = [ListColumn("Time", 8, _time_cell), ListColumn("Notice", 20, _message_cell, max_width=300)]
        self._listing = Listing[PastNotice](row_key=id, columns=columns)
        self._listing.empty_message = "There has been no notice yet."
        self._whole_text = LiveText()

    def compose_body(self) -> ComposeResult:
        yield self._listing
        yield VerticalScroll(self._whole_text, classes="beneath-list")

    def sync_with_workspace(self) -> None:
        self.app.clear_notifications()
        self._listing.show(list(reversed(self.app.past_notices)))

    @on(Listing.CursorMoved)
    def _show_whole_text(self) -> None:
        notice = self._listing.current
        self._whole_text.show(Text(notice.message if notice else ""))


def _time_cell(notice: PastNotice, width: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(notice.time))


def _message_cell(notice: PastNotice, width: int) -> Text:
    symbol, style = _SEVERITY_LOOKS[notice.severity]
    return Text(f"{symbol} {one_line(notice.message)}", style)
