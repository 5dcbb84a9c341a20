"""A form that is a list of fields with a single text box, which moves to the field under the cursor.

With only one box to build, the form opens at once however many fields it has.
"""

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
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.text_box import TextBox

_OFF_SCREEN_Y = -10
_VALUE_COLUMN = 1
_ROWS_MOVED_BY_KEY = {"up": -1, "down": 1, "pageup": -8, "pagedown": 8}


class FieldInfo(NamedTuple):
    """What the form shows about a field, besides its value."""

    default: str
    help: str
    has_picker: bool
    """Whether Enter opens a list of choices."""


class _FormBox(TextBox):
    """The form's text box. It handles navigation keys itself, as a binding would act after the letters typed next."""

    def __init__(self, form: "Form") -> None:
        super().__init__()
        self._form = form

    def on_key(self, event: events.Key) -> None:
        if self._form.handle_navigation_key(event):
            event.stop()
            event.prevent_default()


class Form(Container):
    """Editable fields under headings, each with its default, its value and any error."""

    class TextEdited(Message):
        """The text of a field may have changed."""

    class RowSelected(Message):
        """The cursor may be on another row."""

    def __init__(self, describe: Callable[[str], FieldInfo], handle_enter: Callable[[FormRow], bool]) -> None:
        """`handle_enter` acts on a row. If it returns False, it had nothing to do, and the cursor moves on."""
        super().__init__()
        self.errors: Mapping[str, str] = {}
        self._describe = describe
        self._handle_enter = handle_enter
        self._texts: dict[str, str] = {}
        self._edited_field = ""
        """The field whose text is in the box. It is empty while the cursor is on a heading."""
        columns = [
            ListColumn("Field", 21, self._name_cell),
            ListColumn("Value", 26, self._value_cell, max_width=52),
            ListColumn("", 1, self._picker_cell),
            ListColumn("", 12, self._error_cell, max_width=200),
        ]
        self.listing = Listing[FormRow](row_key=lambda row: row.key, columns=columns)
        self.listing.can_focus = False
        self.box = _FormBox(self)

    def compose(self) -> ComposeResult:
        yield self.listing
        yield self.box

    def on_mount(self) -> None:
        self.watch(self.listing, "scroll_y", self._place_box)

    @property
    def texts(self) -> dict[str, str]:
        """A copy of each field's text, including what is being typed."""
        texts = dict(self._texts)
        if self._edited_field:
            texts[self._edited_field] = self.box.text
        return texts

    def fill(self, texts: Mapping[str, str]) -> None:
        """Replace the texts of all fields."""
        self._texts = dict(texts)
        # Detach the text box from its field, so that the field's new text replaces what is typed in the box.
        self._edited_field = ""
        self._move_box_to_cursor()

    def show(self, rows: Sequence[FormRow], select: str | None = None) -> None:
        """Replace the rows. `select` names a field to put the cursor on."""
        if rows != self.listing.rows or select:
            self.listing.show(rows, select=select)
            self._move_box_to_cursor()

    def handle_navigation_key(self, event: events.Key) -> bool:
        """Act on an arrow, a page key, Tab or Enter. Return whether the text box should ignore the key."""
        if event.key in _ROWS_MOVED_BY_KEY:
            self._move_cursor(_ROWS_MOVED_BY_KEY[event.key])
        elif event.key == "tab":
            self._move_to_next_field(1)
        elif event.key == "shift+tab":
            self._move_to_next_field(-1)
        elif event.key == "enter":
            row = self.listing.current
            if row and not self._handle_enter(row):  # The row has nothing to unfold, and no choices to list.
                self._move_to_next_field(1)
        else:
            is_on_heading = not self._edited_field
            return event.is_printable and is_on_heading
        return True

    def _move_cursor(self, rows: int) -> None:
        self.listing.action_move(rows)
        self._move_box_to_cursor()

    def _move_to_next_field(self, direction: int) -> None:
        """Move one row down (1) or up (-1), and one more if that row is a heading."""
        self._move_cursor(direction)
        row = self.listing.current
        if row and not row.field:
            self._move_cursor(direction)

    @on(Listing.CursorMoved)
    def _move_box_to_cursor(self) -> None:
        """Move the form's only text box to the field under the cursor, after saving what was typed in it."""
        row = self.listing.current
        field = row.field if row else ""
        if field != self._edited_field:
            self._texts = self.texts  # `texts` includes what is in the box.
            self._edited_field = field
            with self.prevent(Input.Changed):
                self.box.set_text(self._texts.get(field, ""))
            self.box.select_all()
            self.post_message(self.TextEdited())
        self.box.placeholder = one_line(self._describe(field).default) if field else ""
        self._place_box()
        self.post_message(self.RowSelected())

    def _place_box(self) -> None:
        """Lay the form's only text box over the value of the field under the cursor.

        On a heading, or if the field is scrolled out above, the box moves off screen. Hiding it would lose the focus.
        """
        x, width = self.listing.column_span(_VALUE_COLUMN)
        y = self.listing.cursor_row - self.listing.scroll_offset.y + 1  # The header is at 0.
        if not self._edited_field or y <= 0:
            y = _OFF_SCREEN_Y
        self.box.styles.offset = x, y
        self.box.styles.width = width or 1

    @on(Input.Changed)
    def _announce_edit(self, event: Input.Changed) -> None:
        event.stop()
        self.post_message(self.TextEdited())

    def _name_cell(self, row: FormRow, width: int) -> Text:
        """A field's name, or a heading after an arrow that shows whether it is folded."""
        if row.field:
            style = "bold" if row.field == self._edited_field else ""
            return Text.assemble("  ", (row.field, style))
        if row.folded_fields:
            arrow = "▹"
        elif row.is_open:
            arrow = "▾"
        else:
            arrow = " "  # There is nothing to unfold.
        return Text(f"{arrow} {row.group}", "bold cyan")

    def _value_cell(self, row: FormRow, width: int) -> Text:
        """A field's text or else its default. Beside a heading, the names of its folded fields."""
        if row.folded_fields:
            return Text(f"{len(row.folded_fields)} more: {', '.join(row.folded_fields)}", "dim")
        if not row.field:
            return Text()
        text = self._texts.get(row.field)
        if text:
            return Text(one_line(text), "bold")
        return Text(one_line(self._describe(row.field).default), "dim")

    def _picker_cell(self, row: FormRow, width: int) -> Text:
        """An arrow beside a field for which Enter opens a list of choices."""
        if row.field and self._describe(row.field).has_picker:
            return Text("▾", "dim")
        return Text()

    def _error_cell(self, row: FormRow, width: int) -> Text:
        if row.field and self.errors.get(row.field):
            return Text(one_line(f"✗ {self.errors[row.field]}"), "red")
        return Text()
