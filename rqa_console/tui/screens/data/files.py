"""The first screen of the Data tab: the data files and folders that can be opened."""

from functools import partial
from pathlib import PurePath
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from rqa_console.lab.data_listing import describe_data_choices, summarize_data
from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.data.data_keys import DATA_TOOL_KEYS, DataTools
from rqa_console.tui.screens.data.preparing import strip_suggested_command
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.widgets.cells import MARK, shorten
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.text_box import SearchBox

_HINT = "To check for leaks, mark several files with space, and open them together."
_CURSOR_DEBOUNCE_SECONDS = 0.15
_PATH_EXTRAS_WIDTH = 3
_ACTIONS_ON_A_ROW = ("open", "mark", "filter", "predict", "score", "generate", "augment")
_NO_DATA = "No data found. Press + to open a file from elsewhere, I to label documents, or F to fetch the benchmark."


class FilesScreen(DataTools):
    """A list of the workspace's data, in which several entries can be marked and opened together."""

    ABOUT = (
        "These are the data files in the workspace and under datasets/. "
        "Open several together to see the questions and passages that they share."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Open", "Read the data's questions, counts and problems"),
        bind("Mark", "Mark or unmark this entry, to open several together"),
        bind("New run", "Set up a new run that trains on this data"),
        bind("Filter", "Filter the list by name"),
        bind("Other file", "Open a file or a folder that is not listed"),
        bind("Fetch", "Download the MRQA benchmark", "app.open_tool('data fetch')"),
        *DATA_TOOL_KEYS,
    ]

    def __init__(self) -> None:
        super().__init__("Data")
        self._descriptions: dict[str, str] = {}  # By path.
        self._folders: set[str] = set()
        self._marked_paths: list[str] = []
        self._details = LiveText(classes="beneath-list")
        self.listing = Listing[str](row_key=lambda path: path)
        self.listing.empty_message = "Looking for data…"
        self._search_box = SearchBox("Filter by name", self.listing)

    def compose_body(self) -> ComposeResult:
        hint = LiveText(classes="notes")
        hint.show(Text(_HINT))
        yield self._search_box
        yield self.listing
        yield self._details
        yield hint

    def on_screen_resume(self) -> None:
        self.background.read("data", partial(describe_data_choices, self.lab.workspace), self._show_paths)

    def is_key_useful(self, action: str) -> bool:
        return self.listing.current is not None or action not in _ACTIONS_ON_A_ROW

    def _show_paths(self, descriptions: dict[str, str]) -> None:
        self._descriptions = descriptions
        self._folders = {str(PurePath(path).parent) for path in descriptions}  # A path is a folder if it holds another.
        self.listing.empty_message = "No name matches the filter." if descriptions else _NO_DATA
        self._apply_filter()

    @on(Input.Changed)
    def _apply_filter(self) -> None:
        words = self._search_box.value.casefold().split()
        paths = [path for path in self._descriptions if all(word in path.casefold() for word in words)]
        path_width = max(map(len, paths), default=0) + _PATH_EXTRAS_WIDTH
        columns = [
            ListColumn("File or folder", 20, self._path_cell, preferred_width=path_width),
            ListColumn[str]("", 10, lambda path, _: Text(self._descriptions[path], "dim"), max_width=30),
        ]
        self.listing.show(paths, columns)

    @on(Listing.CursorMoved)
    def _summarize_current_file(self) -> None:
        """Say what the file under the cursor holds, once the cursor rests there."""
        path = self.listing.current

        def show(summary: str) -> None:
            if path == self.listing.current:
                self._details.show(Text(one_line(summary) or " "))

        def show_error(message: str) -> None:
            is_about_columns = strip_suggested_command(message) != message
            show("rqa does not know these columns yet. Press Enter to map them." if is_about_columns else message)

        show("")
        if path:
            summarize = partial(summarize_data, self.lab.workspace, path)
            self.background.preview("summary", summarize, show, show_error, debounce=_CURSOR_DEBOUNCE_SECONDS)

    def _path_cell(self, path: str, width: int) -> Text:
        """A folder in bold, or a file indented and with its folder dimmed. A long path loses its middle."""
        mark = Text(MARK if path in self._marked_paths else " ", "bold yellow")
        shown = shorten(path, width - _PATH_EXTRAS_WIDTH)
        if path in self._folders:
            return Text.assemble(mark, (f"{shown}/", "bold"))
        folder, slash, name = shown.rpartition("/")
        if not slash:
            return Text.assemble(mark, name)
        return Text.assemble(mark, (f"  {folder}/", "dim"), name)

    def selected_paths(self) -> list[str]:
        """The marked paths or, if none is marked, the one under the cursor."""
        if self._marked_paths:
            return list(self._marked_paths)
        return [self.listing.current] if self.listing.current else []

    def action_open(self) -> None:
        paths = self.selected_paths()
        if paths:
            self.app.open_data(paths)

    def action_new_run(self) -> None:
        """Open the form for a new run, with the selected paths as its data."""
        from rqa_console.lab.drafts import Draft

        paths = self.selected_paths()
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
