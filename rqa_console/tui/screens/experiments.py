"""The dialogs and screens for experiments on a run: probes, calibration, and a search for better settings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from engine.augment.probes import CLEAN, all_probes
from engine.display import format_count
from engine.errors import InputError
from rqa_console.lab.drafts import split_list
from rqa_console.lab.form import write_search
from rqa_console.lab.run_reports import DEFAULT_ACCURACY
from rqa_console.reports.figure import Figure, Panel
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import one_line
from rqa_console.tui.base_app import LabApp
from rqa_console.tui.edit_descriptions import describe_edit
from rqa_console.tui.keys import BACK, bind
from rqa_console.tui.screens.base import LabScreen
from rqa_console.tui.screens.dialogs import Prompt, PromptField
from rqa_console.tui.screens.exporting import EXPORT, ask_to_export
from rqa_console.tui.widgets.cells import progress_bar
from rqa_console.tui.widgets.chart import Chart
from rqa_console.tui.widgets.drawings import panel_drawing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.tables import NO_ANSWERS_IN_CELL, ReportTable, TableStack
from rqa_console.workspace.run import Run

if TYPE_CHECKING:
    from rqa_console.reports.scores.probe_table import ProbeTable


def ask_to_probe(app: LabApp, runs: Sequence[Run]) -> None:
    """Ask which probes (perturbations, such as typos) to score the runs on, queue that, and show the progress."""

    def queue_probes(typed: dict[str, str]) -> list[int]:
        settings: dict[str, Any] = {"val": split_list(typed["Data"]), "limit": typed["Limit"].strip()}
        given_settings = {name: value for name, value in settings.items() if value}
        probe_runs = app.lab.probe(*runs, probes=split_list(typed["Probes"]), **given_settings)
        return [run.id for run in probe_runs]

    fields = [
        PromptField("Probes", hint="empty for all, or some of the names above"),
        PromptField("Data", hint="empty for the run's own data"),
        PromptField("Limit", hint="the most questions to take from each data set"),
    ]
    probe_lines = [f"{name:<12} {describe_edit(name)}" for name in all_probes() if name != CLEAN]
    about = "\n".join(["A probe scores the model on changed examples, in a new run.", "", *probe_lines])
    subject = runs[0].title if len(runs) == 1 else format_count(len(runs), "run")
    prompt = Prompt(f"Probe {subject}", fields, queue_probes, about)
    prompt.ask(app, lambda run_ids: app.push_screen(ProbesScreen(run_ids)))


def ask_to_search(app: LabApp, run: Run) -> None:
    """Ask which of a run's settings to search over, write and start a study for that, and open it."""

    def start_search(typed: dict[str, str]) -> str:
        study_file = str(write_search(app.lab, run, typed["Search"], typed["Trials"], typed["Patience"]))
        app.lab.run_study(study_file)
        return study_file

    fields = [
        PromptField("Search", "lr = { log = [1e-6, 1e-2] }"),
        PromptField("Trials", "8"),
        PromptField("Patience", hint="end a trial after this many evaluations with no gain"),
    ]
    about = (
        "This writes and starts a study that keeps the run's other settings. You can search over several, as in:\n"
        'augment = ["rd", "rs"], alpha = { range = [0, 1] }'
    )
    Prompt(f"Search from {run.title}", fields, start_search, about).ask(app, app.open_study)


class ProbesScreen(LabScreen):
    """The progress of some probe runs and, once all are done, the table of their results."""

    ABOUT = (
        "Each changed question is compared with its original. The runs continue if you leave this screen. "
        "To come back, press P on the run again."
    )
    AUTO_FOCUS = "Listing"
    BINDINGS: ClassVar[list[BindingType]] = [BACK, bind("Open", "Read the answers with and without this probe"), EXPORT]

    def __init__(self, run_ids: Sequence[int]) -> None:
        super().__init__("Probes")
        self._run_ids = run_ids
        self._results: ProbeTable | None = None
        self._summary = LiveText(id="summary")
        self._table = ReportTable()

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield self._table

    def sync_with_workspace(self) -> None:
        """Show the progress until all runs are done, and then load their results once."""
        done_count = sum(self.is_done(run_id) for run_id in self._run_ids)
        if done_count < len(self._run_ids):
            self._summary.show(self._progress_text(done_count))
            return
        self._summary.show(Text())
        if not self._results:
            read = partial(self.lab.probe_table, *self._run_ids)
            self.background.read("table", read, self._show_results, self._table.show_message)

    def _progress_text(self, done_count: int) -> Text:
        """A progress bar, followed by the first run that ended without finishing, if there is one."""
        total = len(self._run_ids)
        text = Text.assemble(progress_bar(done_count / total, 12), f" {done_count} of {total} runs are done.")
        runs = [self.runs[run_id] for run_id in self._run_ids if run_id in self.runs]
        stopped = next((run for run in runs if not run.active and run.status != "done"), None)
        if stopped:
            problem = one_line(f"{stopped.title} has the status {stopped.status}. {stopped.error or ''}")
            text.append(f" {problem}", "red")
        return text

    def _show_results(self, results: "ProbeTable") -> None:
        """Show each model's scores on the perturbed data, and name the models in the title."""
        self._results = results
        model_labels = ", ".join(model.label for model in results.models)
        self.show_title(f"Probes · {model_labels}")
        self._table.show(results.model_table())

    def action_open(self) -> None:
        """Open the answers to the original questions beside the answers to those that the current probe changed."""
        row = self._table.listing.current
        if not self._results or row is None:
            return
        place = (row, self._table.current_column or "")
        if len(self._results.models) == 1:  # The table then has a row for each probe, and no grid.
            place = list(self._results.results)[row]
        selection = self._results.grid.scores.answers_at(place)
        if selection:
            self.app.open_answers(selection)
        else:
            self.app.warn(NO_ANSWERS_IN_CELL)

    def action_export(self) -> None:
        if self._results and self._table.table:
            make_figure = partial(self._results.grid.figure, title="", kind=None)
            ask_to_export(self.app, "probes", [self._table.table], make_figure)


class CalibrationScreen(LabScreen):
    """The confidence threshold at which a run reaches a target accuracy, above its risk-coverage curve."""

    ABOUT = (
        "Calibration finds the confidence above which the run's answers reach a target accuracy. "
        "It uses the stored answers, so no model is loaded."
    )
    BINDINGS: ClassVar[list[BindingType]] = [BACK, bind("Calibrate", "Choose another target accuracy")]

    def __init__(self, run_id: int) -> None:
        super().__init__("Calibration")
        self._run_id = run_id
        self._tables = TableStack()
        self._chart = Chart()

    def compose_body(self) -> ComposeResult:
        yield self._tables
        yield self._chart

    def on_mount(self) -> None:
        self._find_threshold({})

    def _find_threshold(self, target: dict[str, float]) -> None:
        """In the background, find the threshold for `target`, which holds arguments of `Lab.calibrate`."""
        title = f"Calibration · run {self._run_id}"
        if not self._has_several_answers:
            target = {"accuracy": DEFAULT_ACCURACY} | target
        for name in target.keys() - {"min_f1"}:
            title += f", for {target[name]:g}% {name}"
        self.show_title(title)
        read = partial(self._read_calibration, target)
        self.background.read("calibration", read, self._show_calibration, self._tables.show)

    @property
    def _has_several_answers(self) -> bool:
        return self._run_id in self.runs and self.runs[self._run_id].has_several_answers

    def _read_calibration(self, target: dict[str, float]) -> tuple[list[Table], Figure | None]:
        """The calibration's tables, and the risk-coverage figure if the run gave any answers."""
        from rqa_console.reports.scores.calibration import calibration_tables

        run = self.lab.run(self._run_id)
        tables = calibration_tables(run, self.lab.calibrate(self._run_id, **target))
        try:
            return tables, self.lab.plot(self._run_id, metrics=["risk"])
        except InputError:  # The run answered no question, so there is nothing to plot. The tables explain that.
            return tables, None

    def _show_calibration(self, calibration: tuple[list[Table], Figure | None]) -> None:
        """Show the tables of confidence thresholds, and the chart of the error rate by the share answered."""
        tables, figure = calibration
        tables_or_titles = [table if table.rows else table.title for table in tables]  # An empty one's title says why.
        self._tables.show(*tables_or_titles)
        if figure and isinstance(figure.panels[0], Panel):
            self._chart.show(replace(panel_drawing(figure.panels[0]), title="% wrong, by % answered"))

    def action_calibrate(self) -> None:
        """Ask for another target, and find the threshold that reaches it."""
        fields = [PromptField("Accuracy", str(DEFAULT_ACCURACY))]
        about = "Accuracy is the percentage of the run's answers that must be right."
        if self._has_several_answers:
            fields = [
                PromptField("Precision", hint="% of the given spans"),
                PromptField("Recall", hint="% of the gold spans"),
            ]
            about = "Fill in one of the first two, or neither for the best F1."
        fields.append(PromptField("Min F1", hint="the F1 that counts as right; empty for exact match"))
        Prompt("Calibrate", fields, _parse_target, about).ask(self.app, self._find_threshold)


def _parse_target(typed: dict[str, str]) -> dict[str, float]:
    """Read the boxes of the calibration dialog that are filled in, as arguments of `Lab.calibrate`."""
    texts = {name.lower().replace(" ", "_"): text.strip().removesuffix("%") for name, text in typed.items()}
    try:
        return {name: float(text) for name, text in texts.items() if text}
    except ValueError:
        raise InputError(f"{' and '.join(typed)} must be percentages, such as 80.") from None
