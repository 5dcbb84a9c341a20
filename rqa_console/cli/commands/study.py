"""`study plan`, `run`, `cancel` and `report`, and `demo`."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import RenderableType

from engine.errors import InputError
from engine.files import check_folder_name, nearest_existing
from rqa_console.cli.common import (
    AsJson,
    Backend,
    Detach,
    Notify,
    open_lab,
    say,
    say_resolved,
    show,
    show_json,
    show_runs_json,
    warn,
)
from rqa_console.cli.completion import study_names
from rqa_console.cli.figures import drawn_figure, page_in, picture_in, write_figure, write_page
from rqa_console.cli.follow import UNFINISHED, follow
from rqa_console.cli.output import Format, Output
from rqa_console.lab import Lab
from rqa_console.reports.render.exports import FIGURE_SUFFIXES, SUFFIXES
from rqa_console.reports.render.table import Table
from rqa_console.reports.render.text import counted, one_line, size

if TYPE_CHECKING:
    from rqa_console.studies.forecast import StudyForecast
    from rqa_console.studies.planning import Plan
    from rqa_console.studies.report import Report

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Plan, run and report a set of runs.")

Study = Annotated[
    str,
    typer.Argument(
        metavar="STUDY",
        help="A study file, or a bundled name: strongest, compact, paper, claims, open-questions, best, demo.",
        autocompletion=study_names,
    ),
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Set a field in every run that has it.")
]
Limit = Annotated[str | None, typer.Option(metavar="N", help="Use only N questions of each data set.")]
Model = Annotated[str | None, typer.Option(metavar="NAME_OR_FOLDER", help="The encoder of runs with no parent.")]
Train = Annotated[list[str] | None, typer.Option(metavar="DATA", help="Data to train on, in place of the study's.")]
Val = Annotated[list[str] | None, typer.Option(metavar="DATA", help="Data to validate on, in place of the study's.")]


@app.command()
def plan(
    context: typer.Context,
    study: Study,
    assignments: Assignments = None,
    limit: Limit = None,
    model: Model = None,
    train: Train = None,
    val: Val = None,
    backend: Backend = None,
    timed: Annotated[bool, typer.Option("--time", help="First time a few steps of each model.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a study's runs, what is done, and the time and disk space that it needs."""
    from rqa_console.studies import outline

    lab = open_lab(context)
    planned = lab.plan_study(study, _overrides(assignments, limit=limit, model=model, train=train, val=val))
    _explain(planned)
    if timed:
        lab.time_study(planned, backend)
    forecast = lab.forecast_study(planned, backend)
    if as_json:
        show_json(outline.as_dict(planned, forecast))
    else:
        show(outline.tree(planned, forecast), _needs(lab, planned, forecast))


@app.command()
def run(
    context: typer.Context,
    study: Study,
    assignments: Assignments = None,
    limit: Limit = None,
    model: Model = None,
    train: Train = None,
    val: Val = None,
    backend: Backend = None,
    notify: Notify = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Queue what is missing, resume what has stopped, and follow it."""
    overrides = _overrides(assignments, limit=limit, model=model, train=train, val=val)
    _run(open_lab(context), study, overrides, backend, detach, as_json, notify)


@app.command()
def cancel(context: typer.Context, study: Study, as_json: AsJson = False) -> None:
    """Stop a study. Running it again goes on from here."""
    lab = open_lab(context)
    ended = lab.wait(*lab.cancel_study(study))
    say(f"The study is stopped, with {counted(sum(run.status == 'cancelled' for run in ended), 'run')} cancelled.")
    if as_json:
        show_runs_json(ended)


@app.command()
def report(
    context: typer.Context,
    study: Study,
    assignments: Assignments = None,
    limit: Limit = None,
    model: Model = None,
    train: Train = None,
    val: Val = None,
    kind: Format = None,
    destination: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="Write each table and figure. Or name one file: FILE.html holds the whole report.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a study's tables and figures, from whatever has finished."""
    overrides = _overrides(assignments, limit=limit, model=model, train=train, val=val)
    if page := page_in(destination, kind, as_json):
        lab = open_lab(context)
        write_page(lab.study_page(lab.current_plan(study, overrides, strict=True)), page)
        return
    path = Path(destination).expanduser() if destination else None
    is_file = path and not path.is_dir() and path.suffix.lower() in (*SUFFIXES.values(), *FIGURE_SUFFIXES)
    folder, picture = None if is_file else path, picture_in(destination) if is_file else None
    if folder:
        check_folder_name(folder)
    output = Output.of(as_json, kind, None if folder or picture else destination)
    made = open_lab(context).report_study(study, overrides)
    if picture:
        figures = [section.figure for section in made.sections if section.figure]
        if len(figures) != 1:
            raise InputError(
                f"A {picture.suffix} file holds one figure, and this report has {len(figures)}.",
                f"-o FOLDER writes all its tables and figures, and -o FILE{'|'.join(SUFFIXES.values())} its tables.",
            )
        write_figure(figures[0], picture)
    if folder:
        _write_report(made, folder, [output.kind] if kind and output.kind else list(SUFFIXES))
    if as_json or not (folder or picture):
        sections = made.sections if output.kind == "csv" else made.in_order  # Programs read CSV by its place.
        output.send([section.table for section in sections], made.as_dict, [] if output.kind else _drawn(made))


def demo(context: typer.Context, backend: Backend = None, as_json: AsJson = False) -> None:
    """Run a small study on bundled data, with a tiny BERT."""
    say("The demo's data is model-written: history passages to learn from, and cooking passages to be tested on.")
    _run(open_lab(context), "demo", {}, backend, detach=False, as_json=as_json)


def _overrides(assignments: Sequence[str] | None, **flags: str | Sequence[str] | None) -> dict[str, list[Any]]:
    from rqa_console.workspace.field_parsing import parse_axes

    return parse_axes([(field, value) for field, value in flags.items() if value is not None], assignments or [])


def _run(
    lab: Lab,
    study: str,
    overrides: dict[str, list[Any]],
    backend: str | None,
    detach: bool,
    as_json: bool,
    notify: str | None = None,
) -> None:
    from rqa_console.studies import outline

    queued = lab.run_study(study, overrides, backend, notify)
    planned = lab.started_plan(study)
    name = planned.study.name
    _explain(planned)
    news = f"Queued {counted(len(queued), 'run')}." if queued else "There is nothing to queue."
    say(f"{news} {_needs(lab, planned, lab.forecast_study(planned))}")
    if not detach:
        follow(lab, [], studies=[name])
        planned = lab.started_plan(study)
    progress = lab.studies()[name]
    if as_json:
        show_json(
            outline.as_dict(planned, lab.forecast_study(planned))
            | {"queued": [run.id for run in queued], "active": progress.active}
        )
    elif not progress.active and not detach:
        show(*_drawn(lab.report(planned)))
    if progress.active:
        say(one_line(f"The study goes on. `rqa watch` follows it, and `rqa study report {name}` shows its tables."))
    elif not planned.is_complete:
        for failed in lab.find([cell.run for cell in planned.having("failed") if cell.run][:3]):
            say(one_line(f"{failed.title} failed: {failed.error}"), "red")
        why = progress.error or f"{outline.summary(planned)}."
        say(f"The study did not finish. {why} The same command goes on with it.", "red")
    if not detach and not planned.is_complete:
        raise typer.Exit(UNFINISHED)


def _explain(planned: "Plan") -> None:
    """Say what rqa chose for the runs that begin the study, and what its tables will not be able to compare."""
    from rqa_console.studies.report import incomparable

    first = [one.cell for one in planned.runs if not one.cell.parents]
    say_resolved((cell.stage, vars(cell.spec), cell.resolved) for cell in first)
    for problem in incomparable(planned):
        warn(problem)


def _needs(lab: Lab, planned: "Plan", forecast: "StudyForecast") -> str:
    from rqa_console.studies.outline import summary

    counts = f"{summary(planned)}. {_disk_needed(lab, planned)}".strip()
    return "\n".join(filter(None, [counts, forecast.in_words, *forecast.notes]))


def _disk_needed(lab: Lab, planned: "Plan") -> str:
    if not (needed := planned.bytes_needed()):
        return "" if needed == 0 else "The disk space is unknown until the model is found."
    free = shutil.disk_usage(nearest_existing(lab.workspace.root)).free
    if needed > free:
        warn("The disk may fill up. `rqa gc --weights` frees space.")
    return f"Weights and checkpoints need about {size(needed)} more, and {size(free)} is free."


def _drawn(made: "Report") -> list[Table | RenderableType]:
    """The caveats stand once, at the end, where the eye lands."""
    parts: list[Table | RenderableType] = [one_line(made.title)]
    for section in made.in_order:
        parts.append(replace(section.table, notes=[note for note in section.table.notes if note not in made.caveats]))
        parts += [drawn_figure(replace(section.figure, notes=()))] if section.figure else []
    return [*parts, *(["\n".join(made.caveats)] if made.caveats else [])]


def _write_report(made: "Report", folder: Path, kinds: Sequence[str]) -> None:
    for number, section in enumerate(made.in_order, 0 if made.claims else 1):
        words = re.findall(r"[a-z0-9]+", re.split("[:(]", section.table.title.lower())[0])
        stem = "-".join([str(number), *words])[:60]
        for kind in kinds:
            Output(kind, folder / f"{stem}{SUFFIXES[kind]}").send([section.table], section.table.as_dict)
        for suffix in FIGURE_SUFFIXES:
            if section.figure:
                write_figure(section.figure, folder / f"{stem}{suffix}")
