"""Fields in a list, with one box that goes to whichever is being typed in. So it opens at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message
from textual.widgets import Input

from rqa_console.reports.render.text import one_line
from rqa_console.tui.form_layout import FormRow
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.text_box import TextBox

_OUT_OF_SIGHT = -10
_MOVES = {"up": -1, "down": 1, "pageup": -8, "pagedown": 8}


class FieldInfo(NamedTuple):
    default: str
    help: str
    has_picker: bool


class _Box(TextBox):
    """It takes the keys that leave it itself, since a binding would act later than the letters typed after it."""

    def __init__(self, form: "Form") -> None:
        super().__init__()
        self._form = form

    def on_key(self, event: events.Key) -> None:
        if self._form.take_key(event):
            event.stop()
            event.prevent_default()


class Form(Container):
    class Changed(Message):
        """A text has changed."""

    class Moved(Message):
        """Another row is the current one."""

    def __init__(self, describe: Callable[[str], FieldInfo], act: Callable[[FormRow], bool]) -> None:
        """`act` is called on Enter. If it has nothing to do for the row, the cursor goes on."""
        super().__init__()
        self.errors: Mapping[str, str] = {}
        self._texts: dict[str, str] = {}
        self._describe, self._act, self._editing = describe, act, ""
        columns = [
            ListColumn("Field", 21, self._name_cell),
            ListColumn("Value", 26, self._value_cell, widest=52),
            ListColumn("", 1, lambda row, _: Text("▾" * bool(row.field and describe(row.field).has_picker), "dim")),
            ListColumn("", 12, self._remark_cell, widest=200),
        ]
        self.listing, self.box = Listing[FormRow](lambda row: row.key, columns), _Box(self)
        self.listing.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (self.listing, self.box)

    def on_mount(self) -> None:
        self.watch(self.listing, "scroll_y", self._place_box)

    @property
    def texts(self) -> dict[str, str]:
        return self._texts | ({self._editing: self.box.text} if self._editing else {})

    def fill(self, texts: Mapping[str, str]) -> None:
        self._texts, self._editing = dict(texts), ""
        self._follow_cursor()

    def show(self, rows: Sequence[FormRow], at: str | None = None) -> None:
        if rows != self.listing.rows or at:
            self.listing.show(rows, at=at)
            self._follow_cursor()

    def take_key(self, event: events.Key) -> bool:
        row = self.listing.current
        if event.key in _MOVES:
            self._move(_MOVES[event.key])
        elif event.key in ("tab", "shift+tab") or (event.key == "enter" and row and not self._act(row)):
            way = -1 if event.key == "shift+tab" else 1
            self._move(way)
            if self.listing.current and not self.listing.current.field:
                self._move(way)
        else:
            return event.key == "enter" or (event.is_printable and not self._editing)
        return True

    def _move(self, rows: int) -> None:
        self.listing.action_move(rows)
        self._follow_cursor()

    @on(Listing.Moved)
    def _follow_cursor(self) -> None:
        field = row.field if (row := self.listing.current) else ""
        if field != self._editing:
            self._texts, self._editing = self.texts, field
            with self.prevent(Input.Changed):
                self.box.set_text(self._texts.get(field, ""))
            self.box.select_all()
            self.post_message(self.Changed())
        self.box.placeholder = one_line(self._describe(field).default) if field else ""
        self._place_box()
        self.post_message(self.Moved())

    def _place_box(self) -> None:
        (left, width), line = self.listing.place_of(1), self.listing.at_row - self.listing.scroll_offset.y + 1
        self.box.styles.offset = left, line if self._editing and line > 0 else _OUT_OF_SIGHT
        self.box.styles.width = width or 1

    @on(Input.Changed)
    def _tell(self, event: Input.Changed) -> None:
        event.stop()
        self.post_message(self.Changed())

    def _name_cell(self, row: FormRow, width: int) -> Text:
        if row.field:
            return Text.assemble("  ", (row.field, "bold" * (row.field == self._editing)))
        return Text(f"{'▹' if row.more else '▾' if row.is_open else ' '} {row.group}", "bold cyan")

    def _value_cell(self, row: FormRow, width: int) -> Text:
        if not row.field:
            return Text(f"{len(row.more)} more: {', '.join(row.more)}" * bool(row.more), "dim")
        text = self._texts.get(row.field, "")
        return Text(one_line(text or self._describe(row.field).default), "bold" if text else "dim")

    def _remark_cell(self, row: FormRow, width: int) -> Text:
        return Text(one_line(f"✗ {error}"), "red") if (error := row.field and self.errors.get(row.field)) else Text()
