"""The studies that can be started here, and how far each has come."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from rqa_console.tui.keys import BACK, key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import ListColumn, Listing


class StudiesScreen(LabScreen):
    ABOUT = "A study is a set of runs and the tables made from them. Opening one shows its plan, and starts nothing."
    TAB = "studies"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("Open", "Show the study's runs and tables"),
        key("Other file", "Open a study file from elsewhere"),
    ]

    def __init__(self) -> None:
        super().__init__("Studies")
        self._sources: dict[str, str] = {}
        columns = [
            ListColumn[str]("Study", 14, lambda name, _: name, widest=30),
            ListColumn[str]("State", 26, lambda name, _: self._state(name)),
            ListColumn[str]("From", 20, lambda name, _: self._origin(name), widest=100),
        ]
        self._listing = Listing[str](lambda name: name, columns)

    def compose_body(self) -> ComposeResult:
        hint = Line(classes="notes")
        hint.show(
            Text("Study files in the workspace, or in its studies folder, are listed here. S on a run writes a search.")
        )
        yield from (self._listing, hint)

    def catch_up(self) -> None:
        self.background.read("studies", self.lab.known_studies, self._list)

    def _list(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self._listing.show(sorted(sources, key=lambda name: name not in self.studies))

    def _origin(self, name: str) -> str:
        return "bundled" if self._sources[name] == name else self.lab.workspace.portable(self._sources[name])

    def _state(self, name: str) -> Text:
        if not (progress := self.studies.get(name)):
            return Text("not started", "dim")
        done = sum(run in self.runs and self.runs[run].status == "done" for run in progress.runs)
        total = len(progress.runs) + progress.not_queued
        is_done = progress.complete or (done == total and not progress.blocked and not progress.error)
        state = "running" if progress.active else "done" if is_done else "stopped"
        return Text.assemble(cells.status(state), f", {done:,} of {total:,}")

    def action_open(self) -> None:
        if name := self._listing.current:
            self.app.open_study(self._sources[name])

    def action_other_file(self) -> None:
        def check(typed: dict[str, str]) -> None:
            self.lab.plan_study(file := typed["File"].strip())
            opened.append(file)

        opened: list[str] = []
        prompt = Prompt("Open a study", [PromptField("File", hint="a .toml file")], check)
        prompt.ask(self.app, lambda _: self.app.open_study(opened[-1]))
