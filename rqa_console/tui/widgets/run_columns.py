"""The columns of the table of runs."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from rqa_console.reports.render.text import format_duration, one_line
from rqa_console.reports.runs import format_run_time, format_slurm_job, warning_kinds
from rqa_console.tui.arranging import ArrangedRow, RunTableLayout
from rqa_console.tui.widgets.cells import MARK, format_score, progress_text, shorten, status_text
from rqa_console.tui.widgets.list_columns import ListColumn
from rqa_console.workspace.run import Run, model_labels
from rqa_console.workspace.snapshot import Snapshot

RunColumn = ListColumn[ArrangedRow]

ROWS_SAMPLED = 300
"""How many rows from the top decide the columns and their widths. These are the rows that a user sees."""
_DIFFERING_SETTINGS = "Settings that differ"
"""A choice that stands for several columns: one for each setting in which the runs differ."""
_ALWAYS_SHOWN = ("Id", "Name", "Status")
_VALIDATION_SCORES = {"F1", "EM", "Has-answer F1"}
# The default columns. Those with a higher number are hidden sooner. Each further differing setting counts one higher.
_DEFAULT_HIDE_PRIORITIES = {
    "Progress": 0,
    "F1": 0,
    "Scored on": 0,
    "Warnings": 0,
    "Test F1": 1,
    "Time": 2,
    "From": 9,
    "EM": 10,
    "Recipe": 11,
    "Job": 11,
    "Tags": 12,
    "Loss": 14,
    "Tokens/s": 15,
    "Note": 16,
    _DIFFERING_SETTINGS: 3,
}
_MAX_DIFFERING_SETTINGS = 6
_MAX_SETTING_WIDTH = 22
_MIN_NAME_WIDTH = 6
_SCORE_WIDTH = len("100.00")
_GROUP_EXTRAS_WIDTH = 14
"""The room for a group's arrow and its count of runs."""


class RunColumns:
    """Builds the columns for a list of rows, with widths that suit the rows at its top."""

    def __init__(self, snapshot: Snapshot, rows: Sequence[ArrangedRow]) -> None:
        """Find the settings that can have a column, and those in which the runs differ, from the top rows only."""
        self._snapshot = snapshot
        self._rows = rows[:ROWS_SAMPLED]
        self._runs = [row.run for row in self._rows]
        field_names = dict.fromkeys(name for run in self._runs for name in run.spec)
        self._settings = [name for name in field_names if name != "recipe"]
        # The column "Scored on" names the val data already.
        differing = [name for name in self._settings if name != "val" and self._runs_differ_in(name)]
        self._differing_settings = differing[:_MAX_DIFFERING_SETTINGS]

    def _runs_differ_in(self, setting: str) -> bool:
        """Whether two runs of one recipe differ in a setting. Across recipes, even the defaults differ."""
        recipes_and_values = {(run.recipe, str(run.spec[setting])) for run in self._runs if setting in run.spec}
        if setting == "model" and len(recipes_and_values) > 1:
            # A run with a parent names no model, and a clone adds the model's commit. Neither is a difference.
            labels = model_labels(self._runs)
            recipes_and_values = {(run.recipe, labels[run.model]) for run in self._runs if run.model}
        recipes = {recipe for recipe, _ in recipes_and_values}
        return len(recipes_and_values) > len(recipes)  # Then some recipe has two values.

    @property
    def optional_titles(self) -> list[str]:
        """The titles of all the columns that the user can show or hide."""
        standard = [column.title for column in self._standard_columns(marked=()) if column.title not in _ALWAYS_SHOWN]
        return [*standard, _DIFFERING_SETTINGS, *self._settings]

    @property
    def default_titles(self) -> list[str]:
        """The titles of the default columns, without those that no run has a value for."""
        has_values = {
            "Test F1": any(run.test_f1 for run in self._runs),
            "From": any(run.parents for run in self._runs),
            "Tags": any(run.tags for run in self._runs),
            "Job": any(run.job for run in self._runs),
            "Warnings": any(run.warnings for run in self._runs),
        }
        return [title for title in _DEFAULT_HIDE_PRIORITIES if has_values.get(title, True)]

    def build(
        self, chosen: Sequence[str] | None, marked: Container[int], arrangement: RunTableLayout
    ) -> list[RunColumn]:
        """The columns with the `chosen` titles, or the default ones if that is None.

        `marked` holds the ids of the runs that the user has marked. `arrangement` says which column is sorted by.
        """
        titles = self.default_titles if chosen is None else list(chosen)
        shows_a_score = not _VALIDATION_SCORES.isdisjoint(titles)
        if shows_a_score:  # A score means nothing without the name of the data that it was measured on.
            titles.append("Scored on")

        # In a narrow table, one of these two gives way. A run with a warning also has a sign in its Status.
        less_urgent = "Warnings" if any(run.active for run in self._runs) else "Progress"
        hide_priorities = _DEFAULT_HIDE_PRIORITIES | {less_urgent: 1}
        columns = []
        for column in self._standard_columns(marked):
            if column.title in _ALWAYS_SHOWN:
                columns.append(column)
            elif column.title in titles:
                columns.append(replace(column, hide_priority=hide_priorities.get(column.title, 1)))

        # The settings stand before the loss and the note.
        position = next((i for i, column in enumerate(columns) if column.title in ("Loss", "Note")), len(columns))
        columns[position:position] = self._setting_columns(titles)

        if chosen is not None:  # If the user's own columns do not all fit, the rightmost are hidden first.
            for position, column in enumerate(columns):
                if column.hide_priority > 0:  # 0 means that the column is always shown.
                    columns[position] = replace(column, hide_priority=position)
        return [_with_sort_arrow(column, arrangement) for column in columns]

    def _setting_columns(self, titles: Sequence[str]) -> list[RunColumn]:
        """The columns for settings, such as lr, that `titles` names.

        The title `_DIFFERING_SETTINGS` stands for all the settings in which the listed runs differ.
        """
        settings = [title for title in titles if title in self._settings]
        if _DIFFERING_SETTINGS in titles:
            settings += self._differing_settings
        columns = []
        first_priority = _DEFAULT_HIDE_PRIORITIES[_DIFFERING_SETTINGS]
        for priority, setting in enumerate(dict.fromkeys(settings), first_priority):
            cell = partial(_setting_cell, setting)
            value_width = max(cell_len(cell(row, _MAX_SETTING_WIDTH)) for row in self._rows)
            columns.append(ListColumn(setting, max(len(setting), value_width), cell, hide_priority=priority))
        return columns

    def _standard_columns(self, marked: Container[int]) -> list[RunColumn]:
        """Every column that is not a setting, in the table's order."""
        id_width = max(3, len(str(max(self._snapshot.runs, default=0))) + len(MARK))
        name_width = max(map(_full_name_width, self._rows), default=0)
        statuses = {"running", *(run.status for run in self._runs)}  # With "running", starting a run widens nothing.
        status_width = max(len(status_text(status)) for status in statuses)
        scored_on_width = max([12, *(cell_len(_validation_data(row)) for row in self._rows)])
        test_width = max([12, *(_SCORE_WIDTH + 1 + cell_len(_test_data(row)) for row in self._rows)])
        warnings_width = max((len(warning_kinds([run])) for run in self._runs), default=0)
        if any(row.group and row.run.f1 is not None for row in self._rows):
            f1_column = ListColumn("F1", 2 * _SCORE_WIDTH, _f1_cell)  # With room for a standard deviation.
        else:
            f1_column = ListColumn("F1", _SCORE_WIDTH, _f1_cell, align_right=True)
        return [
            ListColumn("Id", id_width, partial(_id_cell, marked), align_right=True),
            ListColumn("Name", 16, _name_cell, max_width=min(name_width, 64), preferred_width=min(name_width, 32)),
            _run_column("Recipe", 8, lambda run: run.recipe),
            _run_column("From", 5, lambda run: ",".join(map(str, run.parents)), align_right=True),
            _run_column("Status", status_width, _status_with_warning_sign),
            ListColumn("Progress", 9, self._progress_cell, align_right=True, max_width=20),
            ListColumn("Time", 11, self._time_cell, align_right=True),
            f1_column,
            _run_column("EM", _SCORE_WIDTH, lambda run: format_score(run.em), align_right=True),
            ListColumn(
                "Scored on", 12, _scored_on_cell, max_width=scored_on_width, preferred_width=min(scored_on_width, 28)
            ),
            ListColumn("Test F1", 12, _test_f1_cell, max_width=test_width, preferred_width=min(test_width, 24)),
            _run_column("Has-answer F1", 13, lambda run: format_score(run.has_answer_f1), align_right=True),
            _run_column("Warnings", 9, lambda run: Text(warning_kinds([run]), "yellow"), max_width=warnings_width),
            _run_column("Job", 12, lambda run: one_line(format_slurm_job(run)), max_width=28),
            _run_column("Study", 8, lambda run: run.study or ""),
            _run_column("Tags", 10, lambda run: ", ".join(run.tags)),
            _run_column("Loss", 6, _format_loss, align_right=True),
            _run_column("Tokens/s", 9, _format_speed, align_right=True),
            _run_column("Note", 24, _note_text, max_width=120),
        ]

    def _progress_cell(self, row: ArrangedRow, width: int) -> Text:
        return progress_text(row.run, width, self._snapshot.forecast.queued.get(row.run.id))

    def _time_cell(self, row: ArrangedRow, width: int) -> str:
        """A run's time spent, left or estimated. A group shows its total time, once all its runs have ended."""
        if not row.group:
            estimate = self._snapshot.forecast.queued.get(row.run.id)
            return format_run_time(row.run, estimate)
        if row.run.seconds and not row.run.active:
            return format_duration(row.run.seconds)
        return ""


def _run_column(title: str, min_width: int, cell: Callable[[Run], Text | str], **options: Any) -> RunColumn:
    """A column whose cell depends only on the row's run."""
    return ListColumn(title, min_width, lambda row, _: cell(row.run), **options)


def _with_sort_arrow(column: RunColumn, arrangement: RunTableLayout) -> RunColumn:
    """Add an arrow to the column's title if the table is sorted by it."""
    if column.title != arrangement.order:
        return column
    arrow = "↑" if arrangement.reverse else "↓"
    return replace(column, title=column.title + arrow, min_width=column.min_width + 1)


def _id_cell(marked: Container[int], row: ArrangedRow, width: int) -> Text:
    """A run's id, after a mark if all the row's runs are marked. A group has no id."""
    mark = MARK if all(run.id in marked for run in row.runs) else ""
    run_id = "" if row.group else str(row.run.id)
    return Text.assemble((mark, "bold yellow"), run_id)


def _full_name_width(row: ArrangedRow) -> int:
    """The width that a row's Name cell needs to show its name uncut."""
    width = len(row.tree_lines) + cell_len(row.run.name)
    if row.group:
        width += _GROUP_EXTRAS_WIDTH
    return width


def _name_cell(row: ArrangedRow, width: int) -> Text:
    """The tree lines and the name. A group also has an arrow and, if there is room, its number of runs."""
    prefix = row.tree_lines
    count = ""
    style = ""
    if row.group:
        prefix += "▾ " if row.is_open else "▹ "
        style = "bold"
        count = f" · {row.group.size:,} {row.group.noun}"
        if cell_len(prefix + row.run.name + count) > width:
            count = ""  # The Progress column has it too.
    name = shorten(row.run.name, max(_MIN_NAME_WIDTH, width - len(prefix) - len(count)))
    return Text.assemble((prefix, "dim"), (name, style), (count, "dim"))


def _f1_cell(row: ArrangedRow, width: int) -> Text:
    """The F1 of a run, or the mean and standard deviation of a group."""
    stdev = row.group.f1_stdev if row.group else None
    spread = "" if stdev is None else f" ±{stdev:.1f}"
    return Text.assemble(format_score(row.run.f1), (spread.ljust(width - _SCORE_WIDTH), "dim"))


def _scored_on_cell(row: ArrangedRow, width: int) -> Text:
    """The name of the validation data that the row's scores were measured on."""
    text = Text(_validation_data(row), "dim")
    text.truncate(width, overflow="ellipsis")  # Cut at the end, since the data's name is at the start.
    return text


def _test_f1_cell(row: ArrangedRow, width: int) -> Text:
    """The test F1, followed by the name of the test data."""
    score = format_score(row.run.test_f1).rjust(_SCORE_WIDTH)
    data_name = shorten(_test_data(row), width - _SCORE_WIDTH - 1)
    return Text.assemble(score, " ", (data_name, "dim"))


def _validation_data(row: ArrangedRow) -> str:
    """The name of the data that the row's F1 was measured on, if it has an F1."""
    if row.run.f1 is None:
        return ""
    return one_line(str(row.run.scored_on))


def _test_data(row: ArrangedRow) -> str:
    """The name of the data that the row's test F1 was measured on, if it has a test F1."""
    if row.run.test_f1 is None:
        return ""
    return one_line(str(row.run.tested_on).removeprefix("test: "))


def _status_with_warning_sign(run: Run) -> Text:
    has_warning = run.status == "done" and run.warnings
    return Text.assemble(status_text(run.status), (" !" if has_warning else "", "bold yellow"))


def _format_loss(run: Run) -> str:
    return "" if run.loss is None else f"{run.loss:.3f}"


def _format_speed(run: Run) -> str:
    return f"{run.tokens_per_second:,.0f}" if run.tokens_per_second else ""


def _note_text(run: Run) -> Text:
    """The most pressing of the run's error, its current activity and the user's note."""
    return Text(one_line(run.error or run.activity or run.note), "dim")


def _setting_cell(setting: str, row: ArrangedRow, width: int) -> str:
    return shorten(_format_setting(row.run.spec.get(setting)), width)


def _format_setting(value: Any) -> str:
    """Write a setting's value briefly. A model or a file is cut to its last part, which tells it from the others."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "+".join(map(_format_setting, value))
    if isinstance(value, str):
        return PurePath(value).name
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower()
