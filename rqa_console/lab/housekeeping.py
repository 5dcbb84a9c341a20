"""Labelling, removing and importing runs, and checking the installation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.data.spans import without_surrogates
from engine.files import discard
from rqa_console.jobs.notifications import forget_runs
from rqa_console.lab import cleanup
from rqa_console.lab.reading import RunRef, folders_of, several
from rqa_console.store import writes
from rqa_console.workspace.record import checked_name
from rqa_console.workspace.views import Load, Run

if TYPE_CHECKING:
    from rqa_console.lab import Lab
    from rqa_console.machine.torch_check import CheckResult


def label(
    lab: "Lab",
    ref: RunRef,
    *,
    name: str | None = None,
    tag: Sequence[str] = (),
    untag: Sequence[str] = (),
    note: str | None = None,
) -> Run:
    (run,) = folders_of(lab, [ref])
    with lab.workspace.locked(), lab.index.writing() as store:
        tags = dict.fromkeys(without_surrogates(text).strip() for text in (*run.record.tags, *several(tag)))
        record = replace(
            run.record,
            name=run.record.name if name is None else checked_name(name),
            tags=[text for text in tags if text and text not in several(untag)],
            note=run.record.note if note is None else without_surrogates(note),
        )
        writes.put_run(store, run.id, run.path.name, record)
        record.write(run.path)
    return lab.run(run.id)


def remove(lab: "Lab", *refs: RunRef) -> list[Run]:
    """Delete runs, with their scores and folders. Refuses all if one is active or an active run needs it."""
    runs = list({run.id: run for run in lab.find(refs)}.values())
    with lab.workspace.locked():
        cleanup.remove_runs(lab.workspace, lab.index, runs)
    forget_runs(lab.workspace, [run.id for run in runs])
    return runs


def garbage(lab: "Lab", *refs: RunRef, weights: bool = False) -> list[cleanup.Garbage]:
    """What `collect` would free, and what it would spare. Weights go only for the runs named, or with `weights`."""
    return cleanup.find_garbage(lab.workspace, lab.runs(), [run.id for run in lab.find(refs)], weights)


def collect(lab: "Lab", shown: Sequence[cleanup.Garbage], *refs: RunRef) -> list[cleanup.Garbage]:
    """Delete what `garbage(*refs)` has shown, except anything that has come to be needed since."""
    agreed = {path for item in shown if not item.spared for path in item.paths}
    with lab.workspace.locked():
        candidates = lab.garbage(*refs, weights=True)
        freed = [item for item in candidates if not item.spared and agreed.issuperset(item.paths)]
        for item in freed:
            for path in item.paths:
                discard(path)
    return freed


def import_runs(lab: "Lab", *folders: str | Path) -> list[tuple[Run, bool]]:
    """Copy run folders in. Returns each run, and whether it is new here."""
    from rqa_console.lab.importing import import_runs

    arrivals = import_runs(lab.workspace, lab.index, [Path(folder).expanduser() for folder in folders])
    return list(zip(lab.find(list(arrivals)), arrivals.values(), strict=True))


def machine_load(lab: "Lab") -> list[Load]:
    """How busy each GPU is or, with none, the CPU."""
    from rqa_console.machine.load import read_loads

    return read_loads()


def doctor(lab: "Lab") -> list["CheckResult"]:
    from rqa_console.lab.doctor import examine

    return list(examine(lab.workspace, lab.on_task))
