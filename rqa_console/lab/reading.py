"""Finding runs, and reading what is stored of them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.store import queries
from rqa_console.store.curves import read_curves
from rqa_console.store.run_list import RunListWatcher
from rqa_console.workspace.answers import Answers
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.views import Curves, History, Run, Runs, RunState

if TYPE_CHECKING:
    from rqa_console.lab import Lab

RunRef = RunState | int | str
"""A run, its id, or a name, which means the latest run of that name."""
T = TypeVar("T")


def several(given: Sequence[T]) -> Sequence[T]:
    """One name in place of a list of them is not a list of its letters."""
    return [given] if isinstance(given, str | int | Path | RunState) else given  # type: ignore[list-item]


def runs(
    lab: "Lab",
    *,
    ids: Sequence[int] | None = None,
    status: Sequence[str] = (),
    recipe: Sequence[str] = (),
    tag: Sequence[str] = (),
    study: Sequence[str] = (),
) -> Runs:
    """Oldest first. A filter passes runs that have any of its values, and an empty `ids` passes none."""
    if not lab.index.exists or (ids is not None and not ids):
        return Runs()
    filters: dict[str, Any] = {"id": ids, "status": status, "recipe": recipe, "tag": tag, "study": study}
    wanted = {name: several(values) for name, values in filters.items() if values}
    return Runs(lab.index.read(lambda store: queries.runs(store, lab.workspace.runs, **wanted)))


def run(lab: "Lab", ref: RunRef) -> Run:
    return lab.find([ref])[0]


def find(lab: "Lab", refs: Sequence[RunRef]) -> Runs:
    """The runs as they are now, in the order asked for."""
    refs = [one for ref in several(refs) for one in (ref if isinstance(ref, list | tuple) else [ref])]
    keys = [ref.id if isinstance(ref, RunState) else without_surrogates(str(ref)).strip() for ref in refs]
    ids: list[int | None] = [None] * len(keys)
    if keys and lab.index.exists:
        ids = lab.index.read(lambda store: [queries.id_of(store, str(key)) for key in keys])
    found = {run.id: run for run in lab.runs(ids=[run_id or 0 for run_id in ids])} if keys else {}
    for key, run_id in zip(keys, ids, strict=True):
        if run_id not in found:
            mend = "A model's name or folder goes to --model." if _is_model(str(key)) else "`rqa ls` lists the runs."
            raise InputError(f"There is no run {key!r} in {lab.workspace.root}. {mend}")
    return Runs(found[run_id or 0] for run_id in ids)


def history(lab: "Lab", run: Run) -> History:
    return lab.index.read(lambda store: queries.history(store, run.id))


def curves(lab: "Lab", run: RunRef, max_points: int = 2000, earlier: Curves | None = None) -> Curves:
    """Given an `earlier` reading of the run, only the steps since are read."""
    run_id = (run if isinstance(run, RunState) else lab.run(run)).id
    return lab.index.read(lambda store: read_curves(store, run_id, max_points, earlier))


def watcher(lab: "Lab") -> RunListWatcher:
    return RunListWatcher(lab.workspace, lab.index)


def answers(lab: "Lab", run: RunRef, split: str = "val", decoder: str | None = None) -> Answers:
    found = run if isinstance(run, Run) else lab.run(run)
    if split not in ("val", "test"):
        raise InputError(f"There is no split {split!r}. Choose val or test.")
    chosen = found.decoder_for(decoder)
    if decoder and found.results:
        found.scored_splits(None, decoder)
    return Answers(lab.index.read(lambda store: queries.answers(store, found.id, split, chosen)))


def folders_of(lab: "Lab", refs: Sequence[RunRef]) -> list[RunFolder]:
    return [RunFolder(run.id, run.folder) for run in lab.find(refs)]


def _is_model(typed: str) -> bool:
    return "/" in typed or os.path.isfile(f"{typed}/config.json")  # noqa: PTH113 - never raises
