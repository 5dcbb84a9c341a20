"""The screen that shows some data: its questions with their answers marked, and its counts, problems and leaks."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input

from engine.augment import Passage
from engine.augment.operations import all_operations
from engine.augment.probes import CLEAN, all_probes
from engine.data.examples import DataSet, Example
from engine.display import format_count
from rqa_console.lab.data import preview_example, read_data
from rqa_console.lab.drafts import Draft
from rqa_console.reports import augmentation
from rqa_console.reports.data_check import check, check_tables
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import one_line, terminal_safe
from rqa_console.tui.edit_descriptions import describe_edit
from rqa_console.tui.keys import BACK, ZOOM, bind, bind_panes
from rqa_console.tui.screens.data.data_keys import DATA_TOOL_KEYS, DataTools
from rqa_console.tui.screens.data.preparing import (
    ask_to_convert,
    ask_to_split,
    name_for_converted,
    strip_suggested_command,
)
from rqa_console.tui.screens.dialogs import Picker
from rqa_console.tui.screens.paned import PanedScreen
from rqa_console.tui.widgets.cells import NO_ANSWER, error_text
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.tui.widgets.listing import Listing
from rqa_console.tui.widgets.live_text import LiveText
from rqa_console.tui.widgets.panes import Panes
from rqa_console.tui.widgets.passage import MAX_QUESTION_LENGTH, PassageView, gold_marks
from rqa_console.tui.widgets.tables import TableStack
from rqa_console.tui.widgets.text_box import SearchBox

_QUESTIONS_PANE = 1
_ROWS_SAMPLED = 500
_MAP_COLUMNS_HINT = "Press M to map the columns."


class _ExampleRow(NamedTuple):
    """An example in the list, with its position among all the data's examples."""

    position: int
    dataset: DataSet
    example: Example

    @property
    def answer_text(self) -> Text:
        """The example's distinct answers, with a warning if they were not found in the passage."""
        if not self.example.answers:
            return NO_ANSWER if self.dataset.labelled else Text("(not labelled)", "dim")
        text = Text(one_line(" / ".join(dict.fromkeys(self.example.answers))))
        if self.example.unlocated:
            text.append("  (not in the passage)", "yellow")
        return text


class _LoadedExamples(NamedTuple):
    """What the screen shows of some data, as it was read in the background."""

    rows: list[_ExampleRow]
    summary: Text
    check_tables: list[Table]
    advice: str
    """The readers' advice on files in which they found no column of answers."""


class BrowsingScreen(PanedScreen, DataTools):
    """A summary of one or more data files, above two panes: their questions, and the results of checking them."""

    ABOUT = "In the passage, «this» is the answer. Press Tab to scroll the passage."
    AUTO_FOCUS = "Listing"
    SIZE_FOR_ALL_PANES = (150, 34)
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *bind_panes("Questions", "Checks"),
        bind("New run", "Set up a new run that trains on this data"),
        bind("Hold out", "Split the data into train, val and test"),
        bind("Map columns", "Say which columns hold the question, the passage and the answer"),
        bind("Edits", "Preview an augmentation or a probe on each question"),
        bind("Ask", "Ask two runs this question", show=False),
        bind("Filter", "Search the questions, answers and passages"),
        *DATA_TOOL_KEYS,
        ZOOM,
    ]

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(", ".join(paths))
        self._paths = paths
        self._rows: list[_ExampleRow] = []
        self._read_error_or_advice = ""
        """What reading the data reported. It may suggest which columns hold the question, passage and answer."""
        self._previewed_edit = CLEAN
        """The augmentation or perturbation that passages are shown with. `CLEAN` means none."""

        self.listing = Listing[_ExampleRow](row_key=lambda row: row.position)
        self.listing.empty_message = "Reading the data…"
        self._search_box = SearchBox("Search the questions, answers and passages", self.listing)
        self._summary = LiveText(id="summary")
        self._question = LiveText(id="question")
        self._passage = PassageView()
        self._checks = TableStack()

    def compose_body(self) -> ComposeResult:
        yield self._summary
        yield self._search_box
        details = Vertical(self._question, self._passage, id="details")
        yield Panes({"Questions": Vertical(self.listing, details), "Checks": self._checks})

    def selected_paths(self) -> Sequence[str]:
        return self._paths

    def is_key_useful(self, action: str) -> bool:
        if action == "map_columns":
            return bool(self._read_error_or_advice)
        return bool(self._rows) or action in ("back", "help", "quit")

    def on_mount(self) -> None:
        self.background.read("data", self._load_data, self._show_data, self._show_error)

    def _load_data(self) -> _LoadedExamples:
        """Read and check the data."""
        datasets = read_data(self.lab, *self._paths)
        findings = check(datasets)
        rows: list[_ExampleRow] = []
        for dataset in datasets:
            for example in dataset.examples:
                rows.append(_ExampleRow(len(rows), dataset, example))

        # A data set has advice only if none of its columns was recognized as the answers.
        advice = "\n".join(dataset.advice for dataset in datasets if dataset.advice)
        if advice:
            warning = f"  No column of answers was found. {_MAP_COLUMNS_HINT}"
        else:
            warning = _describe_problems(datasets, findings)
        summary = Text.assemble(_describe_counts(findings), (warning, "yellow"))
        return _LoadedExamples(rows, summary, check_tables(findings), advice)

    def _show_data(self, loaded: _LoadedExamples) -> None:
        """Show the data that was read in the background: its summary, the results of its checks, and its questions."""
        self._rows = loaded.rows
        self._read_error_or_advice = loaded.advice
        self._summary.show(loaded.summary)
        self._checks.show(*loaded.check_tables)
        self.listing.empty_message = "No question matches the search."
        self._apply_filter()

    def _show_error(self, message: str) -> None:
        """Show why the data cannot be read.

        If rqa only does not know which column holds what, that is no mistake, and the dialog that maps them opens.
        """
        self._read_error_or_advice = message
        self.listing.empty_message = ""
        self.listing.refresh()
        self.refresh_footer()
        problem = strip_suggested_command(message)
        is_about_columns = problem != message or "--column" in message
        if not is_about_columns:
            self._summary.show(error_text(problem))
            return
        self._summary.show(Text.assemble(terminal_safe(problem), (f"\n\n{_MAP_COLUMNS_HINT}", "bold")))
        if self.is_active:
            self.action_map_columns()

    @on(Input.Changed)
    def _apply_filter(self) -> None:
        """Search the examples in the background, and list those that match."""
        columns = _columns(self._rows)
        search = partial(_matching_rows, self._rows, self._search_box.value.casefold().split())
        self.background.read("rows", search, lambda rows: self.listing.show(rows, columns))

    @on(Listing.CursorMoved)
    def _show_current_example(self) -> None:
        """Show the question under the cursor and its passage, with the edit that the user chose to preview, if any."""
        row = self.listing.current
        if row is None:
            self._question.show(Text())
            self._passage.show("", [])
            return
        example = row.example
        question = Text.assemble((one_line(example.question[:MAX_QUESTION_LENGTH]), "bold"), "  ", row.answer_text)
        if self._previewed_edit == CLEAN:  # No edit.
            self._passage.show(example.passage, gold_marks(example.spans))
        else:
            question.append(f"\n{self._previewed_edit}: {augmentation.LEGEND}", "dim")
            apply_edit = partial(preview_example, self.lab, example, row.dataset, self._previewed_edit)
            self.background.preview(
                "edit", apply_edit, self._show_edit, lambda message: self._passage.show(message, [])
            )
        self._question.show(question)

    def _show_edit(self, passage: Passage) -> None:
        """Show an edited passage, unless the user has switched the preview off meanwhile."""
        if self._previewed_edit == CLEAN:  # No edit.
            return
        text = Text()
        # `marks` are the edits to the passage, and `question` is set only if the question was edited.
        if not passage.marks and not passage.question:
            text.append("(This edit changes nothing here.) ", "yellow")
        text.append(augmentation.preview(passage, whole=True))
        self._passage.show_text(text)

    def action_edits(self) -> None:
        """Ask which edit to preview: none, an augmentation, or a probe (a perturbation that tests robustness)."""

        def preview(chosen: list[str]) -> None:
            self._previewed_edit = chosen[0]
            self.action_pane(_QUESTIONS_PANE)
            self._show_current_example()

        choices = {CLEAN: describe_edit(CLEAN)}
        choices |= {name: f"augmentation: {describe_edit(name)}" for name in all_operations()}
        choices |= {name: f"probe: {describe_edit(name)}" for name in all_probes()}
        Picker("Preview", choices, select=self._previewed_edit).ask(self.app, preview)

    def action_filter(self) -> None:
        self.action_pane(_QUESTIONS_PANE)
        self._search_box.open()

    def action_new_run(self) -> None:
        self.app.open_form(Draft.on(self._paths))

    def action_ask(self) -> None:
        row = self.listing.current
        if row:
            self.app.open_ask(question=row.example.question, passage=row.example.passage)

    def action_map_columns(self) -> None:
        def ask(output_name: str) -> None:
            if self.is_active:
                ask_to_convert(self.app, self._paths, self._read_error_or_advice, output_name, self._open_written_data)

        self.background.read("name", partial(name_for_converted, self.lab, self._paths), ask)

    def action_hold_out(self) -> None:
        """Ask how to split the data into train, val and test, and open the result."""
        ask_to_split(self.app, self._paths, self._open_written_data)

    def _open_written_data(self, paths: list[str]) -> None:
        self.app.open_in_tab("data", self.app.open_data, paths)


def _describe_counts(findings: Mapping[str, Any]) -> str:
    """Text such as "280 questions · 70 passages · 12 with no answer", from the result of `check`."""
    counts = [format_count(findings["questions"], "question"), format_count(findings["passages"], "passage")]
    if findings["documents"] != findings["passages"]:
        counts.append(format_count(findings["documents"], "document"))
    if findings["unanswerable"]:
        counts.append(f"{findings['unanswerable']:,} with no answer")
    return " · ".join(counts)


def _describe_problems(datasets: Sequence[DataSet], findings: Mapping[str, Any]) -> str:
    """A warning that counts the data's problems and the passages that two files share, or "" if there are none."""
    problem_count = sum(problem.count for dataset in datasets for problem in dataset.problems.values())
    shared_passages = sum(pair["passages"] for pair in findings["shared"])  # An entry for each pair of files.
    warnings = []
    if problem_count:
        warnings.append(format_count(problem_count, "problem"))
    if shared_passages:
        warnings.append(f"{format_count(shared_passages, 'passage')} in two files")
    if not warnings:
        return ""
    # The key 2 opens the Checks pane.
    return f"  ! {', '.join(warnings)}: press 2 for details"


def _matching_rows(rows: Sequence[_ExampleRow], words: Sequence[str]) -> Sequence[_ExampleRow]:
    """The rows that have every one of the lower-case `words` in their question, answers or passage."""
    if not words:
        return rows
    matches = []
    for row in rows:
        text = " ".join([row.example.question, *row.example.answers, row.example.passage]).casefold()
        if all(word in text for word in words):
            matches.append(row)
    return matches


def _columns(rows: Sequence[_ExampleRow]) -> list[ListColumn[_ExampleRow]]:
    """The list's columns. The width for data set names is measured on a sample of the rows."""
    stride = len(rows) // _ROWS_SAMPLED + 1
    sample = rows[::stride]
    dataset_width = max(map(len, ["Data set", *(row.dataset.name for row in sample)]))
    return [
        ListColumn("Question", 24, lambda row, _: row.example.question, preferred_width=36, max_width=70),
        ListColumn("Answer", 16, lambda row, _: row.answer_text, max_width=50),
        ListColumn("Data set", min(dataset_width, 24), lambda row, _: row.dataset.name, hide_priority=1),
    ]
