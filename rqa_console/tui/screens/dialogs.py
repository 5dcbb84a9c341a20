"""Small questions asked over a screen: yes or no, some texts, or a choice from a list."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from rich.text import Text
from textual import on
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from rqa_console.reports.render.text import one_line, printable
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.text_box import TextBox

if TYPE_CHECKING:
    from rqa_console.tui.app import ConsoleApp

T = TypeVar("T")


class Dialog(ModalScreen[T]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    app: "ConsoleApp"

    def __init__(self, heading: str, hint: str) -> None:
        super().__init__()
        self._heading, self._hint = heading, hint

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = Text(one_line(self._heading)), Text(self._hint)
            yield from self.compose_body()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """A second key may arrive before the dialog has gone, and must not close the screen beneath."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

    def ask(self, app: App[Any], then: Callable[[T], object]) -> None:
        """`then` is called only with an answer, and never after a no or an Esc."""

        def closed(answer: T | None) -> None:
            if answer:
                then(answer)

        app.push_screen(self, closed)


class Confirm(Dialog[bool]):
    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", show=False),
        Binding("n", "dismiss(False)", show=False),
        Binding("left,right", "app.focus_next", show=False),
    ]

    def __init__(self, heading: str, text: str, verb: str) -> None:
        super().__init__(heading, "y yes · n no")
        self._text, self._verb = text, verb

    def compose_body(self) -> ComposeResult:
        yield Static(Text(printable(self._text)))
        with Horizontal(classes="buttons"):
            yield Button(f"{self._verb} (y)", "error", id="yes", compact=True)
            yield Button("No (n)", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


class PromptField(NamedTuple):
    label: str
    text: str = ""
    hint: str = ""


class Prompt(Dialog[bool]):
    """`accept` runs off the UI thread. While it raises an error for the user, the dialog stays, with what was typed."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(
        self,
        heading: str,
        questions: Sequence[PromptField],
        accept: Callable[[dict[str, str]], object],
        about: str = "",
    ) -> None:
        super().__init__(heading, "enter accept · esc close")
        self._boxes = {question.label: TextBox(question.text, question.hint) for question in questions}
        self._accept, self._about, self._outcome = accept, about, Line(classes="outcome")
        self._busy = False

    def compose_body(self) -> ComposeResult:
        if self._about:
            yield Static(Text(printable(self._about)), classes="about")
        for label, box in self._boxes.items():
            (name := Static(label)).styles.width = max(map(len, self._boxes)) + 2
            yield Horizontal(name, box, classes="question")
        yield self._outcome

    @on(Input.Submitted)
    def _submit(self) -> None:
        def refuse(why: str) -> None:
            self._busy = False
            if self.is_active:
                self._outcome.show(Text(f"✗ {printable(why)}", "red"))
            else:
                app.warn(why)

        if not self._busy:
            typed, app, self._busy = {label: box.text for label, box in self._boxes.items()}, self.app, True
            self._outcome.show(Text("Working…", "dim"))
            app.change(lambda: self._accept(typed), lambda _: self.is_active and self.dismiss(True), refuse)


class Picker(Dialog[list[str]]):
    """Gives the values that are ticked or, if no tick was changed, the one under the cursor.

    With `keeps_ticks`, that one is ticked or unticked instead, and the other ticks stay.
    """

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
        remarks: Mapping[str, str],
        several: bool = False,
        at: str | None = None,
        ticked: Sequence[str] = (),
        keeps_ticks: bool = False,
    ) -> None:
        super().__init__(heading, f"{'tab tick several · ' * several}enter choose · esc close")
        self._remarks, self._several, self._at = remarks, several, at
        self._ticked, self._has_ticked = [value for value in ticked if value in remarks], False
        self._keeps_ticks = keeps_ticks
        widest = max(map(len, remarks), default=0)
        columns = [
            *[ListColumn[str]("", 1, lambda value, _: "✓" * (value in self._ticked))] * several,
            ListColumn[str]("", min(widest, 24), lambda value, _: value, wanted=widest),
            ListColumn[str]("", 1, lambda value, _: Text(one_line(remarks[value]), "dim"), widest=200, rank=1),
        ]
        self._listing = Listing[str](lambda value: value, columns)
        self._listing.when_empty, self._listing.can_focus = "Nothing matches.", False

    def compose_body(self) -> ComposeResult:
        yield from (TextBox(hint="type to search"), self._listing)

    def on_mount(self) -> None:
        self._listing.show(list(self._remarks), at=self._at)

    @on(Input.Changed)
    def _search(self, event: Input.Changed) -> None:
        words = event.value.casefold().split()
        texts = ((value, f"{value} {remark}".casefold()) for value, remark in self._remarks.items())
        found = [value for value, text in texts if all(word in text for word in words)]
        found.sort(key=lambda value: value.casefold() not in words)
        self._listing.show(found, at=found[0] if words and found else None)

    def action_move(self, rows: int) -> None:
        self._listing.action_move(rows)

    def action_tick(self) -> None:
        if self._several and (value := self._listing.current) is not None:
            (self._ticked.remove if value in self._ticked else self._ticked.append)(value)
            self._has_ticked = True
            self._listing.action_move(1)

    def action_accept(self) -> None:
        current = [] if self._listing.current is None else [self._listing.current]
        if self._keeps_ticks and not self._has_ticked:
            current = [
                value
                for value in dict.fromkeys([*self._ticked, *current])
                if (value in self._ticked) != (value in current)
            ]
        if chosen := self._ticked if self._has_ticked and self._ticked else current:
            self.dismiss(chosen)


class Command(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,q", "dismiss", show=False),
        Binding("p", "print", show=False),
    ]

    def __init__(self, command: str) -> None:
        super().__init__("Command", "p print · esc close")
        self._command = command

    def compose_body(self) -> ComposeResult:
        yield Static(Text(printable(self._command), "bold"), classes="about")
        hint = "It was sent to your clipboard. If your terminal refuses that, p prints it as plain text to select."
        yield Static(hint, classes="notes")

    def on_mount(self) -> None:
        self.app.copy_to_clipboard(self._command)

    def action_print(self) -> None:
        """Text selected on the console's own screen would have line breaks and borders in it."""
        with suppress(SuspendNotSupported), self.app.suspend(), suppress(EOFError, KeyboardInterrupt):
            input(f"\n{printable(self._command)}\n\nEnter goes back to the console. ")
        self.dismiss()
