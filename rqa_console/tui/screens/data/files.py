"""The data files and folders that can be opened."""

from pathlib import PurePath
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input

from rqa_console.reports.render.text import one_line
from rqa_console.tui.keys import BACK, key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.run_columns import MARK
from rqa_console.tui.widgets.search_box import SearchBox


class FilesScreen(LabScreen):
    ABOUT = "These are the workspace's files, and those under datasets/. Opening several together shows their leaks."
    TAB = "data"
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("Open", "Read its questions, counts and flaws"),
        key("Mark", "Mark it, to open several together"),
        key("New run", "Compose a run that trains on it"),
        key("Filter", "List only names with these words"),
        key("Other file", "Open a file or a folder from elsewhere"),
    ]

    def __init__(self) -> None:
        super().__init__("Data")
        self._names: list[str] = []
        self._folders: set[str] = set()
        self._marked: dict[str, None] = {}
        self.listing = Listing[str](lambda name: name, [ListColumn("File or folder", 20, self._cell, widest=200)])
        self.listing.when_empty = "Looking for data…"
        self._search = SearchBox("filter by name", over=self.listing)

    def compose_body(self) -> ComposeResult:
        (hint := Line(classes="notes")).show(Text("Mark training and test data and open both, to see what they share."))
        yield from (self._search, self.listing, hint)

    def on_screen_resume(self) -> None:
        self.background.read("data", self.lab.data_choices, self._take)

    def _take(self, names: list[str]) -> None:
        self._names, self._folders = names, {str(PurePath(name).parent) for name in names}
        self.listing.when_empty = (
            "No data is here. + opens a file from elsewhere, and `rqa data fetch` gets the benchmark."
        )
        self._list()

    @on(Input.Changed)
    def _list(self) -> None:
        words = self._search.value.casefold().split()
        self.listing.show([name for name in self._names if all(word in name.casefold() for word in words)])

    def _cell(self, name: str, width: int) -> Text:
        mark, (folder, slash, last) = (
            (MARK if name in self._marked else " ", "bold yellow"),
            one_line(name).rpartition("/"),
        )
        if name in self._folders:
            return Text.assemble(mark, (f"{folder}{slash}{last}/", "bold"))
        return Text.assemble(mark, (f"  {folder}{slash}" * bool(slash), "dim"), last)

    @property
    def _chosen(self) -> list[str]:
        return list(self._marked) or list(filter(None, [self.listing.current]))

    def action_open(self) -> None:
        if self._chosen:
            self.app.open_data(self._chosen)

    def action_new_run(self) -> None:
        from rqa_console.lab.drafts import Draft

        self.app.open_form(Draft.on(self._chosen) if self._chosen else None)

    def action_mark(self) -> None:
        if name := self.listing.current:
            self._marked.pop(name) if name in self._marked else self._marked.setdefault(name)
            self.listing.action_move(1)

    def action_filter(self) -> None:
        self._search.open()

    def action_other_file(self) -> None:
        typed: dict[str, str] = {}
        prompt = Prompt("Open data", [PromptField("File", hint="a file or a folder")], typed.update)
        prompt.ask(self.app, lambda _: self.app.open_data([name]) if (name := typed["File"].strip()) else None)
