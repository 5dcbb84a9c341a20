"""One study: its tree of runs as it advances, and its tables as they fill."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical

from engine.errors import InputError
from rqa_console.reports.figure import Panel
from rqa_console.reports.render.text import counted, one_line, printable, rough_duration, size
from rqa_console.reports.runs import estimated_time, timing
from rqa_console.reports.settings import shown
from rqa_console.studies import outline
from rqa_console.studies.forecast import StudyForecast
from rqa_console.studies.planning import Plan
from rqa_console.studies.report import Report, Section
from rqa_console.studies.sources import name_of
from rqa_console.tui.keys import BACK, ZOOM, key, pane_keys
from rqa_console.tui.screens.dialogs import Confirm, Prompt, PromptField
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.screens.paned import PanedScreen
from rqa_console.tui.widgets import cells
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.drawings import of_panel
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.listing import ListColumn, Listing
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.report_table import ReportTable
from rqa_console.workspace.field_parsing import parse_axes
from rqa_console.workspace.pace import TimeEstimate
from rqa_console.workspace.views import ListedRun


@dataclass(frozen=True)
class _Reading:
    plan: Plan
    branches: list[outline.Branch]
    report: Report
    forecast: StudyForecast


class StudyScreen(PanedScreen):
    ABOUT = "A study goes on with the console closed. Starting it again queues only what is missing."
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *pane_keys("Runs", "Tables"),
        key("Open", "Show the run behind the row"),
        key("Run/resume", "Start the study, scaled down if you wish, or go on with it", "start"),
        key("Cancel", "Stop the study and its runs, after asking"),
        key("Next", "Show the next table", "table(1)"),
        key("Previous", "Show the previous table", "table(-1)", show=False),
        EXPORT,
        ZOOM,
    ]

    def __init__(self, study: str) -> None:
        super().__init__(f"Study {name_of(study)}")
        self._study, self._study_name, self._table_number = study, name_of(study), 0
        self._reading: _Reading | None = None
        self._read_for: object = ()
        self._tree = Listing[outline.Branch](lambda branch: branch.place, self._tree_columns())
        self._tree.when_empty = "Planning…"
        self._summary, self._caption, self._table, self._chart = (
            Line("summary"),
            Line("caption"),
            ReportTable(),
            Chart(),
        )

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield Panes({"Runs": self._tree, "Tables": Vertical(self._caption, self._table, self._chart)})

    @property
    def _section(self) -> Section | None:
        sections = self._reading.report.in_order if self._reading else ()
        return sections[self._table_number % len(sections)] if sections else None

    def catch_up(self) -> None:
        self._tree.refresh()
        progress = self.studies.get(self._study_name)
        state = progress and (progress, [run in self.runs and self.runs[run].status for run in progress.runs])
        if state != self._read_for:
            self._read_for = state
            self.background.read("plan", self._read, self._show, self._refuse)

    def _read(self) -> _Reading:
        plan = self.lab.current_plan(self._study)
        return _Reading(plan, outline.branches(plan), self.lab.report(plan), self.lab.forecast_study(plan))

    def _refuse(self, why: str) -> None:
        self.app.set_task("")
        self._tree.when_empty = "There is no plan."
        self._tree.refresh()
        self._summary.show(Text(f"✗ {printable(why)}", "red"))

    def _show(self, reading: _Reading) -> None:
        self._reading = reading
        self.app.set_task("")
        progress = self.studies.get(self._study_name)
        done, total = reading.plan.finished, len(reading.plan.runs)
        idle = (
            "" if done == total or (progress and progress.active) else f" r {'goes on' if progress else 'starts it'}."
        )
        error = f" {progress.error}" if progress and progress.error else ""
        time = f" About {rough_duration(seconds)} of work is left." if (seconds := reading.forecast.seconds) else ""
        summary = Text.assemble(
            cells.bar(done / total, 12), f" {outline.summary(reading.plan)}.{time}{printable(error)}{idle}"
        )
        self._summary.show(summary)
        self._tree.border_title = Text(one_line(reading.report.title))
        self._tree.show(reading.branches)
        self._show_table()

    def _show_table(self) -> None:
        if self._reading and (section := self._section):
            count = len(self._reading.report.in_order)
            place = f"  {self._table_number % count + 1} of {count}" * (count > 1)
            sentences = () if section.verdict.is_list else section.verdict.sentences[:2]  # A list is the table itself.
            verdict = "".join(f"\n{one_line(sentence)}" for sentence in sentences)
            self._caption.show(Text.assemble((one_line(section.table.title), "bold"), (place, "dim"), verdict))
            self._table.show(section.table)
            panel = section.figure.panels[0] if section.figure else None
            self._chart.set_class(isinstance(panel, Panel), "-drawn")  # Bars would only repeat the table.
            if isinstance(panel, Panel):
                self._chart.show(of_panel(panel))

    def _tree_columns(self) -> list[ListColumn[outline.Branch]]:
        def run_of(branch: outline.Branch) -> ListedRun | None:
            return self.runs.get(branch.planned.run or 0)

        def estimate(branch: outline.Branch) -> TimeEstimate | None:
            return self._reading.forecast.left.get(branch.planned.cell) if self._reading else None

        def time(branch: outline.Branch, width: int) -> str:
            return timing(run, estimate(branch)) if (run := run_of(branch)) else estimated_time(estimate(branch))

        def name(branch: outline.Branch, width: int) -> Text:
            return Text.assemble(
                (branch.lines, "dim"), cells.shortened(branch.planned.cell.name, width - len(branch.lines))
            )

        return [
            ListColumn("Run", 4, lambda branch, _: str(branch.planned.run or ""), right=True),
            ListColumn("Name", 24, name, wanted=44, widest=60),
            ListColumn("Status", 13, lambda b, _: cells.status(run.status if (run := run_of(b)) else b.planned.state)),
            ListColumn("Progress", 9, lambda b, w: cells.progress(run_of(b), w, estimate(b)), True, 18, rank=1),
            ListColumn("Time", 12, time, right=True, rank=2),
        ]

    def action_table(self, step: int) -> None:
        self._table_number += step if self._table.region.area else 0
        self.action_pane(2)
        self._table.listing.action_move(-len(self._table.listing.rows))
        self._show_table()

    def action_open(self) -> None:
        if self._table.has_focus_within:
            row = self._table.listing.current
            run = self._section.runs[row] if self._section and row is not None else None
        else:
            run = self._tree.current.planned.run if self._tree.current else None
        if run:
            self.app.open_run(run)
        else:
            self.app.warn("This run has not been queued yet.")

    def action_start(self) -> None:
        def start(typed: dict[str, str]) -> None:
            flags = [(field, text) for field in ("limit", "model") if (text := typed[field.title()].strip())]
            try:
                assignments = shlex.split(typed["Set"])
            except ValueError as error:
                raise InputError(f"Set cannot be read: {error}.") from None
            queued = self.lab.run_study(self._study, parse_axes(flags, assignments), typed["Backend"].strip())
            app.say(f"Queued {counted(len(queued), 'run')}." if queued else "There is nothing to queue.")

        if not self._reading:
            return
        app, plan = self.app, self._reading.plan
        before = {field: ",".join(map(shown, values)) for field, values in plan.study.overrides.items()}
        questions = [
            PromptField("Limit", before.pop("limit", ""), "questions of each data set"),
            PromptField("Model", before.pop("model", ""), "the encoder of runs with no parent"),
            PromptField(
                "Set", shlex.join(f"{field}={text}" for field, text in before.items()), "max_steps=10 seed=1,2"
            ),
            PromptField("Backend", "", "local or slurm; else as rqa.toml says"),
        ]
        disk = f" Weights and checkpoints need about {size(needed)}." if (needed := plan.bytes_needed()) else ""
        time = f" {words}" if self._reading.forecast.seconds and (words := self._reading.forecast.in_words) else ""
        about = f"{outline.summary(plan)}.{disk}{time} Empty boxes run it as written."
        self.app.push_screen(Prompt(f"Start {self._study_name}", questions, start, about))

    def action_cancel(self) -> None:
        def cancel(_: bool) -> None:
            app.change(partial(self.lab.cancel_study, self._study), lambda _: app.say("The study is stopped."))

        app = self.app
        if (progress := self.studies.get(self._study_name)) and progress.active:
            text = "Its runs stop at a checkpoint. Starting it again goes on from there."
            Confirm(f"Cancel {self._study_name}?", text, "Cancel it").ask(app, cancel)
        else:
            app.warn("The study is not under way.")

    def action_export(self) -> None:
        if (section := self._section) and self._reading:
            page = partial(self.lab.study_page, self._reading.plan)
            ask_to_export(self, self._study_name, [section.table], lambda: section.figure, page)
