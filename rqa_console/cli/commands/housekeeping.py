"""The commands that manage the workspace: `label`, `rm`, `gc` and `import`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from engine.display import format_count
from engine.errors import InputError
from rqa_console.cli.common import (
    AnyRuns,
    AsJson,
    ManyRuns,
    OneRun,
    Yes,
    ask_for_letter,
    open_lab,
    say,
    show,
    show_json,
    show_runs_json,
)
from rqa_console.lab.cleanup import Garbage
from rqa_console.reports.render.table import Cell, Column, Table
from rqa_console.reports.render.text import format_bytes, one_line
from rqa_console.reports.runs import runs_table


def label(
    context: typer.Context,
    run_ref: OneRun,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Rename the run.")] = None,
    tag: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Add a tag. The tag `keep` protects the run from `rqa gc --weights`."),
    ] = None,
    untag: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Remove a tag.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Replace the run's note.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a run's name, tags or note."""
    run = open_lab(context).label(run_ref, name=name, tag=tag or (), untag=untag or (), note=note)
    if as_json:
        show_json(run.as_dict())
    else:
        lines = [run.title, f"Tags: {', '.join(run.record.tags) or 'none'}", f"Note: {run.record.note or 'none'}"]
        show("\n".join(map(one_line, lines)))


def rm(context: typer.Context, run_refs: ManyRuns, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete runs, with their scores and weights."""
    lab = open_lab(context)
    runs = lab.find(run_refs)
    titles = ", ".join(one_line(run.title) for run in runs)
    if not yes and not sys.stdin.isatty():
        raise InputError(f"Nothing was deleted: there is no terminal to ask in. Add --yes to delete {titles}.")
    is_confirmed = yes or ask_for_letter(f"Permanently delete {titles}? [y/N]") == "y"
    removed = lab.remove(*runs) if is_confirmed else []
    say(f"Deleted {format_count(len(removed), 'run')}.")
    if as_json:
        show_runs_json(removed)


def gc(
    context: typer.Context,
    run_refs: AnyRuns = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="Also remove the weights of all runs that are done and not tagged `keep`.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be freed.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Free disk space, but keep all scores.

    With no RUN, it clears caches and what interrupted commands left behind. Name runs to remove their weights.
    """
    lab = open_lab(context)
    run_refs = run_refs or []
    items = lab.garbage(*run_refs, weights=weights)
    if items and not as_json:
        show(_garbage_table(items))

    # An item's `spared` is the reason why it stays, or None if it can be deleted.
    freeable_bytes = sum(item.size_bytes for item in items if not item.spared)
    freed_bytes = 0
    if not freeable_bytes:
        say("There is nothing to free.")
    elif dry_run:
        say(f"This would free {format_bytes(freeable_bytes)}.")
    elif (
        yes or ask_for_letter(f"Free {format_bytes(freeable_bytes)}? Scores, curves and predictions stay. [y/N]") == "y"
    ):
        freed_bytes = sum(item.size_bytes for item in lab.collect(items, *run_refs))
        say(f"Freed {format_bytes(freed_bytes)}.")
    else:
        say("Nothing was removed. --yes removes without asking.")

    if as_json:
        show_json({"freeable": freeable_bytes, "freed": freed_bytes, "items": [_garbage_json(item) for item in items]})


def _garbage_json(item: Garbage) -> dict[str, Any]:
    """The JSON for a group of files that `gc` considered. `spared` is why they stay, or None if they can go."""
    run_id = item.run.id if item.run else None
    return {"run": run_id, "bytes": item.size_bytes, "spared": item.spared}


def _garbage_table(items: Sequence[Garbage]) -> Table:
    """A table of what `gc` would remove, and of what it keeps and why."""
    columns = [Column("Id", "d"), Column("Name", wraps=True), Column("Size", ""), Column("Action", wraps=True)]
    rows: list[list[Cell]] = []
    for item in items:
        action = f"keep: {item.spared}" if item.spared else "remove"
        if item.run:
            rows.append([item.run.id, item.run.name, format_bytes(item.size_bytes), action])
        else:
            rows.append([None, item.what, format_bytes(item.size_bytes), action])
    return Table("", columns, rows)


def import_runs(
    context: typer.Context,
    folders: Annotated[list[str], typer.Argument(metavar="FOLDER...", help="Run folders, or folders of them.")],
    as_json: AsJson = False,
) -> None:
    """Copy in runs from another workspace."""
    imported = open_lab(context).import_runs(*folders)
    if as_json:
        show_json([run.as_dict() | {"new": is_new} for run, is_new in imported])
    else:
        show(runs_table([run for run, _ in imported]))
    new_count = sum(is_new for _, is_new in imported)
    say(f"Imported {format_count(new_count, 'run')}; {len(imported) - new_count} already here.")
