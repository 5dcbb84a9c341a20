"""The first screen of the Data tab: the data files and folders that can be opened."""

from functools import partial
from pathlib import PurePath
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from rqa_console.lab.form import data_choices
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.widgets.cells import MARK
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.text_box import SearchBox

_HINT = "To check for leaks, mark the training and the test data with space, and open them together."
_NO_DATA = "No data found. Press + to open a file from elsewhere, or run `rqa data fetch` to get the benchmark."


class FilesScreen(LabScreen):
    """A list of the workspace's data, in which several entries can be marked and opened together."""

    ABOUT = (
        "These are the data files in the workspace and under datasets/. "
        "Open several together to see the questions and passages that they share."
    )
    TAB = "data"
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Open", "Read the data's questions, counts and problems"),
        bind("Mark", "Mark or unmark this entry, to open several together"),
        bind("New run", "Set up a new run that trains on this data"),
        bind("Filter", "Filter the list by name"),
        bind("Other file", "Open a file or a folder that is not listed"),
    ]

    def __init__(self) -> None:
        super().__init__("Data")
        self._paths: list[str] = []
        self._folders: set[str] = set()
        self._marked_paths: list[str] = []
        columns = [ListColumn("File or folder", 20, self._path_cell, max_width=200)]
        self.listing = Listing[str](row_key=lambda path: path, columns=columns)
        self.listing.empty_message = "Looking for data…"
        self._search_box = SearchBox("Filter by name", self.listing)

    def compose_body(self) -> ComposeResult:
        hint = LiveText(classes="notes")
        hint.show(Text(_HINT))
        yield self._search_box
        yield self.listing
        yield hint

    def on_screen_resume(self) -> None:
        self.background.read("data", partial(data_choices, self.lab), self._show_paths)

    def _show_paths(self, paths: list[str]) -> None:
        self._paths = paths
        self._folders = {str(PurePath(path).parent) for path in paths}  # A path is a folder if it holds another.
        self.listing.empty_message = _NO_DATA
        self._apply_filter()

    @on(Input.Changed)
    def _apply_filter(self) -> None:
        words = self._search_box.value.casefold().split()
        self.listing.show([path for path in self._paths if all(word in path.casefold() for word in words)])

    def _path_cell(self, path: str, width: int) -> Text:
        """A folder in bold, or a file indented and with its folder dimmed."""
        mark = Text(MARK if path in self._marked_paths else " ", "bold yellow")
        if path in self._folders:
            return Text.assemble(mark, (f"{one_line(path)}/", "bold"))
        folder, slash, name = one_line(path).rpartition("/")
        if not slash:
            return Text.assemble(mark, name)
        return Text.assemble(mark, (f"  {folder}/", "dim"), name)

    def _selected_paths(self) -> list[str]:
        """The marked paths or, if none is marked, the one under the cursor."""
        if self._marked_paths:
            return list(self._marked_paths)
        return [self.listing.current] if self.listing.current else []

    def action_open(self) -> None:
        paths = self._selected_paths()
        if paths:
            self.app.open_data(paths)

    def action_new_run(self) -> None:
        """Open the form for a new run, with the selected paths as its data."""
        from rqa_console.lab.drafts import Draft

        paths = self._selected_paths()
        self.app.open_form(Draft.on(paths) if paths else None)

    def action_mark(self) -> None:
        """Mark or unmark the path under the cursor, and move down."""
        path = self.listing.current
        if not path:
            return
        if path in self._marked_paths:
            self._marked_paths.remove(path)
        else:
            self._marked_paths.append(path)
        self.listing.action_move(1)

    def action_filter(self) -> None:
        self._search_box.open()

    def action_other_file(self) -> None:
        def open_path(path: str) -> None:
            if path:
                self.app.open_data([path])

        field = PromptField("File", hint="the path of a file or a folder")
        Prompt("Open data", [field], lambda typed: typed["File"].strip()).ask(self.app, open_path)
