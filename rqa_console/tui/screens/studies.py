"""The Studies tab: the studies that can be started in this workspace, and the progress of each."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType

from rqa_console.lab import Lab
from rqa_console.lab.studying import known_studies, preview_plan
from rqa_console.reports.render.text import one_line
from rqa_console.studies.sources import study_title
from rqa_console.tui.grouping import count_study_runs
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.widgets.cells import shorten, status_text
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText

_HINT = "Your study files go in the workspace or its studies folder."


class StudiesScreen(LabScreen):
    """A list of the bundled studies and of the workspace's study files."""

    ABOUT = (
        "A study is a set of runs and the tables made from them. Opening one shows its plan, and starts nothing. "
        "To write a hyperparameter search, press S on a run in Runs (F2)."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        bind("Open", "Show the study's runs and tables"),
        bind("Other file", "Open a study file that is not listed"),
    ]

    def __init__(self) -> None:
        super().__init__("Studies")
        self._sources: dict[str, str] = {}
        """The file of each study, by its name. A bundled study's source is its name."""
        self._titles: dict[str, str] = {}
        columns = [
            ListColumn[str]("Study", 14, shorten, max_width=24),
            ListColumn("State", 20, self._state_cell, max_width=26),
            ListColumn("About", 20, lambda name, _: self._titles[name], preferred_width=86),
            ListColumn("From", 8, self._source_cell, max_width=60, hide_priority=1),
        ]
        self._details = LiveText(classes="beneath-list")
        self._listing = Listing[str](row_key=lambda name: name, columns=columns)

    def compose_body(self) -> ComposeResult:
        hint = LiveText(classes="notes")
        hint.show(Text(_HINT))
        yield self._listing
        yield self._details
        yield hint

    def sync_with_workspace(self) -> None:
        self.background.read("studies", partial(_read_sources_and_titles, self.lab), self._show_studies)

    def _show_studies(self, sources_and_titles: tuple[dict[str, str], dict[str, str]]) -> None:
        """List the studies, with those that have been started first."""
        self._sources, self._titles = sources_and_titles
        self._listing.show(sorted(self._sources, key=lambda name: name not in self.studies))

    @on(Listing.CursorMoved)
    def _show_details(self) -> None:
        """Write out the current study's title and where it is from, for which its row may be too short."""
        name = self._listing.current
        if name:
            source = one_line(self._source_cell(name, width=0))
            self._details.show(Text.assemble((one_line(self._titles[name] or name), "bold"), f"  ({source})"))

    def _source_cell(self, name: str, width: int) -> str:
        """The study's file, or "bundled" for one that comes with rqa, whose source is just its name."""
        source = self._sources[name]
        return "bundled" if source == name else self.lab.workspace.portable(source)

    def _state_cell(self, name: str, width: int) -> Text:
        """Whether a study is running, done or stopped, and how many of its runs are done."""
        progress = self.studies.get(name)
        if not progress:
            return Text("not started", "dim")
        done_count, total = count_study_runs(progress, self.runs)
        # `blocked` counts the runs that cannot be queued, because one that they need has stopped or diverged.
        ended_cleanly = done_count == total and not progress.blocked and not progress.error
        if progress.active:
            state = "running"
        elif progress.complete or ended_cleanly:  # A search can be complete although some trials diverged.
            state = "done"
        else:
            state = "stopped"
        return Text.assemble(status_text(state), f", {done_count:,} of {total:,}")

    def action_open(self) -> None:
        """Open the study under the cursor, by its file or, if it is bundled, by its name."""
        name = self._listing.current
        if name:
            self.app.open_study(self._sources[name])

    def action_other_file(self) -> None:
        def check_file(typed: dict[str, str]) -> str:
            study_file = typed["File"].strip()
            preview_plan(self.lab, study_file)  # Raises if the file is not a valid study.
            return study_file

        prompt = Prompt("Open a study", [PromptField("File", hint="the path of a .toml file")], check_file)
        prompt.ask(self.app, self.app.open_study)


def _read_sources_and_titles(lab: Lab) -> tuple[dict[str, str], dict[str, str]]:
    """Each study's file or bundled name, and its title, both by the study's name."""
    sources = known_studies(lab)
    return sources, {name: study_title(source, lab.workspace.root) for name, source in sources.items()}
