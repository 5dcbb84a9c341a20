"""Finding runs, and reading what is stored of them."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.store import queries
from rqa_console.store.curves import read_curves
from rqa_console.store.index import Index
from rqa_console.store.run_list import RunListWatcher
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.run_folder import RunFolder
from rqa_console.workspace.views import Answer, Curves, History, Run, RunState

RunRef = RunState | int | str
"""A run, its id, or a name, which means the latest run of that name."""
T = TypeVar("T")


def several(given: Sequence[T]) -> Sequence[T]:
    """One name in place of a list of them is not a list of its letters."""
    return [given] if isinstance(given, str | int | RunState) else given  # type: ignore[list-item]


class Runs:
    def __init__(
        self,
        workspace: str | Path | None = None,
        *,
        warn: Callable[[str], None] = warnings.warn,
        on_task: Callable[[str], None] = lambda task: None,
    ) -> None:
        self.workspace = Workspace.at(workspace)
        self._warn, self._on_task = warn, on_task
        self._index = Index(self.workspace, warn)

    def runs(
        self,
        *,
        ids: Sequence[int] | None = None,
        status: Sequence[str] = (),
        recipe: Sequence[str] = (),
        tag: Sequence[str] = (),
        study: Sequence[str] = (),
    ) -> list[Run]:
        """Oldest first. A filter passes runs that have any of its values, and an empty `ids` passes none."""
        wanted: dict[str, Sequence[Any]] = {
            "id": ids or (),
            "status": status,
            "recipe": recipe,
            "tag": tag,
            "study": study,
        }
        if not self._index.exists or (ids is not None and not ids):
            return []
        wanted = {name: several(values) for name, values in wanted.items() if values}
        return self._index.read(lambda store: queries.runs(store, self.workspace.runs, **wanted))

    def run(self, ref: RunRef) -> Run:
        return self.find([ref])[0]

    def find(self, refs: Sequence[RunRef]) -> list[Run]:
        """The runs as they are now, in the order asked for."""
        refs = [one for ref in several(refs) for one in (ref if isinstance(ref, list | tuple) else [ref])]
        keys = [ref.id if isinstance(ref, RunState) else without_surrogates(str(ref)).strip() for ref in refs]
        ids: list[int | None] = [None] * len(keys)
        if keys and self._index.exists:
            ids = self._index.read(lambda store: [queries.id_of(store, str(key)) for key in keys])
        found = {run.id: run for run in self.runs(ids=[run_id or 0 for run_id in ids])} if keys else {}
        for key, run_id in zip(keys, ids, strict=True):
            if run_id not in found:
                mend = (
                    "A model's name or folder goes to --model." if _is_model(str(key)) else "`rqa ls` lists the runs."
                )
                raise InputError(f"There is no run {key!r} in {self.workspace.root}. {mend}")
        return [found[run_id or 0] for run_id in ids]

    def history(self, run: Run) -> History:
        return self._index.read(lambda store: queries.history(store, run.id))

    def curves(self, run: RunRef, max_points: int = 2000, earlier: Curves | None = None) -> Curves:
        """Given an `earlier` reading of the run, only the steps since are read."""
        run_id = (run if isinstance(run, RunState) else self.run(run)).id
        return self._index.read(lambda store: read_curves(store, run_id, max_points, earlier))

    def watcher(self) -> RunListWatcher:
        return RunListWatcher(self.workspace, self._index)

    def answers(self, run: RunRef, split: str = "val", decoder: str | None = None) -> list[Answer]:
        found = run if isinstance(run, Run) else self.run(run)
        return self._index.read(lambda store: queries.answers(store, found.id, split, decoder or found.spec["decoder"]))

    def _folders(self, refs: Sequence[RunRef]) -> list[RunFolder]:
        return [RunFolder(run.id, run.folder) for run in self.find(refs)]


def _is_model(typed: str) -> bool:
    return "/" in typed or os.path.isfile(f"{typed}/config.json")  # noqa: PTH113 - never raises
