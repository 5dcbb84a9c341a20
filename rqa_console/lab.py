"""The verbs that the commands and the console share. Also the Python API:

    lab = Lab("~/experiments")
    run = lab.submit("finetune", model="distilbert/distilbert-base-uncased-distilled-squad", epochs=1)
    (run,) = lab.wait(run)
    print(run.f1)

Modules that load pydantic or numpy are imported where they are used, so that listing runs stays quick.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.data.spans import without_surrogates
from engine.errors import InputError
from engine.events import ACTIVE, Event
from rqa_console.jobs import cleanup, following, launch
from rqa_console.jobs.index import Index
from rqa_console.jobs.run_folder import RunFolder
from rqa_console.store import queries, writes
from rqa_console.workspace.paths import Workspace
from rqa_console.workspace.record import checked_name
from rqa_console.workspace.views import Answer, Curves, History, Run

if TYPE_CHECKING:
    from engine.augment import Augmented, Passage
    from engine.data.examples import Example
    from engine.evaluation.metrics import Summary

    Preview = tuple[Example, dict[str, Passage]]

RunRef = Run | int | str
"""A run, its id, or a name, which means the latest run of that name."""


class Lab:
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

    def submit(self, recipe: str, *, parents: Sequence[RunRef] = (), name: str | None = None, **fields: Any) -> Run:
        """Check a run and queue it. `fields` are those of the recipe's spec."""
        return self.sweep(recipe, {field: [value] for field, value in fields.items()}, parents=parents, name=name)[0]

    def sweep(
        self, recipe: str, axes: Mapping[str, Sequence[Any]], *, parents: Sequence[RunRef] = (), name: str | None = None
    ) -> list[Run]:
        """Queue a run for every combination of the fields' values, or none if any of them is wrong."""
        from rqa_console.jobs.sweeps import submit_sweep

        self.runs(ids=[0])  # Refuses a database from a newer version before anything is written.
        queued = submit_sweep(self.workspace, recipe, axes, self._folders(parents), name, self._on_task, self._warn)
        return self.runs(ids=[run.id for run in queued])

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
        keys = [ref.id if isinstance(ref, Run) else without_surrogates(str(ref)).strip() for ref in refs]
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

    def curves(self, run: Run, max_points: int = 2000) -> Curves:
        return self._index.read(lambda store: queries.curves(store, run.id, max_points))

    def answers(self, run: Run, split: str = "val", decoder: str | None = None) -> list[Answer]:
        return self._index.read(lambda store: queries.answers(store, run.id, split, decoder or run.spec["decoder"]))

    def follow(self, runs: Sequence[Run], from_start: bool = False) -> Iterator[tuple[int, Event]]:
        """Ids and events, from where each of `runs` stood, until all have ended."""
        offsets = {RunFolder(run.id, run.folder): 0 if from_start else run.journal_offset for run in runs}
        return following.follow(self.workspace, offsets)

    def wait(self, *refs: RunRef) -> list[Run]:
        runs = self.find(refs)
        for _ in self.follow(runs):
            pass
        return self.find(runs)

    def wait_for_queue(self) -> list[Run]:
        """Wait until nothing is queued or running. Returns the runs that were waited for."""
        ended: dict[int, Run] = {}
        while active := self.runs(status=ACTIVE):
            ended |= {run.id: run for run in self.wait(*active)}
        return list(ended.values())

    def log(self, ref: RunRef, follow: bool = False) -> Iterator[str]:
        return following.read_log(self.workspace, self._folders([ref])[0], until_it_ends=follow)

    def cancel(self, *refs: RunRef) -> list[Run]:
        """Ask runs to stop; `wait` says when they have. A running one writes a checkpoint first."""
        folders = [run for run in self._folders(refs) if run.status() in ACTIVE]
        # Children go first, or they would fail for their parent's sake instead.
        for run in sorted(folders, key=lambda run: -run.id):
            run.request_cancel()
            run.settle()
        return self.find(refs)

    def resume(self, *refs: RunRef) -> list[Run]:
        """Queue stopped runs again, to go on from their last checkpoints. Others are left as they are."""
        runs = self.find(refs)
        visible_devices = launch.current_setting(self.workspace).visible_devices
        with self.workspace.locked():
            for run in self._folders(sorted(runs, key=lambda run: run.id)):
                if run.status() in (*ACTIVE, "done"):
                    continue
                setting = run.record.setting
                if visible_devices not in (None, setting.visible_devices):
                    replace(run.record, setting=replace(setting, visible_devices=visible_devices)).write(run.path)
                run.requeue()
        return self.find(runs)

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
            tags = dict.fromkeys(without_surrogates(text).strip() for text in (*run.record.tags, *tag))
            record = replace(
                run.record,
                name=run.record.name if name is None else checked_name(name),
                tags=[text for text in tags if text and text not in untag],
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
        from rqa_console.jobs.importing import import_runs

        arrivals = import_runs(self.workspace, self._index, [Path(folder).expanduser() for folder in folders])
        return list(zip(self.find(list(arrivals)), arrivals.values(), strict=True))

    def score(self, predictions: str | Path, *data: str | Path) -> "Summary":
        """EM and F1 of a predictions file, pooled over the data."""
        from engine.data.predictions import read_predictions
        from engine.evaluation.metrics import score_predictions
        from rqa_console.jobs.checks import read_labelled_data

        predicted = read_predictions(Path(predictions).expanduser())
        datasets = read_labelled_data(self.workspace, list(map(str, data)))
        examples = [example for dataset in datasets for example in dataset.examples]
        if repeats := len(examples) - len({example.id for example in examples}):
            self._warn(f"{repeats:,} questions repeat another's id, so one prediction is scored for both.")
        return score_predictions(predicted, examples)

    def augment(self, *data: str | Path, output: str | Path, **fields: Any) -> "Augmented":
        """Write the data and its edited copies as SQuAD JSON. `fields` are those of `finetune`."""
        from rqa_console.jobs.augmenting import write_augmented

        return write_augmented(self.workspace, list(map(str, data)), Path(output).expanduser(), fields)

    def preview_augmentation(self, *data: str | Path, **fields: Any) -> list["Preview"]:
        from rqa_console.jobs.augmenting import previews

        return previews(self.workspace, list(map(str, data)), fields)

    def _folders(self, refs: Sequence[RunRef]) -> list[RunFolder]:
        return [RunFolder(run.id, run.folder) for run in self.find(refs)]
