"""Finding runs, and reading what is stored of them."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from engine.data.spans import without_surrogates
from engine.errors import InputError
from rqa_console.jobs.index import Index
from rqa_console.jobs.run_folder import RunFolder
from rqa_console.jobs.watching import Watcher
from rqa_console.store import queries
from rqa_console.store.curves import read_curves
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.views import Answer, Curves, History, Run, RunState

RunRef = RunState | int | str
"""A run, its id, or a name, which means the latest run of that name."""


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
        ids: Sequence[int] = (),
        status: Sequence[str] = (),
        recipe: Sequence[str] = (),
        tag: Sequence[str] = (),
        study: Sequence[str] = (),
    ) -> list[Run]:
        """Oldest first. A filter passes runs that have any of its values."""
        wanted: dict[str, Sequence[Any]] = {"id": ids, "status": status, "recipe": recipe, "tag": tag, "study": study}
        if not self._index.exists:
            return []
        return self._index.read(lambda store: queries.runs(store, self.workspace.runs, **wanted))

    def run(self, ref: RunRef) -> Run:
        return self.find([ref])[0]

    def find(self, refs: Sequence[RunRef]) -> list[Run]:
        """The runs as they are now, in the order asked for."""
        keys = [ref.id if isinstance(ref, RunState) else without_surrogates(str(ref)).strip() for ref in refs]
        ids: list[int | None] = [None] * len(keys)
        if keys and self._index.exists:
            ids = self._index.read(lambda store: [queries.id_of(store, str(key)) for key in keys])
        found = {run.id: run for run in self.runs(ids=[run_id or 0 for run_id in ids])} if keys else {}
        for key, run_id in zip(keys, ids, strict=True):
            if run_id not in found:
                raise InputError(f"There is no run {key!r} in {self.workspace.root}. `rqa ls` lists the runs.")
        return [found[run_id or 0] for run_id in ids]

    def history(self, run: Run) -> History:
        return self._index.read(lambda store: queries.history(store, run.id))

    def curves(self, run: RunState, max_points: int = 2000, earlier: Curves | None = None) -> Curves:
        """Given an `earlier` reading of the run, only the steps since are read."""
        return self._index.read(lambda store: read_curves(store, run.id, max_points, earlier))

    def watcher(self) -> Watcher:
        return Watcher(self.workspace, self._index)

    def answers(self, run: Run, split: str = "val", decoder: str | None = None) -> list[Answer]:
        return self._index.read(lambda store: queries.answers(store, run.id, split, decoder or run.spec["decoder"]))

    def _folders(self, refs: Sequence[RunRef]) -> list[RunFolder]:
        return [RunFolder(run.id, run.folder) for run in self.find(refs)]
