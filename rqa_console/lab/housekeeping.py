"""Labelling and importing runs, and checking the machine."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from engine.data.spans import without_surrogates
from rqa_console.lab.reading import RunRef, as_list, folders_of
from rqa_console.store import writes
from rqa_console.workspace.record import checked_name
from rqa_console.workspace.run import Run
from rqa_console.workspace.snapshot import Load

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
    """Rename a run, add the tags in `tag`, remove those in `untag`, or replace its note. Returns the changed run."""
    (run,) = folders_of(lab, [ref])
    with lab.workspace.locked(), lab.index.writing() as store:
        record = run.record
        if name is not None:
            record = replace(record, name=checked_name(name))
        if note is not None:
            record = replace(record, note=without_surrogates(note))
        all_tags = dict.fromkeys(without_surrogates(text).strip() for text in (*record.tags, *as_list(tag)))
        record = replace(record, tags=[text for text in all_tags if text and text not in as_list(untag)])
        # The file is written last and inside the transaction, so that a failure leaves both unchanged.
        writes.put_run(store, run.id, run.path.name, record)
        record.write(run.path)
    return lab.run(run.id)


def import_runs(lab: "Lab", *folders: str | Path) -> list[tuple[Run, bool]]:
    """Copy in runs from elsewhere. Each folder is one run's, a `runs/` folder or a whole workspace.

    Returns each run, with whether anything was copied. A run that is already here is updated if it has progressed.
    """
    from rqa_console.lab.importing import import_run_folders

    was_copied = import_run_folders(lab.workspace, lab.index, [Path(folder).expanduser() for folder in folders])
    return [(run, was_copied[run.id]) for run in lab.find(list(was_copied))]


def machine_load(lab: "Lab") -> list[Load]:
    """How busy each GPU is or, if there is none, how busy the CPU is."""
    from rqa_console.machine.gpus import read_loads

    return read_loads()


def doctor(lab: "Lab") -> list["CheckResult"]:
    """Check torch, the GPU, WordNet, models, data, disk, database and runs, without changing anything.

    Returns a result for each check. Its `state` is "ok", "warning" or "problem", `found` says what was found, and
    `mend` says how to fix it.
    """
    from rqa_console.lab.doctor import run_checks

    return list(run_checks(lab.workspace, lab.on_task))
