"""Labelling, removing and importing runs, and checking the installation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.data.spans import without_surrogates
from engine.events import ACTIVE
from rqa_console.lab import cleanup
from rqa_console.lab.runs import RunRef, Runs, several
from rqa_console.store import writes
from rqa_console.workspace.record import checked_name
from rqa_console.workspace.views import Load, Run

if TYPE_CHECKING:
    from rqa_console.machine.torch_check import Finding


class Housekeeping(Runs):
    def label(
        self,
        ref: RunRef,
        *,
        name: str | None = None,
        tag: Sequence[str] = (),
        untag: Sequence[str] = (),
        note: str | None = None,
    ) -> Run:
        (run,) = self._folders([ref])
        with self.workspace.locked(), self._index.writing() as store:
            tags = dict.fromkeys(without_surrogates(text).strip() for text in (*run.record.tags, *several(tag)))
            record = replace(
                run.record,
                name=run.record.name if name is None else checked_name(name),
                tags=[text for text in tags if text and text not in several(untag)],
                note=run.record.note if note is None else without_surrogates(note),
            )
            writes.put_run(store, run.id, run.path.name, record)
            record.write(run.path)
        return self.run(run.id)

    def remove(self, *refs: RunRef) -> list[Run]:
        """Delete runs, with their scores and folders. Refuses all if one is active or an active run needs it."""
        runs = list({run.id: run for run in self.find(refs)}.values())
        with self.workspace.locked():
            cleanup.remove_runs(self.workspace, self._index, runs, self.runs(status=ACTIVE))
        return runs

    def garbage(self, *refs: RunRef) -> list[cleanup.Garbage]:
        """What `collect` would free, and what it would spare."""
        return cleanup.find_garbage(self.workspace, self.runs(), [run.id for run in self.find(refs)])

    def collect(self, shown: Sequence[cleanup.Garbage], *refs: RunRef) -> list[cleanup.Garbage]:
        """Delete what `garbage(*refs)` has shown, except anything that has come to be needed since."""
        agreed = {path for item in shown if not item.spared for path in item.paths}
        with self.workspace.locked():
            freed = [item for item in self.garbage(*refs) if not item.spared and agreed.issuperset(item.paths)]
            for item in freed:
                for path in item.paths:
                    cleanup.discard(path)
        return freed

    def import_runs(self, *folders: str | Path) -> list[tuple[Run, bool]]:
        """Copy run folders in. Returns each run, and whether it is new here."""
        from rqa_console.lab.importing import import_runs

        arrivals = import_runs(self.workspace, self._index, [Path(folder).expanduser() for folder in folders])
        return list(zip(self.find(list(arrivals)), arrivals.values(), strict=True))

    def machine_load(self) -> list[Load]:
        """How busy each GPU is or, with none, the CPU."""
        from rqa_console.machine.load import read_loads

        return read_loads()

    def doctor(self) -> list["Finding"]:
        from rqa_console.lab.doctor import examine

        return list(examine(self.workspace, self._on_task))
