"""The dialogs that open above a screen: yes or no, a few texts, a choice from a list, or a command to copy."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult, SuspendNotSupported
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.widgets.cells import error_text, shorten
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.text_box import TextBox

T = TypeVar("T")
_MAX_PICKER_ROWS = 20
_PICKER_LINES_BESIDES_THE_LIST = 11


class Dialog(ModalScreen[T]):
    """A bordered box that closes with an answer of type `T`, or with None if the user backs out."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    app: LabApp

    def __init__(self, heading: str, key_hints: str) -> None:
        super().__init__()
        self._heading = heading
        self._key_hints = key_hints

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = Text(one_line(self._heading))
            box.border_subtitle = Text(self._key_hints)
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        """Yield the widgets inside the border."""
        raise NotImplementedError

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Close the dialog once. A second key may arrive before it has gone, and must not close the screen beneath."""
        if not self.is_active:
            return AwaitComplete()
        return super().dismiss(result)

    def ask(self, app: LabApp, on_answer: Callable[[T], object]) -> None:
        """Open the dialog, and call `on_answer` with the answer unless the user says no or presses Esc."""

        def on_close(answer: T | None) -> None:
            if answer is not None:
                on_answer(answer)

        app.push_screen(self, on_close)


class Confirm(Dialog[bool]):
    """A question of yes or no. Yes closes it with True, and no with None."""

    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", show=False),
        Binding("n", "dismiss", show=False),
        Binding("left,right", "app.focus_next", show=False),
    ]

    def __init__(self, heading: str, text: str, yes_label: str, no_label: str) -> None:
        """The two labels say what each answer does, as in "Delete" and "Keep"."""
        super().__init__(heading, "y yes · n no")
        self._no_label = no_label
        self._text = text
        self._yes_label = yes_label

    def compose_body(self) -> ComposeResult:
        yield Static(Text(terminal_safe(self._text)))
        with Horizontal(classes="buttons"):
            yield Button(f"{self._yes_label} (y)", "error", id="yes", compact=True)
            yield Button(f"{self._no_label} (n)", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(True if event.button.id == "yes" else None)


class PromptField(NamedTuple):
    """A labelled text box in a `Prompt`."""

    label: str
    text: str = ""
    hint: str = ""
    """Shown while the box is empty."""


class Prompt(Dialog[T]):
    """A few text boxes. On Enter, `submit` runs in a thread with their texts by label, and its result is the answer.

    If `submit` raises an error for the user, the dialog shows it and stays open, with what was typed.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(
        self, heading: str, fields: Sequence[PromptField], submit: Callable[[dict[str, str]], T], about: str = ""
    ) -> None:
        """On Enter, `submit` gets each box's text by its label. `about` is a paragraph above the boxes."""
        super().__init__(heading, "enter accept · esc close")
        self._boxes = {field.label: TextBox(field.text, field.hint) for field in fields}
        self._submit = submit
        self._about = about
        self._status_line = LiveText(classes="outcome")
        self._is_submitting = False

    def compose_body(self) -> ComposeResult:
        if self._about:
            yield Static(Text(terminal_safe(self._about)), classes="about")
        label_width = max(map(len, self._boxes)) + 2
        for label, box in self._boxes.items():
            label_widget = Static(label)
            label_widget.styles.width = label_width
            yield Horizontal(label_widget, box, classes="prompt-field")
        yield self._status_line

    @on(Input.Submitted)
    def _start_submitting(self) -> None:
        """Run `submit` in the background, and close with its result or show its error."""
        app = self.app  # The user may have closed the dialog by the time the callbacks run.

        def show_error(message: str) -> None:
            self._is_submitting = False
            if self.is_active:
                self._status_line.show(error_text(message))
            else:
                app.warn(message)

        if self._is_submitting:
            return
        self._is_submitting = True
        self._status_line.show(Text("Working…", "dim"))
        typed = {label: box.text for label, box in self._boxes.items()}
        app.run_change(partial(self._submit, typed), self.dismiss, show_error)


class Picker(Dialog[list[str]]):
    """A searchable list. Its answer is the ticked values or, if the user ticked nothing, the value under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False, priority=True),
        Binding("down", "move(1)", show=False, priority=True),
        Binding("pageup", "move(-10)", show=False, priority=True),
        Binding("pagedown", "move(10)", show=False, priority=True),
        Binding("tab", "tick", show=False, priority=True),
        Binding("enter", "accept", show=False, priority=True),
    ]

    def __init__(
        self,
        heading: str,
        choices: Mapping[str, str],
        multiple: bool = False,
        select: str | None = None,
        ticked: Sequence[str] = (),
        enter_toggles: bool = False,
    ) -> None:
        """`choices` maps each value to its description, and the cursor starts on the value `select`.

        With `multiple`, Tab ticks values. With `enter_toggles`, Enter without any Tab ticks or unticks the value
        under the cursor, and the answer is all the ticked values.
        """
        key_hints = "enter choose · esc close"
        if multiple:
            key_hints = f"tab tick several · {key_hints}"
        super().__init__(heading, key_hints)
        self._choices = choices
        self._longest_description = max(map(len, choices.values()), default=0)
        self._multiple = multiple
        self._initial_value = select
        self._enter_toggles = enter_toggles
        self._ticked = [value for value in ticked if value in choices]
        self._has_pressed_tab = False
        self._listing = Listing[str](row_key=lambda value: value, columns=self._list_columns())
        self._listing.empty_message = "Nothing matches."
        self._listing.can_focus = False
        self._whole_entry = LiveText(classes="notes whole-entry")

    def _list_columns(self) -> list[ListColumn[str]]:
        """The columns: a tick if several values can be chosen, the value, and its description."""

        def tick_cell(value: str, width: int) -> str:
            return "✓" if value in self._ticked else ""

        def description_cell(value: str, width: int) -> Text:
            return Text(one_line(self._choices[value]), "dim")

        value_width = max(map(len, self._choices), default=0)
        columns = [
            # A long value loses its middle, since paths and model names differ at their ends.
            ListColumn[str]("", min(value_width, 24), shorten, preferred_width=value_width),
            ListColumn("", 1, description_cell, max_width=200, hide_priority=1),
        ]
        if self._multiple:
            columns.insert(0, ListColumn("", 1, tick_cell))
        return columns

    def compose_body(self) -> ComposeResult:
        yield TextBox(hint="Type to search")
        yield self._listing
        yield self._whole_entry

    @on(Listing.CursorMoved)
    def _show_whole_description(self) -> None:
        """Repeat the current description beneath the list, if any description is too long for its column."""
        _, width = self._listing.column_span(2 if self._multiple else 1)
        if self._longest_description > width > 0:
            description = self._choices.get(self._listing.current or "", "")
            self._whole_entry.show(Text(one_line(description) or " "))  # An empty text would give up its room.

    def on_mount(self) -> None:
        self._listing.show(list(self._choices), select=self._initial_value)

    def on_resize(self) -> None:
        """Give the list a fixed height, so that the dialog stays in place while the search shortens it."""
        room = self.size.height - _PICKER_LINES_BESIDES_THE_LIST
        rows = max(1, min(len(self._choices), _MAX_PICKER_ROWS, room))
        self._listing.styles.height = rows + 1  # The list has an empty header.

    @on(Input.Changed)
    def _search(self, event: Input.Changed) -> None:
        """List the choices that contain every typed word. Those with whole words in their value come first."""
        words = event.value.casefold().split()
        matches = []
        for value, description in self._choices.items():
            text = f"{value} {description}".casefold()
            if all(word in text for word in words):
                matches.append(value)
        matches.sort(key=lambda value: _match_rank(value.casefold(), words))
        best_match = matches[0] if words and matches else None
        self._listing.show(matches, select=best_match)

    def action_move(self, rows: int) -> None:
        self._listing.action_move(rows)

    def action_tick(self) -> None:
        """Tick or untick the value under the cursor, and move down."""
        value = self._listing.current
        if self._multiple and value is not None:
            self._toggle_tick(value)
            self._has_pressed_tab = True
            self._listing.action_move(1)

    def _toggle_tick(self, value: str) -> None:
        if value in self._ticked:
            self._ticked.remove(value)
        else:
            self._ticked.append(value)

    def action_accept(self) -> None:
        chosen = self._chosen_values()
        if chosen:
            self.dismiss(chosen)

    def _chosen_values(self) -> list[str]:
        """The values that Enter would choose now. Tab ticks values, and some may have been ticked from the start.

        - If the user has pressed Tab and some values are ticked, it is those.
        - If they have not and `enter_toggles` is set, it is the ticked values, with the one under the cursor toggled.
        - Otherwise it is only the value under the cursor.
        """
        if self._has_pressed_tab and self._ticked:
            return self._ticked
        current = self._listing.current
        chosen = []
        if self._enter_toggles and not self._has_pressed_tab:
            chosen = list(dict.fromkeys(self._ticked))
        if current in chosen:
            chosen.remove(current)
        elif current is not None:
            chosen.append(current)
        return chosen


def _match_rank(value: str, words: Sequence[str]) -> int:
    """How well a value matches the typed words, with 0 as the best. The worst matches only by its description."""
    if value in words:
        return 0
    if set(words) <= set(value.split()):
        return 1
    if all(word in value for word in words):
        return 2
    return 3


class CommandDialog(Dialog[None]):
    """Shows a shell command, and copies it to the clipboard."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,q", "dismiss", show=False),
        Binding("p", "print", show=False),
    ]

    def __init__(self, command: str) -> None:
        super().__init__("Command", "p print · esc close")
        self._command = command

    def compose_body(self) -> ComposeResult:
        yield Static(Text(terminal_safe(self._command), "bold"), classes="about")
        hint = (
            "The command was sent to your clipboard. If your terminal blocks that, press p to print it as plain text."
        )
        yield Static(hint, classes="notes")

    def on_mount(self) -> None:
        self.app.copy_to_clipboard(self._command)

    def action_print(self) -> None:
        """Print the command in the plain terminal, where it can be selected without line breaks and borders."""
        with suppress(SuspendNotSupported), self.app.suspend(), suppress(EOFError, KeyboardInterrupt):
            input(f"\n{terminal_safe(self._command)}\n\nPress Enter to go back to the console. ")
        self.dismiss()
