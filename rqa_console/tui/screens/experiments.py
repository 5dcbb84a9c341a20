"""Experiments on a run: probes, calibration, and a search for better settings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from engine.errors import InputError
from rqa_console.lab.drafts import split_list
from rqa_console.reports.figure import Figure, Panel
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import counted, one_line
from rqa_console.tui.keys import BACK, key
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.widgets import cells, drawings
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.lines import Line
from rqa_console.tui.widgets.report_table import ReportTable
from rqa_console.tui.widgets.tables import Tables
from rqa_console.workspace.views import ListedRun

if TYPE_CHECKING:
    from rqa_console.reports.scores.probe_table import ProbeTable
    from rqa_console.tui.app import ConsoleApp


def ask_to_probe(app: "ConsoleApp", runs: Sequence[ListedRun]) -> None:
    def queue(typed: dict[str, str]) -> None:
        fields: dict[str, Any] = {"val": split_list(typed["Data"]), "limit": typed["Limit"].strip()}
        given = {name: value for name, value in fields.items() if value}
        queued.extend(run.id for run in app.lab.probe(*runs, probes=split_list(typed["Probes"]), **given))

    queued: list[int] = []
    questions = [
        PromptField("Probes", hint="all; or typo, case, filler, distractor, rename"),
        PromptField("Data", hint="the run's own"),
        PromptField("Limit", hint="questions of each data set"),
    ]
    about = "Each probe changes the questions or passages, and is scored as a run. Those that exist are reused."
    prompt = Prompt(f"Probe {runs[0].title if len(runs) == 1 else counted(len(runs), 'run')}", questions, queue, about)
    prompt.ask(app, lambda _: app.push_screen(ProbesScreen(queued)))


def ask_to_search(app: "ConsoleApp", run: ListedRun) -> None:
    def start(typed: dict[str, str]) -> None:
        files.append(str(app.lab.write_search(run, typed["Search"], typed["Trials"], typed["Patience"])))
        app.lab.run_study(files[-1])

    files: list[str] = []
    questions = [
        PromptField("Search", "lr = { log = [1e-6, 1e-2] }"),
        PromptField("Trials", "8"),
        PromptField("Patience", hint="evaluations with no new best that end a trial"),
    ]
    about = "It writes a study with this run's other settings, and starts it. Search takes several, as in:\n"
    about += 'augment = ["rd", "rs"], alpha = { range = [0, 1] }'
    Prompt(f"Search from {run.title}", questions, start, about).ask(app, lambda _: app.open_study(files[-1]))


class ProbesScreen(LabScreen):
    ABOUT = "Each probed question is set against its original. Leaving stops no run, and P shows this again."
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [BACK, key("Open", "Read the answers that a probe changed"), EXPORT]

    def __init__(self, run_ids: Sequence[int]) -> None:
        super().__init__("Probes")
        self._ids, self._summary, self._table = run_ids, Line("summary"), ReportTable()
        self._found: ProbeTable | None = None

    def compose_body(self) -> ComposeResult:
        yield from (self._summary, self._table)

    def catch_up(self) -> None:
        runs = [self.runs[run_id] for run_id in self._ids if run_id in self.runs]
        done = sum(run.status == "done" for run in runs)
        stopped = next(
            (
                f" {run.title} is {run.status}. {run.error or ''}"
                for run in runs
                if not run.active and run.status != "done"
            ),
            "",
        )
        progress = Text.assemble(cells.bar(done / len(self._ids), 12), f" {done} of {len(self._ids)} runs are done.")
        self._summary.show(progress.append(one_line(stopped), "red") if done < len(self._ids) else Text())
        if done == len(self._ids) and not self._found:
            self.background.read(
                "table", partial(self.lab.probe_table, *self._ids), self._show, self._table.show_message
            )

    def _show(self, found: "ProbeTable") -> None:
        self._found = found
        self.show_title(f"Probes · {', '.join(model.label for model in found.models)}")
        self._table.show(found.model_table())

    def action_open(self) -> None:
        if self._found and len(self._found.models) == 1 and (row := self._table.listing.current) is not None:
            rows = list(self._found.figures.values())
            if ids := dict.fromkeys([*rows[0]["runs"], *rows[row]["runs"]]):
                self.app.open_answers(*ids)

    def action_export(self) -> None:
        if self._found and self._table.table:
            ask_to_export(self, "probes", [self._table.table], partial(self._found.grid.figure, "", None))


class CalibrationScreen(LabScreen):
    ABOUT = "It finds, from stored scores, the confidence above which the run's answers reach an accuracy."
    BINDINGS: ClassVar[list[BindingType]] = [BACK, key("Calibrate", "Choose another accuracy")]

    def __init__(self, run_id: int) -> None:
        super().__init__("Calibration")
        self._run_id, self._tables, self._chart = run_id, Tables(), Chart()

    def compose_body(self) -> ComposeResult:
        yield from (self._tables, self._chart)

    def on_mount(self) -> None:
        self._calibrate(80)

    def _calibrate(self, accuracy: float, min_f1: float | None = None) -> None:
        def read() -> tuple[list[Table], Figure | None]:
            from rqa_console.reports.scores.calibration import calibration_tables

            tables = calibration_tables(self.lab.run(self._run_id), self.lab.calibrate(self._run_id, accuracy, min_f1))
            with suppress(InputError):  # The tables say that it gave no answers.
                return tables, self.lab.plot(self._run_id, metrics=["risk"])
            return tables, None

        def show(found: tuple[list[Table], Figure | None]) -> None:
            self._tables.show(*(table if table.rows else table.title for table in found[0]))
            for panel in found[1].panels if found[1] else ():
                self._chart.show(replace(drawings.of_panel(cast(Panel, panel)), title="% wrong, by % answered"))

        self.show_title(f"Calibration · run {self._run_id}, for {accuracy:g}% accuracy")
        self.background.read("calibration", read, show, self._tables.show)

    def action_calibrate(self) -> None:
        def check(typed: dict[str, str]) -> None:
            try:
                accuracy = float(typed["Accuracy"].strip().removesuffix("%"))
                min_f1 = float(typed["Least F1"]) if typed["Least F1"].strip() else None
            except ValueError:
                raise InputError("Give a percentage, such as 80.") from None
            wanted.append((accuracy, min_f1))

        wanted: list[tuple[float, float | None]] = []
        questions = [
            PromptField("Accuracy", "80"),
            PromptField("Least F1", hint="of a right answer; else an exact match"),
        ]
        prompt = Prompt("Calibrate", questions, check, "The share of its answers that must be right.")
        prompt.ask(self.app, lambda _: self._calibrate(*wanted[-1]))
