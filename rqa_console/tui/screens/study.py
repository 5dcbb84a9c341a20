"""The screen of one study: its tree of runs and its tables, updated as runs finish."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical

from engine.display import format_count
from engine.errors import InputError
from rqa_console.analysis.answer_selection import AnswerSelection
from rqa_console.lab.studying import preview_plan, report_of_plan
from rqa_console.reports.figure import Panel
from rqa_console.reports.render.text import format_bytes, one_line, rough_duration, terminal_safe
from rqa_console.reports.runs import estimated_time, format_run_time
from rqa_console.reports.settings import format_setting
from rqa_console.studies import outline
from rqa_console.studies.forecast import StudyForecast
from rqa_console.studies.planning import Plan
from rqa_console.studies.report import Report, Section
from rqa_console.studies.sources import study_name_of
from rqa_console.tui.keys import BACK, ZOOM, bind, bind_panes
from rqa_console.tui.screens.dialogs import Confirm, Prompt, PromptField
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.screens.paned import PanedScreen
from rqa_console.tui.widgets.cells import error_text, progress_bar, progress_text, shorten, status_text
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.drawings import panel_drawing
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.tables import NO_ANSWERS_IN_CELL, ReportTable
from rqa_console.workspace.field_parsing import parse_axes
from rqa_console.workspace.forecast import TimeEstimate
from rqa_console.workspace.run import Run

_TABLES_PANE = 2
_MAX_VERDICT_SENTENCES = 2


@dataclass(frozen=True)
class _LoadedStudy:
    """What the screen shows of a study, as it was read in the background."""

    plan: Plan
    tree_rows: list[outline.Branch]
    report: Report
    forecast: StudyForecast
    problems: list[str]
    """What would stop the study from starting."""


class StudyScreen(PanedScreen):
    """A study's progress above two panes: its planned runs as a tree, and one of its tables at a time."""

    ABOUT = "A study continues while the console is closed. Starting it again queues only the runs that are missing."
    AUTO_FOCUS = "Listing"
    SIZE_FOR_ALL_PANES = (100, 34)
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *bind_panes("Runs", "Tables"),
        bind("Open", "Show the run in this row or, in a table, the answers behind the row or cell"),
        bind("Run/resume", "Start or resume the study, scaled down if you wish", "start"),
        bind("Cancel", "Stop the study and its runs, after asking"),
        bind("Next", "Show the next table", "table(1)"),
        bind("Previous", "Show the previous table", "table(-1)", show=False),
        bind("Open run", "Show the run in this row"),
        EXPORT,
        ZOOM,
    ]

    def __init__(self, source: str) -> None:
        """`source` is the study's file, or the name of a bundled study."""
        super().__init__(f"Study {study_name_of(source)}")
        self._source = source
        self._study_name = study_name_of(source)
        self._loaded: _LoadedStudy | None = None
        self._last_read_state: object = ()
        """The study's progress and its runs' statuses when it was last read.

        None stands for a study that has not been started, so `()` stands for one that has not been read yet.
        """
        self._table_index = 0

        self._summary = LiveText(id="summary")
        self._problems = LiveText(id="problems", classes="-warning")
        self._tree = Listing[outline.Branch](row_key=lambda row: row.place, columns=self._tree_columns())
        self._tree.empty_message = "Planning…"
        self._caption = LiveText(id="caption")
        self._table = ReportTable()
        self._chart = Chart()

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield self._problems
        yield Panes({"Runs": self._tree, "Tables": Vertical(self._caption, self._table, self._chart)})

    def is_key_useful(self, action: str) -> bool:
        progress = self.studies.get(self._study_name)
        is_running = progress is not None and progress.active
        if action == "cancel":
            return is_running
        if action == "start":
            return not is_running and not (progress and progress.complete)
        if action == "table":
            return self._loaded is not None and len(self._loaded.report.in_order) > 1
        if action in ("open", "open_run"):
            return self._run_id_under_cursor() is not None
        return True

    def sync_with_workspace(self) -> None:
        """Repaint the tree, and read the study again if its progress or a run's status has changed."""
        self._tree.refresh()
        progress = self.studies.get(self._study_name)
        state = None
        if progress:
            statuses = {run_id: self.runs[run_id].status for run_id in progress.runs if run_id in self.runs}
            state = progress, statuses
        if state != self._last_read_state:
            self._last_read_state = state
            self.background.read("plan", self._load_study, self._show_study, self._show_error)

    def _load_study(self) -> _LoadedStudy:
        plan, problems = preview_plan(self.lab, self._source)
        report = report_of_plan(self.lab, plan)
        return _LoadedStudy(plan, outline.branches(plan), report, self.lab.forecast_study(plan), problems)

    def _show_error(self, message: str) -> None:
        self.app.show_slow_task("")  # Clears the note on what was being loaded.
        self._tree.empty_message = "The study's runs could not be planned. See the error above."
        self._tree.refresh()
        self._summary.show(error_text(message))

    def _show_study(self, loaded: _LoadedStudy) -> None:
        self._loaded = loaded
        self.app.show_slow_task("")  # Clears the note on what was being loaded.
        self._summary.show(self._summary_text(loaded))
        self._problems.show(_describe_problems(loaded.problems))
        self._tree.show(loaded.tree_rows)
        self._show_table()

    def _summary_text(self, loaded: _LoadedStudy) -> Text:
        """The study's title and progress, the time left, any error, and how to start the study if it is idle."""
        progress = self.studies.get(self._study_name)
        done_count = loaded.plan.finished
        total = len(loaded.plan.runs)
        sentences = [f"{outline.summary(loaded.plan)}."]
        if loaded.forecast.seconds:
            sentences.append(f"About {rough_duration(loaded.forecast.seconds)} of work is left.")
        if progress and progress.error:
            sentences.append(terminal_safe(progress.error))
        if done_count != total:
            if not progress:
                sentences.append("Press r to start.")
            elif not progress.active:
                sentences.append("Press r to resume.")
        text = Text.assemble(progress_bar(done_count / total, 12), " ", " ".join(sentences))
        if loaded.report.title != self._study_name:
            text = Text.assemble((one_line(loaded.report.title), "dim"), "\n", text)
        return text

    # The Tables pane

    @property
    def _current_section(self) -> Section | None:
        """The part of the report, a table with its verdict and figure, that the Tables pane shows."""
        if not self._loaded or not self._loaded.report.in_order:
            return None
        sections = self._loaded.report.in_order
        return sections[self._table_index % len(sections)]

    def _show_table(self) -> None:
        """Show the current section's caption and table, and its chart if it has a line plot."""
        section = self._current_section
        if not self._loaded or not section:
            return
        caption = Text.assemble((one_line(section.table.title), "bold"))
        table_count = len(self._loaded.report.in_order)
        if table_count > 1:
            caption.append(f"  {self._table_index % table_count + 1} of {table_count}", "dim")
        # The verdict is the table's conclusion in words. A list of separate verdicts would only repeat the rows.
        if not section.verdict.is_list:
            for sentence in section.verdict.sentences[:_MAX_VERDICT_SENTENCES]:
                caption.append(f"\n{one_line(sentence)}")
        self._caption.show(caption)
        self._table.show(section.table)

        panel = section.figure.panels[0] if section.figure else None
        # Only a line plot is a `Panel`. Other plots, such as bars, would repeat the table, so the chart is hidden.
        self._chart.set_class(isinstance(panel, Panel), "-has-lines")
        if isinstance(panel, Panel):
            self._chart.show(panel_drawing(panel))

    def action_table(self, step: int) -> None:
        """Go to the next (1) or previous (-1) table. If the Tables pane is hidden, only bring it into view."""
        is_table_visible = self._table.region.area > 0
        if is_table_visible:
            self._table_index += step
        self.action_pane(_TABLES_PANE)
        self._table.listing.action_first_row()
        self._show_table()

    # The Runs pane

    def _tree_columns(self) -> list[ListColumn[outline.Branch]]:
        """The columns of the tree of planned runs. A row's `status.run` is its run's id, once that is queued."""
        return [
            ListColumn("Run", 4, lambda row, _: str(row.status.run or ""), align_right=True),
            ListColumn("Name", 24, _name_cell, preferred_width=44, max_width=60),
            ListColumn("Status", 13, self._status_cell),
            ListColumn("Progress", 9, self._progress_cell, align_right=True, max_width=18, hide_priority=1),
            ListColumn("Time", 12, self._time_cell, align_right=True, hide_priority=2),
        ]

    def _run_in_row(self, row: outline.Branch) -> Run | None:
        """The run of a row in the tree, or None if it has not been queued."""
        return self.runs.get(row.status.run) if row.status.run else None

    def _estimate_for_row(self, row: outline.Branch) -> TimeEstimate | None:
        return self._loaded.forecast.left.get(row.status.planned_run) if self._loaded else None

    def _status_cell(self, row: outline.Branch, width: int) -> Text:
        run = self._run_in_row(row)
        return status_text(run.status if run else row.status.state)

    def _progress_cell(self, row: outline.Branch, width: int) -> Text:
        return progress_text(self._run_in_row(row), width, self._estimate_for_row(row))

    def _time_cell(self, row: outline.Branch, width: int) -> str:
        """A run's time spent or left or, if it has not started, its estimated time."""
        run = self._run_in_row(row)
        estimate = self._estimate_for_row(row)
        return format_run_time(run, estimate) if run else estimated_time(estimate)

    # Other keys

    def action_open(self) -> None:
        """In the tree, open a run. In a table, open the answers behind the row or, in a grid, behind the cell."""
        section = self._current_section
        row = self._table.listing.current
        if not self._table.has_focus_within or not section or row is None:
            self.action_open_run()
            return
        column = self._table.current_column
        selection = section.answers((row, column or ""))
        run_id = section.runs[row]
        if selection:
            self.app.open_answers(selection)
        elif not run_id or not self.is_done(run_id):
            self.app.warn("This row has no finished run, and so no answers.")
        elif column:
            self.app.warn(NO_ANSWERS_IN_CELL)
        else:
            self.app.open_answers(AnswerSelection.of_runs(run_id))

    def action_open_run(self) -> None:
        run_id = self._run_id_under_cursor()
        if run_id:
            self.app.open_run(run_id)
        else:
            self.app.warn("This run has not been queued yet.")

    def _run_id_under_cursor(self) -> int | None:
        """The id of the run under the cursor: in the results table if that has the focus, or else in the tree of runs.

        None if the row has no run, as for a planned run that has not been queued.
        """
        if not self._table.has_focus_within:
            return self._tree.current.status.run if self._tree.current else None
        section = self._current_section
        row = self._table.listing.current
        if not section or row is None:
            return None
        return section.runs[row]

    def action_start(self) -> None:
        """Ask for settings that scale the study down, and queue its missing runs."""
        app = self.app  # `start` runs in a thread, and may outlast the screen.

        def start(typed: dict[str, str]) -> None:
            limit_and_model, assignments = _parse_overrides(typed)
            overrides = parse_axes(limit_and_model, assignments)  # The values to use for each field.
            queued = self.lab.run_study(self._source, overrides, typed["Backend"].strip())
            app.show_notice(f"Queued {format_count(len(queued), 'run')}." if queued else "There is nothing to queue.")

        if self._loaded:
            fields = _override_fields(self._loaded.plan)
            app.push_screen(Prompt(f"Start {self._study_name}", fields, start, _describe_cost(self._loaded)))

    def action_cancel(self) -> None:
        """Stop the study and its runs, after asking."""
        app = self.app

        def cancel(confirmed: bool) -> None:
            cancel_study = partial(self.lab.cancel_study, self._source)
            app.run_change(cancel_study, lambda _: app.show_notice("The study has been stopped."))

        progress = self.studies.get(self._study_name)
        if not progress or not progress.active:
            app.warn("There is nothing to cancel: the study is not running.")
            return
        text = "The study's runs stop at a checkpoint. If you start it again, they resume from there."
        Confirm(f"Stop {self._study_name}?", text, "Stop", "Keep going").ask(app, cancel)

    def action_export(self) -> None:
        section = self._current_section
        if section and self._loaded:
            make_page = partial(self.lab.study_page, self._loaded.plan)
            ask_to_export(self.app, self._study_name, [section.table], lambda: section.figure, make_page)


def _describe_problems(problems: Sequence[str]) -> Text:
    """The first of the problems that stop a study from starting, and how many more there are."""
    if not problems:
        return Text()
    text = f"! As it is written, it cannot start. {one_line(problems[0])}"
    if len(problems) > 1:
        text += f" (`rqa study plan` lists all {len(problems)} problems.)"
    return Text(text, "yellow")


def _name_cell(row: outline.Branch, width: int) -> Text:
    """A planned run's name, after the tree lines that lead to it."""
    name = shorten(row.status.planned_run.name, width - len(row.lines))
    return Text.assemble((row.lines, "dim"), name)


def _override_fields(plan: Plan) -> list[PromptField]:
    """The boxes of the start dialog, filled with the overrides that the study was last started with."""
    overrides = {field: ",".join(map(format_setting, values)) for field, values in plan.study.overrides.items()}
    limit = overrides.pop("limit", "")
    model = overrides.pop("model", "")
    assignments = shlex.join(f"{field}={text}" for field, text in overrides.items())
    return [
        PromptField("Limit", limit, "the most questions to take from each data set"),
        PromptField("Model", model, "the base model for runs without a parent"),
        PromptField("Set", assignments, "other settings, as in max_steps=10 seed=1,2"),
        PromptField("Backend", "", "local or slurm; empty for the setting in rqa.toml"),
    ]


def _parse_overrides(typed: dict[str, str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Read the settings that the user typed in the dialog that starts a study.

    Returns pairs such as ("limit", "100") from the boxes Limit and Model, and texts such as "seed=1,2" from the
    box Set.
    """
    texts = {"limit": typed["Limit"].strip(), "model": typed["Model"].strip()}
    limit_and_model = [(field, text) for field, text in texts.items() if text]
    try:
        assignments = shlex.split(typed["Set"])
    except ValueError as error:
        raise InputError(f"The text in the box “Set” cannot be read: {error}.") from None
    return limit_and_model, assignments


def _describe_cost(loaded: _LoadedStudy) -> str:
    """The text of the start dialog: the study's runs, and the disk space and time that they need."""
    sentences = [f"{outline.summary(loaded.plan)}."]
    bytes_needed = loaded.plan.bytes_needed()
    if bytes_needed:
        sentences.append(f"Weights and checkpoints need about {format_bytes(bytes_needed)}.")
    if loaded.forecast.seconds and loaded.forecast.in_words:
        sentences.append(loaded.forecast.in_words)
    sentences.append("Leave the boxes empty to run the study as it is written.")
    return " ".join(sentences)
