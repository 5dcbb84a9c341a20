"""`label`, `rm`, `gc` and `import`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from engine.errors import InputError
from rqa_console.cli.common import AnyRuns, AsJson, ManyRuns, OneRun, Yes, ask, open_lab, say, show, show_json
from rqa_console.lab.cleanup import Garbage
from rqa_console.reports.render.table import Cell, Column, Table
from rqa_console.reports.render.text import counted, one_line, size
from rqa_console.reports.runs import runs_table


def label(
    context: typer.Context,
    run: OneRun,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Rename it.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Add a tag. `gc --weights` spares `keep`.")
    ] = None,
    untag: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Remove a tag.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Replace its note.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a run's name, tags or note."""
    labelled = open_lab(context).label(run, name=name, tag=tag or (), untag=untag or (), note=note)
    if as_json:
        show_json(labelled.as_dict())
    else:
        record = labelled.record
        lines = [labelled.title, f"Tags: {', '.join(record.tags) or 'none'}", f"Note: {record.note or 'none'}"]
        show("\n".join(map(one_line, lines)))


def rm(context: typer.Context, runs: ManyRuns, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete runs, with their scores and weights."""
    lab = open_lab(context)
    found = lab.find(runs)
    titles = ", ".join(one_line(run.title) for run in found)
    if not yes and not sys.stdin.isatty():
        raise InputError(f"Nothing was deleted: there is no terminal to ask in. Add --yes to delete {titles}.")
    agreed = yes or ask(f"Delete for good: {titles}? [y/N]") == "y"
    removed = lab.remove(*found) if agreed else []
    say(f"Deleted {counted(len(removed), 'run')}.")
    if as_json:
        show_json([run.as_dict() for run in removed])


def gc(
    context: typer.Context,
    runs: AnyRuns = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="Also remove the weights of all runs that are done and not tagged `keep`.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be freed.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Free disk space. Scores stay.

    With no RUN, it clears caches and what interrupted commands left behind. Name runs to remove their weights.
    """
    lab = open_lab(context)
    found = lab.garbage(*runs or (), weights=weights)
    freeable = sum(item.size_bytes for item in found if not item.spared)
    if found and not as_json:
        show(_garbage_table(found))
    freed: list[Garbage] = []
    if not freeable:
        say("There is nothing to free.")
    elif dry_run:
        say(f"This would free {size(freeable)}.")
    elif yes or ask(f"Free {size(freeable)}? Scores, curves and predictions stay. [y/N]") == "y":
        freed = lab.collect(found, *runs or ())
        say(f"Freed {size(sum(item.size_bytes for item in freed))}.")
    else:
        say("Nothing was removed. --yes removes without asking.")
    if as_json:
        items = [{"run": item.run and item.run.id, "bytes": item.size_bytes, "spared": item.spared} for item in found]
        show_json({"freeable": freeable, "freed": sum(item.size_bytes for item in freed), "items": items})


def _garbage_table(found: Sequence[Garbage]) -> Table:
    rows: list[list[Cell]] = [
        [
            item.run.id if item.run else None,
            item.run.name if item.run else item.what,
            size(item.size_bytes),
            f"stays: {item.spared}" if item.spared else "goes",
        ]
        for item in found
    ]
    return Table(
        "", [Column("Id", "d"), Column("Name", wraps=True), Column("Size", ""), Column("Fate", wraps=True)], rows
    )


def import_runs(
    context: typer.Context,
    folders: Annotated[list[str], typer.Argument(metavar="FOLDER...", help="Run folders, or folders of them.")],
    as_json: AsJson = False,
) -> None:
    """Copy in runs from another workspace."""
    arrivals = open_lab(context).import_runs(*folders)
    new = sum(is_new for _, is_new in arrivals)
    if as_json:
        show_json([run.as_dict() | {"new": is_new} for run, is_new in arrivals])
    else:
        show(runs_table([run for run, _ in arrivals]))
    say(f"Imported {counted(new, 'run')}; {len(arrivals) - new} already here.")
