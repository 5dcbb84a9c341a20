"""The commands under `rqa study`, and `demo`, which runs a bundled study."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType

from engine.display import format_count
from engine.errors import InputError
from engine.files import check_folder_name, nearest_existing_path
from rqa_console.cli.common import (
    AsJson,
    Backend,
    Detach,
    Notify,
    open_lab,
    say,
    say_chosen_settings,
    show,
    show_json,
    show_runs_json,
    warn,
)
from rqa_console.cli.completion import complete_study
from rqa_console.cli.figures import as_image_path, as_page_path, figure_for_terminal, write_figure, write_page
from rqa_console.cli.follow import EXIT_UNFINISHED, follow_runs
from rqa_console.cli.output import Format, TableOutput
from rqa_console.lab import Lab
from rqa_console.lab.studying import current_plan, report_of_plan, started_plan
from rqa_console.reports.render.exports import FIGURE_SUFFIXES, SUFFIXES
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import format_bytes, one_line

if TYPE_CHECKING:
    from rqa_console.studies.forecast import StudyForecast
    from rqa_console.studies.planning import Plan
    from rqa_console.studies.report import Report

_MAX_FAILURES_LISTED = 3
_MAX_FILE_STEM_LENGTH = 60
_OVERRIDES = "Changing the study's settings"

Study = Annotated[
    str,
    typer.Argument(
        metavar="STUDY",
        help="A study file, or the name of a bundled study: strongest, compact, demo, paper, claims, open-questions "
        "or best.",
        autocompletion=complete_study,
    ),
]
Train = Annotated[
    list[str] | None,
    typer.Option(metavar="DATA", help="The data to train on. Repeatable.", rich_help_panel=_OVERRIDES),
]
Val = Annotated[
    list[str] | None,
    typer.Option(metavar="DATA", help="The data to validate on. Repeatable.", rich_help_panel=_OVERRIDES),
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_FOLDER",
        help="The base model, for the runs that do not start from another run.",
        rich_help_panel=_OVERRIDES,
    ),
]
Limit = Annotated[
    str | None, typer.Option(metavar="N", help="Use only N questions of each data set.", rich_help_panel=_OVERRIDES)
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Set a field in every run that has it. Repeatable.",
        rich_help_panel=_OVERRIDES,
    ),
]


def plan(
    context: typer.Context,
    study: Study,
    train: Train = None,
    val: Val = None,
    model: Model = None,
    limit: Limit = None,
    assignments: Assignments = None,
    backend: Backend = None,
    time_first: Annotated[
        bool, typer.Option("--time", help="Measure each model's speed on a few steps, to estimate the study's time.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a study's runs, which of them are done, and the time and disk space that the rest need."""
    from rqa_console.studies import outline

    lab = open_lab(context)
    overrides = _parse_overrides(assignments, limit=limit, model=model, train=train, val=val)
    study_plan = lab.plan_study(study, overrides)
    _explain_plan(study_plan)
    if time_first:
        lab.time_study(study_plan, backend)
    forecast = lab.forecast_study(study_plan, backend)
    if as_json:
        show_json(outline.as_dict(study_plan, forecast))
    else:
        show(outline.tree(study_plan, forecast), _describe_needs(lab, study_plan, forecast))


def run(
    context: typer.Context,
    study: Study,
    train: Train = None,
    val: Val = None,
    model: Model = None,
    limit: Limit = None,
    assignments: Assignments = None,
    detach: Detach = False,
    backend: Backend = None,
    notify: Notify = None,
    as_json: AsJson = False,
) -> None:
    """Queue a study's missing runs, resume its stopped ones, and follow them."""
    overrides = _parse_overrides(assignments, limit=limit, model=model, train=train, val=val)
    _run_study(open_lab(context), study, overrides, backend, detach, as_json, notify)


def cancel(context: typer.Context, study: Study, as_json: AsJson = False) -> None:
    """Stop a study and its runs, so that `rqa study run` can continue it later."""
    lab = open_lab(context)
    ended = lab.wait(*lab.cancel_study(study))
    cancelled_count = sum(ended_run.status == "cancelled" for ended_run in ended)
    say(f"The study is stopped, with {format_count(cancelled_count, 'run')} cancelled.")
    if as_json:
        show_runs_json(ended)


def report(
    context: typer.Context,
    study: Study,
    destination: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="Write each table and figure to a file in this folder. Or name one file, such as report.html for "
            "the whole report.",
        ),
    ] = None,
    table_format: Format = None,
    as_json: AsJson = False,
    train: Train = None,
    val: Val = None,
    model: Model = None,
    limit: Limit = None,
    assignments: Assignments = None,
) -> None:
    """Show a study's tables and figures, from the runs that have finished."""
    overrides = _parse_overrides(assignments, limit=limit, model=model, train=train, val=val)
    page_path = as_page_path(destination, table_format, as_json)
    if page_path:
        lab = open_lab(context)
        write_page(lab.study_page(current_plan(lab, study, overrides, strict=True)), page_path)
        return

    # The destination is a folder, an image, or a file of tables.
    folder = _as_folder(destination)
    if folder:
        check_folder_name(folder)
    image_path = None if folder else as_image_path(destination)
    tables_file = None if folder or image_path else destination
    output = TableOutput.from_flags(as_json, table_format, tables_file)

    study_report = open_lab(context).report_study(study, overrides)
    if image_path:
        _write_only_figure(study_report, image_path)
    elif folder:
        formats = [output.format] if table_format and output.format else list(SUFFIXES)
        _write_report_folder(study_report, folder, formats)
    if as_json or not (folder or image_path):
        # `sections` are the study's own tables, and `in_order` adds those that test its claims. A CSV leaves these out,
        # since programs find its tables by position.
        sections = study_report.sections if output.format == "csv" else study_report.in_order
        on_screen = [] if output.format else _report_blocks(study_report)
        output.send([section.table for section in sections], study_report.as_dict, on_screen)


def demo(context: typer.Context, backend: Backend = None, as_json: AsJson = False) -> None:
    """Try rqa on bundled data, with a tiny model."""
    say("The demo's data is model-written: history passages to learn from, and cooking passages to be tested on.")
    _run_study(open_lab(context), "demo", {}, backend, detach=False, as_json=as_json)


def _parse_overrides(assignments: Sequence[str] | None, **flags: str | Sequence[str] | None) -> dict[str, list[Any]]:
    """The values of each field that the flags and `--set` change in a study."""
    from rqa_console.workspace.field_parsing import parse_axes

    given_flags = [(field, value) for field, value in flags.items() if value is not None]
    return parse_axes(given_flags, assignments or [])


def _run_study(
    lab: Lab,
    study: str,
    overrides: dict[str, list[Any]],
    backend: str | None,
    detach: bool,
    as_json: bool,
    notify: str | None = None,
) -> None:
    """Start a study. Unless `detach` is set, follow it, show its report, and exit with an error if it is unfinished."""
    from rqa_console.studies import outline

    queued = lab.run_study(study, overrides, backend, notify)
    study_plan = started_plan(lab, study)
    name = study_plan.study.name
    _explain_plan(study_plan)
    headline = f"Queued {format_count(len(queued), 'run')}." if queued else "There is nothing to queue."
    say(f"{headline} {_describe_needs(lab, study_plan, lab.forecast_study(study_plan))}")
    if not detach:
        follow_runs(lab, [], studies=[name])
        study_plan = started_plan(lab, study)

    progress = lab.studies()[name]
    if as_json:
        content = outline.as_dict(study_plan, lab.forecast_study(study_plan))
        show_json(content | {"queued": [queued_run.id for queued_run in queued], "active": progress.active})
    elif not progress.active and not detach:
        show(*_report_blocks(report_of_plan(lab, study_plan)))

    if progress.active:
        say(one_line(f"The study is running. `rqa watch` follows it, and `rqa study report {name}` shows its tables."))
    elif not study_plan.is_complete:
        _explain_failure(lab, study_plan, progress.error)
    if not detach and not study_plan.is_complete:
        raise typer.Exit(EXIT_UNFINISHED)


def _explain_plan(study_plan: "Plan") -> None:
    """Say which settings rqa chose for a study's first runs, and warn of what its tables will be unable to compare."""
    from rqa_console.studies.report import warn_of_empty_comparisons

    planned_runs = [status.planned_run for status in study_plan.runs]
    first_runs = [planned for planned in planned_runs if not planned.parents]
    # `resolved` has the reason for each setting that rqa chose. The stage's name labels the run.
    say_chosen_settings((planned.stage, vars(planned.spec), planned.resolved) for planned in first_runs)
    for problem in warn_of_empty_comparisons(study_plan):
        warn(problem)


def _explain_failure(lab: Lab, study_plan: "Plan", study_error: str | None) -> None:
    """Say why a study ended unfinished, with the errors of its first few failed runs."""
    from rqa_console.studies import outline

    failed_ids = [status.run for status in study_plan.having("failed") if status.run]
    for failed in lab.find(failed_ids[:_MAX_FAILURES_LISTED]):
        say(one_line(f"{failed.title} failed: {failed.error}"), "red")
    reason = study_error or f"{outline.summary(study_plan)}."
    say(f"The study did not finish. {reason} The same command continues it.", "red")


def _describe_needs(lab: Lab, study_plan: "Plan", forecast: "StudyForecast") -> str:
    """A few lines on how many of a study's runs are left, and on the disk space and time that they need."""
    from rqa_console.studies import outline

    runs_and_disk = f"{outline.summary(study_plan)}. {_describe_disk_need(lab, study_plan)}".strip()
    return "\n".join(filter(None, [runs_and_disk, forecast.in_words, *forecast.notes]))


def _describe_disk_need(lab: Lab, study_plan: "Plan") -> str:
    """A sentence on the disk space that a study still needs, or "" if it needs none. Warns if that is not free."""
    needed_bytes = study_plan.bytes_needed()
    if needed_bytes is None:
        return "The disk space needed is unknown until the model is downloaded or its folder is found."
    if needed_bytes == 0:
        return ""
    free_bytes = shutil.disk_usage(nearest_existing_path(lab.workspace.root)).free
    if needed_bytes > free_bytes:
        warn("The disk may fill up. `rqa gc --weights` frees space.")
    return (
        f"Weights and checkpoints need about {format_bytes(needed_bytes)} more, and {format_bytes(free_bytes)} is free."
    )


def _report_blocks(study_report: "Report") -> list[Table | RenderableType]:
    """A report's title, tables and figures for the terminal. Caveats move from each table to the end."""
    blocks: list[Table | RenderableType] = [one_line(study_report.title)]
    for section in study_report.in_order:
        notes = [note for note in section.table.notes if note not in study_report.caveats]
        blocks.append(replace(section.table, notes=notes))
        if section.figure:
            blocks.append(figure_for_terminal(replace(section.figure, notes=())))
    if study_report.caveats:
        blocks.append("\n".join(study_report.caveats))
    return blocks


def _as_folder(destination: str | None) -> Path | None:
    """The value of `--output` as a folder, or None if it names a file of tables or an image."""
    if not destination:
        return None
    path = Path(destination).expanduser()
    has_file_suffix = path.suffix.lower() in (*SUFFIXES.values(), *FIGURE_SUFFIXES)
    if has_file_suffix and not path.is_dir():
        return None
    return path


def _write_only_figure(study_report: "Report", path: Path) -> None:
    """Save a report's figure as an image. Raises unless the report has exactly one."""
    figures = [section.figure for section in study_report.sections if section.figure]
    if len(figures) != 1:
        raise InputError(
            f"A {path.suffix} file holds one figure, and this report has {len(figures)}.",
            f"-o FOLDER writes all its tables and figures, and -o FILE{'|'.join(SUFFIXES.values())} its tables.",
        )
    write_figure(figures[0], path)


def _write_report_folder(study_report: "Report", folder: Path, table_formats: Sequence[str]) -> None:
    """Write each of a report's tables in each of `table_formats`, and each of its figures in every image format."""
    # If the study tests claims, `in_order` starts with a table of verdicts on them. That file is numbered 0, so that
    # the study's own tables always start at 1.
    first_number = 0 if study_report.claims else 1
    for number, section in enumerate(study_report.in_order, first_number):
        stem = _file_stem(number, section.table.title)
        for table_format in table_formats:
            output = TableOutput(table_format, folder / f"{stem}{SUFFIXES[table_format]}")
            output.send([section.table], section.table.as_dict)
        if section.figure:
            for suffix in FIGURE_SUFFIXES:
                write_figure(section.figure, folder / f"{stem}{suffix}")


def _file_stem(number: int, title: str) -> str:
    """A file name from a table's number and its title up to any colon or bracket, such as `2-figure-2`."""
    short_title = re.split("[:(]", title.lower())[0]
    words = re.findall(r"[a-z0-9]+", short_title)
    return "-".join([str(number), *words])[:_MAX_FILE_STEM_LENGTH]
